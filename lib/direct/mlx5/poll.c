/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns mlx5 completion entries into dv_completions. */
#include "mlx5.h"

#include "../completion.h"

#define FLAGS offsetof(struct dv_mlx5_cqe, op_own)

enum {
	PREFETCH_ENTRIES = 16
};

/* What a purge puts in place of an entry's QP number. No QP has it. */
#define NO_QP DV_MLX5_NUMBER_MASK

static inline uint32_t qpn_of(const struct dv_mlx5_cqe *cqe)
{
	return dv_swap32(cqe->op_qpn) & DV_MLX5_NUMBER_MASK;
}

static inline uint8_t kind_of(const struct dv_mlx5_cqe *cqe)
{
	return cqe->op_own >> DV_MLX5_CQE_KIND_SHIFT;
}

static inline size_t slot_of(const struct dv_ledger *ledger, const struct dv_mlx5_cqe *cqe)
{
	return dv_swap16(cqe->counter) & ledger->mask;
}

static bool is_send(const struct dv_mlx5_cqe *cqe)
{
	return kind_of(cqe) == DV_MLX5_CQE_SENT || kind_of(cqe) == DV_MLX5_CQE_SEND_ERROR;
}

static bool is_receive(const struct dv_mlx5_cqe *cqe)
{
	return (kind_of(cqe) >= DV_MLX5_CQE_RECV_WRITE_IMM &&
		kind_of(cqe) <= DV_MLX5_CQE_RECV_INV) ||
	       kind_of(cqe) == DV_MLX5_CQE_RECV_ERROR;
}

static void describe_error(const struct dv_mlx5_cqe *cqe, struct dv_completion *out)
{
	out->status = dv_mlx5_wc_status(cqe->syndrome);
	out->vendor = cqe->vendor_syndrome;
}

/* With scatter to CQE the device leaves a small payload in the entry, for us to deliver. */
static uint8_t deliver(const struct dv_mlx5_cqe *cqe, uint32_t len, const struct dv_mlx5_data *to)
{
	const bool before = cqe->op_own & DV_MLX5_CQE_SCATTER_64;
	const uint32_t room = dv_swap32(to->len);

	if (len > (before ? DV_MLX5_CQE_SIZE : sizeof(cqe->payload)) || len > room ||
	    room & DV_MLX5_INLINE)
		return IBV_WC_LOC_LEN_ERR;
	if (len)
		memcpy((void *)dv_swap64(to->addr), before ? cqe - 1 : cqe, len);
	return IBV_WC_SUCCESS;
}

static uint8_t deliver_response(const struct dv_ledger *ledger, const struct dv_mlx5_cqe *cqe)
{
	const uint16_t index = dv_swap16(cqe->counter);
	const struct dv_mlx5_ctrl *ctrl = mlx5_unit_at(ledger, index, 0);
	const uint32_t head = dv_swap32(ctrl->index_op);
	const uint8_t op = head;

	if (mlx5_position_of(ledger, index) >= ledger->sq->cursor.staged || head >> 8 != index ||
	    op < DV_MLX5_OP_READ || op > DV_MLX5_OP_FETCH_ADD)
		return IBV_WC_BAD_RESP_ERR;
	return deliver(cqe, op == DV_MLX5_OP_READ ? dv_swap32(cqe->len) : DV_MLX5_ATOMIC_SIZE,
		       mlx5_unit_at(ledger, index, mlx5_units_of(ctrl) - 1));
}

/*
 * An entry's last word holds all that a send completion says. Its summary is that word in host
 * order, rotated so that the counter comes lowest.
 */
enum {
	OP_OWN_SHIFT = 48,
	PLAIN_RECEIVE_KINDS = 3 << DV_MLX5_CQE_KIND_SHIFT, /* the bits of kinds 1 to 3 */
};

#define OP_OWN_BITS(bits) ((uint64_t)(bits) << OP_OWN_SHIFT)
#define SEND_BITS ((uint64_t)DV_MLX5_NUMBER_MASK << MLX5_QPN_SHIFT | OP_OWN_BITS(0xff))
#define RECEIVE_BITS (SEND_BITS & ~OP_OWN_BITS(PLAIN_RECEIVE_KINDS | DV_MLX5_CQE_SOLICITED))

DV_ALWAYS_INLINE uint64_t summary_of(const struct dv_mlx5_cqe *cqe)
{
	const uint64_t word = dv_swap64(load_word(&cqe->op_qpn));

	return word >> 16 | word << 48;
}

