/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of libdverbs share. Functions that return int give 0 or a negative errno. */
#ifndef DIRECT_INTERNAL_H
#define DIRECT_INTERNAL_H

#include <common/list.h>
#include <common/qp_states.h>
#include <common/verb_error.h>
#include <common/wc_status.h>
#include <dverbs/direct.h>

/* What the 16 bits of an EFA tag can tell apart, and its doorbell count. */
enum {
	EFA_MOST_SENDS = 16384,
	EFA_MOST_RECEIVES = 32768,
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

/* The library's side of a send or receive queue. */
struct dv_queue_state {
	struct dv_sq *sq; /* one of these two */
	struct dv_rq *rq;
	struct dv_pending *pending; /* its own */
	struct dv_cq_state *cq;
	struct ibv_qp *qp; /* with an SRQ, the first of its QPs */
	uint32_t qpn;
	enum qp_kind kind;
	struct dv_limits limits;
	/* For a reset: those that dv_queues_create() chose, or NULL if the QP must be asked. */
	const struct ibv_qp_attr *chosen;
	struct ibv_qp_attr asked; /* they outlast a reset that fails halfway */
	char *ring;
	uint32_t stride;
	uint32_t depth;	       /* how many of the ring's entries may be in use */
	struct dv_slot *slots; /* one for each entry, but on an mlx5 send queue */

	/* EFA */
	struct dv_shared *empty; /* what empty reads and writes name */
	bool device_writes_inline;
	uint16_t *holders; /* by tag: the receive slot that has it now */

	/* mlx5 */
	struct ibv_srq *srq;
	bool private_register; /* dv_queues_create() gave it one */
	bool short_addresses;  /* the card takes address vectors of 16 bytes */
	uint32_t longest;      /* the blocks of the longest WQE */
	uint64_t retired;      /* the ring is free before this, as staged_so_far() counts */
	bool *forced;	       /* by block: it is signalled only to free the ring */
	uint32_t forced_count; /* of those outstanding */
	uint32_t *shared_half; /* the toggle of a register that QPs of one thread domain share */
};

struct dv_cq_state {
	struct provider provider;
	struct dv_cq *cq;
	struct ibv_cq *verbs;
	struct list attached;
	uint64_t promised;  /* completions that its queues can have outstanding */
	uint32_t entries;   /* of each ring */
	const char *buffer; /* where the rings lie, back to back */

	/* The one in @cq, or EFA's sub-CQs. */
	struct dv_cq_ring *rings;
	uint32_t ring_count;
	uint32_t turn; /* the ring to look at first */

	/* Copies of entries that cq_purge() took out of the rings. They are polled first. */
	char *backlog;
	size_t backlog_next, backlog_end; /* in bytes */

	/* mlx5 */
	dv_mmio64 *arm_register;
	uint32_t number;
};

enum entry_kind {
	SEND_ENTRY,
	RECEIVE_ENTRY,
	UNREADABLE_ENTRY,
};

/* What differs between the NICs. An entry is named by the address of its summary. */
struct nic {
	enum dv_nic id;
	const char *name;
	uint32_t summary_to_end; /* bytes from the summary to the end of an entry */

	/* Sets the NIC's own limits, beside those of the port. */
	int (*query)(const struct provider *provider, struct ibv_context *context,
		     struct dv_limits *limits);
	/* Ring slots that one request may take. */
	uint32_t (*request_slots)(enum qp_kind kind, uint32_t max_inline);
	/* NULL with errno, like the verb. */
	struct ibv_qp *(*create_qp)(const struct provider *provider, enum qp_kind kind,
				    struct ibv_qp_init_attr_ex *init,
				    const struct dv_queues_attr *attr);

	/* Finds the CQ's rings, stride and doorbells. */
	int (*open_cq)(struct dv_cq_state *cq);
	void (*arm)(const struct dv_cq_state *cq);
	/* These two find the ring, and narrow the queue's limits to it. */
	int (*open_sq)(struct dv_queue_state *queue);
	int (*open_rq)(struct dv_queue_state *queue);
	/* The NIC's share of starting a queue at the beginning of its ring. */
	void (*rewind)(struct dv_queue_state *queue);
	int (*encode_peer)(struct dv_peer *peer, const struct dv_queue_state *queue,
			   struct ibv_ah *ah, uint32_t qpn, uint64_t key);

