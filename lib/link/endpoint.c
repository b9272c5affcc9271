/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening, closing and describing an endpoint. */
#include <sys/prctl.h>
#include <sys/random.h>

#include <lib/link/protocol/channel.h>

enum {
	OPEN_FLAGS = DVL_NO_SHM | DVL_NO_NIC | DVL_NO_CACHE | DVL_NO_WAIT | DVL_SHARED_INITIATORS |
		     DVL_SET_SERVICE_LEVEL | DVL_SET_TRAFFIC_CLASS,
	FIRST_ATTR_SIZE = 64, /* as first released, whatever they have grown to */
	FIRST_INFO_SIZE = 80,
	MAX_STRUCT_SIZE = 4096,
	DEFAULT_UNEXPECTED_BYTES = 64 << 20,
};
static_assert(sizeof(struct dvl_completion) == 64, "callers make arrays of it");

static int check_size(const char *name, uint32_t size, uint32_t first)
{
	if (size < first || size > MAX_STRUCT_SIZE)
		return refuse(-EINVAL, "the size field of the %s is %u; set it to its sizeof", name,
			      size);
	return 0;
}

static int copy_attr(struct dvl_attr *to, const struct dvl_attr *from)
{
	const int err = check_size("dvl_attr", from->size, FIRST_ATTR_SIZE);

	if (err)
		return err;
	for (size_t i = sizeof(*to); i < from->size; i++)
		if (((const uint8_t *)from)[i])
			return refuse(-E2BIG, "byte %zu of the dvl_attr needs a newer libdvlink",
				      i);
	memcpy(to, from, least(from->size, sizeof(*to)));
	if (to->flags & ~OPEN_FLAGS)
		return refuse(-EINVAL, "flags %#x are unknown", to->flags & ~OPEN_FLAGS);
	if (to->flags & DVL_NO_NIC && (to->flags & DVL_NO_SHM || to->nics))
		return refuse(-EINVAL,
			      "DVL_NO_NIC goes with neither DVL_NO_SHM nor a list of NICs");
	return 0;
}

static int fill_defaults(struct dvl_attr *attr)
{
	const struct {
		const char *name;
		uint32_t *value, usual, most;
	} fields[] = {
		{ "max_inline", &attr->max_inline, UINT16_MAX, UINT32_MAX },
		{ "max_eager", &attr->max_eager, MAX_PAYLOAD, UINT32_MAX },
		{ "max_pending", &attr->max_pending, 16384, 1 << 23 },
		{ "send_depth", &attr->send_depth, 256, 1 << 15 },
		{ "recv_depth", &attr->recv_depth, 256, 1 << 15 },
		{ "max_initiators", &attr->max_initiators, 8, MAX_INITIATORS },
		{ "cache_regions", &attr->cache_regions, 256, 1 << 16 },
		{ "probe_ms", &attr->probe_ms, 1000, UINT32_MAX },
		{ "linger_ms", &attr->linger_ms, 2000, UINT32_MAX },
		{ "timeout_ms", &attr->timeout_ms, 8000, UINT32_MAX },
	};

	for (size_t i = 0; i < sizeof(fields) / sizeof(fields[0]); i++) {
		if (*fields[i].value > fields[i].most)
			return refuse(-EINVAL, "%s is %u, and the most is %u", fields[i].name,
				      *fields[i].value, fields[i].most);
		if (!*fields[i].value)
			*fields[i].value = fields[i].usual;
	}
	if (!attr->unexpected_bytes)
		attr->unexpected_bytes = DEFAULT_UNEXPECTED_BYTES;
	return 0;
}

static int open_transports(struct dvl_endpoint *ep)
{
	const uint32_t flags = ep->attr.flags;
	int err = flags & DVL_NO_WAIT ? 0 : waiting_open(ep);

	/* Nobody could open the segment of a process that hides its files. */
	if (!err && !(flags & DVL_NO_SHM) && prctl(PR_GET_DUMPABLE) == 1)
		err = shm_open_segment(ep);
	if (!err && !(flags & DVL_NO_NIC))
		err = nic_open(ep);
	if (err || ep->address.transports)
		return err;
	if (!(flags & DVL_NO_SHM))
		return refuse(-ENODEV,
			      "no NIC is in use, and shared memory needs a dumpable process");
	return refuse(-ENODEV,
		      "found no EFA or mlx5 NIC that is up and has a provider that reveals "
		      "its rings; see `dverbs info`");
}

