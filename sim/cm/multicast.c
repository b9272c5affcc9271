/* SPDX-License-Identifier: BSD-2-Clause */
/* Joining groups. A join only names the group; the program then attaches its QP. */
#include <cm/id.h>

#include <endian.h>
#include <stdlib.h>

enum {
	MAX_JOINS = 1 << 20,
	FIRST_LID = 0xc001,
	LIDS = 0xfffe - FIRST_LID,
	/* Of an InfiniBand group's GID: its flags and scope, and then who has made it up. */
	TRANSIENT_LINK_LOCAL = 0xff12,
	SIGNED_BY_IPV4 = 0x401b,
	SIGNED_BY_IPV6 = 0x601b,
	SIGNED_BY_MANAGER = 0xa01b,
	SIGNED_BY_RDMA_CM = 0x01, /* in place of the low byte */
	IPV4_GROUP_MASK = 0x0fffffff,
	ENOTSUPP = 524, /* internal to the kernel, which returns it all the same */
};

static struct sim_ids joins;

static bool is_assigned_gid(const union cm_address *group)
{
	const struct in6_addr *gid = &group->v6.sin6_addr;

	return group->family == AF_INET6 && IN6_IS_ADDR_MULTICAST(gid) &&
	       gid->s6_addr16[1] == htobe16(SIGNED_BY_MANAGER);
}

/* As IPoIB maps it (RFC 4391). For a wildcard the subnet manager makes a new group. */
static struct in6_addr infiniband_gid(const struct cm_id *id, const union cm_address *group)
{
	static uint32_t groups_made;
	struct in6_addr gid = cm_address_gid(group);
	uint16_t signature = group->family == AF_INET ? SIGNED_BY_IPV4 : SIGNED_BY_IPV6;

	if (cm_address_is_any(group)) {
		signature = SIGNED_BY_MANAGER;
		gid = (struct in6_addr){ .s6_addr32[3] = htobe32(++groups_made) };
	} else if (group->family == AF_IB || is_assigned_gid(group)) {
		return gid;
	} else if (id->space == RDMA_PS_UDP) {
		signature = (signature & ~UINT8_MAX) | SIGNED_BY_RDMA_CM;
	}
	if (group->family == AF_INET) {
		gid.s6_addr32[2] = 0;
		gid.s6_addr32[3] &= htobe32(IPV4_GROUP_MASK);
	}
	gid.s6_addr16[0] = htobe16(TRANSIENT_LINK_LOCAL);
	gid.s6_addr16[1] = htobe16(signature);
	gid.s6_addr16[2] = id->path.pkey;
	return gid;
}

static struct ib_uverbs_ah_attr group_ah(const struct cm_id *id, const union cm_address *group)
{
	struct ib_uverbs_ah_attr ah = { .is_global = true, .port_num = SIM_PORT };
	struct in6_addr gid;

	if (cm_is_roce(id->device)) {
		gid = cm_address_gid(group);
		ah.grh.sgid_index = cm_gid_index(id->device, id->path.sgid);
		ah.grh.hop_limit = CM_IP_HOP_LIMIT;
	} else {
		gid = infiniband_gid(id, group);
		ah.dlid = FIRST_LID + be32toh(gid.s6_addr32[3]) % LIDS;
	}
	memcpy(ah.grh.dgid, &gid, CM_GID_SIZE);
	return ah;
}

static void announce_join(struct cm_join *join, uint64_t uid, const union cm_address *group)
{
	struct cm_id *id = join->id;
	struct rdma_ucm_event_resp event = { .uid = uid, .id = join->number };

	/* On InfiniBand the subnet manager must be asked. */
	if (cm_is_roce(id->device) || sim_device_reaches(id->device, id->device)) {
		event.event = CM_MULTICAST_JOIN;
		event.param.ud.qp_num = CM_QPN_MASK;
		event.param.ud.qkey = cm_qkey(id);
		event.param.ud.ah_attr = group_ah(id, group);
	} else {
		event.event = CM_MULTICAST_ERROR;
		event.status = -ETIMEDOUT;
	}
	if (id->uid)
		cm_event_queue(id, &event)->join = join;
}

static void leave(struct cm_join *join)
{
	cm_events_drop(join->id, join);
	sim_ids_remove(&joins, join->number);
	list_remove(&join->link);
	free(join);
}

void cm_leave_all(struct cm_id *id)
{
	LIST_FOR_EACH(join, &id->joins, struct cm_join, link) {
		leave(join);
	}
}

static int check_join(const struct cm_id *id, const union cm_address *group)
{
	if ((id->state != CM_BOUND && id->state != CM_HAS_ADDRESS) || !cm_is_datagram(id))
		return EINVAL;
	if (!cm_is_roce(id->device))
		return 0;
	if (cm_address_is_zero(group))
		return EINVAL;
	return group->family == AF_INET ? 0 : ENOTSUPP;
}

static int join_group(struct cm_call *call, uint32_t number, uint64_t uid, uint64_t response,
		      const union cm_address *group)
{
	struct cm_join *join;
	struct cm_id *id;
	int err;

	if (call->out < sizeof(join->number))
		return ENOSPC;
	id = cm_id_find_on_device(call, number);
	if (!id)
		return call->error;
	err = check_join(id, group);
	if (err)
		return err;
	join = sim_alloc(sizeof(*join));
	if (sim_ids_add(&joins, join, MAX_JOINS, &join->number)) {
		free(join);
		return ENOMEM;
	}
	join->id = id;
	list_append(&id->joins, &join->link);
	err = cm_respond(call, response, &join->number, sizeof(join->number));
	if (err)
		leave(join);
	else
		announce_join(join, uid, group);
	return err;
}

int cm_join_ip_mcast(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_join_ip_mcast *command = request;
	union cm_address group;

	if (!cm_address_take(&group, &command->addr, sizeof(command->addr)))
		return EINVAL;
	return join_group(call, command->id, command->uid, command->response, &group);
}

int cm_join_mcast(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_join_mcast *command = request;
	union cm_address group;

	if (!cm_address_take(&group, &command->addr, sizeof(command->addr)) ||
	    command->addr_size != cm_address_size(group.family) ||
	    command->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED)
		return EINVAL;
	return join_group(call, command->id, command->uid, command->response, &group);
}

int cm_leave_mcast(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_destroy_id *command = request;
	struct cm_join *join = sim_ids_find(&joins, command->id);
	uint32_t events_read;

	if (!join)
		return ENOENT;
	if (!cm_id_find(call, join->id->number))
		return call->error;
	events_read = join->events_read;
	leave(join);
	return cm_respond(call, command->response, &events_read, sizeof(events_read));
}
