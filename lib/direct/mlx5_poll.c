/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns mlx5 completion entries into dv_completions. */
#include "mlx5.h"

#include "completion.h"

#define FLAGS offsetof(struct dv_mlx5_cqe, op_own)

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

/* Of an entry's last word, as it lies in memory: the QP number and op_own. */
#define CHECKED_BITS UINT64_C(0xff000000ffffff00)

void mlx5_expect(struct dv_ledger *ledger)
{
	for (uint64_t phase = 0; phase < 2; phase++)
		ledger->route.expected[true][phase] =
			ledger->hidden_count ? NO_ENTRY
					     : phase << 56 | dv_swap32(ledger->route.qpn);
}

static enum taken take_send(struct dv_ledger *ledger, const struct dv_mlx5_cqe *cqe,
			    struct dv_completion *out)
{
	const uint32_t block = dv_swap16(cqe->counter) & ledger->mask;
	const bool hidden = ledger->hidden[block];

	ledger->completed = dv_swap16(cqe->counter);
	ledger->hidden[block] = false;
	if (hidden && !--ledger->hidden_count)
		mlx5_expect(ledger);
	start_completion(out, ledger->slot[block], ledger->route.qpn);
	if (kind_of(cqe) == DV_MLX5_CQE_SEND_ERROR)
		describe_error(cqe, out);
	else if (cqe->op_own & DV_MLX5_CQE_FORMAT_MASK)
		out->status = deliver_response(ledger, cqe);
	return hidden && !out->status ? DROPPED : REPORTED;
}

static inline uint64_t tag_of(const struct dv_ledger *ledger, const struct dv_mlx5_cqe *cqe)
{
	return mlx5_tag(ledger, dv_swap16(cqe->counter) & ledger->mask);
}

static inline dv_id id_of(const struct dv_ledger *ledger, uint64_t tag)
{
	return *(const dv_id *)(ledger->rq->id_origin + tag);
}

/* The device follows an SRQ's links, so the slot is linked behind the last free one. */
static inline void free_slot(struct dv_ledger *ledger, const struct dv_mlx5_cqe *cqe)
{
	struct dv_mlx5_srq_link *last;

	if (!ledger->srq) {
		ledger->returned++;
		return;
	}
	last = (struct dv_mlx5_srq_link *)ledger->slot[(ledger->returned - 1) & ledger->mask] - 1;
	last->next = dv_swap16(dv_swap16(cqe->counter) & ledger->mask);
	return_tag(ledger, tag_of(ledger, cqe));
}

DV_ALWAYS_INLINE void take_plain_receive(struct dv_ledger *ledger, const struct dv_mlx5_cqe *cqe,
					 uint32_t qpn, struct dv_completion *out)
{
	const uint8_t kind = kind_of(cqe);

	start_completion(out, id_of(ledger, tag_of(ledger, cqe)), qpn);
	out->kind = kind == DV_MLX5_CQE_RECV_WRITE_IMM ? DV_WRITTEN : DV_RECEIVED;
	out->flags = kind & 1 ? DV_HAS_IMM : 0; /* the two odd kinds */
	out->len = dv_swap32(cqe->len);
	out->imm = dv_swap32(cqe->imm);
	out->src_qpn = dv_swap32(cqe->flags_src_qp) & DV_MLX5_NUMBER_MASK;
	out->src = dv_swap16(cqe->slid);
	free_slot(ledger, cqe);
}

static bool sender_retries(const struct dv_ledger *ledger, const struct dv_mlx5_cqe *cqe)
{
	return ledger->srq && cqe->syndrome == DV_MLX5_ERR_ABORTED &&
	       (cqe->vendor_syndrome == DV_MLX5_VENDOR_PAGE_FAULT ||
		cqe->vendor_syndrome == DV_MLX5_VENDOR_BAD_PSN);
}

