/* SPDX-License-Identifier: BSD-2-Clause */
/* A QP's task: walks the send ring up to the doorbell record, running or flushing each WQE. */
#include "transfer.h"

enum {
	BATCH_BLOCKS = 64, /* read at once, and then other queues get a turn */
};

#define FLUSH_PERIOD_NS SIM_MS
#define UNRUNG_PERIOD_NS (250 * SIM_MS)

static const struct mlx5_wqe_flaw unfinished = { DV_MLX5_ERR_LOCAL_QP_OP, "doorbell-ahead",
						 "the doorbell record ends inside it" };
static const struct mlx5_wqe_flaw misplaced = {
	DV_MLX5_ERR_LOCAL_QP_OP, "wrong-index",
	"its index or QP number is not that of its place: it is stale, or not written yet"
};
static const struct mlx5_wqe_flaw forged = { DV_MLX5_ERR_LOCAL_QP_OP, "bad-signature",
					     "its signature does not match its bytes" };

static const struct mlx5_wqe_flaw no_devx = { DV_MLX5_ERR_LOCAL_QP_OP, "bad-opcode",
					      "a device without DEVX has no such operation" };
static const struct mlx5_wqe_flaw no_wait = {
	DV_MLX5_ERR_LOCAL_QP_OP, "bad-opcode", "only a QP that was created with cd_master may wait"
};
static const struct mlx5_wqe_flaw no_short_av = { DV_MLX5_ERR_LOCAL_QP_OP, "short-address",
						  "this card has no address vector of 16 bytes" };
static const struct mlx5_wqe_flaw no_grh = {
	DV_MLX5_ERR_LOCAL_QP_OP, "short-address",
	"its address vector has 16 bytes and so no GRH, which this port requires"
};

static uint16_t waiting(const struct mlx5_sq *sq)
{
	return sq->posted - sq->next;
}

static bool is_flushing(const struct mlx5_qp *qp)
{
	return qp->base.state == IBV_QPS_ERR || qp->base.state == IBV_QPS_SQE;
}

uint64_t mlx5_stream_bit(const struct mlx5_qp *qp, uint16_t stream)
{
	return UINT64_C(1) << stream % (1U << qp->log_streams);
}

static bool takes_work(const struct mlx5_qp *qp)
{
	return qp->sq.blocks && (qp->base.state == IBV_QPS_RTS || is_flushing(qp));
}

bool mlx5_sq_read(const struct mlx5_sq *sq, uint16_t index, unsigned int blocks, uint8_t *to)
{
	size_t start = (size_t)(index % sq->blocks) * DV_MLX5_BLOCK_SIZE;
	size_t size = (size_t)blocks * DV_MLX5_BLOCK_SIZE;
	size_t before_end = MIN(size, sq->ring.length - start);

	return sim_memory_read(&sq->ring, start, to, before_end) &&
	       (size == before_end ||
		sim_memory_read(&sq->ring, 0, to + before_end, size - before_end));
}

static void read_record(struct mlx5_qp *qp)
{
	struct mlx5_sq *sq = &qp->sq;
	uint32_t posted;

	if (!takes_work(qp) || !mlx5_record_read(&qp->record, DV_MLX5_RECORD_SEND, &posted) ||
	    sq->posted == (uint16_t)posted)
		return;
	sq->posted = posted;
	mlx5_record_mark_busy(&qp->record);
	if ((uint16_t)(sq->posted - sq->reported) > sq->blocks)
		MLX5_SQ_VIOLATION(qp, "ring-overrun",
				  "%u blocks are posted that no completion has freed, but the ring "
				  "has %u",
				  (uint16_t)(sq->posted - sq->reported), sq->blocks);
	if (waiting(sq) > sq->blocks) {
		sq->next = sq->reported = sq->posted;
		mlx5_qp_fail_with_event(qp, IBV_EVENT_QP_FATAL);
	}
}

void mlx5_sq_ring(struct mlx5_qp *qp)
{
	read_record(qp);
	sim_task_schedule(&qp->task, 0);
}