	/* Fills in what a poll expects of a plain success. */
	void (*expect)(struct dv_qp_entry *entry);
	enum entry_kind (*identify)(const struct dv_cq *cq, const char *at, uint32_t *qpn);
	/* Takes an entry of any kind. False if it is nothing to report. */
	bool (*take_any)(const struct dv_qp_entry *entry, const char *at,
			 struct dv_completion *out);
};

extern const struct nic efa_nic, mlx5_nic;

static inline const struct nic *nic_of(const struct dv_queue_state *queue)
{
	return queue->cq->provider.nic;
}

static inline bool is_efa(const struct dv_cq_state *cq)
{
	return cq->provider.nic == &efa_nic;
}

/* shared.c */

/* An address handle, or a registered page. What comes before @users is its key. */
struct dv_shared {
	struct ibv_pd *pd;
	union ibv_gid gid;
	uint64_t is_page;
	size_t users; /* 0 on mlx5, where each peer has a handle of its own */
	struct ibv_ah *ah;
	struct ibv_mr *mr;
};

/* The handle for @path or, without one, the page. */
int get_shared(struct ibv_pd *pd, struct ibv_ah_attr *path, bool efa, struct dv_shared **found);
void put_shared(struct dv_shared *shared);

/* qp_table.c */

/* As what an entry expects and checks, this matches nothing: a new summary has no phase bit. */
#define NO_SUMMARY UINT64_MAX

extern const struct dv_qp_entry unused_entry;

int qp_table_init(struct dv_qp_table *table);
/* An entry stays where it is until the next addition or removal. */
struct dv_qp_entry *qp_table_find(const struct dv_qp_table *table, uint32_t qpn);
int qp_table_add(struct dv_qp_table *table, const struct dv_qp_entry *entry);
void qp_table_remove(struct dv_qp_table *table, struct dv_qp_entry *entry);
void qp_table_remove_queue(struct dv_qp_table *table, const struct dv_pending *pending);

static inline struct dv_qp_table *table_of(const struct dv_queue_state *queue)
{
	return queue->sq ? &queue->cq->cq->senders : &queue->cq->cq->receivers;
}

/* cq.c */

enum {
	LAYOUT_VERSION_MASK = 0xffff, /* of DV_LAYOUT; the NIC lies above */
};

/* NULL unless it is attached. */
struct dv_cq_state *find_cq_state(const struct ibv_cq *cq);
int check_layout(uint32_t layout, const struct provider *provider);

/* poll.c */

static inline void step_ring(bool efa, struct dv_cq_ring *ring, size_t stride)
{
	if (dv_likely(ring->next != ring->last)) {
		ring->next += stride;
		return;
	}
	ring->next = ring->first;
	ring->phase ^= dv_phase_bit(efa);
}

/* dv_consume() for entries that may end a lap. Only there can mlx5's 24-bit count wrap. */
static inline void consume_across_laps(bool efa, struct dv_cq *cq, uint32_t entries)
{
	cq->consumed = (cq->consumed + entries) & DV_MLX5_NUMBER_MASK;
	dv_consume(efa, cq, 0);
}

/* Lets dv_cq_poll() read the ring inline, unless there is more to the CQ than one ring. */
void cq_choose_path(struct dv_cq_state *cq);
bool cq_has_entry(const struct dv_cq_state *cq);
/* Frees the room of the entries of QPs that are gone, and of @leaving, which may be NULL. */
int cq_purge(struct dv_cq_state *cq, const struct dv_qp_entry *leaving);
/* Returns 1 for a completion in @out, 0 for none, or -EPROTO. */
int cq_take_any(struct dv_cq *cq, const char *at, struct dv_completion *out);

/* poll_loops.c: goes on with a poll that has @count completions. Returns as dv_cq_poll(). */
int poll_ring(bool efa, struct dv_cq *cq, struct dv_cq_ring *ring, struct dv_completion *done,
	      int max, int count);

/* attach.c */

/* Describes the ring, of which at most @depth entries may be in use, and makes the slots for it. */
int set_ring(struct dv_queue_state *queue, void *ring, uint32_t entries, uint32_t stride,
	     uint32_t depth);
/* Attaches whichever of @sq and @rq is not NULL. It uses at most @depth of the ring's entries. */
int attach(struct dv_sq *sq, struct dv_rq *rq, struct ibv_qp *qp, struct dv_cq *cq, uint32_t depth,
	   bool private_register);

/* @attached is the struct that the state of @given leads back to, or NULL without a state. */
static inline int check_attached(const char *type, const void *given, const void *attached)
{
	if (!attached)
		return refuse(-EINVAL, "the %s is not attached", type);
	if (attached != given)
		return refuse(-EINVAL, "the %s was copied or moved after it was attached", type);
	return 0;
}

#define check_sq(it) \
	check_attached("dv_sq", it, (it) && (it)->pending.state ? (it)->pending.state->sq : NULL)
#define check_rq(it) \
	check_attached("dv_rq", it, (it) && (it)->pending.state ? (it)->pending.state->rq : NULL)
#define check_cq(it) check_attached("dv_cq", it, (it) && (it)->state ? (it)->state->cq : NULL)

/* limits.c */

int query_limits(const struct provider *provider, struct ibv_context *context, uint8_t port,
		 enum qp_kind kind, struct dv_limits *limits);

/* stage.c: lets requests within the queue's limits go inline, as descriptors of @format. */
void allow_fast_path(struct dv_queue_state *queue, enum dv_format format);

/* mlx5/poll.c: gives the slot of an unwanted entry back to its SRQ. */
void mlx5_discard(struct dv_queue_state *queue, const char *at);

/* mlx5/send.c */
/* Moves a cursor on from its stop, if any request fits. After true the caller must stage one. */
bool mlx5_find_room(struct dv_sq *sq);
/* Stages any valid request, and is false without room. */
bool mlx5_stage_any(struct dv_sq *sq, const struct dv_peer *peer, const struct dv_request *request);
uint32_t mlx5_room(struct dv_sq *sq);

/* The bytes of all the blocks that were ever staged. */
static inline uint64_t staged_so_far(const struct dv_sq *sq)
{
	return sq->cursor.at - sq->origin;
}

#endif
