/* SPDX-License-Identifier: BSD-2-Clause */
/* Commands for queue pairs and the address handles that they send to. */
#include "cmd.h"

enum {
	KNOWN_CREATE_FLAGS = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB | IBV_QP_CREATE_SCATTER_FCS |
			     IBV_QP_CREATE_CVLAN_STRIPPING | IBV_QP_CREATE_SOURCE_QPN |
			     IBV_QP_CREATE_PCI_WRITE_END_PADDING,
	BASIC_ATTR_MASK = IBV_QP_RATE_LIMIT - 1,
};

static_assert(sizeof(struct ibv_qp_cap) == sizeof(struct ib_uverbs_qp_cap), "sent as it is");

const char *qp_state_name(enum ibv_qp_state state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return (size_t)state < ARRAY_SIZE(names) ? names[state] : "unknown";
}

struct ibv_qp_init_attr_ex extend_qp_attr(struct ibv_pd *pd, const struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex extended = { .comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd };

	memcpy(&extended, attr, END_OF(struct ibv_qp_init_attr, sq_sig_all));
	return extended;
}

/* The extended write() request has every field, so the other two forms are made from it. */
static int describe_qp(struct ib_uverbs_ex_create_qp *request, struct ibv_qp_init_attr_ex *attr,
		       uint32_t xrcd_handle)
{
	bool receives_only = attr->qp_type == IBV_QPT_XRC_RECV;
	bool sends_only = attr->qp_type == IBV_QPT_XRC_SEND;

	if (!(attr->comp_mask & (receives_only ? IBV_QP_INIT_ATTR_XRCD : IBV_QP_INIT_ATTR_PD)))
		return refuse(EINVAL, "QP comp_mask %#x lacks IBV_QP_INIT_ATTR_%s", attr->comp_mask,
			      receives_only ? "XRCD" : "PD");
	if (!receives_only && (!attr->send_cq || (!sends_only && !attr->recv_cq)))
		return refuse(EINVAL, "the QP's %s is NULL", attr->send_cq ? "recv_cq" : "send_cq");
	if (sends_only)
		attr->cap.max_recv_wr = attr->cap.max_recv_sge = 0;

	*request = (struct ib_uverbs_ex_create_qp){
		.qp_type = attr->qp_type,
		.pd_handle = receives_only ? xrcd_handle : attr->pd->handle,
		.send_cq_handle = receives_only ? 0 : attr->send_cq->handle,
		.recv_cq_handle = receives_only || sends_only ? 0 : attr->recv_cq->handle,
		.is_srq = attr->srq != NULL,
		.srq_handle = attr->srq ? attr->srq->handle : 0,
		.sq_sig_all = attr->sq_sig_all,
	};
	memcpy(&request->max_send_wr, &attr->cap, sizeof(attr->cap));
	if (attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS)
		request->create_flags = attr->create_flags;
	if (request->create_flags & IBV_QP_CREATE_SOURCE_QPN)
		request->source_qpn = attr->source_qpn;
	return check_bits(EINVAL, "QP create_flags", request->create_flags, KNOWN_CREATE_FLAGS);
}

