/* SPDX-License-Identifier: BSD-2-Clause */
/* Sets up the queues and buffers of each rail, in as much locked memory as there is. */
#include <sys/mman.h>
#include <sys/resource.h>

#include <lib/link/nic/nic.h>

enum {
	/* A DC initiator must be reset after it gives up, so it is the more patient. */
	EFA_RNR_TRIES = 4,
	MLX5_RNR_TRIES = 7,
	MOST_RESERVED = 256,
	SPARE_DEPTH = 16,	 /* of an initiator beyond the usual ones */
	RING_BYTES = 512 * 1024, /* about what a rail's rings pin */
	STATUS_BYTES = STATUS_WORDS * sizeof(uint64_t),
	/* An endpoint takes at most a third of what can still be pinned. Regions need room. */
	SHARE_OF_LIMIT = 3,
	MAX_HALVINGS = 7,
};

/* The NIC makes 8 tries of 4,096 ns times a power of two. We try it PATH_TRIES times. */
static uint8_t ack_timeout_of(uint32_t timeout_ms)
{
	const uint64_t units = timeout_ms * NS_PER_MS / PATH_TRIES / 8 / 4096;

	return least(64 - __builtin_clzll(units), 31);
}

/* A Q_Key with its top bit set is privileged. */
uint32_t queue_key_of(uint64_t id)
{
	return id >> 33;
}

static uint32_t usual_initiators(const struct dvl_endpoint *ep)
{
	return ep->nic->is_mlx5 ? ep->attr.max_initiators ?: USUAL_INITIATORS : 1;
}

/* One that peers share has room for all requests, and for a ping. */
static uint32_t initiator_depth(const struct dvl_endpoint *ep, uint32_t place)
{
	const struct nic *nic = ep->nic;

	if (!nic->is_mlx5)
		return nic->send_depth + nic->shorts.reserve + 1;
	return place < usual_initiators(ep) ? least(nic->send_depth, WINDOW) : SPARE_DEPTH;
}

static struct dv_queues_attr initiator_attr(const struct dvl_endpoint *ep, const struct rail *rail)
{
	struct dv_queues_attr attr = ep->domain->devices.list[rail->index].path;

	attr.transport = DV_RELIABLE;
	attr.send_depth = initiator_depth(ep, rail->pool_size);
	attr.max_inline = ep->nic->inline_limit;
	attr.key = queue_key_of(ep->address.id);
	attr.rnr_tries = ep->nic->is_mlx5 ? MLX5_RNR_TRIES : EFA_RNR_TRIES;
	attr.ack_timeout = ack_timeout_of(ep->attr.timeout_ms);
	return attr;
}

static int add_initiator(struct dvl_endpoint *ep, struct rail *rail, struct initiator *initiator,
			 const struct dv_queues_attr *attr)
{
	const int err = dv_queues_create(&initiator->queues, ep->domain->pds[rail->index], attr);

	initiator->rail = rail;
	initiator->lkey = rail->send_mr->lkey;
	initiator->limit = initiator->depth = attr->send_depth;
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
	if (initiator && !add_initiator(ep, rail, initiator, &attr))
		return initiator;
	free(initiator);
	rail->pool_limit = rail->pool_size;
	return NULL;
}

/* The queue has a place for every buffer, so this cannot fail. */
void rail_post_receives(const struct nic *nic, struct rail *rail)
{
	for (uint32_t i = 0; i < nic->recv_depth; i++) {
		const uint64_t buffer = (uintptr_t)rail->recv_buffers + (size_t)i * LONG_BUFFER;

		dv_rq_recv(&rail->first.queues.rq,
			   (struct dv_buf){ buffer, LONG_BUFFER, rail->recv_lkey }, buffer);
	}
	rail_ring_receives(rail);
}

