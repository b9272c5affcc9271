/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Endpoints in one process, each with a domain of its own, that know each other as 0, 1 and 2.
 * With FABRIC_LINKED=1 the second has no shared memory, and with FABRIC_SAFE=1 domains have a lock.
 */
#ifndef TESTS_LIBFABRIC_WORLD_H
#define TESTS_LIBFABRIC_WORLD_H

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>
#include <string.h>

#include <support/fixture.h>

enum {
	NODES = 3,
	NAME_SIZE = 64,
	ERROR_SOURCE_WORD = offsetof(struct fi_cq_err_entry, err_data_size) / sizeof(fi_addr_t) + 1,
	INJECT_SIZE = 8192,
	LONG_SIZE = 100000, /* takes a rendezvous */
};

#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define expect_ok(call) ck_assert_int_eq(call, 0)
#define expect_code(call, code) ck_assert_int_eq(call, -(code))
/* Only its sender is polled for room, since other nodes may belong to other threads. */
#define expect_injected(sender, call)                                           \
	do {                                                                    \
		ssize_t result_;                                                \
		for (unsigned int turns_ = 0; (result_ = (call)) == -FI_EAGAIN; \
		     test_pause(&turns_, "room to inject"))                     \
			fi_cq_read((sender)->cq, NULL, 0);                      \
		expect_ok(result_);                                             \
	} while (0)
#define CONTEXT(number) ((void *)(uintptr_t)(number))

/* From version 1.20 on, an error entry is longer than the distro's header knows. */
union long_error {
	struct fi_cq_err_entry entry;
	fi_addr_t words[ERROR_SOURCE_WORD + 1];
};

/* How a node differs from the usual. */
struct style {
	uint64_t caps, tx_flags;
	bool selective, counted, thread_safe, separate_cqs;
	enum fi_cq_format format;
	enum fi_wait_obj wait_obj;
	enum fi_cq_wait_cond wait_cond;
	struct node *in_domain_of;
};

struct node {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq, *rx_cq;
	struct fid_cntr *sends, *receives, *reads, *writes;
	struct fid_ep *ep;
	bool borrows_domain;
	char name[NAME_SIZE];
};

/* A region, and its bytes. */
struct window {
	struct fid_mr *mr;
	uint8_t *bytes;
	uint64_t address, key;
};

extern struct node nodes[NODES];
/* Of the latest error entry. Only libfabric 2 is asked for a version that sets it. */
extern fi_addr_t last_error_source;
#define alice (&nodes[0])
#define bob (&nodes[1])
#define carol (&nodes[2])

struct fi_info *new_hints(uint64_t caps);
/* All but the endpoint's bindings and fi_enable(). */
void prepare_node(struct node *node, struct style style);
void open_node(struct node *node, struct style style);
void close_node(struct node *node);
fi_addr_t insert(struct node *node, const char *name);
/* Opens so many nodes, and gives each the addresses of all. */
void open_world(int count, struct style style);
void open_pair(void);
void close_world(void);

/* Lets every node but @except make progress. */
void turn_world(const struct node *except);
/* The next entry of a CQ of tagged format, whose err is 0 unless it is an error entry. */
struct fi_cq_err_entry next_entry(struct fid_cq *cq);
struct fi_cq_err_entry expect_entry(struct node *node, void *context, uint64_t flags);
struct fi_cq_err_entry expect_error(struct node *node, void *context, int err);
/* Takes @count successes in any order. */
void expect_entries(struct node *node, int count);
/* After a message from @from to @to has gone there and back. */
void catch_up(struct node *from, struct node *to);
void expect_silence(struct node *node);

struct window open_window(struct node *node, size_t len, uint64_t access);
void close_window(struct window *window);
uint8_t *new_filled(size_t len, uint32_t seed);

void add_info_tests(Suite *suite);
void add_object_tests(Suite *suite);
void add_message_tests(Suite *suite);
void add_multi_receive_tests(Suite *suite);
void add_completion_tests(Suite *suite);
void add_waiting_tests(Suite *suite);
void add_rma_tests(Suite *suite);
void add_atomic_tests(Suite *suite);
void add_failure_tests(Suite *suite);

#endif