static int create_by_method(struct ibv_qp *qp, const struct ib_uverbs_ex_create_qp *request,
			    struct ibv_qp_init_attr_ex *attr, const struct udata *udata)
{
	uint32_t flags = (request->create_flags & ~IBV_QP_CREATE_SOURCE_QPN) |
			 (attr->sq_sig_all ? IB_UVERBS_QP_CREATE_SQ_SIG_ALL : 0);
	struct ib_uverbs_attr *handle;
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE);
	int err;

	handle = uverbs_new_handle(&call, UVERBS_ATTR_CREATE_QP_HANDLE);
	if (request->qp_type == IBV_QPT_XRC_RECV) {
		uverbs_handle(&call, UVERBS_ATTR_CREATE_QP_XRCD_HANDLE, request->pd_handle);
	} else {
		uverbs_handle(&call, UVERBS_ATTR_CREATE_QP_PD_HANDLE, request->pd_handle);
		uverbs_handle(&call, UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, request->send_cq_handle);
		if (request->qp_type != IBV_QPT_XRC_SEND)
			uverbs_handle(&call, UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE,
				      request->recv_cq_handle);
	}
	if (request->is_srq)
		uverbs_handle(&call, UVERBS_ATTR_CREATE_QP_SRQ_HANDLE, request->srq_handle);
	uverbs_in64(&call, UVERBS_ATTR_CREATE_QP_USER_HANDLE, request->user_handle);
	uverbs_in(&call, UVERBS_ATTR_CREATE_QP_CAP, &attr->cap, sizeof(attr->cap));
	uverbs_in64(&call, UVERBS_ATTR_CREATE_QP_TYPE, request->qp_type);
	if (flags)
		uverbs_in32(&call, UVERBS_ATTR_CREATE_QP_FLAGS, flags);
	if (request->create_flags & IBV_QP_CREATE_SOURCE_QPN)
		uverbs_in32(&call, UVERBS_ATTR_CREATE_QP_SOURCE_QPN, request->source_qpn);
	uverbs_handle(&call, UVERBS_ATTR_CREATE_QP_EVENT_FD, qp->context->async_fd);
	uverbs_out(&call, UVERBS_ATTR_CREATE_QP_RESP_CAP, &attr->cap);
	uverbs_out(&call, UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, &qp->qp_num);
	uverbs_add_udata(&call, udata);
	err = uverbs_try_ioctl(qp->context, &call);
	qp->handle = handle->data;
	return err;
}

static int create_by_write(struct ibv_qp *qp, struct ib_uverbs_ex_create_qp *request,
			   struct ibv_qp_init_attr_ex *attr, const struct udata *udata)
{
	struct ib_uverbs_ex_create_qp_resp reply = { 0 };
	struct ib_uverbs_create_qp basic = { 0 };
	int err;

	if (uverbs_needs_ioctl(udata) || to_provider_context(qp->context)->imported)
		return EOPNOTSUPP;
	if (attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) {
		err = uverbs_ask(qp->context, EXTENDED(CREATE_QP), request, &reply, udata);
	} else {
		/* The basic request is a response address, then the start of the extended one. */
		memcpy((char *)&basic + sizeof(basic.response), request,
		       offsetof(struct ib_uverbs_ex_create_qp, comp_mask));
		err = uverbs_ask(qp->context, IB_USER_VERBS_CMD_CREATE_QP, &basic, &reply.base,
				 udata);
	}
	if (err)
		return err;
	qp->handle = reply.base.qp_handle;
	qp->qp_num = reply.base.qpn;
	memcpy(&attr->cap, &reply.base.max_send_wr, sizeof(attr->cap));
	return 0;
}

int cmd_create_qp(struct ibv_context *context, struct ibv_qp *qp, struct ibv_qp_init_attr_ex *attr,
		  uint32_t xrcd_handle, const struct udata *udata)
{
	struct ib_uverbs_ex_create_qp request;
	int err = describe_qp(&request, attr, xrcd_handle);

	if (err)
		return err;
	*qp = (struct ibv_qp){
		.context = context,
		.qp_context = attr->qp_context,
		.qp_type = attr->qp_type,
		.state = IBV_QPS_RESET,
		.pd = attr->pd,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.srq = attr->srq,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.cond = PTHREAD_COND_INITIALIZER,
	};
	request.user_handle = (uintptr_t)qp;
	err = create_by_method(qp, &request, attr, udata);
	if (err == UVERBS_NO_METHOD)
		err = create_by_write(qp, &request, attr, udata);
	return refuse_if(err,
			 "the kernel refused a QP of type %d with %u sends, %u receives and %u "
			 "inline bytes: %m; ibv_query_device gives max_qp and max_qp_wr",
			 attr->qp_type, request.max_send_wr, request.max_recv_wr,
			 request.max_inline_data);
}