void mlx5_expect(struct route *route)
{
	const struct dv_ledger *ledger = route->ledger;

	for (uint64_t phase = 0; phase < 2; phase++)
		route->expected[!!ledger->sq][phase] =
			ledger->hidden_count
				? NO_ENTRY_OF(route->qpn)
				: OP_OWN_BITS(phase) | route->wide_qpn << MLX5_QPN_SHIFT;
}

static enum taken take_send(struct dv_ledger *ledger, const struct dv_mlx5_cqe *cqe,
			    struct dv_completion *out)
{
	const size_t block = slot_of(ledger, cqe);
	const bool hidden = ledger->hidden[block];

	ledger->completed = dv_swap16(cqe->counter);
	ledger->hidden[block] = false;
	if (hidden && !--ledger->hidden_count)
		mlx5_expect(&ledger->route);
	start_completion(out, ledger->slot[block], ledger->route.qpn);
	if (kind_of(cqe) == DV_MLX5_CQE_SEND_ERROR)
		describe_error(cqe, out);
	else if (cqe->op_own & DV_MLX5_CQE_FORMAT_MASK)
		out->status = deliver_response(ledger, cqe);
	return hidden && !out->status ? DROPPED : REPORTED;
}

/* The device follows an SRQ's links, so the slot is linked behind the last free one. */
static inline void free_slot(struct dv_ledger *ledger, size_t slot)
{
	struct dv_mlx5_srq_link *last;

	if (!ledger->srq) {
		ledger->returned++;
		return;
	}
	last = (struct dv_mlx5_srq_link *)ledger->slot[(ledger->returned - 1) & ledger->mask] - 1;
	last->next = dv_swap16(slot);
	return_tag(ledger, mlx5_tag(ledger, slot));
}

DV_ALWAYS_INLINE void complete_receive(const struct route *route, size_t slot, size_t kind,
				       const struct dv_mlx5_cqe *cqe, struct dv_completion *out)
{
	static const uint64_t traits[DV_MLX5_CQE_UNUSED] = {
		[DV_MLX5_CQE_RECV_WRITE_IMM] = COMPLETION_TRAITS(DV_WRITTEN, DV_HAS_IMM),
		[DV_MLX5_CQE_RECV] = COMPLETION_TRAITS(DV_RECEIVED, 0),
		[DV_MLX5_CQE_RECV_IMM] = COMPLETION_TRAITS(DV_RECEIVED, DV_HAS_IMM),
		[DV_MLX5_CQE_RECV_INV] = COMPLETION_TRAITS(DV_RECEIVED, 0),
		[DV_MLX5_CQE_RECV_ERROR] = COMPLETION_TRAITS(DV_RECEIVED, 0),
	};
	struct dv_ledger *ledger = route->ledger;
	uint64_t source;

	start_completion(out, *(const dv_id *)((const char *)ledger->ids + slot * ledger->stride),
			 route->wide_qpn | traits[kind]);
	out->len = dv_swap32(cqe->len);
	out->imm = dv_swap32(cqe->imm);
	/* The source's LID and QP number are neighbours, so one swap serves both. */
	memcpy(&source, (const char *)cqe + offsetof(struct dv_mlx5_cqe, flags_src_qp) - 4,
	       sizeof(source));
	source = dv_swap64(source) & ((uint64_t)UINT16_MAX << 32 | DV_MLX5_NUMBER_MASK);
	memcpy((char *)out + offsetof(struct dv_completion, src_qpn), &source, sizeof(source));
	free_slot(ledger, slot);
}

static bool sender_retries(const struct dv_ledger *ledger, const struct dv_mlx5_cqe *cqe)
{
	return ledger->srq && cqe->syndrome == DV_MLX5_ERR_ABORTED &&
	       (cqe->vendor_syndrome == DV_MLX5_VENDOR_PAGE_FAULT ||
		cqe->vendor_syndrome == DV_MLX5_VENDOR_BAD_PSN);
}

static enum taken take_receive(const struct route *route, const struct dv_mlx5_cqe *cqe,
			       struct dv_completion *out)
{
	struct dv_ledger *ledger = route->ledger;
	const struct dv_mlx5_data *data = (void *)mlx5_tag(ledger, slot_of(ledger, cqe));
	const struct dv_buf buf = { dv_swap64(data->addr), dv_swap32(data->len),
				    dv_swap32(data->lkey) };