/* The first EFA devices cannot limit their retries, and older EFA drivers have no CQ events. */
static int create_first(struct dvl_endpoint *ep, struct rail *rail, struct dv_queues_attr attr)
{
	int err = add_initiator(ep, rail, &rail->first, &attr);

	for (int lacks = 1; err && err != -ENOMEM && !ep->nic->is_mlx5 && lacks < 4; lacks++) {
		struct dv_queues_attr less = attr;

		less.rnr_tries = lacks & 1 ? 0 : attr.rnr_tries;
		less.flags &= lacks & 2 ? ~DV_CREATE_CHANNEL : ~0;
		err = add_initiator(ep, rail, &rail->first, &less);
		ep->nic->timed |= !err && less.flags != attr.flags;
	}
	return err;
}

static int start_queues(struct dvl_endpoint *ep, struct rail *rail)
{
	struct dv_queues *queues = &rail->first.queues;
	struct dv_queues_attr attr = initiator_attr(ep, rail);
	int err;

	rail->pool_limit = usual_initiators(ep) + ep->nic->spare_initiators;
	attr.recv_depth = ep->nic->recv_depth;
	/* A buffer is posted again before the CQ entry of its last packet is free. */
	attr.cq_extra = CQ_BATCH;
	for (uint32_t i = 1; i < rail->pool_limit; i++)
		attr.cq_extra += initiator_depth(ep, i);
	attr.flags |= ep->epoll_fd >= 0 ? DV_CREATE_CHANNEL : 0;
	err = create_first(ep, rail, attr);
	if (!err && !ep->nic->is_mlx5)
		err = dv_peer_open(&rail->self, queues, &queues->address);
	if (err)
		return refuse(err, "%s: %s", rail_name(ep, rail->index), dv_last_error());
	rail->address = queues->address;
	rail->receiver = dv_first_entry(&queues->cq.receivers, rail->address.qpn);
	rail->repost_batch = least(1 + ep->nic->recv_depth / 16, MAX_REPOST_BATCH);
	rail_post_receives(ep->nic, rail);
	if (ep->epoll_fd >= 0 && !ep->nic->timed && waiting_add(ep, dv_cq_arm(&queues->cq)))
		return refuse_errno("watch a completion channel");
	return 0;
}

static size_t short_bytes(const struct nic *nic)
{
	return (size_t)(nic->send_depth + nic->shorts.reserve + MAX_RAILS) * SHORT_BUFFER;
}

static size_t send_bytes(const struct nic *nic)
{
	return short_bytes(nic) + (size_t)nic->long_count * LONG_BUFFER;
}

static size_t recv_bytes(const struct nic *nic)
{
	return (size_t)nic->recv_depth * LONG_BUFFER;
}

/* All rails send from the same buffers, and each receives into its own. */
static int start_rail(struct dvl_endpoint *ep, struct rail *rail)
{
	static const char action[] =
		"register packet buffers (see ulimit -l, send_depth and recv_depth)";
	const int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING;
	struct ibv_pd *pd = ep->domain->pds[rail->index];
	struct nic *nic = ep->nic;
	uint8_t *sends = nic->buffers + STATUS_BYTES;
	int err;

	rail->recv_buffers = sends + send_bytes(nic) + rail->index * recv_bytes(nic);
	err = try_create(rail->send_mr = ibv_reg_mr(pd, sends, send_bytes(nic), access), action);
	if (!err)
		err = try_create(
			rail->recv_mr = ibv_reg_mr(pd, rail->recv_buffers, recv_bytes(nic), access),
			action);
	if (err)
		return err;
	rail->recv_lkey = rail->recv_mr->lkey;
	return start_queues(ep, rail);
}

static int make_buffers(struct nic *nic)
{
	const size_t size = STATUS_BYTES + send_bytes(nic) + nic->rail_count * recv_bytes(nic);
	uint8_t *buffers =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (buffers == MAP_FAILED)
		return refuse_errno("map packet buffers");
	madvise(buffers, size, MADV_DONTFORK);
	nic->buffers = buffers;
	nic->buffers_size = size;
	nic->status = (_Atomic uint64_t *)buffers;
	nic->first_long = buffers + STATUS_BYTES + short_bytes(nic);
	for (size_t at = short_bytes(nic); at;)
		pool_return(&nic->shorts, buffers + STATUS_BYTES + (at -= SHORT_BUFFER));
	for (size_t i = nic->long_count; i--;)
		pool_return(&nic->longs, nic->first_long + i * LONG_BUFFER);
	return 0;
}

