/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening a context, and queries of the device and its port. */
#include <uverbs/commands.h>

#include <net/if.h>
#include <string.h>

#include <core/event.h>

static int open_async_file(struct sim_call *call, uint64_t fd_address)
{
	struct sim_event_file *file = sim_event_file_create(call, SIM_ASYNC_EVENTS, 0, fd_address);

	if (file && !call->context->async_file)
		call->context->async_file = sim_event_file_hold(file);
	return call->error;
}

static int get_context(struct sim_call *call)
{
	struct ib_uverbs_get_context_resp response = { .num_comp_vectors =
							       call->device->comp_vectors };
	const int err =
		sim_respond(call, &response, sizeof(response)) ?: call->device->model->open(call);

	return err ?: open_async_file(call, call->response.address);
}

static int get_context_method(struct sim_call *call)
{
	uint64_t support = IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS;

	sim_attr_put(call, UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, call->device->comp_vectors);
	sim_attr_put(call, UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, support);
	return call->error ? call->error : call->device->model->open(call);
}

static int alloc_async_file(struct sim_call *call)
{
	const uint16_t id = UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE;

	if (sim_attr_out_handle(call, id, 0))
		return call->error;
	return open_async_file(call, sim_attr_data_address(call, sim_attr(call, id)));
}

static int query_device(struct sim_call *call)
{
	return sim_respond(call, &call->device->attr.base, sizeof(call->device->attr.base));
}

static int query_device_ex(struct sim_call *call)
{
	const struct ib_uverbs_ex_query_device *request =
		sim_request(call, ib_uverbs_ex_query_device);
	struct ib_uverbs_ex_query_device_resp response = call->device->attr;
	int err;

	if (request->comp_mask || request->reserved)
		return EINVAL;
	err = call->device->model->query_device(call);
	response.response_length = MIN(sizeof(response), call->response.length);
	return err ? err : sim_respond(call, &response, sizeof(response));
}

static int check_port(struct sim_call *call, uint64_t port)
{
	sim_note(call, "{sI}", "port", (json_int_t)port);
	return port == SIM_PORT ? call->error : sim_call_fail(call, EINVAL);
}

static int query_port(struct sim_call *call)
{
	if (check_port(call, sim_request(call, ib_uverbs_query_port)->port_num))
		return call->error;
	return sim_respond(call, &call->device->port.legacy, sizeof(call->device->port.legacy));
}

static int query_port_method(struct sim_call *call)
{
	if (check_port(call, sim_attr_number(call, UVERBS_ATTR_QUERY_PORT_PORT_NUM)))
		return call->error;
	return sim_attr_put(call, UVERBS_ATTR_QUERY_PORT_RESP, call->device->port);
}

static int query_port_speed(struct sim_call *call)
{
	uint64_t hundreds_of_mbps = call->device->gbps * 10;

	if (check_port(call, sim_attr_number(call, UAPI_ATTR_PORT_SPEED_PORT)))
		return call->error;
	return sim_attr_put(call, UAPI_ATTR_PORT_SPEED_RESP, hundreds_of_mbps);
}

static bool has_gid(const struct sim_device *device, uint64_t index)
{
	return index < SIM_MAX_GIDS && !sim_gid_is_empty(device->gids[index].raw);
}

static struct ib_uverbs_gid_entry gid_entry(const struct sim_device *device, uint32_t index)
{
	const struct sim_gid *gid = &device->gids[index];
	struct ib_uverbs_gid_entry entry = {
		.gid_index = index,
		.port_num = SIM_PORT,
		.gid_type = gid->type,
		.netdev_ifindex = gid->type == IB_UVERBS_GID_TYPE_IB ? 0 : if_nametoindex("lo"),
	};

	memcpy(entry.gid, gid->raw, sizeof(entry.gid));
	return entry;
}

static int query_gid(struct sim_call *call)
{
	uint64_t index = sim_attr_number(call, UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX);
	uint64_t flags = sim_attr_number(call, UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS);
	struct ib_uverbs_gid_entry entry;

	if (check_port(call, sim_attr_number(call, UVERBS_ATTR_QUERY_GID_ENTRY_PORT)))
		return call->error;
	sim_note(call, "{sI}", "index", (json_int_t)index);
	if (flags || index >= call->device->port.legacy.gid_tbl_len)
		return EINVAL;
	if (!has_gid(call->device, index))
		return ENODATA;
	entry = gid_entry(call->device, index);
	return sim_attr_put(call, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, entry);
}

static int query_gid_table(struct sim_call *call)
{
	const struct ib_uverbs_attr *room =
		sim_attr(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
	uint64_t entry_size = sim_attr_number(call, UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE);
	struct ib_uverbs_gid_entry entries[SIM_MAX_GIDS];
	uint64_t count = 0;

	for (uint32_t i = 0; i < SIM_MAX_GIDS; i++)
		if (has_gid(call->device, i))
			entries[count++] = gid_entry(call->device, i);
	if (sim_attr_number_or(call, UVERBS_ATTR_QUERY_GID_TABLE_FLAGS, 0) ||
	    entry_size != sizeof(entries[0]) || !room || room->len < count * entry_size)
		return EINVAL;
	sim_attr_out(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, entries, count * entry_size);
	return sim_attr_put(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, count);
}

int sim_check_address(const struct sim_device *device, uint8_t port, bool is_global,
		      uint8_t sgid_index)
{
	const struct ib_uverbs_query_port_resp *attr = &device->port.legacy;

	if (port != SIM_PORT)
		return EINVAL;
	if (!is_global)
		return attr->link_layer == IBV_LINK_LAYER_ETHERNET ||
				       (attr->flags & IB_UVERBS_QPF_GRH_REQUIRED)
			       ? EINVAL
			       : 0;
	if (sgid_index >= attr->gid_tbl_len)
		return EINVAL;
	return has_gid(device, sgid_index) ? 0 : ENODATA;
}

#define DEVICE_METHOD(name, run, method, last_attr) \
	SIM_METHOD(name, run, UVERBS_OBJECT_DEVICE, method, last_attr)

const struct sim_command sim_device_commands[] = {
	{ SIM_PLAIN(get_context, GET_CONTEXT) },
	{ SIM_PLAIN(query_device, QUERY_DEVICE) },
	{ SIM_PLAIN(query_port, QUERY_PORT) },
	{ SIM_WRITE_EX("query_device", query_device_ex, QUERY_DEVICE,
		       sizeof(struct ib_uverbs_ex_query_device),
		       offsetof(struct ib_uverbs_ex_query_device_resp, odp_caps)) },
	{ DEVICE_METHOD("get_context", get_context_method, UVERBS_METHOD_GET_CONTEXT,
			UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT) },
	{ DEVICE_METHOD("query_port", query_port_method, UVERBS_METHOD_QUERY_PORT,
			UVERBS_ATTR_QUERY_PORT_RESP) },
	{ DEVICE_METHOD("query_port_speed", query_port_speed, UAPI_METHOD_QUERY_PORT_SPEED,
			UAPI_ATTR_PORT_SPEED_RESP) },
	{ DEVICE_METHOD("query_gid", query_gid, UVERBS_METHOD_QUERY_GID_ENTRY,
			UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY) },
	{ DEVICE_METHOD("query_gid_table", query_gid_table, UVERBS_METHOD_QUERY_GID_TABLE,
			UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES) },
	{ SIM_METHOD("alloc_async_file", alloc_async_file, UVERBS_OBJECT_ASYNC_EVENT,
		     UVERBS_METHOD_ASYNC_EVENT_ALLOC, UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE) },
	{ 0 },
};
