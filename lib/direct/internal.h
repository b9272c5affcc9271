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
	struct ibv_qp_attr settings; /* for a reset; they outlast one that fails halfway */
	bool settings_are_ours; /* dv_queues_create() chose them, so the QP need not be asked */
	char *ring;
	uint32_t stride;
	uint32_t depth;	       /* how many of the ring's entries may be in use */
	struct dv_slot *slots; /* one for each entry, but on an mlx5 send queue */

	/* EFA */
	struct empty_buffer *empty;
	bool device_writes_inline;
	uint16_t *holders; /* by tag: the receive slot that has it now */

	/* mlx5 */
	struct ibv_srq *srq;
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
	uint64_t promised; /* completions that its queues can have outstanding */
	uint32_t entries;  /* of each ring */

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

/* What dv_queues_create() knows beyond what attach can see. */
struct attach_hints {
	uint32_t depth; /* use no more of the ring's entries than this; 0 for all */
	bool private_register;
};

/* Where a provider keeps a CQ's entries. Several rings lie back to back. */
struct cq_memory {
	const char *buffer;
	uint32_t rings;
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
	uint64_t first_phase;

	/* Sets the CQ's entries, stride and doorbells. */
	int (*open_cq)(struct dv_cq_state *cq, struct cq_memory *memory);
	void (*arm)(const struct dv_cq_state *cq);
	/* These two find the ring, and narrow the queue's limits to it. */
	int (*open_sq)(struct dv_queue_state *queue, const struct attach_hints *hints);
	int (*open_rq)(struct dv_queue_state *queue, const struct attach_hints *hints);
	/* Also after an open that failed. */
	void (*close_queue)(struct dv_queue_state *queue);
	/* Empties the queue, and starts it at the beginning of its ring. */
	void (*rewind)(struct dv_queue_state *queue);
	int (*encode_peer)(struct dv_peer *peer, const struct dv_queue_state *queue,
			   struct ibv_ah *ah, uint32_t qpn, uint64_t key);

	/* Fills in what a poll expects of a plain success. */
	void (*expect)(struct dv_qp_entry *entry);
	enum entry_kind (*identify)(const struct dv_cq *cq, const char *at, uint32_t *qpn);
	/* Takes an entry of any kind. False if it is nothing to report. */
	bool (*take_any)(const struct dv_qp_entry *entry, const char *at,
			 struct dv_completion *out);
	/* Gives the slot of an unwanted entry back to an SRQ. NULL on EFA. */
	void (*discard)(struct dv_queue_state *queue, const char *at);
	/* Goes on with a poll that has @count completions. Returns as dv_cq_poll(). */
	int (*poll_ring)(struct dv_cq *cq, struct dv_cq_ring *ring, struct dv_completion *done,
			 int max, int count);
};

extern const struct nic efa_nic, mlx5_nic;

static inline const struct nic *nic_of(const struct dv_queue_state *queue)
{
	return queue->cq->provider.nic;
}

/* qp_table.c */

/* As what an entry expects and checks, this matches nothing: a new summary has no phase bit. */
#define NO_SUMMARY UINT64_MAX

extern const struct dv_qp_entry unused_entry;

int qp_table_init(struct dv_qp_table *table);
void qp_table_free(struct dv_qp_table *table);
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
int check_cq(const struct dv_cq *cq);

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

/* attach.c */

/* Describes the ring. Unless it is an mlx5 send queue, call make_slots() next. */
void set_ring(struct dv_queue_state *queue, void *ring, uint32_t entries, uint32_t stride,
	      uint32_t depth, const struct attach_hints *hints);
int make_slots(struct dv_queue_state *queue);
/* Links all slots in order, as a circle. */
void reset_slots(struct dv_queue_state *queue);
int attach_sq(struct dv_sq *sq, struct ibv_qp *qp, struct dv_cq *cq,
	      const struct attach_hints *hints);
int attach_rq(struct dv_rq *rq, struct ibv_qp *qp, struct dv_cq *cq,
	      const struct attach_hints *hints);
int check_sq(const struct dv_sq *sq);
int check_rq(const struct dv_rq *rq);

/* limits.c */

int query_limits(const struct provider *provider, struct ibv_context *context, uint8_t port,
		 enum qp_kind kind, struct dv_limits *limits);

/* stage.c: lets requests within the queue's limits go inline, as descriptors of @format. */
void allow_fast_path(struct dv_queue_state *queue, enum dv_format format);

/* efa/send.c and mlx5/send.c. The stages take any valid request, and are false without room. */

bool efa_stage_any(struct dv_sq *sq, const struct dv_peer *peer, const struct dv_request *request);
bool mlx5_stage_any(struct dv_sq *sq, const struct dv_peer *peer, const struct dv_request *request);
uint32_t efa_room(const struct dv_sq *sq);
uint32_t mlx5_room(struct dv_sq *sq);

/* The bytes of all the blocks that were ever staged. */
static inline uint64_t staged_so_far(const struct dv_sq *sq)
{
	return sq->cursor.at - sq->origin;
}

#endif