	complete_receive(route, slot_of(ledger, cqe), kind_of(cqe), cqe, out);
	if (kind_of(cqe) != DV_MLX5_CQE_RECV_ERROR) {
		if (cqe->op_own & DV_MLX5_CQE_FORMAT_MASK)
			out->status = deliver(cqe, out->len, data);
		return REPORTED;
	}
	if (sender_retries(ledger, cqe) && !dv_internal_rq_stage(ledger->rq, buf, out->id)) {
		dv_rq_ring(ledger->rq);
		return DROPPED;
	}
	describe_error(cqe, out);
	return REPORTED;
}

static enum taken take_any(struct dv_cq_state *cq, const void *entry, struct dv_completion *out)
{
	const struct dv_mlx5_cqe *cqe = entry;
	const uint8_t format = cqe->op_own & DV_MLX5_CQE_FORMAT_MASK;
	const struct route *route;

	if (format == DV_MLX5_CQE_COMPRESSED || !(is_send(cqe) || is_receive(cqe)) ||
	    (format == DV_MLX5_CQE_SCATTER_64 && cq->stride != DV_MLX5_WIDE_CQE_SIZE))
		return UNREADABLE;
	route = routes_find(is_send(cqe) ? &cq->senders : &cq->receivers, qpn_of(cqe));
	if (!route)
		return DROPPED;
	return is_send(cqe) ? take_send(route->ledger, cqe, out) : take_receive(route, cqe, out);
}

DV_ALWAYS_INLINE struct route *bucket_of(struct routes routes, uint64_t summary)
{
	return routes.bucket[summary >> MLX5_QPN_SHIFT & routes.mask];
}

/* These two take a plain success. Nothing is expected of its counter, which so stays in @rest. */
DV_ALWAYS_INLINE bool take_if_plain_send(struct routes senders, size_t phase, uint64_t summary,
					 struct dv_completion *out)
{
	struct dv_ledger *ledger = ledger_around(bucket_of(senders, summary));
	const uint64_t rest = summary ^ ledger->route.expected[true][phase];

	if (dv_unlikely(rest & SEND_BITS))
		return false;
	dv_host_acquire();
	ledger->completed = rest;
	start_completion(out, ledger->slot[rest & ledger->mask], ledger->route.wide_qpn);
	return true;
}

DV_ALWAYS_INLINE bool take_if_plain_receive(struct routes receivers, size_t phase, uint64_t summary,
					    const struct dv_mlx5_cqe *cqe,
					    struct dv_completion *out)
{
	const struct route *route = bucket_of(receivers, summary);
	const uint64_t rest = summary ^ route->expected[false][phase];

	if (dv_unlikely(rest & RECEIVE_BITS))
		return false;
	dv_host_acquire();
	complete_receive(route, rest & route->ledger->mask,
			 (rest >> OP_OWN_SHIFT & PLAIN_RECEIVE_KINDS) >> DV_MLX5_CQE_KIND_SHIFT,
			 cqe, out);
	return true;
}

/* The device may overwrite the entries once it reads this. */
DV_ALWAYS_INLINE void tell_device(const struct dv_cq_state *cq)
{
	const dv_be32 consumed = dv_swap32(cq->consumed & DV_MLX5_NUMBER_MASK);

	dv_host_acquire();
	cq->record[DV_MLX5_RECORD_CONSUMED] = consumed;
}

static __attribute__((noinline)) int poll_rest(struct dv_cq *cq, struct dv_completion *done,
					       int max, int count)
{
	count = take_each(cq->state, cq->state->ring, FLAGS, take_any, done, count, max);
	aim_peek(cq, FLAGS);
	tell_device(cq->state);
	return count;
}

