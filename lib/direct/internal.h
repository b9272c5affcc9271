/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of libdverbs share. */
#ifndef DIRECT_INTERNAL_H
#define DIRECT_INTERNAL_H

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <common/list.h>
#include <common/qp_states.h>
#include <common/verb_error.h>
#include <common/wc_status.h>
#include <dverbs/direct.h>

enum {
	CACHE_LINE = 64,
	MLX5_QPN_SHIFT = 16, /* in the summary of an entry */
};

/* provider.c */

struct nic;

/* The library that serves a context: ours or the stock one. */
struct provider {
	const struct nic *nic;
	void *library;
	const char *path;
	const struct dv_provider_ext *ext; /* NULL for stock */
};

int find_provider(struct provider *provider, struct ibv_context *context);
/* NULL, with a text, if the provider is too old to have it. */
void *provider_symbol(const struct provider *provider, const char *name);
#define PROVIDER_FUNCTION(provider, name) ((typeof(&(name)))provider_symbol(provider, #name))

/* routes.c */

/*
 * As what a route expects, these match no entry, however garbled. On EFA the first has bits that an
 * entry is stripped of. On mlx5 the second has a QP number that leads to another bucket.
 */
#define NO_ENTRY UINT64_MAX
#define NO_ENTRY_OF(qpn) (~((uint64_t)(qpn) << MLX5_QPN_SHIFT))
#define EXPECTS(word)                           \
	{                                       \
		{ word, word }, { word, word }, \
	}

/* Leads from the QP number in a completion to a queue. Those of an SRQ share one ledger. */
struct route {
	struct route *next;
	struct ibv_qp *qp;
	struct dv_ledger *ledger;
	uint32_t qpn;
	/* By sends and phase: the word that tells a plain success, without its tag or index. */
	uint64_t expected[2][2];
	uint64_t wide_qpn; /* as the word of a dv_completion that it fills */
};

/* A hash table whose empty buckets hold a route that matches nothing, to spare the poll a test. */
struct routes {
	struct route **bucket;
	uint32_t mask;
	uint32_t count;
};

int routes_init(struct routes *routes);
void routes_free(struct routes *routes);
struct route *routes_find(const struct routes *routes, uint32_t qpn);
/* Any route to @ledger but the ledger's own. */
struct route *routes_find_sharer(const struct routes *routes, const struct dv_ledger *ledger);
void routes_add(struct routes *routes, struct route *route);
void routes_remove(struct routes *routes, struct route *route);

/* Queues and CQs */

/* The library's side of a send or receive queue. */
struct dv_ledger {
	struct dv_sq *sq; /* one of these two */
	struct dv_rq *rq;
	struct dv_cq_state *cq;
	enum qp_kind kind;
	struct dv_limits limits;
	struct ibv_qp_attr settings; /* for a reset; they outlast one that fails halfway */
	bool settings_are_ours; /* dv_queues_create() chose them, so the QP need not be asked */
	char *ring;
	uint32_t depth; /* how many of the ring's slots may be in use */
	uint32_t stride;

	/* EFA */
	uint32_t stale_unsolicited; /* so many in the CQ are from an earlier life of the QP */

	/* mlx5 */
	struct ibv_srq *srq;
	uintptr_t first_tag; /* receive */
	dv_id *ids;	     /* receive: as far apart as the slots */
	uint64_t retired;    /* send: the position before which the ring is free */
	bool *hidden;	     /* send, by block: its completion was forced */
	uint32_t hidden_count;
	uint32_t *shared_half; /* the toggle of a register that QPs of one thread domain share */

	/* A send completion reads one cache line, from route.expected on, and one slot. */
	_Alignas(CACHE_LINE) char padding[CACHE_LINE - offsetof(struct route, expected)];
	struct route route;
	uint64_t returned;  /* free tags lie from the queue's position up to here */
	uint64_t completed; /* mlx5 send: ends in the index of the newest completion */
	uint64_t mask;	    /* ring slots, or on mlx5's send queue blocks, less one */
	dv_id slot[];	    /* a ring of free tags or, for mlx5's send queue, ids by block */
};

/* Only for a send queue's route, which is never shared. */
DV_ALWAYS_INLINE struct dv_ledger *ledger_around(struct route *route)
{
	return (struct dv_ledger *)((char *)route - offsetof(struct dv_ledger, route));
}

#define NOTHING_COMPLETED UINT64_MAX

struct cq_ring {
	char *next;
	char *start;
	char *last;
	uint32_t phase;
};

