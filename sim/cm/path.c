/* SPDX-License-Identifier: BSD-2-Clause */
/* Path records: making one, its address vector, and where it leads. */
#include <cm/address.h>

#include <endian.h>
#include <infiniband/sa.h>

#include <mlx5/nic.h>

enum {
	EXACTLY = 2, /* the selector of an MTU, rate or lifetime */
	SELECTOR_SHIFT = 6,
	VALUE_MASK = 0x3f,
	REVERSIBLE_SHIFT = 7,
	FLOW_LABEL_SHIFT = 8,
	FLOW_LABEL_MASK = 0xfffff,
	LEVEL_MASK = 0xf,
	PACKET_LIFETIME = 18,
	HOPS_FOR_A_GRH = 2,
};

static bool needs_grh(const struct sim_device *device)
{
	return device->port.legacy.flags & IB_UVERBS_QPF_GRH_REQUIRED;
}

bool cm_path_complete(const struct sim_device *from, struct ib_user_path_rec *path)
{
	const struct sim_device *to = sim_device_by_gid(from, path->dgid);
	uint64_t levels = ((const struct mlx5_device *)from)->service_levels;

	path->reversible = 1;
	path->mtu = from->port.legacy.active_mtu;
	path->packet_life_time = PACKET_LIFETIME;
	path->mtu_selector = path->rate_selector = path->packet_life_time_selector = EXACTLY;
	if (cm_is_roce(from)) {
		path->hop_limit = CM_IP_HOP_LIMIT;
		return true;
	}
	if (!to)
		return false;
	path->slid = htobe16(from->port.legacy.lid);
	path->dlid = htobe16(to->port.legacy.lid);
	path->sl = levels ? __builtin_ctzll(levels) : 0;
	path->hop_limit = needs_grh(from) || needs_grh(to) ? HOPS_FOR_A_GRH : 0;
	return true;
}

struct ib_user_path_rec cm_path_reverse(const struct ib_user_path_rec *path)
{
	struct ib_user_path_rec reverse = *path;

	memcpy(reverse.sgid, path->dgid, CM_GID_SIZE);
	memcpy(reverse.dgid, path->sgid, CM_GID_SIZE);
	reverse.slid = path->dlid;
	reverse.dlid = path->slid;
	return reverse;
}

struct ib_uverbs_ah_attr cm_path_ah(const struct sim_device *from,
				    const struct ib_user_path_rec *path)
{
	struct ib_uverbs_ah_attr ah = {
		.dlid = cm_is_roce(from) ? 0 : be16toh(path->dlid),
		.sl = path->sl,
		.static_rate = path->rate,
		.is_global = path->hop_limit || cm_is_roce(from),
		.port_num = SIM_PORT,
	};

	if (ah.is_global) {
		memcpy(ah.grh.dgid, path->dgid, CM_GID_SIZE);
		ah.grh.flow_label = be32toh(path->flow_label);
		ah.grh.sgid_index = cm_gid_index(from, path->sgid);
		ah.grh.hop_limit = path->hop_limit;
		ah.grh.traffic_class = path->traffic_class;
	}
	return ah;
}

struct sim_device *cm_path_end(struct sim_device *from, const struct ib_user_path_rec *path)
{
	struct ib_uverbs_ah_attr ah = cm_path_ah(from, path);
	struct ib_uverbs_qp_dest packet = {
		.dlid = ah.dlid,
		.sl = ah.sl,
		.is_global = ah.is_global,
		.sgid_index = ah.grh.sgid_index,
	};
	struct mlx5_device *to;
	int sent, held;

	memcpy(packet.dgid, ah.grh.dgid, CM_GID_SIZE);
	to = mlx5_path_end(mlx5_device(from), &packet);
	if (!to)
		return NULL;
	sent = cm_pkey_index(from, be16toh(path->pkey));
	held = cm_pkey_index(&to->base, be16toh(path->pkey));
	return sent >= 0 && held >= 0 && mlx5_partitions_match(mlx5_device(from), sent, to, held)
		       ? &to->base
		       : NULL;
}

struct ib_path_rec_data cm_path_pack(const struct ib_user_path_rec *path, uint64_t service)
{
	struct ib_path_rec_data data = { .flags = CM_PRIMARY_PATH };
	struct ibv_path_record record = {
		.service_id = htobe64(service),
		.dlid = path->dlid,
		.slid = path->slid,
		.flowlabel_hoplimit =
			htobe32(be32toh(path->flow_label) << FLOW_LABEL_SHIFT | path->hop_limit),
		.tclass = path->traffic_class,
		.reversible_numpath = path->reversible << REVERSIBLE_SHIFT,
		.pkey = path->pkey,
		.qosclass_sl = htobe16(path->sl),
		.mtu = path->mtu_selector << SELECTOR_SHIFT | path->mtu,
		.rate = path->rate_selector << SELECTOR_SHIFT | path->rate,
		.packetlifetime =
			path->packet_life_time_selector << SELECTOR_SHIFT | path->packet_life_time,
	};

	memcpy(record.dgid.raw, path->dgid, CM_GID_SIZE);
	memcpy(record.sgid.raw, path->sgid, CM_GID_SIZE);
	memcpy(data.path_rec, &record, sizeof(record));
	return data;
}

struct ib_user_path_rec cm_path_unpack(const struct ib_path_rec_data *data)
{
	struct ibv_path_record record;
	struct ib_user_path_rec path;
	uint32_t flow_and_hops;

	memcpy(&record, data->path_rec, sizeof(record));
	flow_and_hops = be32toh(record.flowlabel_hoplimit);
	path = (struct ib_user_path_rec){
		.dlid = record.dlid,
		.slid = record.slid,
		.flow_label = htobe32(flow_and_hops >> FLOW_LABEL_SHIFT & FLOW_LABEL_MASK),
		.hop_limit = flow_and_hops,
		.traffic_class = record.tclass,
		.reversible = record.reversible_numpath >> REVERSIBLE_SHIFT,
		.pkey = record.pkey,
		.sl = be16toh(record.qosclass_sl) & LEVEL_MASK,
		.mtu_selector = record.mtu >> SELECTOR_SHIFT,
		.mtu = record.mtu & VALUE_MASK,
		.rate_selector = record.rate >> SELECTOR_SHIFT,
		.rate = record.rate & VALUE_MASK,
		.packet_life_time_selector = record.packetlifetime >> SELECTOR_SHIFT,
		.packet_life_time = record.packetlifetime & VALUE_MASK,
	};
	memcpy(path.dgid, record.dgid.raw, CM_GID_SIZE);
	memcpy(path.sgid, record.sgid.raw, CM_GID_SIZE);
	return path;
}
