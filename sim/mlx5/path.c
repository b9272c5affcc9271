/* SPDX-License-Identifier: BSD-2-Clause */
/* Paths on InfiniBand and RoCE: where a packet ends up, and what it carries. */
#include <netinet/ip.h>

#include "nic.h"

enum {
	GID_SIZE = 16,
	MAC_SIZE = 6,
	IPV4_IN_GID = 12,
	LOCAL_MAC = 0x02,
	NEXT_HEADER_IB = 0x1b,
	UDP_HEADER = 8,
	DATAGRAM_OVERHEAD = 24, /* transport headers and checksum */

	/* On RoCE these take the place of the service level in a completion. */
	CQE_ROCE_UDP = 8 << DV_MLX5_CQE_SL_SHIFT,
	CQE_ROCE_IPV6 = 1 << DV_MLX5_CQE_SL_SHIFT,
};

bool mlx5_gid_is_ipv4(const uint8_t gid[GID_SIZE])
{
	static const uint8_t prefix[IPV4_IN_GID] = { [10] = 0xff, 0xff };

	return !memcmp(gid, prefix, sizeof(prefix));
}

static bool is_link_local(const uint8_t gid[GID_SIZE])
{
	return gid[0] == 0xfe && gid[1] == 0x80;
}

bool mlx5_is_multicast(const uint8_t gid[GID_SIZE])
{
	return gid[0] == 0xff || (mlx5_gid_is_ipv4(gid) && gid[IPV4_IN_GID] >> 4 == 0xe);
}

bool mlx5_on_one_network(const struct mlx5_device *from, struct sim_device *to)
{
	return sim_device_reaches(&from->base, to) && to->model == from->base.model &&
	       mlx5_device(to)->roce == from->roce;
}

bool mlx5_path_starts(const struct mlx5_device *device, const struct ib_uverbs_qp_dest *path)
{
	if (!path->is_global)
		return !(device->base.port.legacy.flags & IB_UVERBS_QPF_GRH_REQUIRED);
	return path->sgid_index < SIM_MAX_GIDS &&
	       !sim_gid_is_empty(device->base.gids[path->sgid_index].raw);
}

bool mlx5_carries_level(const struct mlx5_device *device, uint8_t service_level)
{
	return device->roce || device->service_levels >> (service_level & 0xf) & 1;
}

static uint16_t pkey_at(const struct mlx5_device *device, uint16_t index)
{
	return index < SIM_MAX_PKEYS ? device->base.pkeys[index] : 0;
}

bool mlx5_partitions_match(const struct mlx5_device *from, uint16_t from_index,
			   const struct mlx5_device *to, uint16_t to_index)
{
	uint16_t sent = pkey_at(from, from_index), held = pkey_at(to, to_index);

	if (sent && (sent | MLX5_FULL_MEMBER) == (held | MLX5_FULL_MEMBER) &&
	    (sent | held) & MLX5_FULL_MEMBER)
		return true;
	sim_explain("%s drops P_Key %#06x, as its QP has %#06x; both must be of one partition, and "
		    "one a full member",
		    to->base.name, sent, held);
	return false;
}

static void mac_of_link_local(const uint8_t gid[GID_SIZE], uint8_t mac[MAC_SIZE])
{
	memcpy(mac, gid + 8, 3);
	memcpy(mac + 3, gid + 13, 3);
	mac[0] ^= LOCAL_MAC;
}

void mlx5_port_mac(const struct mlx5_device *device, uint8_t mac[MAC_SIZE])
{
	mac_of_link_local(device->base.gids[0].raw, mac);
}

int mlx5_path_resolve(const struct mlx5_device *device, const uint8_t dgid[GID_SIZE],
		      uint8_t mac[MAC_SIZE])
{
	struct sim_device *peer = sim_device_by_gid(&device->base, dgid);
	const uint8_t *group = dgid + IPV4_IN_GID;

	if (peer && mlx5_device(peer)->roce)
		mlx5_port_mac(mlx5_device(peer), mac);
	else if (is_link_local(dgid))
		mac_of_link_local(dgid, mac);
	else if (dgid[0] == 0xff)
		memcpy(mac, (uint8_t[]){ 0x33, 0x33, group[0], group[1], group[2], group[3] },
		       MAC_SIZE);
	else if (mlx5_is_multicast(dgid))
		memcpy(mac, (uint8_t[]){ 0x01, 0x00, 0x5e, group[1] & 0x7f, group[2], group[3] },
		       MAC_SIZE);
	else
		return ETIMEDOUT; /* no neighbour answers */
	return 0;
}

int mlx5_create_ah(struct sim_call *call, struct sim_ah *ah)
{
	const struct mlx5_device *device = mlx5_device(call->device);
	struct mlx5_ib_create_ah_resp reply = {
		.response_length = offsetof(struct mlx5_ib_create_ah_resp, reserved),
	};
	int error;

	if (!device->roce)
		return 0;
	if (call->udata_out.length < reply.response_length)
		return EINVAL;
	error = mlx5_path_resolve(device, ah->attr.grh.dgid, reply.dmac);
	return error ? error : sim_udata_out(call, &reply, reply.response_length);
}

