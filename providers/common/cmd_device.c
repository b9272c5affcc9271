/* SPDX-License-Identifier: BSD-2-Clause */
/* Commands that open a context and query a device and its ports. */
#include "cmd.h"

int try_get_context(struct ibv_context *context, const struct udata *udata)
{
	struct ib_uverbs_get_context request = { 0 };
	struct ib_uverbs_get_context_resp reply = { .async_fd = -1 };
	uint64_t core_support = 0;
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT);
	int err;

	uverbs_out(&call, UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, &reply.num_comp_vectors);
	uverbs_out(&call, UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, &core_support);
	uverbs_add_udata(&call, udata);
	err = uverbs_try_ioctl(context, &call);
	if (err == UVERBS_NO_METHOD && uverbs_needs_ioctl(udata))
		err = EOPNOTSUPP;
	if (err == UVERBS_NO_METHOD)
		err = uverbs_ask(context, IB_USER_VERBS_CMD_GET_CONTEXT, &request, &reply, udata);
	if (err)
		return err;

	/* The method makes no event file; libibverbs then asks for one itself. */
	context->async_fd = reply.async_fd;
	context->num_comp_vectors = reply.num_comp_vectors;
	context_set_core_support(context, core_support);
	return 0;
}

int cmd_get_context(struct ibv_context *context, const struct udata *udata)
{
	return refuse_if(try_get_context(context, udata), "the kernel refused to open %s: %m",
			 context->device->name);
}

#define SAME(field) .field = reply->field

static struct ibv_device_attr basic_attributes(const struct ib_uverbs_query_device_resp *reply)
{
	/* clang-format off */
	return (struct ibv_device_attr){
		SAME(node_guid), SAME(sys_image_guid), SAME(vendor_id), SAME(vendor_part_id),
		SAME(hw_ver), SAME(device_cap_flags), SAME(phys_port_cnt), SAME(max_pkeys),
		SAME(local_ca_ack_delay), SAME(atomic_cap),
		SAME(max_pd), SAME(max_mr), SAME(max_mr_size), SAME(page_size_cap), SAME(max_mw),
		SAME(max_fmr), SAME(max_map_per_fmr), SAME(max_ah), SAME(max_cq), SAME(max_cqe),
		SAME(max_qp), SAME(max_qp_wr), SAME(max_sge), SAME(max_sge_rd),
		SAME(max_qp_rd_atom), SAME(max_qp_init_rd_atom), SAME(max_res_rd_atom),
		SAME(max_ee), SAME(max_ee_rd_atom), SAME(max_ee_init_rd_atom), SAME(max_rdd),
		SAME(max_raw_ipv6_qp), SAME(max_raw_ethy_qp),
		SAME(max_mcast_grp), SAME(max_mcast_qp_attach), SAME(max_total_mcast_qp_attach),
		SAME(max_srq), SAME(max_srq_wr), SAME(max_srq_sge),
	};
	/* clang-format on */
}

/* The reply starts out zeroed, so whatever an older kernel leaves out reads as unsupported. */
static struct ibv_device_attr_ex all_attributes(const struct ib_uverbs_ex_query_device_resp *reply)
{
	return (struct ibv_device_attr_ex){
		.orig_attr = basic_attributes(&reply->base),
		SAME(odp_caps.general_caps),
		SAME(odp_caps.per_transport_caps.rc_odp_caps),
		SAME(odp_caps.per_transport_caps.uc_odp_caps),
		SAME(odp_caps.per_transport_caps.ud_odp_caps),
		SAME(xrc_odp_caps),
		SAME(hca_core_clock),
		SAME(device_cap_flags_ex),
		SAME(rss_caps.supported_qpts),
		SAME(rss_caps.max_rwq_indirection_tables),
		SAME(rss_caps.max_rwq_indirection_table_size),
		SAME(max_wq_type_rq),
		SAME(raw_packet_caps),
		SAME(tm_caps.max_rndv_hdr_size),
		SAME(tm_caps.max_num_tags),
		SAME(tm_caps.flags),
		SAME(tm_caps.max_ops),
		SAME(tm_caps.max_sge),
		SAME(max_dm_size),
		.completion_timestamp_mask = reply->timestamp_mask,
		.cq_mod_caps.max_cq_count = reply->cq_moderation_caps.max_cq_moderation_count,
		.cq_mod_caps.max_cq_period = reply->cq_moderation_caps.max_cq_moderation_period,
		.phys_port_cnt_ex = reply->base.phys_port_cnt,
	};
}