static int start(struct dvl_endpoint *ep, const struct dvl_attr *attr)
{
	uint64_t random[2];
	int err = (attr ? copy_attr(&ep->attr, attr) : 0) ?: fill_defaults(&ep->attr);

	if (err)
		return err;
	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return refuse_errno("draw an id");
	ep->serial = random[0];
	ep->address = (struct wire_address){ WIRE_MAGIC, WIRE_VERSION, .id = random[1] | 1 };
	ep->next_probe_ns = now_ns() + ep->attr.probe_ms * NS_PER_MS;
	if (!bins_init(&ep->posted) || !bins_init(&ep->waiting) || !requests_grow(ep))
		return refuse_memory();
	err = open_transports(ep);
	ep->address.max_eager = least(ep->attr.max_eager, ep->max_payload);
	ep->attr.nics = NULL;
	return err;
}

int dvl_open(struct dvl_endpoint **endpoint, const struct dvl_attr *attr)
{
	struct dvl_endpoint *ep = calloc(1, sizeof(*ep));
	int err;

	if (!ep)
		return refuse_memory();
	ep->epoll_fd = ep->timer_fd = -1;
	ep->polls_to_clock = 1;
	ep->max_payload = MAX_PAYLOAD;
	list_init(&ep->done);
	list_init(&ep->attention);
	list_init(&ep->wildcards);
	list_init(&ep->arrivals);
	list_init(&ep->cache);
	err = start(ep, attr);
	if (err)
		dvl_close(ep);
	else
		*endpoint = ep;
	return err;
}

void dvl_close(struct dvl_endpoint *ep)
{
	if (!ep)
		return;
	peers_part(ep, NULL);
	for (uint32_t i = 0; ep->nic && i < ep->nic->rail_count; i++)
		rail_stop(&ep->nic->rails[i]);
	requests_free(ep);
	match_drop(ep, NULL);
	peers_free(ep);
	regions_free(ep);
	nic_close(ep);
	shm_close_segment(ep->shm);
	close_file(ep->epoll_fd);
	close_file(ep->timer_fd);
	held_free(&ep->deferred);
	free(ep->posted.heads);
	free(ep->waiting.heads);
	free(ep);
}

void dvl_get_address(const struct dvl_endpoint *ep, struct dvl_address *address)
{
	memcpy(address, &ep->address, sizeof(ep->address));
}

static void describe_endpoint(const struct dvl_endpoint *ep, struct dvl_info *info)
{
	info->transports = ep->address.transports;
	info->max_eager = ep->address.max_eager;
	info->max_inline = SLOT_BODY;
	info->cache_regions = cache_works(ep) ? ep->attr.cache_regions : 0;
	for (uint32_t i = 0; ep->nic && i < ep->nic->rail_count; i++) {
		const struct rail *rail = &ep->nic->rails[i];

		info->rails += !rail->down;
		info->initiators += rail->pool_size;
		info->max_inline =
			rail->inline_limit - least(rail->inline_limit, sizeof(struct wire_header));
	}
}

int dvl_query(struct dvl_endpoint *ep, dvl_peer number, struct dvl_info *out)
{
	struct peer *peer = table_get(&ep->numbered, number);
	struct dvl_info info = ep->counters;
	const int err = check_size("dvl_info", out->size, FIRST_INFO_SIZE);

	if (err)
		return err;
	if (!peer && number != DVL_ANY_PEER)
		return refuse_number(ep, number);
	describe_endpoint(ep, &info);
	if (peer) {
		peer_use(ep, peer);
		info.transports = peer->shm ? DVL_OVER_SHM
					    : info.transports & (peer->rails ? ~DVL_OVER_SHM : 0);
		info.rails = __builtin_popcount(peer->rails);
		info.max_inline = peer->shm ? SLOT_BODY : info.max_inline;
		info.max_eager = peer->max_eager;
		info.status = peer->status;
	}
	info.max_inline = least(info.max_inline, info.max_eager);
	info.size = out->size;
	memset(out, 0, info.size);
	memcpy(out, &info, least(info.size, sizeof(info)));
	return 0;
}

const char *dvl_last_error(void)
{
	return own_error()->text;
}
