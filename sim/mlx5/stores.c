/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The UAR under --strict, where every store is trapped. The first 8 bytes at the start of a
 * register half are the doorbell. If the same thread goes on to fill the half, that is BlueFlame,
 * and the bytes must be those of the WQE in the ring. GPU kernels ring with the QP number and the
 * next free index alone, either after the record or both before and after it.
 */
#include <stdlib.h>

#include "queues.h"

enum {
	DOORBELL_SIZE = sizeof(uint64_t),
	SEND_REGISTERS_END = DV_MLX5_UAR_SEND_REGISTERS + MLX5_UAR_HALVES * MLX5_REGISTER_HALF,
};

/* One thread's stores to one half, as its CPU's write-combining buffer would gather them. */
struct mlx5_burst {
	uint64_t thread;
	struct mlx5_uar *uar;
	uint32_t offset;
	uint8_t bytes[MLX5_REGISTER_HALF];
	bool written[MLX5_REGISTER_HALF];
	uint32_t count;

	/* Once the doorbell is in. The WQE is kept, as its slot may be free again by the end. */
	bool rung;
	bool judged; /* it is complete, and only kept to recognise repeated stores */
	uint32_t qpn;
	uint32_t ring;
	uint32_t wqe_size; /* 0 if the doorbell was refused */
	uint8_t wqe[MLX5_MAX_WQE_SIZE];
	struct list link;
};

#define UAR_VIOLATION(uar, rule, ...)                                                         \
	sim_violation(&(uar)->context->device->base, rule, SIM_TEXT("UAR %u", (uar)->number), \
		      NULL, __VA_ARGS__)

static struct mlx5_qp *find_own_qp(const struct mlx5_context *context, uint32_t number)
{
	struct mlx5_qp *qp = mlx5_qp_find(context->device, number);

	return qp && mlx5_context_of(qp) == context && qp->sq.blocks ? qp : NULL;
}

static void trace_store(const struct mlx5_uar *uar, const char *event, size_t offset,
			const uint8_t *value, size_t size)
{
	sim_trace(&uar->context->device->base, event, "{s:s, s:i, s:i, s:o, s:i}", "queue",
		  offset == DV_MLX5_UAR_CQ_REGISTER ? "cq" : "sq", "uar", uar->number, "offset",
		  (int)offset, "raw", sim_json_hex(value, DOORBELL_SIZE), "size", (int)size);
}

/* Arming takes no lock, so another thread may rightly have moved the record further on. */
static bool is_newer(uint32_t word, uint32_t recorded)
{
	uint32_t entries = (word - recorded) & DV_MLX5_NUMBER_MASK;
	uint32_t events =
		(word >> DV_MLX5_ARM_SEQUENCE_SHIFT) - (recorded >> DV_MLX5_ARM_SEQUENCE_SHIFT);

	return (entries && entries <= MLX5_MAX_CQ_RING) ||
	       (events & DV_MLX5_ARM_SEQUENCE_MASK) == 1;
}

static void arm(struct mlx5_uar *uar)
{
	const uint8_t *stored = uar->region->bytes + DV_MLX5_UAR_CQ_REGISTER;
	uint64_t value = dv_swap64(*(const dv_be64 *)stored);
	struct mlx5_cq *cq = mlx5_cq_find(uar->context, (uint32_t)value);
	uint32_t word = value >> 32, recorded;

	trace_store(uar, "doorbell", DV_MLX5_UAR_CQ_REGISTER, stored, DOORBELL_SIZE);
	if (!cq || cq->uar != uar->number) {
		UAR_VIOLATION(uar, "wrong-uar", "a store arms CQ %u, which is not on this UAR",
			      (uint32_t)value);
		return;
	}
	if (mlx5_record_read(&cq->record, DV_MLX5_RECORD_ARM, &recorded) &&
	    is_newer(word, recorded))
		UAR_VIOLATION(uar, "doorbell-ahead",
			      "a store arms CQ %u with %#x, but its doorbell record holds %#x",
			      cq->number, word, recorded);
	mlx5_cq_arm(cq, word);
}