int cmd_query_device(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
		     struct ibv_device_attr_ex *attr, size_t size, uint64_t *fw_ver,
		     const struct udata *udata)
{
	struct ib_uverbs_ex_query_device extended = { 0 };
	struct ib_uverbs_query_device basic = { 0 };
	struct ib_uverbs_ex_query_device_resp reply = { 0 };
	struct ibv_device_attr_ex all;
	int err = EOPNOTSUPP;

	if (input && check_bits(EINVAL, "input comp_mask", input->comp_mask, 0))
		return EINVAL;
	if (size < sizeof(attr->orig_attr))
		return refuse(EINVAL, "device attributes of %zu bytes: the least is %zu", size,
			      sizeof(attr->orig_attr));

	if (size > sizeof(attr->orig_attr))
		err = uverbs_ask(context, EXTENDED(QUERY_DEVICE), &extended, &reply, udata);
	if (err == EOPNOTSUPP || err == ENOSYS)
		err = uverbs_ask(context, IB_USER_VERBS_CMD_QUERY_DEVICE, &basic, &reply.base,
				 NULL);
	if (err)
		return uverbs_result(err, "query the device");

	all = all_attributes(&reply);
	write_sized(attr, size, &all, sizeof(all));
	*fw_ver = reply.base.fw_ver;
	return 0;
}

static struct ibv_port_attr port_attributes(const struct ib_uverbs_query_port_resp *reply)
{
	/* clang-format off */
	return (struct ibv_port_attr){
		SAME(state), SAME(phys_state), SAME(link_layer), SAME(flags), SAME(port_cap_flags),
		SAME(max_mtu), SAME(active_mtu), SAME(max_msg_sz), SAME(active_width),
		SAME(active_speed), SAME(max_vl_num), SAME(gid_tbl_len), SAME(pkey_tbl_len),
		SAME(bad_pkey_cntr), SAME(qkey_viol_cntr), SAME(lid), SAME(lmc), SAME(sm_lid),
		SAME(sm_sl), SAME(subnet_timeout), SAME(init_type_reply),
	};
	/* clang-format on */
}

int cmd_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	const size_t speed_at = RECENT_PORT_ACTIVE_SPEED_EX_OFFSET;
	struct ib_uverbs_query_port request = { .port_num = port };
	struct uapi_query_port_resp reply = { 0 };
	struct ibv_port_attr known;
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT);
	int err;

	uverbs_in64(&call, UVERBS_ATTR_QUERY_PORT_PORT_NUM, port);
	uverbs_out(&call, UVERBS_ATTR_QUERY_PORT_RESP, &reply);
	err = uverbs_try_ioctl(context, &call);
	if (err == UVERBS_NO_METHOD)
		err = uverbs_ask(context, IB_USER_VERBS_CMD_QUERY_PORT, &request, &reply.legacy,
				 NULL);
	if (err)
		return refuse(err, "the kernel refused to query port %u (ports count from 1): %m",
			      port);

	/* The buffer is as long as libibverbs' struct, which need not be that of our header. */
	known = port_attributes(&reply.legacy);
	known.port_cap_flags2 = reply.port_cap_flags2;
	memcpy(attr, &known, speed_at);
	if (port_attr_size() > speed_at)
		memcpy((char *)attr + speed_at, &reply.active_speed_ex, sizeof(uint32_t));
	return 0;
}

int cmd_query_port_speed(struct ibv_context *context, uint32_t port, uint64_t *speed)
{
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_DEVICE, UAPI_METHOD_QUERY_PORT_SPEED);

	uverbs_in64(&call, UAPI_ATTR_PORT_SPEED_PORT, port);
	uverbs_out(&call, UAPI_ATTR_PORT_SPEED_RESP, speed);
	return uverbs_result(uverbs_ioctl(context, &call), "query the port's speed");
}
