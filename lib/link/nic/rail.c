/* SPDX-License-Identifier: BSD-2-Clause */
/* Sets up the queues and buffers of each NIC, and the routes to peers. */
#include <fcntl.h>
#include <sys/mman.h>

#include <lib/link/nic/nic.h>

enum {
	/* The most that leaves a descriptor at its usual size: one block on EFA, two for DC. */
	EFA_INLINE = 32,
	MLX5_INLINE = 60,
	/* A DC initiator must be reset after it gives up, so it is the more patient. */
	EFA_RNR_TRIES = 4,
	MLX5_RNR_TRIES = 7,
};

static int refuse_rail(const struct rail *rail, int err)
{
	return refuse(err, "%s: %s", ibv_get_device_name(rail->context->device), dv_last_error());
}

/* The NIC makes 8 tries of 4,096 ns times a power of two. */
static uint8_t ack_timeout_of(uint32_t timeout_ms)
{
	const uint64_t units = timeout_ms * NS_PER_MS / 8 / 4096;

	return least(64 - __builtin_clzll(units), 31);
}

/* A Q_Key with its top bit set is privileged. */
static uint32_t key_of(const struct wire_address *address)
{
	return address->id >> 33;
}

/* Each queue is as deep as there are works, so none is ever full. */
static struct dv_queues_attr initiator_attr(const struct dvl_endpoint *ep, const struct rail *rail)
{
	struct dv_queues_attr attr = ep->nic->devices.list[rail->index].path;

	attr.transport = DV_RELIABLE;
	attr.send_depth = ep->attr.send_depth;
	attr.max_inline = rail->inline_limit;
	attr.key = key_of(&ep->address);
	attr.rnr_tries = ep->nic->is_mlx5 ? MLX5_RNR_TRIES : EFA_RNR_TRIES;
	attr.ack_timeout = ack_timeout_of(ep->attr.timeout_ms);
	return attr;
}

static int add_initiator(const struct nic *nic, struct rail *rail, struct initiator *initiator,
			 const struct dv_queues_attr *attr)
{
	const int err = dv_queues_create(&initiator->queues, rail->pd, attr);

	initiator->rail = rail;
	initiator->silent_from = nic->is_mlx5 ? 0 : UINT64_MAX;
	if (!err)
		rail->pool[rail->pool_size++] = initiator;
	return err;
}

struct initiator *rail_grow(struct dvl_endpoint *ep, struct rail *rail)
{
	struct dv_queues_attr attr = initiator_attr(ep, rail);
	struct initiator *initiator =
		rail->pool_size < rail->pool_limit ? calloc(1, sizeof(*initiator)) : NULL;

	attr.shared_cq = &rail->first.queues.cq;
	if (initiator && !add_initiator(ep->nic, rail, initiator, &attr))
		return initiator;
	free(initiator);
	rail->pool_limit = rail->pool_size;
	return NULL;
}

/* The queue has a place for every buffer, so this cannot fail. */
DV_ALWAYS_INLINE void stage_receive(struct rail *rail, uint64_t buffer)
{
	dv_rq_recv(&rail->first.queues.rq, (struct dv_buf){ buffer, BUFFER_SIZE, rail->lkey },
		   buffer);
}

void rail_repost(struct rail *rail)
{
	for (uint32_t i = 0; i < rail->used_count; i++)
		stage_receive(rail, rail->used[i]);
	rail->used_count = 0;
	dv_rq_ring(&rail->first.queues.rq);
}

static int start_queues(struct dvl_endpoint *ep, struct rail *rail)
{
	struct dv_queues *queues = &rail->first.queues;
	struct dv_queues_attr attr = initiator_attr(ep, rail);
	const uint8_t *buffer =
		ep->nic->buffers +
		(ep->attr.send_depth + (size_t)rail->index * ep->attr.recv_depth) * BUFFER_SIZE;
	int err;

	attr.recv_depth = ep->attr.recv_depth;
	attr.cq_extra = (rail->pool_limit - 1) * ep->attr.send_depth;
	attr.flags = ep->epoll_fd >= 0 ? DV_CREATE_CHANNEL : 0;
	err = add_initiator(ep->nic, rail, &rail->first, &attr);
	/* The first EFA devices cannot limit their retries. */
	if (err && !ep->nic->is_mlx5) {
		attr.rnr_tries = 0;
		err = add_initiator(ep->nic, rail, &rail->first, &attr);
	}
	if (!err && ep->nic->is_mlx5)
		err = dv_peer_open(&rail->self, queues, &queues->address);
	if (err)
		return refuse_rail(rail, err);
	rail->repost_batch = least(1 + ep->attr.recv_depth / 16, MAX_REPOST_BATCH);
	for (uint32_t i = 0; i < ep->attr.recv_depth; i++, buffer += BUFFER_SIZE)
		stage_receive(rail, (uintptr_t)buffer);
	dv_rq_ring(&queues->rq);
	if (ep->epoll_fd >= 0 && waiting_add(ep, dv_cq_arm(&queues->cq)))
		return refuse_errno("watch a completion channel");
	return 0;
}

