/* SPDX-License-Identifier: BSD-2-Clause */
/* Our address, and the path to a peer's. */
#include "queues.h"

#include <common/port.h>

enum {
	ADDRESS_VERSION = 1,
	ACK_TIMEOUT = 18,
	RETRIES = 7,
	RNR_TIMER = 12, /* 0.64 ms */
	RNR_FOR_EVER = 7,
	GID_PREFIX = 8,
};

static struct ibv_ah_attr path_to(const struct dv_queues *queues, const struct dv_address *address)
{
	struct ibv_ah_attr path = queues->state->settings.ah_attr;

	path.dlid = address->lid;
	memcpy(path.grh.dgid.raw, address->gid, sizeof(address->gid));
	path.is_global |= !!(address->flags & DV_ADDRESS_NEEDS_GRH);
	return path;
}

int describe_port(struct dv_queues *queues, const struct dv_queues_attr *attr)
{
	struct dv_queues_state *state = queues->state;
	struct ibv_context *context = state->pd->context;
	struct ibv_device_attr device;
	struct port port;
	int err = choose_port(context, attr, &port);

	err = err ?: try_verb(ibv_query_device(context, &device), "query the device");
	if (err)
		return err;
	state->roce = port.link.link_layer == IBV_LINK_LAYER_ETHERNET;
	queues->address = (struct dv_address){
		.version = ADDRESS_VERSION,
		.nic = state->provider.nic->id,
		.transport = attr->transport,
		.mtu = port.link.active_mtu,
		.lid = state->roce ? 0 : port.link.lid,
		.max_reads = MIN(device.max_qp_rd_atom, UINT8_MAX),
		.key = attr->key,
	};
	if (port.link.link_layer == IBV_LINK_LAYER_INFINIBAND &&
	    port.link.flags & IBV_QPF_GRH_REQUIRED)
		queues->address.flags = DV_ADDRESS_NEEDS_GRH;
	memcpy(queues->address.gid, port.gid.gid.raw, sizeof(queues->address.gid));
	state->settings = (struct ibv_qp_attr){
		.path_mtu = port.link.active_mtu,
		.qkey = attr->key,
		.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
				   (device.atomic_cap ? IBV_ACCESS_REMOTE_ATOMIC : 0),
		.ah_attr = path_to_own_port(&port),
		.pkey_index = port.pkey_index,
		.max_rd_atomic = MIN(device.max_qp_init_rd_atom, queues->address.max_reads),
		.max_dest_rd_atomic = queues->address.max_reads,
		.min_rnr_timer = RNR_TIMER,
		.port_num = port.number,
		.timeout = attr->ack_timeout ?: ACK_TIMEOUT,
		.retry_cnt = RETRIES,
		.rnr_retry = attr->rnr_tries ? attr->rnr_tries - 1 : RNR_FOR_EVER,
	};
	return 0;
}

/* Each of these would otherwise end in a timeout, or reach another port that has the peer's LID. */
static int check_network(const struct dv_queues *queues, const struct dv_address *address)
{
	static const char *const layers[] = { "InfiniBand", "Ethernet" };
	const uint8_t *own = queues->address.gid, *theirs = address->gid;
	const bool roce = queues->state->roce;

	if (queues->address.lid ? !address->lid : roce && address->lid)
		return refuse(-EHOSTUNREACH, "the peer's port is on %s, and ours on %s",
			      layers[!roce], layers[roce]);
	if (roce && gid_is_ipv4(own) != gid_is_ipv4(theirs))
		return refuse(-EHOSTUNREACH,
			      "the peer's GID %s is of another IP version than our %s",
			      gid_text(theirs).text, gid_text(own).text);
	if (!roce && memcmp(own, theirs, GID_PREFIX) != 0)
		return refuse(-EHOSTUNREACH,
			      "the peer's GID %s is in another InfiniBand subnet than our %s",
			      gid_text(theirs).text, gid_text(own).text);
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
	if (own->nic == DV_NIC_MLX5 && check_network(queues, address))
		return -EHOSTUNREACH;
	if (queues->state->kind == QP_DCI && address->mtu != own->mtu)
		return refuse(-EPROTO, "DC needs one MTU; the peer's has code %u, and ours %u",
			      address->mtu, own->mtu);
	return 0;
}

static int connect_rc(struct dv_queues *queues, const struct dv_address *address)
{
	struct dv_queues_state *state = queues->state;
	struct ibv_qp_attr *settings = &state->connection;

	*settings = state->settings;
	settings->ah_attr = path_to(queues, address);
	settings->dest_qp_num = address->qpn;
	settings->path_mtu = MIN(settings->path_mtu, address->mtu);
	settings->max_rd_atomic = MIN(settings->max_rd_atomic, address->max_reads);
	if (queues->sq.pending.state)
		queues->sq.pending.state->chosen = settings;
	return start_qp(state->qp, QP_RC, settings, IBV_QPS_RTS);
}

static int open_handle(struct dv_peer *peer, struct dv_queues *queues,
		       const struct dv_address *address)
{
	struct ibv_ah_attr path = path_to(queues, address);
	struct dv_shared *ah = NULL;
	int err = get_shared(queues->state->pd, &path, address->nic == DV_NIC_EFA, &ah);

	if (!err && queues->sq.pending.state)
		err = dv_peer_init(peer, &queues->sq, ah->ah, address->qpn, address->key);
	if (err)
		put_shared(ah);
	else
		peer->ah = ah;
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
	put_shared(peer->ah);
	memset(peer, 0, sizeof(*peer));
}
