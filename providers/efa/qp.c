/* SPDX-License-Identifier: BSD-2-Clause */
/* Creates, modifies and destroys queue pairs. */
#include "qp.h"

#include <sys/mman.h>

static uint32_t batch_limit(const struct uapi_efa_context_resp *setup, uint32_t depth,
			    size_t wqe_size)
{
	uint32_t limit = UINT16_MAX;

	if (setup->max_tx_batch)
		limit = setup->max_tx_batch * DV_EFA_BATCH_UNIT / wqe_size;
	/* A device that has a least depth also takes no doorbell for a whole ring. */
	if (setup->min_sq_wr)
		limit = MIN(limit, depth - 1);
	return MAX(limit, 1);
}

/* Sizes the send queue, and tells the caller its depth. */
static int plan_sq(const struct efa_context *context, struct efa_qp *qp,
		   struct ibv_qp_init_attr_ex *attr, const struct efadv_qp_init_attr *efa_attr)
{
	uint32_t depth = efa_ring_entries(MAX(attr->cap.max_send_wr, context->setup.min_sq_wr));
	struct efa_sq *sq = &qp->sq;

	sq->inline_write = efa_attr->flags & EFADV_QP_FLAGS_INLINE_WRITE;
	sq->max_inline = attr->cap.max_inline_data;
	sq->wqe_size = efa_needs_wide_wqes(sq->max_inline, sq->inline_write) ? DV_EFA_WIDE_WQE_SIZE
									     : DV_EFA_WQE_SIZE;
	sq->max_rdma_sge = context->limits.rdma_sge;
	sq->max_batch = batch_limit(&context->setup, depth, sq->wqe_size);
	sq->phase_scale = dv_efa_phase(1) / depth;
	sq->signals_all = attr->sq_sig_all;
	attr->cap.max_send_wr = depth;
	return efa_queue_init(&sq->queue, qp, depth, attr->cap.max_send_sge,
			      !efa_has(context, UAPI_EFA_CAP_REQ_ID_64));
}

static int plan_rq(struct efa_qp *qp, struct ibv_qp_cap *cap,
		   const struct efadv_qp_init_attr *efa_attr)
{
	uint32_t descriptors = efa_ring_entries(cap->max_recv_wr * cap->max_recv_sge);

	qp->rq.ring_mask = descriptors - 1;
	qp->rq.unsolicited = efa_attr->flags & EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV;
	cap->max_recv_wr = cap->max_recv_sge ? descriptors / cap->max_recv_sge : 0;
	return efa_queue_init(&qp->rq.queue, qp, cap->max_recv_wr, cap->max_recv_sge, true);
}

static int plan_qp(const struct efa_context *context, struct efa_qp *qp,
		   struct ibv_qp_init_attr_ex *attr, const struct efadv_qp_init_attr *efa_attr)
{
	int err = plan_sq(context, qp, attr, efa_attr) ?: plan_rq(qp, &attr->cap, efa_attr);

	qp->locked = !to_pd(attr->pd)->td;
	efa_sq_choose_path(&qp->sq);
	if (!err && attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		err = efa_wr_init(qp, attr->send_ops_flags, efa_attr->wr_flags);
	return err;
}

static int ask_kernel(struct efa_context *context, struct efa_qp *qp,
		      struct ibv_qp_init_attr_ex *attr, uint8_t sl, struct uapi_efa_qp_resp *reply)
{
	const struct uapi_efa_qp_cmd command = {
		.driver_qp_type = UAPI_EFA_QP_TYPE_SRD,
		.sq_ring_size = qp->sq.queue.depth * qp->sq.wqe_size,
		.rq_ring_size = (qp->rq.ring_mask + 1) * sizeof(struct dv_efa_recv),
		.flags = (qp->rq.unsolicited ? UAPI_EFA_QP_UNSOLICITED_WRITE_RECV : 0) |
			 (efa_has(context, UAPI_EFA_CAP_REQ_ID_64) ? UAPI_EFA_QP_REQ_ID_64 : 0),
		.sl = sl,
	};

