/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The paths to a peer. Path N joins rail N of both ends. If one end has fewer rails, as when a port
 * was down at its start, its rails are counted round again for spare paths. Those carry only
 * packets, and only while no other path works.
 *
 * A path that fails is left alone until a probe gets through. The peer is given up when no path is
 * left: at once if its NICs say that its queues are gone, and else when all have stayed silent for
 * timeout_ms.
 */
#include <lib/link/protocol/channel.h>

static uint32_t path_count(const struct dvl_endpoint *ep, const struct peer *peer)
{
	return MAX(ep->nic->rail_count, peer->their_rail_count);
}

/* The mask of those that are not spare. */
static uint8_t paired_paths(const struct dvl_endpoint *ep, const struct peer *peer)
{
	return (1 << MIN(ep->nic->rail_count, peer->their_rail_count)) - 1;
}

/* The paths that are open, and touch none of these rails. */
static uint8_t paths_without(const struct dvl_endpoint *ep, const struct peer *peer, uint8_t ours,
			     uint8_t theirs)
{
	uint8_t paths = 0;

	for (uint32_t i = 0; i < path_count(ep, peer); i++)
		if (peer->paths[i].rail && !(ours & 1 << i % ep->nic->rail_count) &&
		    !(theirs & 1 << i % peer->their_rail_count))
			paths |= 1 << i;
	return paths;
}

/* Those on rails that can still send. */
static uint8_t usable_paths(const struct dvl_endpoint *ep, const struct peer *peer)
{
	return paths_without(ep, peer, ep->nic->broken | ep->nic->hung, 0);
}

static void set_rails(struct dvl_endpoint *ep, struct peer *peer, uint8_t rails)
{
	rails = rails & paired_paths(ep, peer) ?: rails;
	/* A ConnectX has by now tried for its share of the timeout. */
	if (peer->rails && !rails)
		peer->failing_since_ns =
			now_ns() -
			(ep->nic->is_mlx5 ? ep->attr.timeout_ms * NS_PER_MS / PATH_TRIES : 0);
	peer->rails = rails;
	peer->path = rails ? &peer->paths[__builtin_ctz(rails)] : NULL;
	peer_attend(ep, peer);
}

static bool path_open(struct dvl_endpoint *ep, struct peer *peer, uint32_t index,
		      const struct wire_rail rails[MAX_RAILS])
{
	const struct wire_rail *theirs = &rails[index % peer->their_rail_count];
	struct rail *rail = &ep->nic->rails[index % ep->nic->rail_count];
	struct path *path = &peer->paths[index];
	struct dv_address address = rail->address;
	int err;

	if (path->rail || !theirs->mtu || ep->nic->broken & 1 << rail->index)
		return false;
	memcpy(address.gid, theirs->gid, sizeof(address.gid));
	address.qpn = theirs->qpn;
	address.mtu = theirs->mtu;
	address.flags = theirs->flags;
	address.lid = theirs->lid;
	address.key = queue_key_of(peer->id);
	err = dv_peer_open(&path->to, &rail->first.queues, &address);
	if (err)
		leave_error(err, "%s: %s", rail_name(ep, rail->index), dv_last_error());
	else
		path->rail = rail;
	return !err;
}

void paths_open(struct dvl_endpoint *ep, struct peer *peer, const struct wire_rail rails[MAX_RAILS])
{
	const struct nic *nic = ep->nic;
	uint8_t usable;

	if (!peer->paths) {
		peer->their_rail_count = peer->contact->address.last_rail + 1;
		peer->paths = allocate(path_count(ep, peer) * sizeof(*peer->paths),
				       "the paths to a peer");
		for (uint32_t i = 0; peer->paths && i < path_count(ep, peer); i++)
			peer->paths[i].initiator = &ep->nic->none;
	}
	if (!peer->paths)
		return;
	for (uint32_t i = 0; i < path_count(ep, peer); i++) {
		path_open(ep, peer, i, rails);
		peer->paths[i].failures = peer->paths[i].absent = 0;
	}
	usable = usable_paths(ep, peer);
	/* A rail that is down may be up again before we hear of it. */
	set_rails(ep, peer, paths_without(ep, peer, ~nic->working, 0) ?: usable);
	if (!usable && !nic->working)
		leave_error(ENETDOWN, "none of our rails works");
	if (!usable && !peer->in_flight)
		paths_close(ep, peer);
}

void paths_close(struct dvl_endpoint *ep, struct peer *peer)
{
	for (uint32_t i = 0; peer->paths && i < path_count(ep, peer); i++) {
		struct path *path = &peer->paths[i];

		if (path->initiator->owner == path)
			initiator_disown(ep->nic, path->initiator);
		dv_peer_close(&path->to);
	}
	free(peer->paths);
	peer->paths = peer->path = NULL;
	peer->rails = peer->rails_to_try = 0;
}

void paths_describe(const struct dvl_endpoint *ep, const struct peer *peer,
		    struct wire_greeting *greeting)
{
	const struct nic *nic = ep->nic;

	nic_describe(nic, greeting->rails);
	greeting->working = nic->working;
	greeting->opened = peer->paths ? usable_paths(ep, peer) : 0;
	greeting->caps = ep->domain->caps;
	greeting->flags |= ep->domain->first_efa ? GREETING_FIRST_EFA : 0;
	if (nic->status_region)
		greeting->status = nic->status_region->key;
}

