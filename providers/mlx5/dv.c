/* SPDX-License-Identifier: BSD-2-Clause */
/* The mlx5dv_* calls that need no DEVX. Those without that prefix are reached through exports.c. */
#include "devx/devx.h"
#include "qp.h"
#include "verbs.h"

#include <inttypes.h>

#include <providers/common/forward.h>

bool mlx5dv_is_supported(struct ibv_device *device)
{
	return provider_owns(device) ||
	       FORWARD(device, false, mlx5dv_is_supported, "MLX5_1.8", device);
}

struct ibv_context *mlx5dv_open_device(struct ibv_device *device, struct mlx5dv_context_attr *attr)
{
	if (!provider_owns(device))
		return FORWARD(device, NULL, mlx5dv_open_device, "MLX5_1.7", device, attr);
	if (attr && (check_bits(EINVAL, "mlx5dv_open_device flags", attr->flags,
				MLX5DV_CONTEXT_FLAGS_DEVX) ||
		     check_bits(EINVAL, "mlx5dv_open_device comp_mask", attr->comp_mask,
				RECENT_MLX5DV_OPEN_FD_ARRAY)))
		return NULL;
	return open_with(device, attr);
}

int query_port(struct ibv_context *context, uint32_t port, struct mlx5dv_port *info, size_t size)
{
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_DEVICE, UAPI_MLX5_METHOD_QUERY_PORT);

	uverbs_in32(&call, UAPI_MLX5_ATTR_QUERY_PORT_NUM, port);
	uverbs_out_bytes(&call, UAPI_MLX5_ATTR_QUERY_PORT_RESP, info, MIN(size, UINT16_MAX));
	return refuse_if(uverbs_ioctl(context, &call),
			 "the kernel refused mlx5dv_query_port for port %u: %m", port);
}

int get_data_direct_sysfs_path(struct ibv_context *context, char *buf, size_t buf_len)
{
	union uverbs_call call =
		UVERBS_CALL(UVERBS_OBJECT_DEVICE, UAPI_MLX5_METHOD_DATA_DIRECT_PATH);

	uverbs_out_bytes(&call, UAPI_MLX5_ATTR_DATA_DIRECT_PATH, buf, MIN(buf_len, UINT16_MAX));
	return uverbs_result(uverbs_ioctl(context, &call), "name the data-direct device");
}

int set_context_attr(struct ibv_context *context, enum mlx5dv_set_ctx_attr_type type, void *attr)
{
	if (type != MLX5DV_CTX_ATTR_BUF_ALLOCATORS)
		return refuse(
			EOPNOTSUPP,
			"context attribute %d: only MLX5DV_CTX_ATTR_BUF_ALLOCATORS is defined",
			type);
	to_context(context)->allocator = *(const struct mlx5dv_ctx_allocators *)attr;
	return 0;
}

struct ibv_cq_ex *create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
			    struct mlx5dv_cq_init_attr *dv)
{
	struct ibv_cq_ex *cq = cq_create(context, attr, dv);

	if (cq)
		cq_init_public(ibv_cq_ex_to_cq(cq), attr->channel, attr->cq_context);
	return cq;
}

struct mlx5dv_qp_ex *mlx5dv_qp_ex_from_ibv_qp_ex(struct ibv_qp_ex *qp)
{
	/* perftest asks this of its DCTs, which have no ibv_qp_ex. */
	if (!qp)
		return NULL;
	if (is_foreign(qp->qp_base.context))
		return FORWARD(qp->qp_base.context->device, NULL, mlx5dv_qp_ex_from_ibv_qp_ex,
			       "MLX5_1.10", qp);
	return &to_qp(qp)->dv;
}

