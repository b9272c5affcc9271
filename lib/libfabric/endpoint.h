/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint and its operations.
 *
 * A tagged send or receive mostly goes to dvlink with the program's own context, and we keep
 * nothing of it. Any other has a struct operation, whose address is the context that dvlink sees.
 * Those all lie in one array, which tells the two kinds of completion apart.
 */
#ifndef LIB_LIBFABRIC_ENDPOINT_H
#define LIB_LIBFABRIC_ENDPOINT_H

#include "queues.h"

enum {
	MAX_OPERATIONS = 4 * QUEUE_SIZE,
	POLL_BATCH = 32,
	POLLS_PER_CHORES = 64,
	CONTROL_VERSION = 1,
	/* A program need not poll after fi_inject(), so the message cannot wait for that. */
	INJECTED = DVL_INJECT | DVL_QUIET | DVL_AT_ONCE,
};

enum counted {
	COUNT_SEND,
	COUNT_RECV,
	COUNT_READ,
	COUNT_WRITE,
	COUNT_KINDS,
};

struct operation;

typedef void completion_handler(struct endpoint *ep, struct operation *op,
				const struct dvl_completion *done);

struct operation {
	struct list link; /* in a list of the endpoint, or alone */
	completion_handler *on_done;
	void *context;
	uint64_t flags; /* those of its entry; with FI_COMPLETION, success is reported too */
	void *state;	/* on the heap, and freed with it */
	dvl_peer peer;
	uint32_t reply_len; /* of an atomic */
	/* A message in a multi-receive buffer. */
	struct operation *parent;
	void *place;
};

struct address_slot {
	struct dvl_address address;
	bool used;
};

struct av {
	struct fid_av fid;
	struct domain *domain;
	struct address_slot *slots; /* by fi_addr_t */
	size_t slot_count, first_free_slot;
	struct list endpoints;
	size_t endpoint_count;
};

struct cached_key {
	uint64_t name; /* what fi_mr_key() gave at the peer */
	struct dvl_key key;
};

/* What we keep of each peer that dvlink has numbered. */
struct peer {
	fi_addr_t address;
	size_t address_count;	 /* how often the AV holds it */
	struct cached_key *keys; /* by key_index() */
	size_t key_slots;
	bool forgotten; /* dvlink knows it by this number no more */
};

struct direction {
	struct cq *cq;
	uint64_t op_flags;
	uint64_t always; /* FI_COMPLETION, unless completions are selective */
};

struct endpoint {
	struct fid_ep fid;
	struct dvl_endpoint *link;
	/*
	 * dvlink's number for each fi_addr_t plus one, so that FI_ADDR_UNSPEC has the first place.
	 * Tagged calls with a place below these limits need no lock, counter or other check.
	 */
	dvl_peer *numbers;
	size_t short_sends, short_receives;
	struct dvl_options send_options, receive_options; /* kept, so that they need no clearing */
	uint32_t short_send_flags;
	uint32_t polls_to_chores;
	struct operation *operations;

	struct domain *domain;
	struct av *av;
	struct list in_domain, in_av;
	uint64_t caps;
	bool enabled, wakeable, no_shm;
	struct direction tx, rx;
	struct counter *counters[COUNT_KINDS];
	size_t min_multi_recv;
	size_t number_slots;
	struct peer *peers; /* by dvl_peer */
	size_t peer_slots;

	size_t operations_made;
	struct list free_operations;
	struct list receives; /* posted to dvlink */
	struct list held;     /* multi-receive buffers, and untagged receives behind one */
	struct list stalled;  /* dvlink had no room; each is tried again by on_done(NULL) */
	uint64_t requests_sent;
};

static inline bool is_operation(const struct endpoint *ep, const void *context)
{
	return (uintptr_t)context - (uintptr_t)ep->operations <
	       MAX_OPERATIONS * sizeof(struct operation);
}

/* Work that no completion announces. */
static inline bool has_chores(const struct endpoint *ep)
{
	return !list_empty(&ep->held) || !list_empty(&ep->stalled);
}

/* For a call that takes no flags. */
static inline uint64_t default_flags(const struct direction *direction)
{
	return direction->op_flags | direction->always;
}

/* endpoint.c */

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
		  void *context);
/* NULL while the domain has no endpoint open. */
struct dvl_endpoint *any_link(const struct domain *domain);
/* Sets short_sends and its like anew. */
void endpoint_choose_paths(struct endpoint *ep);
/* Whether it is enabled and has all of @caps; else libfabric's code for that. */
int endpoint_check(const struct endpoint *ep, uint64_t caps);

/* av.c */

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **out, void *context);
bool is_our_av(const struct fid *fid);
/* Gives an endpoint that is being enabled all that its AV holds. */
int peers_open(struct endpoint *ep);
void peers_close(struct endpoint *ep);
int find_peer(const struct endpoint *ep, fi_addr_t address, dvl_peer *peer);
fi_addr_t address_of(const struct endpoint *ep, dvl_peer peer);

/* progress.c */

bool operations_open(struct endpoint *ep);
void operations_close(struct endpoint *ep);
/* NULL if there are too many: the caller then returns -FI_EAGAIN. */
struct operation *operation_new(struct endpoint *ep, void *context, uint64_t flags);
void operation_free(struct endpoint *ep, struct operation *op);
/* The usual handler: reports and frees it. */
completion_handler operation_finish;
void operation_end(struct endpoint *ep, struct operation *op, int status);
/* Gives a completion to the CQ, if @flags or a failure call for that. Then to a counter too. */
void report_uncounted(struct endpoint *ep, void *context, uint64_t flags, void *place,
		      const struct dvl_completion *done);
void report(struct endpoint *ep, void *context, uint64_t flags, void *place,
	    const struct dvl_completion *done);
/*
 * What a call returns after dvlink refused it with @err. A fault of the peer becomes an error
 * entry, as it would have a moment earlier, and the call succeeds.
 */
__attribute__((cold)) int post_failed(struct endpoint *ep, void *context, uint64_t flags, int err);
/* The same for any @err of an operation, which it frees unless that is 0. */
int operation_posted(struct endpoint *ep, struct operation *op, int err);
/* Acts on completions from dvl_poll(), and on all that follows from them. */
void endpoint_dispatch(struct endpoint *ep, const struct dvl_completion *done, int count);
void endpoint_progress(struct endpoint *ep);

/* send.c, receive.c. @flags has FI_MSG or FI_TAGGED, and FI_COMPLETION if that is wanted. */

/* dvlink's flags for libfabric's. */
uint32_t send_flags_of(uint64_t flags);
ssize_t post_send(struct endpoint *ep, const struct fi_msg_tagged *message, uint64_t flags);
ssize_t post_receive(struct endpoint *ep, const struct fi_msg_tagged *message, uint64_t flags);
ssize_t cancel_operation(struct fid *fid, void *context);

/* message_calls.c */

extern struct fi_ops_msg msg_ops;
extern struct fi_ops_tagged tagged_ops;

/* multi_receive.c */

/* Takes over an untagged receive that is, or must wait behind, a multi-receive buffer. */
int hold_receive(struct endpoint *ep, struct operation *op, const struct buffers *buffers);
/* Gives waiting messages to held receives. Returns whether there were any. */
bool serve_held(struct endpoint *ep);
void end_held(struct endpoint *ep, struct operation *op, int status);

/* rma.c, atomic.c */

extern struct fi_ops_rma rma_ops;
extern struct fi_ops_atomic atomic_ops;

int query_atomic(struct fid_domain *domain, enum fi_datatype type, enum fi_op op,
		 struct fi_atomic_attr *attr, uint64_t flags);

#endif