struct dv_cq_state {
	enum dv_nic nic;
	uint32_t stride;
	uint32_t consumed;
	uint32_t entries; /* of each ring */
	struct routes senders;
	struct routes receivers;
	volatile void *doorbell; /* NULL on EFA without a channel */

	/* EFA: a request's tag indexes these. */
	struct dv_ledger **owners;
	dv_id *ids;
	uint64_t tag_mask;
	uint64_t checked; /* the bits of a first word that must be as expected */

	/* mlx5 */
	volatile dv_be32 *record;
	uint32_t number;

	struct provider provider;
	struct dv_cq *cq;
	struct ibv_cq *verbs;
	uint64_t promised; /* completions that its queues can have outstanding */
	struct dv_cq_state *next_attached;
	uint32_t told; /* EFA: @consumed as the doorbell last had it */
	uint32_t turn; /* the ring to look at first */
	uint32_t ring_count;
	struct cq_ring ring[];
};

/* What dv_queues_create() knows beyond what attach can see. */
struct attach_hints {
	uint32_t depth; /* use no more slots than this; 0 for all */
	bool private_register;
};

/* What differs between the NICs, off the data path. Functions return 0 or a negative errno. */
struct nic {
	enum dv_nic id;
	const char *name;
	int (*open_cq)(const struct provider *provider, struct ibv_cq *cq,
		       struct dv_cq_state **state);
	void (*close_cq)(struct dv_cq_state *cq);
	bool (*has_completion)(const struct dv_cq_state *cq);
	void (*arm)(struct dv_cq_state *cq, uint32_t events);
	/* These two make the ledger. They narrow @limits, which it keeps, to the queue's. */
	int (*open_sq)(struct dv_sq *sq, struct ibv_qp *qp, struct dv_cq_state *cq,
		       const struct attach_hints *hints, struct dv_limits *limits);
	int (*open_rq)(struct dv_rq *rq, struct ibv_qp *qp, struct dv_cq_state *cq,
		       const struct attach_hints *hints, struct dv_limits *limits);
	/* Empty the queue and start it at position 0, deaf to completions from before. */
	int (*rewind)(struct dv_ledger *ledger);
	/* Fill in what a poll expects of the plain completions of @route. */
	void (*expect)(struct route *route);
	/* Drop the completions of one QP that the CQ holds; @route is about to come or go. */
	void (*purge)(const struct route *route);
	void (*close_queue)(struct dv_ledger *ledger);
	int (*encode_peer)(struct dv_peer *peer, const struct dv_ledger *ledger, struct ibv_ah *ah,
			   uint32_t qpn, uint64_t key);
};

extern const struct nic efa_nic, mlx5_nic;

/* cq.c */

enum {
	LAYOUT_VERSION_MASK = 0xffff, /* of DV_LAYOUT; the NIC lies above */
};

struct dv_cq_state *cq_state_new(uint32_t rings, void *buffer, uint32_t entries, uint32_t stride);
/* NULL unless it is attached. */
struct dv_cq_state *find_cq_state(const struct ibv_cq *cq);
int check_layout(uint32_t layout, const struct provider *provider);
int check_cq(const struct dv_cq *cq);

/* attach.c */

/* Zeroed, with @slots in its ring; NULL, with a text, if memory is short. */
struct dv_ledger *ledger_new(void *ring, uint32_t slots, uint32_t stride, uint32_t depth,
			     const struct attach_hints *hints);
int attach_sq(struct dv_sq *sq, struct ibv_qp *qp, struct dv_cq *cq,
	      const struct attach_hints *hints);
int attach_rq(struct dv_rq *rq, struct ibv_qp *qp, struct dv_cq *cq,
	      const struct attach_hints *hints);
int check_sq(const struct dv_sq *sq);
int check_rq(const struct dv_rq *rq);

/* limits.c */

int query_limits(const struct provider *provider, struct ibv_context *context, uint8_t port,
		 enum qp_kind kind, struct dv_limits *limits);

/* The data path's half in the library. */

bool efa_extend(struct dv_sq *sq);
bool mlx5_extend(struct dv_sq *sq, uint64_t words);
bool mlx5_stage_any(struct dv_sq *sq, const struct dv_peer *peer, const struct dv_request *request);

/* The position at which the lap that holds @at starts, in a ring of @size. */
static inline uint64_t lap_start(uint64_t at, uint64_t size)
{
	return at & -size;
}

static inline void return_tag(struct dv_ledger *ledger, uint64_t tag)
{
	ledger->slot[ledger->returned++ & ledger->mask] = tag;
}

#endif