/* The kernel's two forms of a path name these fields as verbs does, but for the "grh." of one. */
#define COPY_PATH(to, to_grh, from, from_grh)                                      \
	do {                                                                       \
		(to)->port_num = (from)->port_num;                                 \
		(to)->dlid = (from)->dlid;                                         \
		(to)->src_path_bits = (from)->src_path_bits;                       \
		(to)->sl = (from)->sl;                                             \
		(to)->static_rate = (from)->static_rate;                           \
		(to)->is_global = (from)->is_global;                               \
		(to_grh)->sgid_index = (from_grh)->sgid_index;                     \
		(to_grh)->flow_label = (from_grh)->flow_label;                     \
		(to_grh)->traffic_class = (from_grh)->traffic_class;               \
		(to_grh)->hop_limit = (from_grh)->hop_limit;                       \
		memcpy(&(to_grh)->dgid, &(from_grh)->dgid, sizeof(union ibv_gid)); \
	} while (0)

static void encode_path(struct ib_uverbs_qp_dest *dest, const struct ibv_ah_attr *path)
{
	COPY_PATH(dest, dest, path, &path->grh);
}

static struct ibv_ah_attr decode_path(const struct ib_uverbs_qp_dest *dest)
{
	struct ibv_ah_attr path = { 0 };

	COPY_PATH(&path, &path.grh, dest, dest);
	return path;
}

/* A field outside the mask may be uninitialised, so it is sent as zero. */
#define IF_SET(bit, field) .field = (mask & IBV_QP_##bit ? attr->field : 0)

void encode_modify_qp(struct ib_uverbs_modify_qp *request, const struct ibv_qp *qp,
		      const struct ibv_qp_attr *attr, int mask)
{
	*request = (struct ib_uverbs_modify_qp){
		.qp_handle = qp->handle,
		.attr_mask = mask,
		IF_SET(STATE, qp_state),
		IF_SET(CUR_STATE, cur_qp_state),
		IF_SET(EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify),
		IF_SET(ACCESS_FLAGS, qp_access_flags),
		IF_SET(PKEY_INDEX, pkey_index),
		IF_SET(PORT, port_num),
		IF_SET(QKEY, qkey),
		IF_SET(PATH_MTU, path_mtu),
		IF_SET(TIMEOUT, timeout),
		IF_SET(RETRY_CNT, retry_cnt),
		IF_SET(RNR_RETRY, rnr_retry),
		IF_SET(RQ_PSN, rq_psn),
		IF_SET(MAX_QP_RD_ATOMIC, max_rd_atomic),
		IF_SET(ALT_PATH, alt_pkey_index),
		IF_SET(ALT_PATH, alt_port_num),
		IF_SET(ALT_PATH, alt_timeout),
		IF_SET(MIN_RNR_TIMER, min_rnr_timer),
		IF_SET(SQ_PSN, sq_psn),
		IF_SET(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
		IF_SET(PATH_MIG_STATE, path_mig_state),
		IF_SET(DEST_QPN, dest_qp_num),
	};
	if (mask & IBV_QP_AV)
		encode_path(&request->dest, &attr->ah_attr);
	if (mask & IBV_QP_ALT_PATH)
		encode_path(&request->alt_dest, &attr->alt_ah_attr);
}

int modify_qp_result(int err, const struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	return refuse_if(err,
			 "the kernel refused to take QP %u from %s to %s with attr_mask %#x: %m",
			 qp->qp_num, qp_state_name(qp->state),
			 qp_state_name(mask & IBV_QP_STATE ? attr->qp_state : qp->state), mask);
}

int cmd_modify_qp(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	struct ib_uverbs_modify_qp request;
	int err = check_bits(EOPNOTSUPP, "QP attr_mask", (uint32_t)mask, BASIC_ATTR_MASK);

	if (err)
		return err;
	encode_modify_qp(&request, qp, attr, mask);
	err = uverbs_tell(qp->context, IB_USER_VERBS_CMD_MODIFY_QP, &request);
	return modify_qp_result(err, qp, attr, mask);
}

#define SAME(field) .field = reply.field

int cmd_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		 struct ibv_qp_init_attr *init_attr)
{
	struct ib_uverbs_query_qp request = { .qp_handle = qp->handle, .attr_mask = mask };
	struct ib_uverbs_query_qp_resp reply = { 0 };
	struct ibv_qp_attr known;
	int err = check_bits(EOPNOTSUPP, "QP attr_mask", (uint32_t)mask, BASIC_ATTR_MASK);

	if (err)
		return err;
	err = uverbs_ask(qp->context, IB_USER_VERBS_CMD_QUERY_QP, &request, &reply, NULL);
	if (err)
		return refuse(err, "the kernel refused to query QP %u with attr_mask %#x: %m",
			      qp->qp_num, mask);

	/* clang-format off */
	known = (struct ibv_qp_attr){
		SAME(qp_state), SAME(cur_qp_state), SAME(sq_draining), SAME(qp_access_flags),
		SAME(port_num), SAME(pkey_index), SAME(qkey), SAME(dest_qp_num), SAME(path_mtu),
		SAME(rq_psn), SAME(sq_psn), SAME(max_rd_atomic), SAME(max_dest_rd_atomic),
		SAME(timeout), SAME(retry_cnt), SAME(rnr_retry), SAME(min_rnr_timer),
		SAME(path_mig_state), SAME(alt_port_num), SAME(alt_pkey_index), SAME(alt_timeout),
		.cap = { SAME(max_send_wr), SAME(max_recv_wr), SAME(max_send_sge),
			 SAME(max_recv_sge), SAME(max_inline_data) },
		.ah_attr = decode_path(&reply.dest),
		.alt_ah_attr = decode_path(&reply.alt_dest),
	};
	/* clang-format on */
	/* The struct of an old program ends before rate_limit. */
	memcpy(attr, &known, END_OF(struct ibv_qp_attr, alt_timeout));
	*init_attr = (struct ibv_qp_init_attr){
		.qp_context = qp->qp_context,
		.qp_type = qp->qp_type,
		.send_cq = qp->send_cq,
		.recv_cq = qp->recv_cq,
		.srq = qp->srq,
		.cap = known.cap,
		SAME(sq_sig_all),
	};
	return 0;
}