void paths_hear(struct dvl_endpoint *ep, struct peer *peer, const struct wire_greeting *greeting)
{
	uint8_t fresh = 0;

	/* Its address may have had no room for all. */
	for (uint32_t i = 0; i < path_count(ep, peer); i++)
		fresh |= path_open(ep, peer, i, greeting->rails) << i;
	fresh &= paths_without(ep, peer, ~ep->nic->working, 0);
	if (fresh)
		set_rails(ep, peer, peer->rails | fresh);
	paths_avoid(ep, peer, 0, ~greeting->working);
	peer->rdma_rails |=
		paired_paths(ep, peer) & (ep->nic->is_mlx5 ? ALL_RAILS : greeting->opened);
	peer->caps &= !(greeting->flags & GREETING_FIRST_EFA) == !ep->domain->first_efa
			      ? greeting->caps
			      : 0;
	peer->status_key = greeting->status;
}

/* Gives the peer up if every path has had its chance. */
static void judge(struct dvl_endpoint *ep, struct peer *peer, const char *why)
{
	const uint8_t usable = usable_paths(ep, peer);
	bool absent = usable, tried = true;

	FOR_EACH_BIT(i, usable) {
		absent &= peer->paths[i].absent;
		tried &= peer->paths[i].absent || peer->paths[i].failures >= PATH_TRIES;
	}
	if (absent)
		session_lose(ep, peer, "its queues are gone: it has closed or died");
	else if (!usable || peer->state != SESSION_OPEN ||
		 (tried && now_ns() - peer->failing_since_ns >= ep->attr.timeout_ms * NS_PER_MS))
		session_fail(ep, peer, -ECONNRESET, why);
	else
		peer->rails_to_try |= usable;
}

void paths_avoid(struct dvl_endpoint *ep, struct peer *peer, uint8_t ours, uint8_t theirs)
{
	uint8_t others;

	if (!peer->paths || (peer->state != SESSION_OPEN && peer->state != SESSION_ENDING))
		return;
	others = paths_without(ep, peer, ours | ~ep->nic->working, theirs);
	if (peer->rails & ~paths_without(ep, peer, ours, theirs))
		set_rails(ep, peer, peer->rails & others ?: others & ~paired_paths(ep, peer));
	if (!peer->rails && !peer->shm) {
		judge(ep, peer, "no rail works at both ends");
		peer_attend(ep, peer);
	}
}

void path_failed(struct dvl_endpoint *ep, struct peer *peer, uint32_t rail, bool absent, bool probe,
		 const char *why)
{
	struct path *path = &peer->paths[rail];
	const bool worked = peer->rails & 1 << rail;

	if ((peer->state != SESSION_OPEN && peer->state != SESSION_ENDING) || !(worked || probe))
		return;
	path->absent = absent;
	path->failures += path->failures < UINT8_MAX;
	set_rails(ep, peer, peer->rails & ~(1 << rail));
	if (worked && peer->number != DVL_UNKNOWN_PEER)
		leave_error(EIO, "%s does not reach peer %u for now: %s",
			    rail_name(ep, path->rail->index), peer->number, why);
	/* If the peer has died, the other rails can find that out meanwhile. */
	if (!probe && peer->state == SESSION_OPEN)
		peer->rails_to_try |= peer->rails;
	if (path->failures < PATH_TRIES && peer->state == SESSION_OPEN)
		peer->rails_to_try |= 1 << rail;
	if (peer->rails || peer->shm)
		return;
	judge(ep, peer, why);
	if (path->failures > 1 && peer->state == SESSION_OPEN)
		channel_pause(ep, peer);
}

void path_works(struct dvl_endpoint *ep, struct peer *peer, uint32_t rail)
{
	peer->paths[rail].failures = peer->paths[rail].absent = 0;
	if (peer->state != SESSION_OPEN || peer->rails & 1 << rail ||
	    !(usable_paths(ep, peer) & 1 << rail))
		return;
	if (!peer->rails) {
		peer->pause_level = 0;
		channel_unpause(ep, peer);
	}
	set_rails(ep, peer, peer->rails | 1 << rail);
}

void paths_retry(struct dvl_endpoint *ep, struct peer *peer)
{
	const uint8_t paired = paired_paths(ep, peer);
	const uint8_t failed = paths_without(ep, peer, ~ep->nic->working, 0) & ~peer->rails &
			       (peer->rails & paired ? paired : ALL_RAILS);

	peer->rails_to_try |= failed;
	if (failed)
		peer_attend(ep, peer);
}

void paths_probe(struct dvl_endpoint *ep, struct peer *peer)
{
	peer->rails_to_try &= usable_paths(ep, peer);
	FOR_EACH_BIT(i, peer->rails_to_try) {
		struct path *path = &peer->paths[i];

		if (!path->probing &&
		    !channel_send(ep, peer,
				  &(struct outgoing){ .type = PACKET_NOTICE, .path = path }))
			continue;
		path->probing = true;
		peer->rails_to_try &= ~(1 << i);
	}
}

bool paths_await_probe(const struct peer *peer, uint8_t rails)
{
	FOR_EACH_BIT(i, rails)
		if (peer->paths[i].probing)
			return true;
	return peer->rails_to_try & rails;
}

bool paths_may_return(const struct dvl_endpoint *ep, const struct peer *peer, uint8_t rails)
{
	if (!peer->rails && !peer->shm)
		return true; /* or the session ends */
	FOR_EACH_BIT(i, usable_paths(ep, peer) & rails & ~peer->rails)
		if (peer->paths[i].failures < PATH_TRIES && paths_await_probe(peer, 1 << i))
			return true;
	return false;
}
