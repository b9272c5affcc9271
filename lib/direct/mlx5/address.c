/* SPDX-License-Identifier: BSD-2-Clause */
/* A destination, as the address vector of an mlx5 WQE. */
#include "mlx5.h"

#include <dlfcn.h>

enum {
	REVERSE_SL_SHIFT = 24, /* in dest, on DC: the service level of the answers */
	SL_MASK = 0xf,
	QUERY_HCA_CAP = 0x100,
	CURRENT_GENERAL_CAPS = 1,
	COMPACT_ADDRESS_VECTOR = 0x200, /* a bit of the reply, counted from the top of byte 0 */
};

/* Each call is a firmware command. A context without DEVX cannot ask, and gets false. */
bool mlx5_has_short_av(const struct provider *provider, struct ibv_context *context)
{
	typeof(&mlx5dv_devx_general_cmd) run = dlsym(provider->library, "mlx5dv_devx_general_cmd");
	const dv_be32 command[4] = { dv_swap32(QUERY_HCA_CAP << 16),
				     dv_swap32(CURRENT_GENERAL_CAPS) };
	struct {
		uint8_t status[16];
		uint8_t caps[4096];
	} reply = { 0 };

	return run && !run(context, command, sizeof(command), &reply, sizeof(reply)) &&
	       reply.caps[COMPACT_ADDRESS_VECTOR / 8] & 0x80 >> COMPACT_ADDRESS_VECTOR % 8;
}

/* Only RoCE has a MAC address. */
static bool is_roce(const struct dv_mlx5_av *av)
{
	static const uint8_t none[sizeof(av->rmac)];

	return memcmp(av->rmac, none, sizeof(none)) != 0;
}

int mlx5_encode_peer(struct dv_peer *peer, const struct dv_queue_state *queue, struct ibv_ah *ah,
		     uint32_t qpn, uint64_t key)
{
	struct dv_mlx5_av *av = &peer->mlx5;
	struct mlx5dv_ah handle = { 0 };
	uint32_t dest = qpn;
	int err = mlx5_reveal(&queue->cq->provider, &(struct mlx5dv_obj){ .ah = { ah, &handle } },
			      MLX5DV_OBJ_AH);

	if (err)
		return err;
	if (qpn > DV_MLX5_NUMBER_MASK)
		return refuse(-EINVAL, "QP number %u has more than 24 bits", qpn);
	memcpy(av, handle.av, sizeof(*av));
	if (queue->kind == QP_DCI) {
		av->dc_key = dv_swap64(key);
		dest |= (av->rate_sl & SL_MASK) >> is_roce(av) << REVERSE_SL_SHIFT;
	} else {
		av->qkey = dv_swap32(key);
	}
	/* The first 16 bytes hold no MAC address or GRH. They let a DC write fit one block. */
	if (!queue->short_addresses || is_roce(av) || dv_swap32(av->grh_gid_flow) & DV_MLX5_AV_GRH)
		peer->short_above = UINT32_MAX;
	dest |= peer->short_above & DV_MLX5_AV_FULL;
	av->dest = dv_swap32(dest);
	return 0;
}
