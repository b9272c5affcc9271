/* SPDX-License-Identifier: BSD-2-Clause */
/* Commands for completion counters. They exist only as ioctl methods. */
#include "cmd.h"

static_assert((int)RECENT_COMP_CNTR_OP_REMOTE_WRITE == (int)UAPI_CNTR_OP_REMOTE_WRITE,
	      "verbs and the kernel number the operations alike");

int cmd_query_counter_caps(struct ibv_context *context, struct recent_comp_cntr_caps *caps,
			   size_t size)
{
	union uverbs_call call =
		UVERBS_CALL(UVERBS_OBJECT_DEVICE, UAPI_METHOD_QUERY_COMP_CNTR_CAPS);
	int err;

	if (size < sizeof(*caps))
		return refuse(EINVAL, "counter capabilities of %zu bytes: the least is %zu", size,
			      sizeof(*caps));
	uverbs_out_bytes(&call, UAPI_ATTR_CNTR_CAPS_MAX_COUNTERS, &caps->max_counters,
			 sizeof(uint32_t));
	uverbs_out_bytes(&call, UAPI_ATTR_CNTR_CAPS_MAX_VALUE, &caps->max_value, sizeof(uint64_t));
	uverbs_out_bytes(&call, UAPI_ATTR_CNTR_CAPS_OPS, &caps->supported_qp_attach_ops,
			 sizeof(uint32_t));
	err = uverbs_ioctl(context, &call);
	caps->supported_qp_attach_ops &= UAPI_CNTR_OP_ALL;
	return uverbs_result(err, "query the completion counters");
}

int cmd_create_counter(struct ibv_context *context, struct recent_comp_cntr *counter,
		       const struct udata *udata)
{
	struct ib_uverbs_attr *handle;
	union uverbs_call call = UVERBS_CALL(UAPI_OBJECT_COMP_CNTR, UAPI_METHOD_CNTR_CREATE);
	int err;

	handle = uverbs_new_handle(&call, UAPI_ATTR_CNTR_HANDLE);
	uverbs_add_udata(&call, udata);
	err = uverbs_ioctl(context, &call);
	counter->context = context;
	counter->handle = handle->data;
	return uverbs_result(err, "create a completion counter");
}

int cmd_modify_counter(struct recent_comp_cntr *counter, enum uapi_cntr_entry entry,
		       enum uapi_cntr_modify how, uint64_t value)
{
	union uverbs_call call = UVERBS_CALL(UAPI_OBJECT_COMP_CNTR, UAPI_METHOD_CNTR_MODIFY);

	uverbs_handle(&call, UAPI_ATTR_CNTR_HANDLE, counter->handle);
	uverbs_in64(&call, UAPI_ATTR_CNTR_ENTRY, entry);
	uverbs_in64(&call, UAPI_ATTR_CNTR_MODIFY_OP, how);
	uverbs_in64(&call, UAPI_ATTR_CNTR_MODIFY_VALUE, value);
	return uverbs_result(uverbs_ioctl(counter->context, &call), "change the counter");
}

int cmd_attach_counter(struct ibv_qp *qp, struct recent_comp_cntr *counter,
		       struct recent_qp_attach_comp_cntr_attr *attr)
{
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_QP, UAPI_METHOD_QP_ATTACH_CNTR);

	uverbs_handle(&call, UAPI_ATTR_ATTACH_CNTR_QP, qp->handle);
	uverbs_handle(&call, UAPI_ATTR_ATTACH_CNTR_CNTR, counter->handle);
	uverbs_in32(&call, UAPI_ATTR_ATTACH_CNTR_OPS, attr->op_mask & UAPI_CNTR_OP_ALL);
	return refuse_if(uverbs_ioctl(qp->context, &call),
			 "the kernel refused to count operations %#x of QP %u in state %s: %m; "
			 "attach in RESET or INIT, and one counter to each operation",
			 attr->op_mask, qp->qp_num, qp_state_name(qp->state));
}

int destroy_counter(struct recent_comp_cntr *counter)
{
	union uverbs_call call = UVERBS_CALL(UAPI_OBJECT_COMP_CNTR, UAPI_METHOD_CNTR_DESTROY);

	uverbs_handle(&call, UAPI_ATTR_CNTR_HANDLE, counter->handle);
	return free_unless(
		uverbs_destroy_result(uverbs_ioctl(counter->context, &call), "destroy the counter"),
		counter);
}