static const struct mlx5_wqe_flaw *inspect(struct mlx5_qp *qp, struct mlx5_wqe *wqe,
					   const uint8_t *bytes, unsigned int blocks)
{
	const struct mlx5_wqe_flaw *flaw = mlx5_decode_wqe(wqe, bytes, qp->transport);
	const struct mlx5_device *device = mlx5_device_of(qp);

	if (wqe->index != qp->sq.next || wqe->qpn != qp->base.number)
		return &misplaced;
	if (blocks > waiting(&qp->sq))
		return &unfinished;
	if (!flaw && qp->flags & MLX5_QP_FLAG_SIGNATURE && !mlx5_wqe_signature_holds(wqe))
		return &forged;
	if (mlx5_op_needs_devx(wqe->opcode) && !device->devx)
		return &no_devx;
	if (wqe->opcode == MLX5_OP_WAIT && !qp->may_wait)
		return &no_wait;
	if (!flaw && wqe->short_av && !device->compact_av)
		return &no_short_av;
	if (!flaw && wqe->short_av && device->base.port.legacy.flags & IB_UVERBS_QPF_GRH_REQUIRED)
		return &no_grh;
	return flaw;
}

struct running {
	struct sim_work base;
	struct mlx5_qp *qp;
	const struct mlx5_wqe *wqe;
};

static json_t *describe_running(const struct sim_work *base)
{
	const struct running *running = (const struct running *)base;

	return mlx5_describe_wqe(running->qp, running->wqe);
}

/* An injected fault may strike now. */
static void count_request(struct mlx5_device *device)
{
	bool was_cut_off = device->base.cut_off;

	sim_fault_count_request(&device->base);
	if (device->base.cut_off && !was_cut_off)
		mlx5_raise_port_down(device);
}

/* Returns whether the WQE is done with. */
static bool run_wqe(struct mlx5_qp *qp, const uint8_t *bytes, unsigned int blocks)
{
	struct mlx5_wqe wqe;
	const struct mlx5_wqe_flaw *flaw = inspect(qp, &wqe, bytes, blocks);
	struct sim_device *device = qp->base.object.context->device;
	struct running running = { { device, qp->sq_name, describe_running }, qp, &wqe };
	bool done;

	if (!qp->sq.started) {
		sim_trace(device, "descriptor", "o", mlx5_describe_wqe(qp, &wqe));
		if (!is_flushing(qp))
			count_request(mlx5_device(device));
	}
	if (is_flushing(qp) || qp->sq.failed_streams & mlx5_stream_bit(qp, wqe.stream)) {
		mlx5_request_fail(qp, &wqe, DV_MLX5_ERR_FLUSHED);
		return true;
	}
	if (flaw) {
		MLX5_WQE_VIOLATION(qp, &wqe, flaw->rule, "the device cannot run WQE %u: %s",
				   qp->sq.next, flaw->text);
		mlx5_request_fail(qp, &wqe, flaw->syndrome);
		return true;
	}
	if (wqe.reserved && !qp->sq.started)
		MLX5_WQE_VIOLATION(qp, &wqe, "reserved-bits", "WQE %u has reserved bits set in %s",
				   qp->sq.next, wqe.reserved);
	sim_current_work = &running.base;
	done = mlx5_request(qp, &wqe);
	sim_current_work = NULL;
	return done;
}

static void run_batch(struct mlx5_qp *qp)
{
	/* The room at the end is for decoding a WQE that claims more blocks than were posted. */
	_Alignas(struct dv_mlx5_ctrl)
		uint8_t bytes[BATCH_BLOCKS * DV_MLX5_BLOCK_SIZE + MLX5_MAX_WQE_SIZE];
	struct mlx5_sq *sq = &qp->sq;
	unsigned int fetched = MIN(waiting(sq), BATCH_BLOCKS);

	if (!mlx5_sq_read(sq, sq->next, fetched, bytes)) {
		sq->next = sq->posted;
		mlx5_qp_fail_with_event(qp, IBV_EVENT_QP_FATAL);
		return;
	}
	memset(bytes + fetched * DV_MLX5_BLOCK_SIZE, 0, MLX5_MAX_WQE_SIZE);
	for (unsigned int at = 0; at < fetched && waiting(sq);) {
		const uint8_t *wqe = bytes + at * DV_MLX5_BLOCK_SIZE;
		unsigned int blocks = mlx5_wqe_blocks((const struct dv_mlx5_ctrl *)wqe);
		unsigned int taken = MIN(blocks, waiting(sq));
		uint16_t index = sq->next;

		if (at + taken > fetched || !run_wqe(qp, wqe, blocks) || sq->next != index)
			return;
		sq->next += taken;
		sq->started = false;
		at += taken;
	}
}

