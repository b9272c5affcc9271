/* SPDX-License-Identifier: BSD-2-Clause */
/* Address handles. Each holds the address vector that UD and DC requests copy. */
#include "devx/devx.h"
#include "verbs.h"

#include <sys/random.h>
#include <time.h>

enum {
	PATH_BITS_MASK = 0x7f,
	FIRST_ROCE_PORT = 0xc000,
	RATE_CODE_OFFSET = 5,
};

/* The device has codes for the rates up to 120 Gb/s; others round up to one. 0 is no limit. */
static uint8_t rate_code(uint8_t rate)
{
	switch (rate) {
	case IBV_RATE_2_5_GBPS ... IBV_RATE_120_GBPS:
		return rate + RATE_CODE_OFFSET;
	case IBV_RATE_14_GBPS:
		return IBV_RATE_20_GBPS + RATE_CODE_OFFSET;
	case IBV_RATE_25_GBPS:
	case IBV_RATE_28_GBPS:
		return IBV_RATE_30_GBPS + RATE_CODE_OFFSET;
	case IBV_RATE_50_GBPS:
	case IBV_RATE_56_GBPS:
		return IBV_RATE_60_GBPS + RATE_CODE_OFFSET;
	case IBV_RATE_100_GBPS:
	case IBV_RATE_112_GBPS:
		return IBV_RATE_120_GBPS + RATE_CODE_OFFSET;
	default:
		return 0;
	}
}

/* Switches spread RoCE v2 flows by this port, so without a flow label it is random. */
static uint16_t udp_source_port(uint32_t flow_label)
{
	uint16_t noise;

	if (flow_label)
		return ibv_flow_label_to_udp_sport(flow_label);
	if (getrandom(&noise, sizeof(noise), GRND_NONBLOCK) != sizeof(noise))
		noise = clock();
	return FIRST_ROCE_PORT | noise;
}

static void set_grh(struct dv_mlx5_av *av, const struct ibv_global_route *grh, uint32_t grh_flag)
{
	av->traffic_class = grh->traffic_class;
	av->hop_limit = grh->hop_limit;
	av->grh_gid_flow =
		dv_swap32(grh_flag | (uint32_t)grh->sgid_index << DV_MLX5_AV_GID_INDEX_SHIFT |
			  (grh->flow_label & DV_MLX5_AV_FLOW_LABEL_MASK));
	memcpy(av->rgid, &grh->dgid, sizeof(av->rgid));
}

static void address_infiniband(struct dv_mlx5_av *av, const struct ibv_ah_attr *attr)
{
	av->rate_sl = rate_code(attr->static_rate) << 4 | (attr->sl & 0xf);
	av->path_bits = attr->src_path_bits & PATH_BITS_MASK;
	av->rlid = dv_swap16(attr->dlid);
	if (attr->is_global)
		set_grh(av, &attr->grh, DV_MLX5_AV_GRH);
}

static int resolve_mac(struct ibv_pd *pd, struct mlx5_ah *ah, struct ibv_ah_attr *attr)
{
	struct mlx5_ib_create_ah_resp reply = { 0 };
	int err;

	if (!(to_context(pd->context)->grant.cmds_supp_uhw & MLX5_USER_CMDS_SUPP_UHW_CREATE_AH)) {
		if (ibv_resolve_eth_l2_from_gid(pd->context, attr, ah->av.rmac, NULL))
			return refuse(EHOSTUNREACH, "no neighbour answers for the AH's dgid");
		return 0;
	}
	err = cmd_create_ah(pd, &ah->ibv, attr, &(struct udata){ UDATA_OUT(&reply) });
	ah->in_kernel = !err;
	memcpy(ah->av.rmac, reply.dmac, sizeof(ah->av.rmac));
	return err;
}

static int address_roce(struct ibv_pd *pd, struct mlx5_ah *ah, struct ibv_ah_attr *attr)
{
	const struct ibv_global_route *grh = &attr->grh;
	struct ibv_gid_entry source = { 0 };
	int err = ibv_query_gid_ex(pd->context, attr->port_num, grh->sgid_index, &source, 0);

	/* An empty entry is for the kernel to refuse. */
	if (err && err != ENODATA)
		return refuse(err, "cannot read the GID at sgid_index %u of port %u: %m",
			      grh->sgid_index, attr->port_num);
	ah->av.rate_sl = rate_code(attr->static_rate) << 4 | (attr->sl & 0x7) << 1;
	if (source.gid_type == IBV_GID_TYPE_ROCE_V2)
		ah->av.rlid =
			dv_swap16(udp_source_port(grh->flow_label & DV_MLX5_AV_FLOW_LABEL_MASK));
	set_grh(&ah->av, grh, 0);
	return resolve_mac(pd, ah, attr);
}

int check_path(struct mlx5_context *context, const struct ibv_ah_attr *path,
	       struct port_traits *port)
{
	int err = get_port_traits(context, path->port_num, port);

	if (!err && port->needs_grh && !path->is_global)
		return refuse(EINVAL,
			      "is_global is 0, but port %u %s: set it to 1 and fill in grh.dgid "
			      "and grh.sgid_index",
			      path->port_num, port->is_roce ? "is RoCE" : "requires a GRH");
	return err;
}

struct ibv_ah *mlx5_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct port_traits port;
	struct mlx5_ah *ah;

	if (check_path(to_context(pd->context), attr, &port))
		return NULL;
	ah = allocate(sizeof(*ah), "an AH");
	if (!ah)
		return NULL;
	ah->is_global = attr->is_global;
	if (port.is_roce)
		return keep_unless(address_roce(pd, ah, attr), ah);
	address_infiniband(&ah->av, attr);
	return &ah->ibv;
}

int mlx5_destroy_ah(struct ibv_ah *ibv)
{
	struct mlx5_ah *ah = (struct mlx5_ah *)ibv;
	int err = ah->in_kernel ? cmd_destroy_ah(ibv) : 0;

	if (err)
		return err;
	/* The AH is gone either way. Closing the context frees a mapping that the kernel keeps. */
	if (ah->mapping && devx_obj_destroy(ah->mapping))
		devx_obj_unimport(ah->mapping);
	free(ah);
	return 0;
}