static enum taken take_receive(struct dv_ledger *ledger, const struct dv_mlx5_cqe *cqe,
			       struct dv_completion *out)
{
	const struct dv_mlx5_data *data = (void *)tag_of(ledger, cqe);
	const struct dv_buf buf = { dv_swap64(data->addr), dv_swap32(data->len),
				    dv_swap32(data->lkey) };

	take_plain_receive(ledger, cqe, qpn_of(cqe), out);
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
	return is_send(cqe) ? take_send(route->ledger, cqe, out)
			    : take_receive(route->ledger, cqe, out);
}

/* These two take a plain success, and are false for any other entry. */
DV_ALWAYS_INLINE bool take_if_plain_send(struct routes senders, size_t phase,
					 const struct dv_mlx5_cqe *cqe, struct dv_completion *out)
{
	/* One load holds the owner bit and all that a send completion says. */
	const uint64_t word = __atomic_load_n((const dv_id *)&cqe->op_qpn, __ATOMIC_RELAXED);
	const uint64_t qpn_and_index = dv_swap64(word) >> 16;
	struct route *route = senders.bucket[qpn_and_index >> 16 & senders.mask];
	struct dv_ledger *ledger;

	if (dv_unlikely((word ^ route->expected[true][phase]) & CHECKED_BITS))
		return false;
	dv_host_acquire();
	ledger = (struct dv_ledger *)route;
	ledger->completed = qpn_and_index;
	start_completion(out, ledger->slot[qpn_and_index & ledger->mask], route->wide_qpn);
	return true;
}

DV_ALWAYS_INLINE bool take_if_plain_receive(struct routes receivers, uint8_t phase,
					    const struct dv_mlx5_cqe *cqe,
					    struct dv_completion *out)
{
	const uint8_t op_own = __atomic_load_n(&cqe->op_own, __ATOMIC_RELAXED);
	const uint8_t kind = op_own >> DV_MLX5_CQE_KIND_SHIFT;
	const struct route *route;
	uint32_t qpn;

	if (dv_unlikely((op_own & (DV_MLX5_CQE_OWNER | DV_MLX5_CQE_FORMAT_MASK)) != phase ||
			kind < DV_MLX5_CQE_RECV_WRITE_IMM || kind > DV_MLX5_CQE_RECV_INV))
		return false;
	dv_host_acquire();
	qpn = qpn_of(cqe);
	route = receivers.bucket[qpn & receivers.mask];
	if (dv_unlikely(route->qpn != qpn))
		return false;
	take_plain_receive(route->ledger, cqe, qpn, out);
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

DV_ALWAYS_INLINE int poll_run(struct dv_cq *cq, bool sends, struct dv_completion *done, int max)
{
	struct dv_cq_state *state = cq->state;
	const struct routes routes = sends ? state->senders : state->receivers;
	const int most = straight_run(state->ring, max);
	const size_t phase = state->ring->phase;
	const size_t stride = state->stride;
	const char *next = state->ring->next;
	struct dv_completion *out = done;
	int count;

	if (dv_unlikely(most <= 0))
		return poll_rest(cq, done, max, 0);
	while ((sends ? take_if_plain_send(routes, phase, (const void *)next, out)
		      : take_if_plain_receive(routes, phase, (const void *)next, out)) &&
	       ++out != done + most)
		next += stride;
	count = out - done;
	advance(state, state->ring, stride, count);
	cq->next_flags = (const uint8_t *)state->ring->next + FLAGS;
	if (dv_unlikely(count != max && peek_finds_entry(cq)))
		return poll_rest(cq, done, max, count);
	tell_device(state);
	return count;
}

static __attribute__((noinline)) int poll_receives(struct dv_cq *cq, struct dv_completion *done,
						   int max)
{
	return poll_run(cq, false, done, max);
}

int dv_internal_mlx5_poll(struct dv_cq *cq, struct dv_completion *done, int max)
{
	if (*cq->next_flags >> DV_MLX5_CQE_KIND_SHIFT == DV_MLX5_CQE_SENT)
		return poll_run(cq, true, done, max);
	return poll_receives(cq, done, max);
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
			free_slot(ledger, cqe);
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