static int take_limits(struct dvl_endpoint *ep, struct rail *rail)
{
	struct nic *nic = ep->nic;
	struct dv_limits limits;
	const int err = dv_query_device(rail->context, &limits);
	const bool mlx5 = limits.nic == DV_NIC_MLX5;
	uint32_t packet;

	if (err)
		return refuse_rail(rail, err);
	if (rail->index && mlx5 != nic->is_mlx5)
		return refuse(-EINVAL, "the NICs of one endpoint must be all EFA or all mlx5");
	packet = least(limits.max_send, limits.max_recv);
	if (packet < sizeof(struct wire_header) + MAX_PREFIX + MIN_PAYLOAD)
		return refuse(-EOPNOTSUPP, "%s sends only %u bytes at a time",
			      ibv_get_device_name(rail->context->device), packet);
	nic->is_mlx5 = mlx5;
	nic->caps &= limits.max_rdma ? limits.caps : 0;
	nic->max_rdma = least(nic->max_rdma, limits.max_rdma);
	ep->max_payload = least(ep->max_payload, packet - sizeof(struct wire_header) - MAX_PREFIX);
	rail->pool_limit = mlx5 ? ep->attr.max_initiators : 1;
	rail->inline_limit = least(least(limits.max_inline_send, mlx5 ? MLX5_INLINE : EFA_INLINE),
				   sizeof(struct wire_header) + ep->attr.max_inline);
	return 0;
}

static int start_rail(struct dvl_endpoint *ep, struct rail *rail)
{
	const int events = rail->context->async_fd;
	const int err = take_limits(ep, rail);

	if (err)
		return err;
	if (fcntl(events, F_SETFL, fcntl(events, F_GETFL) | O_NONBLOCK))
		return refuse_errno("read a device's events");
	rail->pd = ibv_alloc_pd(rail->context);
	if (!rail->pd)
		return refuse_errno("allocate a protection domain");
	rail->mr = ibv_reg_mr(rail->pd, ep->nic->buffers, ep->nic->buffers_size,
			      IBV_ACCESS_LOCAL_WRITE);
	if (!rail->mr)
		return refuse_errno(
			"register packet buffers (see ulimit -l, send_depth and recv_depth)");
	rail->lkey = rail->mr->lkey;
	return start_queues(ep, rail);
}