/* Fetches the WQE that the doorbell names, which the record must already cover. */
static void check_doorbell(struct mlx5_burst *burst, struct mlx5_qp *qp, uint16_t index)
{
	unsigned int blocks = mlx5_wqe_blocks((const struct dv_mlx5_ctrl *)burst->bytes);
	bool forked = burst->uar->region->process != qp->sq.ring.process;
	struct mlx5_wqe wqe;
	uint32_t record;
	uint16_t covered;

	if (!mlx5_record_read(&qp->record, DV_MLX5_RECORD_SEND, &record) ||
	    !mlx5_sq_read(&qp->sq, index, MIN(blocks, qp->sq.blocks), burst->wqe))
		return;
	mlx5_decode_wqe(&wqe, burst->wqe, qp->transport);
	covered = record - index;
	if (memcmp(burst->wqe, burst->bytes, DOORBELL_SIZE) != 0)
		MLX5_WQE_VIOLATION(
			qp, &wqe, "doorbell-ahead",
			"the doorbell for WQE %u differs from the first 8 bytes in the ring%s",
			index,
			forked ? "; a forked child has only a copy of its parent's ring" : "");
	else if (!covered || covered > MLX5_MAX_RING)
		MLX5_WQE_VIOLATION(
			qp, &wqe, "doorbell-ahead",
			"the doorbell names WQE %u, but the doorbell record is only at %u", index,
			(uint16_t)record);
	else
		burst->wqe_size = blocks * DV_MLX5_BLOCK_SIZE;
}

/* The device may fetch as soon as it is rung, so the WQEs before @next must be in the ring. */
static void check_next_index(struct mlx5_qp *qp, uint16_t next)
{
	struct mlx5_sq *sq = &qp->sq;
	uint8_t block[DV_MLX5_BLOCK_SIZE];
	struct dv_mlx5_ctrl ctrl;
	uint32_t record;

	sq->announced_ns = 0;
	if (!mlx5_record_read(&qp->record, DV_MLX5_RECORD_SEND, &record) ||
	    (int16_t)(next - record) <= 0)
		return;
	for (uint16_t at = record; (int16_t)(next - at) > 0; at += mlx5_wqe_blocks(&ctrl)) {
		if (!mlx5_sq_read(sq, at, 1, block))
			return;
		memcpy(&ctrl, block, sizeof(ctrl));
		if ((uint16_t)(dv_swap32(ctrl.index_op) >> 8) != at ||
		    dv_swap32(ctrl.qpn_units) >> 8 != qp->base.number) {
			MLX5_SQ_VIOLATION(
				qp, "doorbell-ahead",
				"a doorbell names index %u, but WQE %u is not in the ring", next,
				at);
			return;
		}
	}
	sq->announced = next;
	sq->announced_ns = sim_now_ns();
}

static bool names_next_index(const struct dv_mlx5_ctrl *ctrl)
{
	return !(uint8_t)dv_swap32(ctrl->index_op) && !(uint8_t)dv_swap32(ctrl->qpn_units);
}

static unsigned int register_at(uint32_t offset)
{
	return (offset - DV_MLX5_UAR_SEND_REGISTERS) / MLX5_REGISTER_SIZE;
}

static void count_ring(struct mlx5_burst *burst)
{
	struct mlx5_uar *uar = burst->uar;
	size_t index = register_at(burst->offset);

	if (uar->rings[index] && uar->last_thread[index] != burst->thread)
		uar->threads_share[index] = true;
	uar->last_thread[index] = burst->thread;
	burst->ring = ++uar->rings[index];
}

/* Providers lock a register that threads share. What a card makes of this is not known. */
static void hint_at_interrupted_copy(const struct mlx5_burst *burst, const struct mlx5_qp *qp)
{
	LIST_FOR_EACH(other, &burst->uar->context->bursts, struct mlx5_burst, link) {
		if (other != burst && other->uar == burst->uar && other->offset == burst->offset &&
		    other->count > DOORBELL_SIZE && other->count < other->wqe_size)
			sim_hint(
				&burst->uar->context->device->base, qp->sq_name,
				"its doorbell went to a register in the middle of another thread's "
				"BlueFlame copy");
	}
}

static void ring(struct mlx5_burst *burst)
{
	struct mlx5_uar *uar = burst->uar;
	const struct dv_mlx5_ctrl *ctrl = (const struct dv_mlx5_ctrl *)burst->bytes;
	struct mlx5_qp *qp;

	burst->rung = true;
	count_ring(burst);
	burst->qpn = dv_swap32(ctrl->qpn_units) >> 8;
	trace_store(uar, "doorbell", burst->offset, burst->bytes, DOORBELL_SIZE);
	qp = find_own_qp(uar->context, burst->qpn);
	if (!qp || qp->uar != uar->number) {
		UAR_VIOLATION(uar, "wrong-uar", "a doorbell names QP %u, which is not on this UAR",
			      burst->qpn);
	} else if (qp->base.state < IBV_QPS_RTS) {
		MLX5_SQ_VIOLATION(qp, "not-ready", "a doorbell came before the QP reached RTS");
	} else {
		uint16_t index = dv_swap32(ctrl->index_op) >> 8;

		hint_at_interrupted_copy(burst, qp);
		if (names_next_index(ctrl))
			check_next_index(qp, index);
		else
			check_doorbell(burst, qp, index);
		mlx5_sq_ring(qp);
	}
}

