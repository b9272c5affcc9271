/* SPDX-License-Identifier: BSD-2-Clause */
/* Commands that change, or take a share in, a CQ, QP or context that already exists. */
#include "cmd_extra.h"

int cmd_resize_cq(struct ibv_cq *cq, uint32_t entries, const struct udata *udata)
{
	struct ib_uverbs_resize_cq request = { .cq_handle = cq->handle, .cqe = entries };
	struct ib_uverbs_resize_cq_resp reply = { 0 };
	int err = uverbs_ask(cq->context, IB_USER_VERBS_CMD_RESIZE_CQ, &request, &reply, udata);

	if (err)
		return refuse(err,
			      "the kernel refused to resize the CQ from %d to %u entries: %m; it "
			      "must hold the completions not yet polled, and fit max_cqe",
			      cq->cqe, entries);
	cq->cqe = reply.cqe;
	return 0;
}

int cmd_modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr)
{
	struct ib_uverbs_ex_modify_cq request = {
		.cq_handle = cq->handle,
		.attr_mask = attr->attr_mask,
		.attr = { attr->moderate.cq_count, attr->moderate.cq_period },
	};

	if (check_bits(EINVAL, "CQ attr_mask", attr->attr_mask, IBV_CQ_ATTR_MODERATE))
		return EINVAL;
	return refuse_if(uverbs_tell(cq->context, EXTENDED(MODIFY_CQ), &request),
			 "the kernel refused cq_count %u and cq_period %u: %m; "
			 "ibv_query_device_ex gives the limits in cq_mod_caps",
			 request.attr.cq_count, request.attr.cq_period);
}

int cmd_modify_qp_extended(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask,
			   const struct udata *udata)
{
	struct ib_uverbs_ex_modify_qp request = {
		.rate_limit = mask & IBV_QP_RATE_LIMIT ? attr->rate_limit : 0,
	};
	struct ib_uverbs_ex_modify_qp_resp reply = { 0 };
	int err;

	encode_modify_qp(&request.base, qp, attr, mask);
	err = uverbs_ask(qp->context, EXTENDED(MODIFY_QP), &request, &reply, udata);
	return modify_qp_result(err, qp, attr, mask);
}

int cmd_open_qp(struct ibv_context *context, struct ibv_qp *qp, const struct ibv_qp_open_attr *attr)
{
	const uint32_t needed =
		IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
	struct ib_uverbs_open_qp request = { .user_handle = (uintptr_t)qp };
	struct ib_uverbs_create_qp_resp reply = { 0 };
	int err;

	if (check_bits(EOPNOTSUPP, "ibv_open_qp comp_mask", attr->comp_mask,
		       IBV_QP_OPEN_ATTR_RESERVED - 1))
		return EOPNOTSUPP;
	if ((attr->comp_mask & needed) != needed)
		return refuse(EINVAL, "comp_mask %#x of ibv_open_qp lacks NUM, XRCD or TYPE",
			      attr->comp_mask);
	request.pd_handle = handle_of_xrcd(attr->xrcd);
	request.qpn = attr->qp_num;
	request.qp_type = attr->qp_type;
	err = uverbs_ask(context, IB_USER_VERBS_CMD_OPEN_QP, &request, &reply, NULL);
	if (err)
		return refuse(err, "the kernel refused to open QP %u of type %d in this domain: %m",
			      attr->qp_num, attr->qp_type);
	*qp = (struct ibv_qp){
		.context = context,
		.handle = reply.qp_handle,
		.qp_context = attr->qp_context,
		.qp_num = attr->qp_num,
		.qp_type = attr->qp_type,
		.state = IBV_QPS_UNKNOWN,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.cond = PTHREAD_COND_INITIALIZER,
	};
	return 0;
}

/* Joining and leaving take the same request. */
static int change_membership(struct ibv_qp *qp, uint32_t command, const union ibv_gid *gid,
			     uint16_t lid)
{
	struct ib_uverbs_attach_mcast request = { .qp_handle = qp->handle, .mlid = lid };

	memcpy(request.gid, gid, sizeof(request.gid));
	return uverbs_tell(qp->context, command, &request);
}

int cmd_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return refuse_if(change_membership(qp, IB_USER_VERBS_CMD_ATTACH_MCAST, gid, lid),
			 "the kernel refused to attach QP %u of type %d to the group with LID "
			 "%#x: %m; it takes a UD QP, a GID that starts with ff and, on "
			 "InfiniBand, a LID from 0xc000",
			 qp->qp_num, qp->qp_type, lid);
}

int cmd_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	return uverbs_destroy_result(
		change_membership(qp, IB_USER_VERBS_CMD_DETACH_MCAST, gid, lid),
		"detach the QP from that multicast group");
}

int cmd_query_context(struct ibv_context *context, const struct udata *udata)
{
	uint64_t core_support = 0;
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT);
	int err;

	uverbs_out(&call, UVERBS_ATTR_QUERY_CONTEXT_NUM_COMP_VECTORS, &context->num_comp_vectors);
	uverbs_out(&call, UVERBS_ATTR_QUERY_CONTEXT_CORE_SUPPORT, &core_support);
	uverbs_add_udata(&call, udata);
	err = uverbs_ioctl(context, &call);
	if (err)
		return uverbs_result(err, "describe the context to import");
	context_set_core_support(context, core_support);
	to_provider_context(context)->imported = true;
	return 0;
}
