/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes and destroys indirect keys. */
#include "mkey.h"
#include "devx.h"

#include <providers/common/handover.h>

enum {
	ENTRY_GROUP = 4, /* the device takes a key's entries a block at a time */
	KEY_INDEX_SHIFT = 8,
	STOCK_FLAGS =
		MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE | MLX5DV_MKEY_INIT_ATTR_FLAGS_CRYPTO,
};

static bool changes_tags(struct ibv_context *context)
{
	return to_context(context)->grant.comp_mask & UAPI_MLX5_CONTEXT_MKEY_UPDATE_TAG;
}

static int check_attr(const struct mlx5dv_mkey_init_attr *attr)
{
	const uint32_t supported =
		MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT |
		RECENT_MLX5DV_MKEY_INIT_ATTR_FLAGS_REMOTE_INVALIDATE |
		(changes_tags(attr->pd->context) ? RECENT_MLX5DV_MKEY_INIT_ATTR_FLAGS_UPDATE_TAG
						 : 0);

	if (attr->create_flags & STOCK_FLAGS)
		return refuse_for_stock("mlx5dv_create_mkey", "crypto or signature offload");
	if (!attr->create_flags || attr->create_flags & ~supported)
		return refuse(EOPNOTSUPP,
			      "mkey create_flags %#x: it takes one or more of the bits %#x",
			      attr->create_flags, supported);
	if (attr->max_entries > UINT16_MAX / ENTRY_GROUP * ENTRY_GROUP)
		return refuse(EINVAL, "mkey max_entries %u: the limit is %d", attr->max_entries,
			      UINT16_MAX / ENTRY_GROUP * ENTRY_GROUP);
	return 0;
}

struct mlx5dv_mkey *create_mkey(struct mlx5dv_mkey_init_attr *attr)
{
	uint8_t command[MKEY_COMMAND_SIZE] = { 0 }, reply[HEADER_SIZE] = { 0 };
	struct mlx5_mkey *key = check_attr(attr) ? NULL : allocate(sizeof(*key), "an indirect key");

	if (!key)
		return NULL;
	key->max_entries = roundup(attr->max_entries, ENTRY_GROUP);
	key->may_change_tag = changes_tags(attr->pd->context);
	set_field(command, COMMAND_OPCODE, FW_CREATE_MKEY);
	set_field(command, MKEY_PD, to_pd(attr->pd)->number);
	set_field(command, MKEY_QPN, ANY_QPN);
	set_field(command, MKEY_ACCESS_MODE, ACCESS_MODE_KLM);
	set_field(command, MKEY_ENTRIES, key->max_entries);
	set_field(command, MKEY_IS_FREE, true);
	set_field(command, MKEY_TAKES_UMR, true);
	set_field(command, MKEY_LOCAL_READ, true);
	set_field(command, MKEY_REMOTE_INVALIDATE,
		  !!(attr->create_flags & RECENT_MLX5DV_MKEY_INIT_ATTR_FLAGS_REMOTE_INVALIDATE));
	key->object = create_object(attr->pd->context, command, sizeof(command), reply);
	if (!key->object) {
		free(key);
		return NULL;
	}
	attr->max_entries = key->max_entries;
	key->dv.lkey = key->dv.rkey = get_field(reply, QUEUE_NUMBER) << KEY_INDEX_SHIFT;
	return &key->dv;
}

int destroy_mkey(struct mlx5dv_mkey *key)
{
	return free_unless(devx_obj_destroy(to_mkey(key)->object), key);
}
