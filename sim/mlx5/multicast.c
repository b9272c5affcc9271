/* SPDX-License-Identifier: BSD-2-Clause */
/* Multicast groups. The fabric forwards every group to every port, so nobody has to join first. */
#include "transfer.h"

enum {
	FIRST_MULTICAST_LID = 0xc000,
	PERMISSIVE_LID = 0xffff,
	OBJECT_MEMBERSHIP = UINT16_MAX, /* no command takes this type */
};

/* An object, so that it keeps its QP from being destroyed and goes when the client does. */
struct mlx5_membership {
	struct sim_object object;
	struct mlx5_qp *qp;
	uint8_t gid[16];
	uint16_t lid;
	struct list link;
};

static bool is_member_of(const struct mlx5_membership *member, const uint8_t gid[16])
{
	return !memcmp(member->gid, gid, sizeof(member->gid));
}

static int deliver_on(struct mlx5_device *device, struct mlx5_message *message)
{
	const struct mlx5_qp *sender = message->sender;
	bool to_self = !(sender->base.flags & IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK);

	LIST_FOR_EACH(member, &device->memberships, struct mlx5_membership, link) {
		if (is_member_of(member, message->path.dgid) && (to_self || member->qp != sender) &&
		    mlx5_respond(member->qp, message) == DV_MLX5_ERR_LOCAL_PROTECTION)
			return DV_MLX5_ERR_LOCAL_PROTECTION;
	}
	return 0;
}

static bool is_multicast_lid(const struct mlx5_device *device, uint16_t lid)
{
	return device->roce || (lid >= FIRST_MULTICAST_LID && lid != PERMISSIVE_LID);
}

int mlx5_multicast(struct mlx5_message *message)
{
	const struct mlx5_device *from = mlx5_device_of(message->sender);
	const struct ib_uverbs_qp_dest *path = &message->path;
	struct sim_device *to;
	int result = 0;

	if (!path->is_global || !is_multicast_lid(from, path->dlid) ||
	    !mlx5_path_starts(from, path))
		return DV_MLX5_ERR_RETRIES;
	for (unsigned int i = 0; !result && (to = sim_device_at(i)); i++) {
		if (mlx5_on_one_network(from, to) && mlx5_device(to)->subnet == from->subnet)
			result = deliver_on(mlx5_device(to), message);
	}
	return result;
}

static void release_membership(struct sim_object *object)
{
	list_remove(&((struct mlx5_membership *)object)->link);
}

/* Attaching and detaching take the same request. Also counts the group's members. */
static struct mlx5_membership *find_membership(struct sim_call *call, const struct mlx5_qp *qp,
					       uint32_t *members)
{
	const struct ib_uverbs_attach_mcast *command = sim_request(call, ib_uverbs_attach_mcast);

	sim_note(call, "{s:i, s:o, s:i}", "qp", command->qp_handle, "gid",
		 sim_json_hex(command->gid, sizeof(command->gid)), "lid", command->mlid);
	LIST_FOR_EACH(member, &mlx5_device(call->device)->memberships, struct mlx5_membership,
		      link) {
		if (!is_member_of(member, command->gid))
			continue;
		if (member->qp == qp && member->lid == command->mlid)
			return member;
		++*members;
	}
	return NULL;
}

static int attach(struct sim_call *call)
{
	const struct ib_uverbs_attach_mcast *command = sim_request(call, ib_uverbs_attach_mcast);
	struct mlx5_qp *qp = sim_object_find(call, UVERBS_OBJECT_QP, command->qp_handle);
	struct mlx5_device *device = mlx5_device(call->device);
	struct mlx5_membership *member;
	uint32_t members = 0;

	if (find_membership(call, qp, &members))
		return 0;
	if (!qp || qp->transport != MLX5_UD || !mlx5_is_multicast(command->gid) ||
	    !is_multicast_lid(device, command->mlid))
		return EINVAL;
	if (members >= device->base.attr.base.max_mcast_qp_attach)
		return ENOMEM;
	member = sim_object_create(call, OBJECT_MEMBERSHIP, sizeof(*member));
	member->qp = qp;
	member->lid = command->mlid;
	memcpy(member->gid, command->gid, sizeof(member->gid));
	sim_object_use(&member->object, qp);
	list_append(&device->memberships, &member->link);
	member->object.release = release_membership;
	return 0;
}

static int detach(struct sim_call *call)
{
	const struct mlx5_qp *qp = sim_object_find(
		call, UVERBS_OBJECT_QP, sim_request(call, ib_uverbs_detach_mcast)->qp_handle);
	uint32_t members = 0;

	return sim_object_destroy(call, find_membership(call, qp, &members), NULL);
}

const struct sim_command mlx5_multicast_commands[] = {
	{ SIM_WRITE("attach_mcast", attach, ATTACH_MCAST, sizeof(struct ib_uverbs_attach_mcast),
		    0) },
	{ SIM_WRITE("detach_mcast", detach, DETACH_MCAST, sizeof(struct ib_uverbs_detach_mcast), 0),
	  .frees = OBJECT_MEMBERSHIP },
	{ 0 },
};
