/* SPDX-License-Identifier: BSD-2-Clause */
/* Creates and destroys queue pairs. */
#include "qp.h"
#include "devx/devx.h"
#include "verbs.h"

enum {
	/* Asks the kernel which enhanced connection options the QP has. */
	ECE_VERSION_1 = 1 << 28,
	/* The device gives a ring's offset in 64ths of its page, which may span the whole ring. */
	PAGE_OFFSET_STEPS = 64,
};

/* A QP that refuses every post. */
static struct mlx5_qp *new_qp(void)
{
	struct mlx5_qp *qp = allocate(sizeof(*qp), "a QP");

	if (qp) {
		qp->sq.retired = NOTHING_RETIRED;
		choose_post_send(qp);
		choose_post_recv(&qp->rq);
	}
	return qp;
}

static void free_qp(struct mlx5_context *context, struct mlx5_qp *qp)
{
	if (qp->has_owner)
		owner_remove(context, qp->owner_index);
	if (qp->borrowed_doorbell)
		release_doorbell(qp->borrowed_doorbell);
	record_free(context, qp->parent, &qp->record);
	buffer_free(context, qp->parent, &qp->buffer);
	parent_release(qp->parent);
	free(qp->sq.wr_ids);
	free(qp);
}

static void apply_plan(struct mlx5_context *context, struct mlx5_qp *qp,
		       const struct ibv_qp_init_attr_ex *attr, const struct qp_plan *plan)
{
	uint32_t flags = plan->request.flags;

	if (attr->qp_type != IBV_QPT_XRC_RECV) {
		qp->send_cq = to_cq(attr->send_cq);
		qp->recv_cq = attr->qp_type == IBV_QPT_XRC_SEND ? NULL : to_cq(attr->recv_cq);
	}
	qp->parent = parent_hold(attr->comp_mask & IBV_QP_INIT_ATTR_PD ? attr->pd : NULL);
	qp->is_dct = flags & MLX5_QP_FLAG_TYPE_DCT;
	qp->out_of_order = plan->max_unordered_receives;
	qp->sq.transport = plan->transport;
	qp->sq.has_atomics = context->has_atomics;
	qp->sq.claimed = qp->send_cq && qp->send_cq->claimed;
	qp->rq.claimed = qp->recv_cq && qp->recv_cq->claimed;
	qp->sq.signs = qp->rq.has_header = flags & MLX5_QP_FLAG_SIGNATURE;
	qp->sq.locked = qp->rq.locked =
		!context->settings.single_threaded && !(qp->parent && qp->parent->td);
}

/* Only the ids that a post writes are ever touched, so an idle QP costs little memory. */
static int allocate_ids(struct mlx5_qp *qp)
{
	const size_t blocks = send_blocks(&qp->sq), ids = blocks + recv_slots(&qp->rq);
	const size_t size = ids * sizeof(uint64_t) + blocks;

	if (!size)
		return 0;
	qp->sq.wr_ids = malloc(size);
	if (!qp->sq.wr_ids)
		return refuse(ENOMEM, "out of memory for a QP's request ids of %zu bytes", size);
	qp->rq.wr_ids = qp->sq.wr_ids + blocks;
	qp->sq.wc_opcodes = memset(qp->sq.wr_ids + ids, 0, blocks);
	return 0;
}

static int allocate_rings(struct mlx5_context *context, struct mlx5_qp *qp,
			  struct uapi_mlx5_qp_cmd *request)
{
	size_t recv_stride = qp->rq.slot_units * DV_MLX5_UNIT_SIZE;
	size_t recv_size = recv_slots(&qp->rq) * recv_stride;
	size_t size = recv_size + (size_t)send_blocks(&qp->sq) * DV_MLX5_BLOCK_SIZE;
	size_t alignment = MAX(round_up_pow2(roundup(size, page_size())) / PAGE_OFFSET_STEPS,
			       MAX(recv_stride, DV_MLX5_BLOCK_SIZE));