static uint32_t halved(uint32_t count, int halvings, uint32_t floor)
{
	return MAX(count >> halvings, MIN(count, floor));
}

static void choose_sizes(struct dvl_endpoint *ep, int halvings)
{
	const uint32_t deepest = ep->domain->limits.send_depth - 1;
	const bool dedicated =
		!ep->attr.max_initiators && !(ep->attr.flags & DVL_SHARED_INITIATORS);
	struct nic *nic = ep->nic;

	nic->send_depth =
		halved(ep->attr.send_depth - (ep->attr.send_depth == deepest + 1), halvings, 32);
	nic->recv_depth = halved(ep->attr.recv_depth, halvings, 4);
	nic->long_count = halved(ep->attr.send_depth - ep->attr.send_depth / 16 * 3, halvings, 4);
	nic->spare_initiators =
		nic->is_mlx5 && dedicated ? (MAX_INITIATORS - USUAL_INITIATORS) >> halvings : 0;
	nic->shorts.free = nic->send_depth;
	nic->shorts.reserve = least(least(nic->send_depth, MOST_RESERVED),
				    deepest - least(deepest, nic->send_depth));
	nic->quota = 1 + nic->shorts.reserve / 128;
	nic->longs.reserve = nic->long_count / 3;
	nic->longs.free = nic->long_count - nic->longs.reserve;
}

/* Only the kernel knows how much of the limit is left, and whether it applies to us at all. */
static bool can_pin(const struct dvl_endpoint *ep, size_t size)
{
	void *zeroes =
		mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	struct ibv_mr *mr;
	bool fits;

	if (zeroes == MAP_FAILED)
		return true;
	mr = ibv_reg_mr(ep->domain->pds[0], zeroes, size, 0);
	fits = mr || errno != ENOMEM;
	if (mr)
		ibv_dereg_mr(mr);
	munmap(zeroes, size);
	return fits;
}

static int halvings_that_fit(struct dvl_endpoint *ep)
{
	const struct nic *nic = ep->nic;
	struct rlimit limit;
	int halvings = 0;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY)
		return 0;
	for (; halvings < MAX_HALVINGS; halvings++) {
		choose_sizes(ep, halvings);
		if (can_pin(ep,
			    SHARE_OF_LIMIT *
				    (send_bytes(nic) + recv_bytes(nic) + (RING_BYTES >> halvings)) *
				    nic->rail_count))
			break;
	}
	return halvings;
}

static int prepare(struct dvl_endpoint *ep)
{
	const struct dv_limits *limits = &ep->domain->limits;
	const uint32_t overhead = sizeof(struct wire_header) + MAX_PREFIX;
	struct nic *nic = ep->nic = calloc(1, sizeof(*nic));

	if (!nic)
		return refuse_memory();
	list_init(&nic->shorts.waiters);
	list_init(&nic->longs.waiters);
	nic->rail_count = ep->domain->devices.count;
	for (uint32_t i = nic->rail_count; i--;) {
		nic->rails[i].index = i;
		nic->rails[i].next = ep->rails;
		ep->rails = &nic->rails[i];
		list_init(&nic->rails[i].waiters);
	}
	if (limits->max_send < overhead + MIN_PAYLOAD)
		return refuse(-EOPNOTSUPP, "%s sends only %u bytes at a time", rail_name(ep, 0),
			      limits->max_send);
	nic->is_mlx5 = limits->nic == DV_NIC_MLX5;
	nic->flushes_puts = nic->is_mlx5 && nic->rail_count > 1;
	nic->max_rdma = limits->max_rdma;
	nic->max_unstriped = least(nic->max_rdma, MIN_STRIPE);
	nic->working = (1 << nic->rail_count) - 1;
	nic->inline_limit =
		least(least(limits->max_inline_send, nic->is_mlx5 ? MLX5_INLINE : EFA_INLINE),
		      sizeof(struct wire_header) + (uint64_t)ep->attr.max_inline);
	ep->max_payload = least(MAX_PAYLOAD, limits->max_send - overhead);
	return 0;
}