struct ibv_dm *alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr,
			struct mlx5dv_alloc_dm_attr *dv)
{
	if (dv->type != MLX5DV_DM_TYPE_MEMIC) {
		refuse_for_stock("mlx5dv_alloc_dm of a type other than MEMIC", "flow steering");
		return NULL;
	}
	return check_bits(EINVAL, "mlx5dv device memory comp_mask", dv->comp_mask, 0)
		       ? NULL
		       : mlx5_alloc_dm(context, attr);
}

struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				    uint64_t iova, int fd, int access, int mlx5_access)
{
	union uverbs_call attrs = { 0 };

	if (is_foreign(pd->context))
		return FORWARD(pd->context->device, NULL, mlx5dv_reg_dmabuf_mr, "MLX5_1.25", pd,
			       offset, length, iova, fd, access, mlx5_access);
	uverbs_in32(&attrs, UAPI_MLX5_ATTR_DMABUF_MR_ACCESS, mlx5_access);
	return reg_dmabuf_mr_with(pd, offset, length, iova, fd, access,
				  &(struct udata){ .attrs = &attrs });
}

/* In these structs, the fields after comp_mask exist only if the caller asks for them. */

static void expose_qp(const struct mlx5_qp *qp, struct mlx5dv_qp *out)
{
	const struct doorbell *doorbell = qp->sq.doorbell;

	out->dbrec = qp->record.words;
	out->sq.buf = qp->sq.ring;
	out->sq.wqe_cnt = send_blocks(&qp->sq);
	out->sq.stride = qp->sq.depth ? DV_MLX5_BLOCK_SIZE : 1;
	out->rq.buf = qp->rq.ring;
	out->rq.wqe_cnt = recv_slots(&qp->rq);
	out->rq.stride = qp->rq.depth ? qp->rq.slot_units * DV_MLX5_UNIT_SIZE : 1;
	out->bf.reg = doorbell ? doorbell->base : NULL;
	out->bf.size = doorbell ? doorbell->half_size : 0;
	out->comp_mask &= MLX5DV_QP_MASK_UAR_MMAP_OFFSET | MLX5DV_QP_MASK_RAW_QP_HANDLES |
			  MLX5DV_QP_MASK_RAW_QP_TIR_ADDR;
	if (out->comp_mask & MLX5DV_QP_MASK_UAR_MMAP_OFFSET)
		out->uar_mmap_offset = doorbell ? doorbell->dv.mmap_off : 0;
	if (out->comp_mask & MLX5DV_QP_MASK_RAW_QP_HANDLES)
		out->tirn = out->tisn = out->rqn = out->sqn = 0;
	if (out->comp_mask & MLX5DV_QP_MASK_RAW_QP_TIR_ADDR)
		out->tir_icm_addr = 0;
}

static void expose_cq(struct mlx5_cq *cq, struct mlx5dv_cq *out)
{
	*out = (struct mlx5dv_cq){
		.buf = cq_ring(cq, cq->mask + 1)->start,
		.dbrec = cq->record.words,
		.cqe_cnt = cq->mask + 1,
		.cqe_size = cq->stride,
		.cq_uar = cq->context->uars.cq_page,
		.cqn = cq->number,
	};
	cq->exposed = true;
}

static void expose_srq(const struct mlx5_srq *srq, struct mlx5dv_srq *out)
{
	out->buf = srq->rq.ring;
	out->dbrec = srq->record.words;
	out->stride = srq->rq.slot_units * DV_MLX5_UNIT_SIZE;
	out->head = srq->head;
	out->tail = srq->tail;
	out->comp_mask &= MLX5DV_SRQ_MASK_SRQN;
	if (out->comp_mask)
		out->srqn = srq->rq.number;
}

static void expose_dm(const struct mlx5_dm *dm, struct mlx5dv_dm *out)
{
	out->buf = (void *)dm->words;
	out->length = dm->length;
	out->comp_mask &= MLX5DV_DM_MASK_REMOTE_VA;
	if (out->comp_mask)
		out->remote_va = 0;
}