	if (allocate_ids(qp) ||
	    buffer_alloc(context, qp->parent, &qp->buffer, size, alignment, MLX5DV_RES_TYPE_QP) ||
	    record_alloc(context, qp->parent, &qp->record))
		return ENOMEM;
	qp->rq.ring = qp->buffer.start;
	qp->sq.ring = (struct dv_mlx5_unit *)((uintptr_t)qp->buffer.start + recv_size);
	qp->rq.record = &qp->record.words[DV_MLX5_RECORD_RECV];
	qp->sq.record = &qp->record.words[DV_MLX5_RECORD_SEND];

	request->buf_addr = (uintptr_t)qp->buffer.start;
	request->db_addr = (uintptr_t)qp->record.words;
	request->sq_wqe_count = send_blocks(&qp->sq);
	request->rq_wqe_count = recv_slots(&qp->rq);
	request->rq_wqe_shift = recv_stride ? __builtin_ctzl(recv_stride) : 0;
	return 0;
}

/* With static pages and no thread domain, the kernel chooses the register. */
static int choose_doorbell(struct mlx5_context *context, struct mlx5_qp *qp,
			   struct uapi_mlx5_qp_cmd *request)
{
	if (qp->parent && qp->parent->td)
		qp->sq.doorbell = ((struct mlx5_td *)qp->parent->td)->doorbell;
	else if (context->uars.uncached)
		qp->sq.doorbell = qp->borrowed_doorbell = take_doorbell(context, FOR_QP);
	else
		return 0;
	if (!qp->sq.doorbell)
		return errno;
	request->bfreg_index = qp->sq.doorbell->kernel_index;
	request->flags |= qp->sq.doorbell->kernel_flag;
	return 0;
}

static int add_queues(struct mlx5_context *context, struct mlx5_qp *qp,
		      struct ibv_qp_init_attr_ex *attr, struct qp_plan *plan)
{
	return size_send_queue(context, &qp->sq, attr, plan->configures_keys)
		?: size_recv_queue(context, &qp->rq, attr, plan->max_unordered_receives)
		?: allocate_rings(context, qp, &plan->request) ?: choose_doorbell(context, qp, &plan->request);
}

/* The completions of an XRC receive QP belong to the SRQs that it feeds. */
static int take_user_index(struct mlx5_context *context, struct mlx5_qp *qp,
			   const struct ibv_qp_init_attr_ex *attr, struct uapi_mlx5_qp_cmd *request)
{
	struct owner owner = {
		.kind = OWNER_QP,
		.sq = &qp->sq,
		.rq = attr->srq	     ? &to_srq(attr->srq)->rq
		      : qp->rq.depth ? &qp->rq
				     : NULL,
		.srq = to_srq(attr->srq),
	};

	if (attr->qp_type != IBV_QPT_XRC_RECV) {
		if (owner_add(context, owner, &qp->owner_index))
			return ENOMEM;
		qp->has_owner = true;
	}
	request->uidx = context->grant.cqe_version ? qp->owner_index : UAPI_MLX5_NO_USER_INDEX;
	return 0;
}

static int create_in_kernel(struct mlx5_context *context, struct mlx5_qp *qp,
			    struct ibv_qp_init_attr_ex *attr, struct uapi_mlx5_qp_cmd *request)
{
	bool in_xrcd = attr->qp_type == IBV_QPT_XRC_RECV && attr->comp_mask & IBV_QP_INIT_ATTR_XRCD;
	struct mlx5_ib_create_qp_resp reply = { 0 };
	int err;