/* UCX's timer thread toggles a register's half without a lock, so a shared one may repeat it. */
static void check_blueflame(const struct mlx5_burst *burst, struct mlx5_qp *qp)
{
	struct mlx5_sq *sq = &qp->sq;
	struct mlx5_wqe wqe;

	mlx5_decode_wqe(&wqe, burst->wqe, qp->transport);
	if (burst->count != burst->wqe_size || memchr(burst->written, false, burst->count))
		MLX5_WQE_VIOLATION(qp, &wqe, "blueflame-size",
				   "BlueFlame took %u bytes, but the WQE's blocks have %u",
				   burst->count, burst->wqe_size);
	else if (memcmp(burst->bytes, burst->wqe, wqe.units * DV_MLX5_UNIT_SIZE) != 0)
		MLX5_WQE_VIOLATION(
			qp, &wqe, "blueflame-bytes",
			"the copy in the BlueFlame register differs from the WQE in the ring");
	else if (sq->blueflame_offset == burst->offset && sq->blueflame_ring + 1 == burst->ring &&
		 !burst->uar->threads_share[register_at(burst->offset)])
		MLX5_WQE_VIOLATION(
			qp, &wqe, "blueflame-half",
			"two copies in a row went to one half of the BlueFlame register");
	sq->blueflame_offset = burst->offset;
	sq->blueflame_ring = burst->ring;
}

static void judge(struct mlx5_burst *burst)
{
	struct mlx5_qp *qp = find_own_qp(burst->uar->context, burst->qpn);

	burst->judged = true;
	if (!burst->rung) {
		UAR_VIOLATION(burst->uar, "stray-store",
			      "%u bytes went to the register at %#x without its first 8",
			      burst->count, burst->offset);
	} else if (burst->count > DOORBELL_SIZE) {
		trace_store(burst->uar, "blueflame", burst->offset, burst->bytes, burst->count);
		if (qp && burst->wqe_size)
			check_blueflame(burst, qp);
	}
}

static void end(struct mlx5_burst *burst)
{
	if (!burst->judged)
		judge(burst);
	list_remove(&burst->link);
	free(burst);
}

/* A process that is killed in the middle of a copy has broken no rule. */
void mlx5_bursts_drop(struct mlx5_uar *uar)
{
	LIST_FOR_EACH(burst, &uar->context->bursts, struct mlx5_burst, link) {
		if (burst->uar == uar) {
			list_remove(&burst->link);
			free(burst);
		}
	}
}

/* memcpy() covers a short range with stores that overlap, and write combining merges them. */
static bool continues(const struct mlx5_burst *burst, size_t at, size_t length)
{
	const uint8_t *stored = burst->uar->region->bytes + burst->offset;

	for (size_t i = at; i < at + length; i++) {
		if (burst->written[i] ? length <= DOORBELL_SIZE || stored[i] != burst->bytes[i]
				      : burst->judged)
			return false;
	}
	return true;
}

static struct mlx5_burst *burst_for(struct mlx5_uar *uar, uint32_t half, size_t at, size_t length)
{
	uint64_t thread = uar->region->thread;
	struct mlx5_burst *burst;

	LIST_FOR_EACH(last, &uar->context->bursts, struct mlx5_burst, link) {
		if (last->thread != thread)
			continue;
		if (last->uar == uar && last->offset == half && continues(last, at, length))
			return last;
		end(last);
		break;
	}
	burst = sim_alloc(sizeof(*burst));
	burst->thread = thread;
	burst->uar = uar;
	burst->offset = half;
	list_append(&uar->context->bursts, &burst->link);
	return burst;
}

void mlx5_uar_stored(struct sim_region *region, size_t offset, size_t length)
{
	struct mlx5_uar *uar = region->owner;
	size_t at = offset % MLX5_REGISTER_HALF;
	struct mlx5_burst *burst;

	if (offset == DV_MLX5_UAR_CQ_REGISTER && length == DOORBELL_SIZE) {
		arm(uar);
		return;
	}
	if (offset < DV_MLX5_UAR_SEND_REGISTERS || offset >= SEND_REGISTERS_END ||
	    at + length > MLX5_REGISTER_HALF) {
		UAR_VIOLATION(uar, "stray-store", "a store of %zu bytes at %#zx fits no register",
			      length, offset);
		return;
	}
	burst = burst_for(uar, offset - at, at, length);
	memcpy(burst->bytes + at, region->bytes + offset, length);
	for (size_t i = at; i < at + length; i++) {
		burst->count += !burst->written[i];
		burst->written[i] = true;
	}
	if (!burst->rung && !memchr(burst->written, false, DOORBELL_SIZE))
		ring(burst);
	if (burst->count == burst->wqe_size && !burst->judged)
		judge(burst);
}