static int make_buffers(struct dvl_endpoint *ep)
{
	struct nic *nic = ep->nic;
	const size_t count = ep->attr.send_depth + (size_t)nic->rail_count * ep->attr.recv_depth;
	void *buffers = mmap(NULL, count * BUFFER_SIZE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (buffers == MAP_FAILED)
		return refuse_errno("map packet buffers");
	nic->buffers = buffers;
	nic->buffers_size = count * BUFFER_SIZE;
	madvise(buffers, nic->buffers_size, MADV_DONTFORK);
	nic->works = calloc(ep->attr.send_depth, sizeof(*nic->works));
	if (!nic->works)
		return refuse_memory();
	for (uint32_t i = ep->attr.send_depth; i--;) {
		nic->works[i].buffer = nic->buffers + (size_t)i * BUFFER_SIZE;
		nic->works[i].next = nic->spare;
		nic->spare = &nic->works[i];
	}
	return 0;
}

int nic_open(struct dvl_endpoint *ep)
{
	struct nic *nic = ep->nic = calloc(1, sizeof(*nic));
	int err = nic ? devices_open(&nic->devices, &ep->attr) : refuse_memory();

	for (; nic && nic->rail_count < nic->devices.count; nic->rail_count++)
		nic->rails[nic->rail_count].context = nic->devices.list[nic->rail_count].context;
	if (err || !nic->rail_count) {
		nic_close(ep);
		return err;
	}
	nic->caps = DV_CAN_READ | DV_CAN_WRITE;
	nic->max_rdma = UINT32_MAX;
	nic->rails[nic->rail_count - 1].last = true;
	err = make_buffers(ep);
	for (uint32_t i = 0; !err && i < nic->rail_count; i++) {
		nic->rails[i].index = i;
		err = start_rail(ep, &nic->rails[i]);
	}
	ep->address.transports |= nic->is_mlx5 ? DVL_OVER_MLX5 : DVL_OVER_EFA;
	nic_describe(nic, NULL, ep->address.rails, ENTRY_RAILS);
	return err;
}

void rail_stop(struct rail *rail)
{
	while (rail->pool_size)
		dv_queues_destroy(&rail->pool[--rail->pool_size]->queues);
}

void nic_close(struct dvl_endpoint *ep)
{
	struct nic *nic = ep->nic;

	if (!nic)
		return;
	for (struct rail *rail = nic->rails; rail < nic->rails + nic->rail_count; rail++) {
		for (int i = 1; i < MAX_INITIATORS; i++)
			free(rail->pool[i]);
		dv_peer_close(&rail->self);
		if (rail->mr)
			ibv_dereg_mr(rail->mr);
		if (rail->pd)
			ibv_dealloc_pd(rail->pd);
		ibv_close_device(rail->context);
	}
	if (nic->buffers)
		munmap(nic->buffers, nic->buffers_size);
	free(nic->works);
	free(nic);
	ep->nic = NULL;
}

void nic_describe(const struct nic *nic, const struct peer *peer, struct wire_rail *rails,
		  uint32_t count)
{
	for (uint32_t i = 0; i < least(count, nic->rail_count); i++) {
		const struct dv_address *own = &nic->rails[i].first.queues.address;

		if (peer && peer->routes[i].rail ? !(peer->rails & 1 << i) : nic->rails[i].down)
			continue;
		rails[i] = (struct wire_rail){ .qpn = own->qpn, .mtu = own->mtu, .lid = own->lid };
		memcpy(rails[i].gid, own->gid, sizeof(own->gid));
	}
}

static void route_open(struct rail *rail, struct peer *peer, const struct wire_rail *theirs)
{
	struct route *route = &peer->routes[rail->index];
	struct dv_address address = rail->first.queues.address;
	int err;

	memcpy(address.gid, theirs->gid, sizeof(address.gid));
	address.qpn = theirs->qpn;
	address.mtu = theirs->mtu;
	address.lid = theirs->lid;
	address.key = key_of(&peer->address);
	err = dv_peer_open(&route->to, &rail->first.queues, &address);
	route->rail = err ? NULL : rail;
	if (err)
		(void)refuse_rail(rail, err);
	else
		peer->rails |= 1 << rail->index;
}

void nic_connect(struct dvl_endpoint *ep, struct peer *peer, const struct wire_rail *rails,
		 uint32_t count)
{
	peer->routes = peer->routes ?: calloc(ep->nic->rail_count, sizeof(*peer->routes));
	if (!peer->routes)
		(void)refuse_memory();
	for (uint32_t i = 0; peer->routes && i < least(count, ep->nic->rail_count); i++) {
		struct rail *rail = &ep->nic->rails[i];

		if (!rails[i].mtu)
			route_drop(peer, i);
		else if (rail->down)
			leave_error(ENETDOWN, "%s is down",
				    ibv_get_device_name(rail->context->device));
		else if (!peer->routes[i].rail)
			route_open(rail, peer, &rails[i]);
	}
}

void nic_disconnect(struct dvl_endpoint *ep, struct peer *peer)
{
	for (uint32_t i = 0; peer->routes && i < ep->nic->rail_count; i++) {
		route_drop(peer, i);
		dv_peer_close(&peer->routes[i].to);
	}
	free(peer->routes);
	peer->routes = NULL;
	peer->last_rail = 0;
}

void nic_arm(struct dvl_endpoint *ep)
{
	for (uint32_t i = 0; i < ep->nic->rail_count; i++) {
		struct rail *rail = &ep->nic->rails[i];

		if (rail->doomed)
			continue;
		/* This takes the old events, and may take the one that it asks for. */
		if (dv_cq_wait(&rail->first.queues.cq, 0) == -EIO)
			rail_doom(ep, rail, dv_last_error());
		else
			dv_cq_arm(&rail->first.queues.cq);
	}
}