	return cmd_create_qp(&context->base.ibv, &qp->base.ibv, attr, 0,
			     &(struct udata){ UDATA_IN(&command), UDATA_OUT(reply) });
}

static int map_doorbell(struct efa_queue *queue, uint64_t key, uint32_t offset)
{
	queue->doorbell = efa_map(queue->qp->base.ibv.context, &queue->doorbell_mapping, key,
				  offset, sizeof(uint32_t), PROT_WRITE, "a QP doorbell");
	return queue->doorbell ? 0 : errno;
}

static int map_qp(struct efa_qp *qp, const struct uapi_efa_qp_resp *reply)
{
	struct ibv_context *context = qp->base.ibv.context;
	struct efa_queue *sends = &qp->sq.queue, *receives = &qp->rq.queue;

	qp->sq.ring = efa_map(context, &sends->ring_mapping, reply->llq_key, reply->llq_offset,
			      sends->depth * qp->sq.wqe_size, PROT_WRITE, "a send ring");
	if (!qp->sq.ring || map_doorbell(sends, reply->sq_db_key, reply->sq_db_offset))
		return errno;
	if (!receives->depth)
		return 0;
	qp->rq.ring = efa_map(context, &receives->ring_mapping, reply->rq_key, 0, reply->rq_size,
			      PROT_WRITE, "a receive ring");
	return qp->rq.ring ? map_doorbell(receives, reply->rq_db_key, reply->rq_db_offset) : errno;
}

static void free_qp(struct efa_qp *qp)
{
	efa_queue_free(&qp->sq.queue);
	efa_queue_free(&qp->rq.queue);
	free(qp->sq.drafts);
	free(qp);
}

/* Sets the QP's new life apart from completions that an earlier one left in a CQ. */
static uint16_t next_generation(const struct ibv_qp *qp)
{
	struct efa_context *context = efa_context_of(qp->context);

	return __atomic_add_fetch(&context->generations[qp->qp_num & context->qpn_mask], 1,
				  __ATOMIC_RELAXED);
}

/* This takes no lock, so a program may create a QP in the middle of an extended poll. */
static void list_queue(struct efa_queue *queue, struct ibv_cq *cq, bool receive,
		       uint16_t generation)
{
	uint32_t qpn = queue->qp->base.ibv.qp_num;

	efa_queue_restart(queue, receive, qpn, generation);
	__atomic_store_n(efa_cq_listing(efa_cq_of(cq), qpn, receive), queue, __ATOMIC_RELEASE);
}

static void start_queues(struct efa_qp *qp)
{
	uint16_t generation = next_generation(&qp->base.ibv);

	qp->rq.written = qp->sq.room = 0;
	list_queue(&qp->sq.queue, qp->base.ibv.send_cq, false, generation);
	list_queue(&qp->rq.queue, qp->base.ibv.recv_cq, true, generation);
}

/* Once this returns, no poller touches the queue. */
static void unlist_queue(struct efa_queue *queue, struct ibv_cq *ibv_cq, bool receive)
{
	struct efa_cq *cq = efa_cq_of(ibv_cq);
	struct efa_queue *expected = queue;
	bool may_have_entries;

	spin_lock(&cq->lock);
	may_have_entries = queue->limit - queue->posted != queue->depth ||
			   (receive && queue->qp->rq.unsolicited &&
			    queue->qp->base.ibv.state != IBV_QPS_RESET);
	/* If the kernel has freed the QP number, another thread's new QP may have the place. */
	__atomic_compare_exchange_n(efa_cq_listing(cq, queue->qp->base.ibv.qp_num, receive),
				    &expected, &efa_no_queue, false, __ATOMIC_RELAXED,
				    __ATOMIC_RELAXED);
	if (cq->unretired == queue)
		cq->unretired = NULL;
	if (may_have_entries)
		efa_cq_purge(cq, queue->qp->base.ibv.qp_num, receive);
	spin_unlock(&cq->lock);
}

static void stop_queues(struct efa_qp *qp)
{
	unlist_queue(&qp->sq.queue, qp->base.ibv.send_cq, false);
	unlist_queue(&qp->rq.queue, qp->base.ibv.recv_cq, true);
}

void efa_qp_follow_state(struct efa_qp *qp)
{
	efa_sq_follow_state(qp);
	efa_rq_follow_state(qp);
}

struct ibv_qp *efa_new_qp(struct ibv_context *ibv, struct ibv_qp_init_attr_ex *attr,
			  const struct efadv_qp_init_attr *efa_attr)
{
	struct efa_context *context = efa_context_of(ibv);
	struct uapi_efa_qp_resp reply = { 0 };
	struct efa_qp *qp;
	int err;

	if (efa_check_qp_attr(context, attr, efa_attr))
		return NULL;
	qp = allocate(sizeof(*qp), "a QP");
	if (!qp)
		return NULL;
	err = plan_qp(context, qp, attr, efa_attr)
		      ?: ask_kernel(context, qp, attr, efa_attr->sl, &reply);
	if (err)
		goto free;
	err = map_qp(qp, &reply);
	if (err)
		goto destroy;

	parent_hold(attr->pd);
	start_queues(qp);
	efa_qp_follow_state(qp);
	return &qp->base.ibv;

destroy:
	cmd_destroy_qp(&qp->base.ibv);
free:
	free_qp(qp);
	errno = err;
	return NULL;
}

struct ibv_qp *efa_new_basic_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
				uint32_t driver_qp_type)
{
	struct ibv_qp_init_attr_ex extended = extend_qp_attr(pd, attr);
	struct ibv_qp *qp =
		efa_new_qp(pd->context, &extended,
			   &(struct efadv_qp_init_attr){ .driver_qp_type = driver_qp_type });

	if (qp)
		attr->cap = extended.cap;
	return qp;
}

