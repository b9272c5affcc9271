/* SPDX-License-Identifier: BSD-2-Clause */
/* Sharing out the link: a tree of scheduling elements with QPs on its leaves, and pacing rates. */
#include "devx.h"

#include <inttypes.h>

enum {
	ALL_FLAGS = MLX5DV_SCHED_ELEM_ATTR_FLAGS_BW_SHARE | MLX5DV_SCHED_ELEM_ATTR_FLAGS_MAX_AVG_BW,
};

/* The two types are opaque to programs. Behind each is just the DEVX object. */
static struct mlx5dv_devx_obj *object_of(const void *element)
{
	return (struct mlx5dv_devx_obj *)element;
}

uint32_t id_of_leaf(const struct mlx5dv_sched_leaf *leaf)
{
	return leaf ? object_of(leaf)->identity.id : 0;
}

static int check_attr(struct ibv_context *context, const struct mlx5dv_sched_attr *attr,
		      uint8_t kind)
{
	const uint32_t supported = to_context(context)->caps.sched_flags;

	if (!attr)
		return refuse(EINVAL, "the scheduling element's attr is NULL");
	if (attr->comp_mask || attr->flags & ~ALL_FLAGS)
		return refuse(EINVAL,
			      "scheduling flags %#x and comp_mask %#" PRIx64
			      ": only the flags %#x are defined",
			      attr->flags, attr->comp_mask, ALL_FLAGS);
	if (!attr->parent && (kind == KIND_LEAF || attr->flags))
		return refuse(EINVAL,
			      "parent is NULL, which is only for a root node without flags");
	if (attr->flags & ~supported)
		return refuse(EOPNOTSUPP, "scheduling flags %#x: %s supports %#x", attr->flags,
			      context->device->name, supported);
	return 0;
}

/* A node shares its bandwidth by weighted round robin, which is the arbiter type 0. */
static void describe_element(uint8_t *command, uint16_t opcode,
			     const struct mlx5dv_sched_attr *attr, uint8_t kind)
{
	set_field(command, COMMAND_OPCODE, opcode);
	set_field(command, COMMAND_MODIFIER, OBJECT_SCHEDULING_ELEMENT);
	set_field(command, ELEMENT_HIERARCHY, HIERARCHY_NIC);
	set_field(command, ELEMENT_KIND, kind);
	set_field(command, ELEMENT_SETS, attr->flags);
	if (attr->flags & MLX5DV_SCHED_ELEM_ATTR_FLAGS_BW_SHARE)
		set_field(command, ELEMENT_BANDWIDTH_SHARE, attr->bw_share);
	if (attr->flags & MLX5DV_SCHED_ELEM_ATTR_FLAGS_MAX_AVG_BW)
		set_field(command, ELEMENT_MAX_BANDWIDTH, attr->max_avg_bw);
}

static void *create_element(struct ibv_context *context, const struct mlx5dv_sched_attr *attr,
			    uint8_t kind)
{
	uint8_t command[ELEMENT_SIZE] = { 0 }, reply[HEADER_SIZE] = { 0 };

	if (check_attr(context, attr, kind))
		return NULL;
	if (kind == KIND_NODE && !to_context(context)->caps.has_sched_nodes)
		return refuse_null(EOPNOTSUPP, "%s has no scheduling elements",
				   context->device->name);
	describe_element(command, FW_CREATE_GENERAL_OBJECT, attr, kind);
	if (attr->parent)
		set_field(command, ELEMENT_PARENT, object_of(attr->parent)->identity.id);
	return create_object(context, command, sizeof(command), reply);
}

static int modify_element(struct mlx5dv_devx_obj *element, const struct mlx5dv_sched_attr *attr,
			  uint8_t kind)
{
	uint8_t command[ELEMENT_SIZE] = { 0 }, reply[HEADER_SIZE] = { 0 };
	int err = element ? check_attr(element->context, attr, kind)
			  : refuse(EINVAL, "the scheduling element is NULL");

	if (err)
		return err;
	describe_element(command, FW_MODIFY_GENERAL_OBJECT, attr, kind);
	set_field(command, OBJECT_ID, element->identity.id);
	err = devx_obj_modify(element, command, sizeof(command), reply, sizeof(reply));
	return translate_status(err, reply);
}

struct mlx5dv_sched_node *sched_node_create(struct ibv_context *context,
					    const struct mlx5dv_sched_attr *attr)
{
	return create_element(context, attr, KIND_NODE);
}

struct mlx5dv_sched_leaf *sched_leaf_create(struct ibv_context *context,
					    const struct mlx5dv_sched_attr *attr)
{
	return create_element(context, attr, KIND_LEAF);
}

int sched_node_modify(struct mlx5dv_sched_node *node, const struct mlx5dv_sched_attr *attr)
{
	return modify_element(object_of(node), attr, KIND_NODE);
}

int sched_leaf_modify(struct mlx5dv_sched_leaf *leaf, const struct mlx5dv_sched_attr *attr)
{
	return modify_element(object_of(leaf), attr, KIND_LEAF);
}

int sched_node_destroy(struct mlx5dv_sched_node *node)
{
	return devx_obj_destroy(object_of(node));
}

int sched_leaf_destroy(struct mlx5dv_sched_leaf *leaf)
{
	return devx_obj_destroy(object_of(leaf));
}

struct pacing {
	struct mlx5dv_pp dv;
	struct ibv_context *context;
	uint32_t handle;
};

struct mlx5dv_pp *pp_alloc(struct ibv_context *context, size_t size, const void *rate,
			   uint32_t flags)
{
	struct ib_uverbs_attr *handle;
	struct pacing *pacing;
	union uverbs_call call = UVERBS_CALL(MLX5_IB_OBJECT_PP, MLX5_IB_METHOD_PP_OBJ_ALLOC);

	if (flags & ~MLX5DV_PP_ALLOC_FLAGS_DEDICATED_INDEX)
		return refuse_null(EOPNOTSUPP, "pacing flags %#x: only DEDICATED_INDEX is defined",
				   flags);
	if (check_attr_size(size, "a pacing context"))
		return NULL;
	pacing = allocate(sizeof(*pacing), "a pacing entry");
	if (!pacing)
		return NULL;
	handle = uverbs_new_handle(&call, MLX5_IB_ATTR_PP_OBJ_ALLOC_HANDLE);
	uverbs_in(&call, MLX5_IB_ATTR_PP_OBJ_ALLOC_CTX, rate, size);
	uverbs_in64(&call, MLX5_IB_ATTR_PP_OBJ_ALLOC_FLAGS, flags);
	uverbs_out(&call, MLX5_IB_ATTR_PP_OBJ_ALLOC_INDEX, &pacing->dv.index);
	if (uverbs_result(uverbs_ioctl(context, &call), "allocate a pacing entry")) {
		free(pacing);
		return NULL;
	}
	pacing->context = context;
	pacing->handle = handle->data;
	return &pacing->dv;
}

/* The call has no result. Should it fail, closing the context frees the entry. */
void pp_free(struct mlx5dv_pp *dv)
{
	struct pacing *pacing = (struct pacing *)dv;

	destroy_handle(pacing->context, MLX5_IB_OBJECT_PP, MLX5_IB_METHOD_PP_OBJ_DESTROY,
		       pacing->handle, "free the pacing entry");
	free(pacing);
}