static int start_rails(struct dvl_endpoint *ep, int halvings)
{
	struct nic *nic = ep->nic;
	int err;

	choose_sizes(ep, halvings);
	err = make_buffers(nic);
	for (uint32_t i = 0; !err && i < nic->rail_count; i++)
		err = start_rail(ep, &nic->rails[i]);
	if (err || !(ep->domain->caps & DV_CAN_READ))
		return err;
	nic->status_region =
		region_new(ep, nic->buffers, STATUS_BYTES, DVL_ALLOW_GET, ALL_RAILS, REGION_STATUS);
	return nic->status_region ? 0 : -errno;
}

int nic_open(struct dvl_endpoint *ep)
{
	struct wire_rail rails[MAX_RAILS];
	int err = prepare(ep), halvings = err ? 0 : halvings_that_fit(ep);

	while (!err && (err = start_rails(ep, halvings)) == -ENOMEM && halvings < MAX_HALVINGS) {
		nic_stop(ep);
		nic_close(ep);
		err = prepare(ep);
		halvings++;
	}
	if (err)
		return err;
	if (halvings)
		ep->domain->short_of_memory = true;
	ep->address.transports |= ep->nic->is_mlx5 ? DVL_OVER_MLX5 : DVL_OVER_EFA;
	ep->address.network = ep->domain->devices.network;
	nic_describe(ep->nic, rails);
	ep->address.last_rail = ep->nic->rail_count - 1;
	address_pack(&ep->address, rails, ALL_RAILS);
	return 0;
}

void nic_describe(const struct nic *nic, struct wire_rail rails[MAX_RAILS])
{
	memset(rails, 0, MAX_RAILS * sizeof(*rails));
	for (uint32_t i = 0; i < nic->rail_count; i++) {
		const struct dv_address *own = &nic->rails[i].address;

		rails[i] = (struct wire_rail){
			.qpn = own->qpn, .mtu = own->mtu, .flags = own->flags, .lid = own->lid
		};
		memcpy(rails[i].gid, own->gid, sizeof(own->gid));
	}
}

void rail_stop(struct dvl_endpoint *ep, struct rail *rail)
{
	struct rail **at = &ep->rails;

	while (*at && *at != rail)
		at = &(*at)->next;
	if (*at)
		*at = rail->next;
	ep->nic->stopped |= 1 << rail->index;
	while (rail->pool_size) {
		struct initiator *initiator = rail->pool[--rail->pool_size];

		initiator->limit = 0;
		dv_queues_destroy(&initiator->queues);
	}
}

void nic_stop(struct dvl_endpoint *ep)
{
	for (uint32_t i = 0; ep->nic && i < ep->nic->rail_count; i++) {
		rail_stop(ep, &ep->nic->rails[i]);
		rail_end_requests(ep, &ep->nic->rails[i]);
	}
}

void nic_close(struct dvl_endpoint *ep)
{
	struct nic *nic = ep->nic;

	if (!nic)
		return;
	region_release(nic->status_region);
	for (struct rail *rail = nic->rails; rail < nic->rails + nic->rail_count; rail++) {
		for (int i = 1; i < MAX_INITIATORS; i++)
			free(rail->pool[i]);
		dv_peer_close(&rail->self);
		if (rail->send_mr)
			ibv_dereg_mr(rail->send_mr);
		if (rail->recv_mr)
			ibv_dereg_mr(rail->recv_mr);
	}
	if (nic->buffers)
		munmap(nic->buffers, nic->buffers_size);
	free(nic);
	ep->nic = NULL;
	ep->rails = NULL;
}