struct ibv_qp *efa_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	return efa_check_is_ud(attr->qp_type) ? NULL : efa_new_basic_qp(pd, attr, 0);
}

struct ibv_qp *efa_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	if (efa_check_is_ud(attr->qp_type))
		return NULL;
	return efa_new_qp(context, attr, &(struct efadv_qp_init_attr){ 0 });
}

static void enter_state(struct ibv_qp *qp, enum ibv_qp_state state)
{
	qp->state = state;
	efa_qp_follow_state(efa_qp_of(qp));
}

int efa_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	const bool was_reset = qp->state == IBV_QPS_RESET;
	int err = cmd_modify_qp(qp, attr, mask);

	if (err || !(mask & IBV_QP_STATE))
		return err;
	/* The deepest queues have one generation bit, which a second restart would flip back. */
	if (attr->qp_state == IBV_QPS_RESET && !was_reset) {
		stop_queues(efa_qp_of(qp));
		start_queues(efa_qp_of(qp));
	}
	enter_state(qp, attr->qp_state);
	return 0;
}

/* A query is how a program learns that the device has changed the state by itself. */
int efa_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		 struct ibv_qp_init_attr *init_attr)
{
	int err = cmd_query_qp(qp, attr, mask, init_attr);

	if (!err && mask & IBV_QP_STATE && attr->qp_state != qp->state)
		enter_state(qp, attr->qp_state);
	return err;
}

/* Up to rdma-core 45 the result reaches the caller as it is, and would read as "all in order". */
int efa_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t flags)
{
	bool blocks_in_order = efa_has(efa_context_of(qp->context), UAPI_EFA_CAP_DATA_POLLING_128);

	return blocks_in_order && flags & RECENT_IN_ORDER_RETURN_CAPS
		       ? RECENT_IN_ORDER_ALIGNED_128_BYTES
		       : 0;
}

int efa_destroy_qp(struct ibv_qp *ibv)
{
	struct efa_qp *qp = efa_qp_of(ibv);
	int err = cmd_destroy_qp(ibv);

	if (err)
		return err;
	stop_queues(qp);
	parent_release(to_pd(ibv->pd));
	free_qp(qp);
	return 0;
}