	if (context->grant.comp_mask & MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_ECE)
		request->ece_options = ECE_VERSION_1;
	err = cmd_create_qp(&context->base.ibv, &qp->base.ibv, attr,
			    in_xrcd ? handle_of_xrcd(attr->xrcd) : 0,
			    &(struct udata){ UDATA_IN(request), UDATA_OUT(&reply) });
	if (err)
		return err;
	qp->ece_granted = reply.ece_options;
	if (!qp->sq.doorbell)
		qp->sq.doorbell = static_doorbell(context, reply.bfreg_index);
	if (!qp->sq.doorbell && qp->sq.depth) {
		cmd_destroy_qp(&qp->base.ibv);
		return refuse(EINVAL, "the kernel chose send register %u, but granted only %u",
			      reply.bfreg_index, context->uars.registers[POOL_STATIC]);
	}
	return 0;
}

static void open_for_posts(struct mlx5_context *context, struct mlx5_qp *qp,
			   struct ibv_qp_init_attr_ex *attr, const struct qp_plan *plan)
{
	qp->sq.qpn = qp->rq.number = qp->base.ibv.qp_num;
	if (qp->sq.depth)
		prepare_send_queue(qp, attr->sq_sig_all);
	BEST_VARIANT(context, choose_post_send)(qp);
	BEST_VARIANT(context, choose_post_recv)(&qp->rq);
	if (plan->has_builders)
		BEST_VARIANT(context, set_builders)(qp);
	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		qp_mark_extended(&qp->base);
	if (qp->has_owner)
		owner_set_number(context, qp->owner_index, qp->sq.qpn);
	attr->cap.max_send_wr = qp->sq.depth;
	attr->cap.max_recv_wr = qp->rq.depth;
	attr->cap.max_recv_sge = qp->rq.max_sge;
}

struct ibv_qp *create_qp(struct ibv_context *ibv, struct ibv_qp_init_attr_ex *attr,
			 struct mlx5dv_qp_init_attr *dv)
{
	struct mlx5_context *context = to_context(ibv);
	const struct ibv_qp_cap asked = attr->cap;
	struct qp_plan plan;
	struct mlx5_qp *qp;

	if (plan_qp(context, attr, dv ?: &(struct mlx5dv_qp_init_attr){ 0 }, &plan))
		return NULL;
	qp = new_qp();
	if (!qp)
		return NULL;
	apply_plan(context, qp, attr, &plan);
	if ((!qp->is_dct && add_queues(context, qp, attr, &plan)) ||
	    take_user_index(context, qp, attr, &plan.request) ||
	    create_in_kernel(context, qp, attr, &plan.request)) {
		attr->cap = asked;
		free_qp(context, qp);
		return NULL;
	}
	/* A DCT has no queues, and gets its number on the way to RTR. */
	if (!qp->is_dct)
		open_for_posts(context, qp, attr, &plan);
	return &qp->base.ibv;
}

struct ibv_qp *mlx5_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	return create_qp(context, attr, NULL);
}

struct ibv_qp *mlx5_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex extended = extend_qp_attr(pd, attr);
	struct ibv_qp *qp = create_qp(pd->context, &extended, NULL);

	attr->cap = extended.cap;
	return qp;
}

struct ibv_qp *mlx5_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	struct mlx5_qp *qp = new_qp();

	if (!qp)
		return NULL;
	qp->sq.qpn = qp->rq.number = attr->qp_num;
	return keep_unless(cmd_open_qp(context, &qp->base.ibv, attr), qp);
}

void qp_purge(struct mlx5_qp *qp)
{
	cq_purge(qp->recv_cq, qp->owner_index, to_srq(qp->base.ibv.srq));
	if (qp->send_cq != qp->recv_cq)
		cq_purge(qp->send_cq, qp->owner_index, NULL);
}

int mlx5_destroy_qp(struct ibv_qp *ibv)
{
	int err = cmd_destroy_qp(ibv);

	if (err)
		return err;
	qp_purge(to_qp(ibv));
	free_qp(to_context(ibv->context), to_qp(ibv));
	return 0;
}

int mlx5_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	return to_qp(qp)->post_send(to_qp(qp), wr, bad);
}

int mlx5_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return to_qp(qp)->rq.post(qp, wr, bad);
}
