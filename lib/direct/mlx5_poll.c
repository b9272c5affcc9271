/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns mlx5 completion entries into dv_completions. */
#include "mlx5.h"

#include "completion.h"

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

	if (mlx5_position_of(ledger, index) >= ledger->sq->staged || head >> 8 != index ||
	    op < DV_MLX5_OP_READ || op > DV_MLX5_OP_FETCH_ADD)
		return IBV_WC_BAD_RESP_ERR;
	return deliver(cqe, op == DV_MLX5_OP_READ ? dv_swap32(cqe->len) : DV_MLX5_ATOMIC_SIZE,
		       mlx5_unit_at(ledger, index, mlx5_units_of(ctrl) - 1));
}

static enum taken take_send(struct dv_ledger *ledger, const struct dv_mlx5_cqe *cqe,
			    struct dv_completion *out)
{
	const uint32_t block = dv_swap16(cqe->counter) & ledger->mask;
	const bool hidden = ledger->hidden[block];

	ledger->completed = dv_swap16(cqe->counter);
	ledger->hidden[block] = false;
	if (hidden && !--ledger->hidden_count)
		ledger->route.key &= ~MLX5_KEY_HIDES;
	start_completion(out, ledger->slot[block], ledger->route.qpn);
	if (kind_of(cqe) == DV_MLX5_CQE_SEND_ERROR)
		describe_error(cqe, out);
	else if (cqe->op_own & DV_MLX5_CQE_FORMAT_MASK)
		out->status = deliver_response(ledger, cqe);
	return hidden && !out->status ? DROPPED : REPORTED;
}

static inline uint64_t tag_of(const struct dv_ledger *ledger, const struct dv_mlx5_cqe *cqe)
{
	return (uint64_t)(dv_swap16(cqe->counter) & ledger->mask) * ledger->stride;
}

static inline dv_id id_of(const struct dv_ledger *ledger, uint64_t tag)
{
	return ledger->rq->ids[tag / sizeof(dv_id)];
}

/* The device follows an SRQ's links, so the slot is linked behind the last free one. */
static inline void free_slot(struct dv_ledger *ledger, const struct dv_mlx5_cqe *cqe)
{
	struct dv_mlx5_srq_link *last;

	if (!ledger->srq) {
		ledger->returned++;
		return;
	}
	last = (void *)(ledger->ring + ledger->slot[(ledger->returned - 1) & ledger->mask]);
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
	const struct dv_mlx5_data *data = (void *)(ledger->rq->ring_origin + tag_of(ledger, cqe));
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

static enum taken take_any(struct dv_cq_state *cq, const struct dv_mlx5_cqe *cqe,
			   struct dv_completion *out)
{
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

/* These two take plain successes, up to @stop, and return where they got to. */
DV_ALWAYS_INLINE struct dv_completion *take_sends(struct dv_cq_state *cq, struct dv_completion *out,
						  const struct dv_completion *stop)
{
	const struct routes senders = cq->senders;
	const uint8_t plain = cq->ring->phase;
	const size_t stride = cq->stride;
	char *next = cq->ring->next;

	do {
		const struct dv_mlx5_cqe *cqe = (const void *)next;
		struct dv_ledger *ledger;
		uint32_t qpn, index;

		if (dv_unlikely(__atomic_load_n(&cqe->op_own, __ATOMIC_RELAXED) != plain))
			break;
		dv_host_acquire();
		qpn = qpn_of(cqe);
		ledger = (struct dv_ledger *)senders.bucket[qpn & senders.mask];
		if (dv_unlikely(((struct route *)ledger)->key != qpn))
			break;
		index = dv_swap16(cqe->counter);
		ledger->completed = index;
		start_completion(out, ledger->slot[index & ledger->mask], qpn);
		next += stride;
	} while (++out != stop);
	cq->ring->next = next;
	return out;
}

static struct dv_completion *take_receives(struct dv_cq_state *cq, struct dv_completion *out,
					   const struct dv_completion *stop)
{
	const uint8_t first = DV_MLX5_CQE_RECV_WRITE_IMM << DV_MLX5_CQE_KIND_SHIFT;
	const uint8_t last = DV_MLX5_CQE_RECV_INV << DV_MLX5_CQE_KIND_SHIFT | 0xf;
	const uint8_t plain = cq->ring->phase;
	char *next = cq->ring->next;

	do {
		const struct dv_mlx5_cqe *cqe = (const void *)next;
		const uint8_t op_own = __atomic_load_n(&cqe->op_own, __ATOMIC_RELAXED);
		const struct route *route;
		uint32_t qpn;

		if ((op_own & (DV_MLX5_CQE_OWNER | DV_MLX5_CQE_FORMAT_MASK)) != plain ||
		    op_own < first || op_own > last)
			break;
		dv_host_acquire();
		qpn = qpn_of(cqe);
		route = cq->receivers.bucket[qpn & cq->receivers.mask];
		if (dv_unlikely(route->key != qpn))
			break;
		take_plain_receive(route->ledger, cqe, qpn, out);
		next += cq->stride;
	} while (++out != stop);
	cq->ring->next = next;
	return out;
}

static inline uint32_t left_in_lap(const struct dv_cq_state *cq)
{
	return cq->entries - (cq->consumed & (cq->entries - 1));
}

int mlx5_poll(struct dv_cq *cq, struct dv_completion *done, int max)
{
	struct dv_cq_state *state = cq->state;
	struct cq_ring *ring = state->ring;
	int count = 0;

	while (count < max) {
		const struct dv_mlx5_cqe *cqe = (const void *)ring->next;
		const uint8_t op_own = __atomic_load_n(&cqe->op_own, __ATOMIC_RELAXED);
		struct dv_completion *out = done + count;
		struct dv_completion *stop = out + MIN((uint32_t)(max - count), left_in_lap(state));
		int run;

		if (dv_likely(op_own == ring->phase))
			run = take_sends(state, out, stop) - out;
		else if ((op_own ^ ring->phase) & DV_MLX5_CQE_OWNER)
			break;
		else
			run = take_receives(state, out, stop) - out;
		count += run;
		if (dv_unlikely(!run)) {
			dv_host_acquire();
			if (!step_over(take_any(state, cqe, out), op_own, &count, &max))
				break;
			ring->next += state->stride;
			run = 1;
		}
		state->consumed += run;
		wrap_ring(ring);
	}
	aim_peek(cq, offsetof(struct dv_mlx5_cqe, op_own));
	/* The device may overwrite the entries once it reads this. */
	dv_host_acquire();
	state->record[DV_MLX5_RECORD_CONSUMED] = dv_swap32(state->consumed & DV_MLX5_NUMBER_MASK);
	return count;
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
