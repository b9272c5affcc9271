/* SPDX-License-Identifier: BSD-2-Clause */
/* What an id tells about its addresses and its path. */
#include <cm/id.h>

#include <endian.h>

static union cm_address as_gid(const struct cm_id *id, const union cm_address *address,
			       const uint8_t *gid)
{
	union cm_address converted = {
		.ib = { .family = AF_IB,
			.pkey = id->path.pkey,
			.service = htobe64(cm_service(id, address)) },
	};

	if (address->family == AF_IB)
		return *address;
	cm_address_set_gid(&converted, gid);
	return converted;
}

static int report_addresses(struct cm_call *call, uint64_t response, const struct cm_id *id,
			    union cm_address local, union cm_address remote)
{
	struct rdma_ucm_query_addr_resp reply = {
		.src_size = cm_address_size(local.family),
		.dst_size = cm_address_size(remote.family),
	};

	if (call->out < offsetof(struct rdma_ucm_query_addr_resp, ibdev_index))
		return ENOSPC;
	memcpy(&reply.src_addr, &local, reply.src_size);
	memcpy(&reply.dst_addr, &remote, reply.dst_size);
	if (id->device) {
		reply.node_guid = id->device->attr.base.node_guid;
		reply.ibdev_index = id->device->index;
		reply.port_num = SIM_PORT;
		reply.pkey = id->path.pkey;
	}
	return cm_respond(call, response, &reply, sizeof(reply));
}

static int report_path(struct cm_call *call, uint64_t response, const struct cm_id *id)
{
	struct {
		uint32_t count;
		uint32_t reserved;
		struct ib_path_rec_data path;
	} reply = { .count = id->has_path };
	size_t size = offsetof(__typeof__(reply), path);
	uint64_t service = cm_service(id, id->is_passive ? &id->local : &id->remote);

	if (call->out < size)
		return ENOSPC;
	if (id->has_path && call->out >= sizeof(reply)) {
		reply.path = cm_path_pack(&id->path, service);
		size = sizeof(reply);
	}
	return cm_respond(call, response, &reply, size);
}

int cm_query(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_query *command = request;
	const struct cm_id *id = cm_id_find(call, command->id);

	if (!id)
		return call->error;
	switch (command->option) {
	case RDMA_USER_CM_QUERY_ADDR:
		return report_addresses(call, command->response, id, id->local, id->remote);
	case RDMA_USER_CM_QUERY_GID:
		return report_addresses(call, command->response, id,
					as_gid(id, &id->local, id->path.sgid),
					as_gid(id, &id->remote, id->path.dgid));
	case RDMA_USER_CM_QUERY_PATH:
		return report_path(call, command->response, id);
	default:
		return ENOSYS;
	}
}

int cm_query_route(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_query *command = request;
	const struct cm_id *id = cm_id_find(call, command->id);
	struct rdma_ucm_query_route_resp reply = { 0 };

	if (!id)
		return call->error;
	memcpy(&reply.src_addr, &id->local, sizeof(reply.src_addr));
	memcpy(&reply.dst_addr, &id->remote, sizeof(reply.dst_addr));
	if (id->device) {
		reply.node_guid = id->device->attr.base.node_guid;
		reply.ibdev_index = id->device->index;
		reply.port_num = SIM_PORT;
		reply.num_paths = id->has_path;
		reply.ib_route[0] = id->path;
	}
	return cm_respond(call, command->response, &reply, sizeof(reply));
}