/* NULL if there is at most a DEVX object, whose layout depends on who made it. */
static struct ibv_context *context_of(const struct mlx5dv_obj *obj, uint64_t kinds)
{
	if (kinds & MLX5DV_OBJ_QP)
		return obj->qp.in->context;
	if (kinds & MLX5DV_OBJ_CQ)
		return obj->cq.in->context;
	if (kinds & MLX5DV_OBJ_SRQ)
		return obj->srq.in->context;
	if (kinds & MLX5DV_OBJ_DM)
		return obj->dm.in->context;
	if (kinds & MLX5DV_OBJ_AH)
		return obj->ah.in->context;
	if (kinds & MLX5DV_OBJ_PD)
		return obj->pd.in->context;
	return kinds & MLX5DV_OBJ_RWQ ? obj->rwq.in->context : NULL;
}

static int expose(struct mlx5dv_obj *obj, uint64_t kinds)
{
	const struct recent_mlx5dv_obj *recent = (void *)obj;

	if (kinds & MLX5DV_OBJ_RWQ)
		return refuse_for_stock("mlx5dv_init_obj on a WQ", "raw Ethernet");
	if (kinds & RECENT_MLX5DV_OBJ_DEVX)
		*recent->devx.out = recent->devx.in->identity.handle;
	if (kinds & MLX5DV_OBJ_QP)
		expose_qp(to_qp(obj->qp.in), obj->qp.out);
	if (kinds & MLX5DV_OBJ_CQ)
		expose_cq(to_cq(obj->cq.in), obj->cq.out);
	if (kinds & MLX5DV_OBJ_SRQ)
		expose_srq(to_srq(obj->srq.in), obj->srq.out);
	if (kinds & MLX5DV_OBJ_DM)
		expose_dm((struct mlx5_dm *)obj->dm.in, obj->dm.out);
	if (kinds & MLX5DV_OBJ_AH)
		*obj->ah.out =
			(struct mlx5dv_ah){ .av = (void *)&((struct mlx5_ah *)obj->ah.in)->av };
	if (kinds & MLX5DV_OBJ_PD)
		*obj->pd.out = (struct mlx5dv_pd){ .pdn = to_pd(obj->pd.in)->number };
	return 0;
}

__typeof__(mlx5dv_init_obj) init_obj_first, init_obj_latest;
EXPORT_AS(init_obj_first, "mlx5dv_init_obj@MLX5_1.0");
EXPORT_AS(init_obj_latest, "mlx5dv_init_obj@@MLX5_1.2");

int init_obj_latest(struct mlx5dv_obj *obj, uint64_t kinds)
{
	struct ibv_context *context = context_of(obj, kinds);
	__typeof__(&mlx5dv_init_obj) stocks;

	if (context && is_foreign(context))
		return FORWARD(context->device, EOPNOTSUPP, mlx5dv_init_obj, "MLX5_1.2", obj,
			       kinds);
	if (!context && !(kinds & RECENT_MLX5DV_OBJ_DEVX))
		return refuse(EINVAL, "obj_type %#" PRIx64 " names no object", kinds);
	if (context || !stock_serves())
		return expose(obj, kinds);
	stocks = stock_function_by_name("mlx5dv_init_obj", "MLX5_1.2");
	return stocks ? stocks(obj, kinds) : EOPNOTSUPP;
}

/* The first version gives the address of a pointer to the CQ's UAR. */
int init_obj_first(struct mlx5dv_obj *obj, uint64_t kinds)
{
	struct ibv_context *context = context_of(obj, kinds);
	int err;

	if (context && is_foreign(context))
		return FORWARD(context->device, EOPNOTSUPP, mlx5dv_init_obj, "MLX5_1.0", obj,
			       kinds);
	err = init_obj_latest(obj, kinds);
	if (!err && kinds & MLX5DV_OBJ_CQ)
		obj->cq.out->cq_uar = &to_cq(obj->cq.in)->context->uars.cq_page;
	return err;
}
