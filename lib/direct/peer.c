/* SPDX-License-Identifier: BSD-2-Clause */
/* Our address, and the path to a peer's. */
#include "queues.h"

#include <netinet/in.h>

enum {
	ACK_TIMEOUT = 18,
	RETRIES = 7,
	RNR_TIMER = 12, /* 0.64 ms */
	RNR_FOR_EVER = 7,
	HOP_LIMIT = 64,
	GID_PREFIX = 8,
};

/* RoCE v2 is routed, and its IPv4 form is the one that networks are set up for. */
static int rank_gid(const struct ibv_gid_entry *entry)
{
	if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
		return 1;
	return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)&entry->gid) ? 3 : 2;
}

static int choose_gid(struct ibv_context *context, uint8_t port, int table_len,
		      const union ibv_gid *wanted, struct ibv_gid_entry *chosen)
{
	int best = 0;

	for (int index = 0; index < MIN(table_len, UINT8_MAX + 1); index++) {
		struct ibv_gid_entry entry;

		if (ibv_query_gid_ex(context, port, index, &entry, 0) || rank_gid(&entry) <= best ||
		    (wanted && memcmp(wanted->raw, entry.gid.raw, sizeof(entry.gid.raw)) != 0))
			continue;
		*chosen = entry;
		best = rank_gid(&entry);
	}
	return best ? 0
		    : refuse(-EADDRNOTAVAIL, "port %u of %s has %s", port,
			     ibv_get_device_name(context->device),
			     wanted ? "no such GID" : "no GID");
}

static struct ibv_ah_attr path_to(const struct dv_queues *queues, const struct dv_address *address)
{
	struct ibv_ah_attr path = queues->state->settings.ah_attr;

	path.dlid = address->lid;
	memcpy(path.grh.dgid.raw, address->gid, sizeof(address->gid));
	/* InfiniBand needs the global header only to leave its subnet. */
	path.is_global = address->nic == DV_NIC_EFA || queues->state->roce ||
			 memcmp(address->gid, queues->address.gid, GID_PREFIX) != 0;
	return path;
}

int describe_port(struct dv_queues *queues, const struct dv_queues_attr *attr)
{
	struct dv_queues_state *state = queues->state;
	struct ibv_context *context = state->pd->context;
	const uint8_t port = attr->port ?: 1;
	struct ibv_device_attr device;
	struct ibv_port_attr link;
	struct ibv_gid_entry gid;
	int err =
		try_verb(ibv_query_device(context, &device) ?: ibv_query_port(context, port, &link),
			 "query the port");

	if (err)
		return err;
	err = choose_gid(context, port, link.gid_tbl_len, attr->gid, &gid);
	if (err)
		return err;
	queues->address = (struct dv_address){
		.version = ADDRESS_VERSION,
		.nic = state->provider.nic->id,
		.transport = attr->transport,
		.mtu = link.active_mtu,
		.lid = link.lid,
		.max_reads = MIN(device.max_qp_rd_atom, UINT8_MAX),
		.key = attr->key,
	};
	memcpy(queues->address.gid, gid.gid.raw, sizeof(gid.gid.raw));
	state->roce = link.link_layer == IBV_LINK_LAYER_ETHERNET;
	state->settings = (struct ibv_qp_attr){
		.path_mtu = link.active_mtu,
		.qkey = attr->key,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
				   (device.atomic_cap ? IBV_ACCESS_REMOTE_ATOMIC : 0),
		.ah_attr = { .grh = { .sgid_index = gid.gid_index,
				      .hop_limit = HOP_LIMIT,
				      .traffic_class = attr->traffic_class },
			     .sl = attr->service_level,
			     .port_num = port },
		.max_rd_atomic = MIN(device.max_qp_init_rd_atom, queues->address.max_reads),
		.max_dest_rd_atomic = queues->address.max_reads,
		.min_rnr_timer = RNR_TIMER,
		.port_num = port,
		.timeout = attr->ack_timeout ?: ACK_TIMEOUT,
		.retry_cnt = RETRIES,
		.rnr_retry = attr->rnr_tries ? attr->rnr_tries - 1 : RNR_FOR_EVER,
	};
	state->settings.ah_attr = path_to(queues, &queues->address);
	return 0;
}

static int check_address(const struct dv_queues *queues, const struct dv_address *address)
{
	static const char *const transports[] = { "DV_RELIABLE", "DV_CONNECTED", "DV_DATAGRAM" };
	const struct dv_address *own = &queues->address;

	if (address->version != ADDRESS_VERSION)
		return refuse(-EPROTO, "the peer's address has version %u, and ours has %u",
			      address->version, ADDRESS_VERSION);
	if (address->nic != own->nic)
		return refuse(-EPROTO, "the peer is not on an %s device",
			      queues->state->provider.nic->name);
	if (address->transport != own->transport)
		return refuse(-EPROTO, "the peer's transport is not %s",
			      transports[own->transport]);
	if (queues->state->kind == QP_DCI && address->mtu != own->mtu)
		return refuse(-EPROTO, "DC needs one MTU; the peer's has code %u, and ours %u",
			      address->mtu, own->mtu);
	return 0;
}

static int connect_rc(struct dv_queues *queues, const struct dv_address *address)
{
	struct dv_queues_state *state = queues->state;
	struct ibv_qp_attr settings = state->settings;

	settings.ah_attr = path_to(queues, address);
	settings.dest_qp_num = address->qpn;
	settings.path_mtu = MIN(settings.path_mtu, address->mtu);
	settings.max_rd_atomic = MIN(settings.max_rd_atomic, address->max_reads);
	keep_settings(queues, &settings);
	return start_qp(state->qp, QP_RC, &settings, IBV_QPS_RTS);
}

static int open_handle(struct dv_peer *peer, struct dv_queues *queues,
		       const struct dv_address *address)
{
	struct ibv_ah_attr path = path_to(queues, address);
	struct ibv_ah *ah;
	int err = try_create(ah = ibv_create_ah(queues->state->pd, &path),
			     "create an address handle for the peer");

	if (err)
		return err;
	if (queues->sq.pending.state)
		err = dv_peer_init(peer, &queues->sq, ah, address->qpn, address->key);
	if (err)
		ibv_destroy_ah(ah);
	else
		peer->ah = (struct dv_shared_ah *)ah;
	return err;
}

int dv_peer_open(struct dv_peer *peer, struct dv_queues *queues, const struct dv_address *address)
{
	int err;

	if (!queues->state)
		return refuse(-EINVAL, "the dv_queues have not been created");
	err = check_address(queues, address);
	if (err)
		return err;
	if (queues->state->connected)
		return refuse(-EISCONN, "these DV_CONNECTED queues already have their peer");
	memset(peer, 0, sizeof(*peer));
	err = queues->state->kind == QP_RC ? connect_rc(queues, address)
					   : open_handle(peer, queues, address);
	queues->state->connected = !err && address->transport == DV_CONNECTED;
	return err;
}

void dv_peer_close(struct dv_peer *peer)
{
	if (peer->ah)
		ibv_destroy_ah((struct ibv_ah *)peer->ah);
	memset(peer, 0, sizeof(*peer));
}
