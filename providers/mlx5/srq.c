/* SPDX-License-Identifier: BSD-2-Clause */
/* Creates and destroys shared receive queues. */
#include "qp.h"
#include "verbs.h"

#include <providers/common/handover.h>

static void free_srq(struct mlx5_context *context, struct mlx5_srq *srq)
{
	if (srq->has_owner)
		owner_remove(context, srq->owner_index);
	record_free(context, srq->parent, &srq->record);
	buffer_free(context, srq->parent, &srq->buffer);
	parent_release(srq->parent);
	free(srq->rq.wr_ids);
	free(srq);
}

/* Where the device allows, the ring is twice the depth; the second half is the reserve. */
static int size_ring(const struct mlx5_context *context, struct recv_queue *rq,
		     const struct ibv_srq_attr *wanted)
{
	uint32_t max_wr = context->grant.max_srq_recv_wr;
	uint32_t max_sge = context->grant.max_rq_desc_sz / DV_MLX5_UNIT_SIZE;

	if (wanted->max_wr > max_wr)
		return refuse(EINVAL, "max_wr %u: an SRQ holds at most %u", wanted->max_wr, max_wr);
	if (wanted->max_sge > max_sge)
		return refuse(EINVAL, "max_sge %u: the device's max_srq_sge is %u", wanted->max_sge,
			      max_sge - 1);
	rq->slot_units = round_up_pow2(1 + MAX(wanted->max_sge, 1));
	rq->max_sge = rq->slot_units - 1;
	rq->depth = round_up_pow2(wanted->max_wr + 1) - 1;
	rq->mask = 2 * wanted->max_wr + 1 > max_wr ? rq->depth
						   : round_up_pow2(2 * wanted->max_wr + 1) - 1;
	return 0;
}

static int allocate_ring(struct mlx5_context *context, struct mlx5_srq *srq)
{
	struct recv_queue *rq = &srq->rq;
	const size_t slots = recv_slots(rq);

	if (buffer_alloc(context, srq->parent, &srq->buffer,
			 slots * rq->slot_units * DV_MLX5_UNIT_SIZE, page_size(),
			 MLX5DV_RES_TYPE_SRQ))
		return ENOMEM;
	rq->ring = srq->buffer.start;
	rq->wr_ids = allocate(
		slots * (sizeof(*rq->wr_ids) + sizeof(*srq->links) + sizeof(*srq->returned)),
		"an SRQ's request ids");
	if (!rq->wr_ids || record_alloc(context, srq->parent, &srq->record))
		return ENOMEM;
	rq->record = &srq->record.words[DV_MLX5_RECORD_RECV];
	srq->links = (uint16_t *)(rq->wr_ids + slots);
	srq->returned = (uint8_t *)(srq->links + slots);
	srq_link_slots(srq);
	return 0;
}

/* A completion names the QP that received, except with XRC or without user indices. */
static int create_in_kernel(struct ibv_pd *pd, struct mlx5_srq *srq, struct ibv_srq_attr *attr,
			    struct ibv_xrcd *xrcd)
{
	struct mlx5_context *context = to_context(pd->context);
	struct ibv_srq_attr sizes = { srq->rq.mask, srq->rq.max_sge, attr->srq_limit };
	struct mlx5_ib_create_srq request = {
		.buf_addr = (uintptr_t)srq->rq.ring,
		.db_addr = (uintptr_t)srq->record.words,
		.flags = getenv("MLX5_SRQ_SIGNATURE") ? MLX5_SRQ_FLAG_SIGNATURE : 0,
	};
	struct mlx5_ib_create_srq_resp reply = { 0 };
	int err;

	if (xrcd || !context->grant.cqe_version) {
		err = owner_add(context,
				(struct owner){ .rq = &srq->rq, .srq = srq, .kind = OWNER_SRQ },
				&srq->owner_index);
		if (err)
			return err;
		srq->has_owner = true;
	}
	if (xrcd)
		request.uidx =
			context->grant.cqe_version ? srq->owner_index : UAPI_MLX5_NO_USER_INDEX;
	err = cmd_create_srq(pd, &srq->ibv, &sizes, xrcd, (struct ibv_cq *)srq->cq,
			     &(struct udata){ UDATA_IN(&request), UDATA_OUT(&reply) });
	if (err)
		return err;
	srq->rq.number = reply.srqn;
	if (srq->has_owner)
		owner_set_number(context, srq->owner_index, srq->rq.number);
	attr->max_wr = srq->rq.depth;
	attr->max_sge = sizes.max_sge;
	return 0;
}

static struct ibv_srq *create(struct ibv_pd *pd, void *cookie, struct ibv_srq_attr *attr,
			      struct ibv_xrcd *xrcd, struct ibv_cq *cq)
{
	struct mlx5_context *context = to_context(pd->context);
	struct mlx5_srq *srq = allocate(sizeof(*srq), "an SRQ");

	if (!srq)
		return NULL;
	srq->cq = to_cq(cq);
	srq->parent = parent_hold(pd);
	srq->rq.shared = srq->rq.has_header = true;
	srq->rq.locked = !context->settings.single_threaded && !to_pd(pd)->td;
	if (size_ring(context, &srq->rq, attr) || allocate_ring(context, srq) ||
	    create_in_kernel(pd, srq, attr, xrcd)) {
		free_srq(context, srq);
		return NULL;
	}
	srq->ibv.srq_context = cookie;
	BEST_VARIANT(context, choose_post_recv)(&srq->rq);
	return &srq->ibv;
}

struct ibv_srq *mlx5_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	return create(pd, attr->srq_context, &attr->attr, NULL, NULL);
}

struct ibv_srq *mlx5_create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	const uint32_t for_xrc =
		IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
	enum ibv_srq_type type =
		attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE ? attr->srq_type : IBV_SRQT_BASIC;

	if (!attr->pd)
		return refuse_null(EINVAL, "the SRQ's pd is NULL");
	if (type == IBV_SRQT_BASIC)
		return create(attr->pd, attr->srq_context, &attr->attr, NULL, NULL);
	if (type == IBV_SRQT_TM) {
		refuse_for_stock("an SRQ of type TM", "tag matching");
		return NULL;
	}
	if (type != IBV_SRQT_XRC)
		return refuse_null(EINVAL, "srq_type %d: BASIC and XRC are supported", type);
	if (check_bits(EOPNOTSUPP, "SRQ comp_mask", attr->comp_mask,
		       IBV_SRQ_INIT_ATTR_RESERVED - 1))
		return NULL;
	if ((attr->comp_mask & for_xrc) != for_xrc || !attr->xrcd || !attr->cq)
		return refuse_null(EINVAL, "SRQ comp_mask %#x: XRC needs a PD, an XRCD and a CQ",
				   attr->comp_mask);
	return create(attr->pd, attr->srq_context, &attr->attr, attr->xrcd, attr->cq);
}

int mlx5_get_srq_num(struct ibv_srq *srq, uint32_t *number)
{
	*number = to_srq(srq)->rq.number;
	return 0;
}

int mlx5_destroy_srq(struct ibv_srq *ibv)
{
	struct mlx5_srq *srq = to_srq(ibv);
	int err = cmd_destroy_srq(ibv);

	if (err)
		return err;
	cq_purge(srq->cq, srq->owner_index, NULL);
	free_srq(to_context(ibv->context), srq);
	return 0;
}

int mlx5_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return to_srq(srq)->rq.post(srq, wr, bad);
}