struct ib_uverbs_qp_dest mlx5_path_from_av(const struct mlx5_device *device,
					   const struct dv_mlx5_av *av)
{
	uint32_t route = dv_swap32(av->grh_gid_flow);
	struct ib_uverbs_qp_dest path = {
		.port_num = SIM_PORT,
		.dlid = dv_swap16(av->rlid),
		.sl = (av->rate_sl & 0xf) >> device->roce,
		.is_global = device->roce || route & DV_MLX5_AV_GRH,
		.sgid_index = (uint8_t)(route >> DV_MLX5_AV_GID_INDEX_SHIFT),
		.flow_label = route & DV_MLX5_AV_FLOW_LABEL_MASK,
		.traffic_class = av->traffic_class,
		.hop_limit = av->hop_limit,
	};

	memcpy(path.dgid, av->rgid, GID_SIZE);
	return path;
}

static bool travels_in_udp(const struct mlx5_device *from, const struct ib_uverbs_qp_dest *path)
{
	return from->base.gids[path->sgid_index].type == IB_UVERBS_GID_TYPE_ROCE_V2;
}

/* Only IP packets between routable addresses leave their subnet. */
static bool crosses_routers(const struct mlx5_device *from, const struct ib_uverbs_qp_dest *path)
{
	return travels_in_udp(from, path) && !is_link_local(path->dgid) &&
	       !is_link_local(from->base.gids[path->sgid_index].raw);
}

/* A virtual function has the LID of its physical one, so only the GID tells them apart. */
static bool port_accepts(const struct mlx5_device *to, const struct ib_uverbs_qp_dest *path)
{
	if (to->roce)
		return true;
	return path->is_global ? !memcmp(path->dgid, to->base.gids[0].raw, GID_SIZE) : !to->vf;
}

struct mlx5_device *mlx5_path_end(const struct mlx5_device *from,
				  const struct ib_uverbs_qp_dest *path)
{
	struct sim_device *found = from->roce ? sim_device_by_gid(&from->base, path->dgid)
					      : sim_device_by_lid(&from->base, path->dlid);
	struct mlx5_device *to = mlx5_device(found);

	if (!mlx5_on_one_network(from, found) || !mlx5_path_starts(from, path) ||
	    !mlx5_carries_level(from, path->sl) || !port_accepts(to, path))
		return NULL;
	return to->subnet == from->subnet || crosses_routers(from, path) ? to : NULL;
}

uint32_t mlx5_path_flags(const struct mlx5_device *from, const struct ib_uverbs_qp_dest *path)
{
	if (!from->roce)
		return (path->sl & 0xf) << DV_MLX5_CQE_SL_SHIFT;
	if (!travels_in_udp(from, path))
		return 0;
	return CQE_ROCE_UDP |
	       (mlx5_gid_is_ipv4(path->dgid) ? DV_MLX5_CQE_ROCE_IPV4 : CQE_ROCE_IPV6);
}

static struct iphdr ipv4_header(const uint8_t *sgid, const struct ib_uverbs_qp_dest *path,
				uint32_t carried)
{
	struct iphdr header = {
		.version = IPVERSION,
		.ihl = sizeof(header) / 4,
		.tos = path->traffic_class,
		.tot_len = dv_swap16(sizeof(header) + carried),
		.frag_off = dv_swap16(IP_DF),
		.ttl = path->hop_limit,
		.protocol = IPPROTO_UDP,
	};
	uint16_t words[sizeof(header) / 2];
	uint32_t sum = 0;

	memcpy(&header.saddr, sgid + IPV4_IN_GID, sizeof(header.saddr));
	memcpy(&header.daddr, path->dgid + IPV4_IN_GID, sizeof(header.daddr));
	memcpy(words, &header, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	sum = (sum & UINT16_MAX) + (sum >> 16);
	header.check = ~(sum + (sum >> 16));
	return header;
}

void mlx5_path_header(const struct mlx5_device *from, const struct ib_uverbs_qp_dest *path,
		      uint32_t payload, uint8_t header[DV_MLX5_GRH_SIZE])
{
	const uint8_t *sgid = from->base.gids[path->sgid_index].raw;
	bool udp = travels_in_udp(from, path);
	uint32_t carried = roundup(payload, 4) + DATAGRAM_OVERHEAD + (udp ? UDP_HEADER : 0);
	struct ibv_grh grh = {
		.version_tclass_flow =
			dv_swap32(UINT32_C(6) << 28 | path->traffic_class << 20 | path->flow_label),
		.paylen = dv_swap16(carried),
		.next_hdr = udp ? IPPROTO_UDP : NEXT_HEADER_IB,
		.hop_limit = path->hop_limit,
	};

	if (udp && mlx5_gid_is_ipv4(path->dgid)) {
		struct iphdr ip = ipv4_header(sgid, path, carried);

		memset(header, 0, DV_MLX5_GRH_SIZE);
		memcpy(header + DV_MLX5_GRH_SIZE - sizeof(ip), &ip, sizeof(ip));
		return;
	}
	memcpy(grh.sgid.raw, sgid, GID_SIZE);
	memcpy(grh.dgid.raw, path->dgid, GID_SIZE);
	memcpy(header, &grh, sizeof(grh));
}