DV_ALWAYS_INLINE int poll_run(struct dv_cq *cq, struct dv_completion *done, int max, int count,
			      ptrdiff_t stride, bool mixed, pass_fn *next_pass)
{
	struct dv_cq_state *state = cq->state;
	const struct routes senders = state->senders;
	const struct run run = plan_run(state->ring, stride, done + count, max - count);
	const size_t phase = state->ring->phase;
	ptrdiff_t at = -run.bytes;

	if (dv_unlikely(run.bytes <= 0))
		return poll_rest(cq, done, max, count);
	do {
		const struct dv_mlx5_cqe *cqe = entry_of(run, stride, at);
		const uint64_t summary = summary_of(cqe);
		struct dv_completion *out = completion_of(run, at);

		if (mixed && summary & OP_OWN_BITS(PLAIN_RECEIVE_KINDS)
			    ? !take_if_plain_receive(state->receivers, phase, summary, cqe, out)
			    : !take_if_plain_send(mixed ? state->senders : senders, phase, summary,
						  out))
			break;
		/* The NIC wrote these, so they are in no cache of ours. */
		__builtin_prefetch((const char *)cqe + PREFETCH_ENTRIES * stride);
	} while ((at += sizeof(*done)));
	count += end_run(cq, state, run, stride, at, FLAGS);
	if (count != max && dv_unlikely(peek_finds_entry(cq)))
		return next_pass(cq, done, max, count);
	tell_device(state);
	return count;
}

/* Wide entries are the default where cache lines have 128 bytes. */
static __attribute__((noinline)) int poll_wide(struct dv_cq *cq, struct dv_completion *done,
					       int max)
{
	return poll_run(cq, done, max, 0, DV_MLX5_WIDE_CQE_SIZE, true, poll_rest);
}

static __attribute__((noinline)) int poll_mixed(struct dv_cq *cq, struct dv_completion *done,
						int max, int count)
{
	return poll_run(cq, done, max, count, DV_MLX5_CQE_SIZE, true, poll_rest);
}

static __attribute__((noinline)) int poll_sends(struct dv_cq *cq, struct dv_completion *done,
						int max)
{
	return poll_run(cq, done, max, 0, DV_MLX5_CQE_SIZE, false, poll_mixed);
}

static __attribute__((noinline)) int poll_one(struct dv_cq *cq, struct dv_completion *done)
{
	return poll_run(cq, done, 1, 0, DV_MLX5_CQE_SIZE, true, poll_rest);
}

int dv_internal_mlx5_poll(struct dv_cq *cq, struct dv_completion *done, int max)
{
	if (dv_unlikely(cq->state->stride != DV_MLX5_CQE_SIZE))
		return poll_wide(cq, done, max);
	if (max == 1)
		return poll_one(cq, done);
	if (*cq->next_flags >> DV_MLX5_CQE_KIND_SHIFT == DV_MLX5_CQE_SENT)
		return poll_sends(cq, done, max);
	return poll_mixed(cq, done, max, 0);
}

/* The entry that lies @ahead places past the next one, if the device has written it. */
static struct dv_mlx5_cqe *peek(const struct dv_cq_state *cq, uint32_t ahead)
{
	const uint32_t at = cq->consumed + ahead;
	struct dv_mlx5_cqe *cqe =
		(void *)(cq->ring->start + (size_t)(at & (cq->entries - 1)) * cq->stride);
	const uint8_t op_own = __atomic_load_n(&cqe->op_own, __ATOMIC_RELAXED);

	if (ahead == cq->entries || (op_own & DV_MLX5_CQE_OWNER) != !!(at & cq->entries))
		return NULL;
	dv_host_acquire();
	return cqe;
}

bool mlx5_has_completion(const struct dv_cq_state *cq)
{
	return peek(cq, 0);
}

void mlx5_purge(const struct route *route)
{
	struct dv_ledger *ledger = route->ledger;
	/* What is there before a route is added came through some other receive queue. */
	const bool own_slots = routes_find(&ledger->cq->receivers, route->qpn) == route;
	struct dv_mlx5_cqe *cqe;

	for (uint32_t i = 0; (cqe = peek(ledger->cq, i)); i++) {
		if (qpn_of(cqe) != route->qpn || !(ledger->sq ? is_send(cqe) : is_receive(cqe)))
			continue;
		if (ledger->srq && own_slots)
			free_slot(ledger, slot_of(ledger, cqe));
		cqe->op_qpn = dv_swap32(NO_QP);
	}
}

void mlx5_arm(struct dv_cq_state *cq, uint32_t events)
{
	const uint32_t word = (events & DV_MLX5_ARM_SEQUENCE_MASK) << DV_MLX5_ARM_SEQUENCE_SHIFT |
			      (cq->consumed & DV_MLX5_NUMBER_MASK);

	cq->record[DV_MLX5_RECORD_ARM] = dv_swap32(word);
	dv_wc_fence();
	dv_mmio_store64(cq->doorbell, dv_swap64((uint64_t)word << 32 | cq->number));
	dv_wc_fence();
}