int cmd_destroy_qp(struct ibv_qp *qp)
{
	const struct event_counts events = { &qp->mutex, &qp->cond, { &qp->events_completed } };

	return uverbs_destroy_with_events(qp->context, UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY,
					  IB_USER_VERBS_CMD_DESTROY_QP, qp->handle, events,
					  "destroy the QP");
}

int cmd_create_ah(struct ibv_pd *pd, struct ibv_ah *ah, const struct ibv_ah_attr *attr,
		  const struct udata *udata)
{
	struct ib_uverbs_create_ah request = { .user_handle = (uintptr_t)ah,
					       .pd_handle = pd->handle };
	struct ib_uverbs_create_ah_resp reply = { 0 };
	int err;

	COPY_PATH(&request.attr, &request.attr.grh, attr, &attr->grh);
	err = uverbs_ask(pd->context, IB_USER_VERBS_CMD_CREATE_AH, &request, &reply, udata);
	if (err)
		return refuse(err,
			      "the kernel refused an AH with port_num %u, is_global %u and "
			      "sgid_index %u: %m; check the destination GID, and max_ah",
			      attr->port_num, attr->is_global, attr->grh.sgid_index);
	*ah = (struct ibv_ah){ .context = pd->context, .pd = pd, .handle = reply.ah_handle };
	return 0;
}

int cmd_destroy_ah(struct ibv_ah *ah)
{
	return uverbs_destroy(ah->context, UVERBS_OBJECT_AH, UVERBS_METHOD_AH_DESTROY,
			      IB_USER_VERBS_CMD_DESTROY_AH, ah->handle, "destroy the AH");
}
