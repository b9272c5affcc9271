/* SPDX-License-Identifier: BSD-2-Clause */
/* From a peer's address to a device, and on to a path. */
#include <cm/id.h>

#include <arpa/inet.h>
#include <endian.h>

enum {
	FLOW_LABEL_MASK = 0xfffff,
};

static void hint_at_addresses(const struct cm_id *id)
{
	const struct sim_device *device = cm_default_device(AF_INET);
	struct in6_addr gid = cm_address_gid(&id->remote);
	bool ipv4 = id->remote.family == AF_INET;
	char asked[INET6_ADDRSTRLEN];
	struct in_addr known;

	inet_ntop(ipv4 ? AF_INET : AF_INET6, gid.s6_addr + (ipv4 ? CM_IPV4_IN_GID : 0), asked,
		  sizeof(asked));
	if (device && cm_device_ipv4(device, &known))
		sim_unmodelled(NULL, SIM_TEXT("a peer at %s; %s has %s", asked, device->name,
					      inet_ntoa(known)));
	else
		sim_unmodelled(
			NULL, SIM_TEXT("a peer at %s; only mlx5 devices have IP addresses", asked));
}

/* A wildcard or loopback address stands for the id's own device. */
static int resolve_loopback(struct cm_id *id)
{
	if (!id->device) {
		struct sim_device *device = cm_default_device(id->local.family);

		if (!device) {
			hint_at_addresses(id);
			return ENODEV;
		}
		if (id->local.family == AF_INET)
			id->local.v4.sin_addr.s_addr = htobe32(INADDR_LOOPBACK);
		else
			cm_address_set_gid(&id->local, &in6addr_loopback);
		cm_id_attach(id, device);
	}
	memcpy(id->path.dgid, id->path.sgid, CM_GID_SIZE);
	return 0;
}

/* All ports are on one host, so an id without a device takes the very port that it calls. */
static bool choose_source(struct cm_id *id, struct sim_device *target)
{
	struct sim_device *device = target ? target : cm_default_device(id->local.family);
	struct in6_addr gid = cm_address_gid(&id->remote);

	if (target)
		cm_address_set_gid(&id->local, &gid);
	else if (!device || !cm_device_address(device, &id->local))
		return false;
	cm_id_attach(id, device);
	return true;
}

static bool is_reachable(const struct cm_id *id)
{
	struct ib_user_path_rec path = id->path;

	return cm_path_complete(id->device, &path) && cm_path_end(id->device, &path);
}

/* Nobody has to answer for a GID or a group; for an IP address the neighbour must. */
static bool resolve_peer(struct cm_id *id)
{
	struct sim_device *target = cm_device_with(&id->remote);
	struct in6_addr gid = cm_address_gid(&id->remote);
	bool must_answer = id->remote.family != AF_IB && !cm_address_is_multicast(&id->remote);

	if (must_answer && !target) {
		hint_at_addresses(id);
		return false;
	}
	/* Fail before the id is tied to a port that is down, so that it can try another peer. */
	if (must_answer && !sim_device_reaches(target, target))
		return false;
	if (!id->device && !choose_source(id, target))
		return false;
	memcpy(id->path.dgid, target ? cm_device_gid(target, &id->remote) : gid.s6_addr,
	       CM_GID_SIZE);
	return !must_answer || is_reachable(id);
}

static int resolve(struct cm_call *call, uint32_t number, union cm_address *local,
		   const union cm_address *remote)
{
	struct cm_id *id = cm_id_find(call, number);
	int err = 0;

	if (!id)
		return call->error;
	if (!local->family) {
		local->family = remote->family;
		if (remote->family == AF_IB)
			local->ib.pkey = remote->ib.pkey;
	}
	if (id->state != CM_BOUND)
		err = cm_id_bind(id, local);
	if (err)
		return err;
	id->remote = *remote;
	if (id->local.family != remote->family)
		return EINVAL;
	if (cm_address_is_any(remote)) {
		err = resolve_loopback(id);
	} else if (!resolve_peer(id)) {
		if (remote->family == AF_IB)
			return ENODEV;
		cm_raise(id, CM_ADDR_ERROR, -ETIMEDOUT);
		return 0;
	}
	if (err)
		return err;
	id->state = CM_HAS_ADDRESS;
	cm_raise(id, CM_ADDR_RESOLVED, 0);
	return 0;
}

int cm_resolve_ip(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_resolve_ip *command = request;
	const size_t room = sizeof(command->src_addr);
	union cm_address local, remote;

	if ((!cm_address_take(&local, &command->src_addr, room) && local.family) ||
	    !cm_address_take(&remote, &command->dst_addr, room))
		return EINVAL;
	return resolve(call, command->id, &local, &remote);
}

int cm_resolve_addr(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_resolve_addr *command = request;
	const size_t room = sizeof(command->src_addr);
	union cm_address local, remote;
	bool local_is_known = cm_address_take(&local, &command->src_addr, room);

	if (command->reserved || !cm_address_take(&remote, &command->dst_addr, room) ||
	    command->dst_size != cm_address_size(remote.family) ||
	    (command->src_size && command->src_size != cm_address_size(local.family)))
		return EINVAL;
	if (local.family && !local_is_known)
		return cm_id_find(call, command->id) ? EAFNOSUPPORT : call->error;
	return resolve(call, command->id, &local, &remote);
}

/* The label picks the UDP source port, which spreads connections over the network's paths. */
static uint32_t flow_label(const struct cm_id *id)
{
	uint32_t given = id->local.family == AF_INET6 ? be32toh(id->local.v6.sin6_flowinfo) : 0;
	uint32_t hash = cm_address_port(&id->local) * 31 + cm_address_port(&id->remote);

	return (given & FLOW_LABEL_MASK ? given : hash) & FLOW_LABEL_MASK;
}

static void take_path(struct cm_id *id, const struct ib_user_path_rec *path)
{
	id->path = *path;
	id->has_path = true;
	id->state = CM_HAS_ROUTE;
	cm_raise(id, CM_ROUTE_RESOLVED, 0);
}

int cm_resolve_route(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_resolve_route *command = request;
	struct cm_id *id = cm_id_find_on_device(call, command->id);
	struct ib_user_path_rec path;

	if (!id)
		return call->error;
	if (!command->timeout_ms || id->state != CM_HAS_ADDRESS)
		return EINVAL;
	path = id->path;
	cm_path_complete(id->device, &path);
	if (cm_is_roce(id->device)) {
		path.traffic_class = id->tos;
		path.flow_label = htobe32(flow_label(id));
		if (id->ack_timeout > 0)
			path.packet_life_time = id->ack_timeout - 1;
	} else if (!cm_path_end(id->device, &path)) {
		/* The subnet manager knows no path. */
		cm_raise(id, CM_ROUTE_ERROR, -EINVAL);
		return 0;
	}
	take_path(id, &path);
	return 0;
}

int cm_set_path(struct cm_id *id, const struct ib_path_rec_data *paths, size_t size)
{
	if (size % sizeof(*paths) || id->state != CM_HAS_ADDRESS)
		return EINVAL;
	for (size_t i = 0; i < size / sizeof(*paths); i++) {
		struct ib_user_path_rec path = cm_path_unpack(&paths[i]);

		if (paths[i].flags == CM_PRIMARY_PATH) {
			take_path(id, &path);
			return 0;
		}
	}
	return EINVAL;
}
