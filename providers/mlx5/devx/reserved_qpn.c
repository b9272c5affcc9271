/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * QP numbers without a QP, for connection managers. The firmware reserves them in blocks. Each
 * number is handed out only once, and a block goes back when all of its numbers have.
 */
#include "devx.h"

struct qpn_block {
	struct list link;
	struct mlx5dv_devx_obj *object; /* its id is the first number */
	uint32_t handed_out, returned;
	bool in_use[];
};

static uint32_t block_size(const struct mlx5_context *context)
{
	return UINT32_C(1) << context->caps.log_qpn_block;
}

static struct qpn_block *add_block(struct mlx5_context *context)
{
	uint8_t command[RESERVED_QPNS_SIZE] = { 0 }, reply[HEADER_SIZE] = { 0 };
	struct qpn_block *block =
		allocate(sizeof(*block) + block_size(context), "reserved QP numbers");

	if (!block)
		return NULL;
	set_field(command, COMMAND_OPCODE, FW_CREATE_GENERAL_OBJECT);
	set_field(command, COMMAND_MODIFIER, OBJECT_RESERVED_QPNS);
	set_field(command, OBJECT_LOG_COUNT, context->caps.log_qpn_block);
	block->object = create_object(&context->base.ibv, command, sizeof(command), reply);
	if (!block->object) {
		free(block);
		return NULL;
	}
	list_append(&context->qpn_blocks, &block->link);
	return block;
}

/* Should the kernel refuse, closing the context frees the numbers. */
static void remove_block(struct qpn_block *block)
{
	if (devx_obj_destroy(block->object))
		devx_obj_unimport(block->object);
	list_remove(&block->link);
	free(block);
}

/* Only the newest block can have numbers left. */
static struct qpn_block *block_with_room(struct mlx5_context *context)
{
	struct qpn_block *newest = CONTAINER_OF(context->qpn_blocks.prev, struct qpn_block, link);

	if (list_empty(&context->qpn_blocks) || newest->handed_out == block_size(context))
		return add_block(context);
	return newest;
}

int reserved_qpn_alloc(struct ibv_context *ibv, uint32_t *qpn)
{
	struct mlx5_context *context = to_context(ibv);
	struct qpn_block *block;

	if (!has_object_type(ibv, OBJECT_RESERVED_QPNS))
		return refuse(EOPNOTSUPP, "%s cannot reserve QP numbers", ibv->device->name);
	pthread_mutex_lock(&context->mutex);
	block = block_with_room(context);
	if (block) {
		*qpn = block->object->identity.id + block->handed_out;
		block->in_use[block->handed_out++] = true;
	}
	pthread_mutex_unlock(&context->mutex);
	return block ? 0 : errno;
}

static bool take_back(struct mlx5_context *context, uint32_t qpn)
{
	LIST_FOR_EACH(block, &context->qpn_blocks, struct qpn_block, link) {
		const uint32_t index = qpn - block->object->identity.id;

		if (index < block->handed_out && block->in_use[index]) {
			block->in_use[index] = false;
			if (++block->returned == block_size(context))
				remove_block(block);
			return true;
		}
	}
	return false;
}

int reserved_qpn_dealloc(struct ibv_context *ibv, uint32_t qpn)
{
	struct mlx5_context *context = to_context(ibv);
	bool found;

	pthread_mutex_lock(&context->mutex);
	found = take_back(context, qpn);
	pthread_mutex_unlock(&context->mutex);
	return found ? 0 : refuse(EINVAL, "QP number %u is not reserved in this context", qpn);
}

void reserved_qpns_close(struct mlx5_context *context)
{
	LIST_FOR_EACH(block, &context->qpn_blocks, struct qpn_block, link)
		remove_block(block);
}
