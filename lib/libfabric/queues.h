/* SPDX-License-Identifier: BSD-2-Clause */
/* Where completions go, CQs and counters, and how a thread sleeps on either. */
#ifndef LIB_LIBFABRIC_QUEUES_H
#define LIB_LIBFABRIC_QUEUES_H

#include "provider.h"

struct endpoint;

/* A thread that may be asleep. It is woken once, by a write to @fd, and leaves the list then. */
struct sleeper {
	struct list link;
	int fd;
};

struct feeder {
	struct endpoint *ep;
	int fd; /* its file, once that is in epoll_fd; else -1 */
};

/* What CQs and counters have in common: the endpoints that feed them, and files to sleep on. */
struct sink {
	struct domain *domain;
	struct feeder *feeders;
	size_t feeder_count, feeder_slots;
	enum fi_wait_obj wait_obj;
	bool sleeps; /* on files; otherwise a wait polls, and its endpoints need not be wakeable */
	int epoll_fd;
	struct sleeper program; /* stands for a program that waits on epoll_fd itself */
};

/* An entry of a CQ, in the longest format. */
struct event {
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;
	size_t overflow;
	int status;   /* dvlink's */
	void *detail; /* on the heap, or NULL: a text, or with -EADDRNOTAVAIL an address */
};

struct cq {
	struct fid_cq fid;
	/* Whose completions can go straight to the reader: `sole` while no event is queued. */
	struct endpoint *direct;
	struct endpoint *sole;
	struct sink sink;
	size_t entry_size;
	bool has_threshold, overrun;
	atomic_bool signaled;
	struct event *events; /* a ring that grows */
	size_t first, count, capacity;
	char error_data[ERROR_DATA_SIZE];
};

struct counter {
	struct fid_cntr fid;
	struct sink sink;
	uint64_t value, errors;
	bool has_new_errors; /* that the program has not been told of */
	bool changed;	     /* since the last fi_trywait() */
};

/* wait.c */

int check_wait_obj(enum fi_wait_obj wait_obj);
/* fi_control() of anything that can be waited for. */
int describe_wait(enum fi_wait_obj wait_obj, int fd, int command, void *argument);
int sink_open(struct sink *sink, struct domain *domain, enum fi_wait_obj wait_obj, bool sleeps);
int sink_close(struct sink *sink, const char *what);
int sink_control(struct sink *sink, int command, void *argument);
/* Each may be repeated for one endpoint. */
int sink_add(struct sink *sink, struct endpoint *ep);
void sink_remove(struct sink *sink, struct endpoint *ep);
void sink_progress(struct sink *sink);
/*
 * With the domain locked, makes progress and sleeps until @is_over(@argument). Returns 0,
 * -FI_ETIMEDOUT, -FI_EINTR, or why it cannot wait.
 */
int sink_wait(struct sink *sink, int timeout_ms, bool (*is_over)(void *), void *argument);
int try_wait(struct fid_fabric *fabric, struct fid **fids, int count);

/* The end of a wait of @timeout_ms, and the milliseconds left until then: -1 if it never ends. */
uint64_t deadline_after(int timeout_ms);
int time_left(uint64_t deadline);

/* cq.c */

int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **out, void *context);
bool is_our_cq(const struct fid *fid);
/* It takes event->detail over. */
void cq_push(struct cq *cq, const struct event *event);
/* To be called when an endpoint of the CQ has been bound, enabled or closed. */
void cq_choose_path(struct cq *cq);
const char *status_text(int status);

/* counter.c */

int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **out,
		 void *context);
bool is_our_counter(const struct fid *fid);
void counter_count(struct counter *counter, bool failed);

#endif