static uint64_t hold_ns(const struct mlx5_qp *qp)
{
	uint64_t now = qp->sq.started && !is_flushing(qp) ? sim_now_ns() : UINT64_MAX;

	return qp->sq.resume_ns > now ? qp->sq.resume_ns - now : 0;
}

static void run(struct sim_task *task)
{
	struct mlx5_qp *qp = CONTAINER_OF(task, struct mlx5_qp, task);

	if (!sim_strict)
		read_record(qp);
	if (waiting(&qp->sq) && !hold_ns(qp))
		run_batch(qp);
	if (waiting(&qp->sq))
		sim_task_schedule(task, hold_ns(qp));
	if (qp->base.state == IBV_QPS_ERR && qp->rq.slots) {
		mlx5_flush_receives(qp);
		mlx5_sweep_soon(mlx5_context_of(qp), FLUSH_PERIOD_NS);
	}
}

static void report_unrung(struct mlx5_qp *qp, uint16_t record)
{
	MLX5_SQ_VIOLATION(
		qp, "missing-doorbell",
		"the doorbell record went from %u to %u, but no store to the UAR followed",
		qp->sq.posted, record);
}

/* Having reported it, the device runs the work, so that the program does not hang as well. */
static void watch_for_unrung(struct mlx5_qp *qp, uint16_t record)
{
	struct mlx5_sq *sq = &qp->sq;

	mlx5_sweep_soon(mlx5_context_of(qp), UNRUNG_PERIOD_NS);
	if (record == sq->posted) {
		sq->unrung_since_ns = 0;
	} else if (!sq->unrung_since_ns || record != sq->unrung_record) {
		sq->unrung_record = record;
		sq->unrung_since_ns = sim_now_ns();
	} else if (sim_now_ns() - sq->unrung_since_ns > SIM_PATIENCE_NS) {
		report_unrung(qp, record);
		mlx5_sq_ring(qp);
	}
}

/* A doorbell may precede its record, but the record has to follow. */
static void check_announced(struct mlx5_qp *qp, uint16_t record, uint64_t patience_ns)
{
	struct mlx5_sq *sq = &qp->sq;

	if (!sq->announced_ns || (int16_t)(record - sq->announced) >= 0) {
		sq->announced_ns = 0;
	} else if (sim_now_ns() - sq->announced_ns >= patience_ns) {
		sq->announced_ns = 0;
		MLX5_SQ_VIOLATION(qp, "doorbell-ahead",
				  "a doorbell named index %u, but the doorbell record stayed at %u",
				  sq->announced, record);
	}
}

static void swept(struct mlx5_record *record, const uint32_t words[2])
{
	struct mlx5_qp *qp = CONTAINER_OF(record, struct mlx5_qp, record);

	check_announced(qp, words[DV_MLX5_RECORD_SEND], SIM_PATIENCE_NS);
	if (takes_work(qp) && sim_strict)
		watch_for_unrung(qp, words[DV_MLX5_RECORD_SEND]);
	else if (takes_work(qp) && (uint16_t)words[DV_MLX5_RECORD_SEND] != qp->sq.posted)
		sim_task_schedule(&qp->task, 0);
	/* Receives that are posted to a failed QP are flushed too. */
	if (qp->base.state == IBV_QPS_ERR && qp->rq.slots) {
		if ((uint16_t)words[DV_MLX5_RECORD_RECV] != qp->rq.taken)
			sim_task_schedule(&qp->task, 0);
		mlx5_sweep_soon(mlx5_context_of(qp), FLUSH_PERIOD_NS);
	}
}

void mlx5_sq_init(struct mlx5_qp *qp)
{
	qp->task.run = run;
	qp->record.swept = swept;
}

void mlx5_sq_stop(struct mlx5_qp *qp)
{
	uint32_t record;

	if (sim_strict && qp->base.state == IBV_QPS_RTS && takes_work(qp) &&
	    mlx5_record_read(&qp->record, DV_MLX5_RECORD_SEND, &record)) {
		check_announced(qp, record, 0);
		if ((uint16_t)record != qp->sq.posted)
			report_unrung(qp, record);
	}
	/* An unsignalled last message has left a device long before a system call can stop it. */
	if (!sim_strict && qp->base.state == IBV_QPS_RTS)
		run(&qp->task);
	mlx5_catch_up(qp);
	sim_task_cancel(&qp->task);
}
