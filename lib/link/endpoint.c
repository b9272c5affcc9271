/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening, closing and describing an endpoint. */
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/single_threaded.h>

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

static struct list endpoints = LIST_INITIALIZER(endpoints);
static pthread_mutex_t endpoints_lock = PTHREAD_MUTEX_INITIALIZER;

/* A child of fork() has copies of its parent's endpoints, but not their memory. */
static void forget_in_child(void)
{
	list_init(&endpoints);
	pthread_mutex_init(&endpoints_lock, NULL);
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_in_child);
}

bool progress_siblings(struct dvl_endpoint *ep)
{
	bool worked = false;

	if (!__libc_single_threaded)
		return false;
	LIST_FOR_EACH(other, &endpoints, struct dvl_endpoint, in_process)
		if (other != ep && contact_find(ep, other->address.id))
			worked |= progress(other);
	return worked;
}

uint64_t random_word(void)
{
	uint64_t word = 0;

	/* It waits only early in a boot, and fails only under a filter that forbids it. */
	while (getrandom(&word, sizeof(word), 0) != sizeof(word))
		if (errno != EINTR)
			return hash_of(now_ns() ^ (uint64_t)getpid() << 40);
	return word;
}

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
	if (!read_sized(to, sizeof(*to), from, from->size))
		return refuse(-E2BIG, "the dvl_attr sets a field that needs a newer libdvlink");
	if (to->flags & ~OPEN_FLAGS)
		return refuse(-EINVAL, "flags %#x are unknown", to->flags & ~OPEN_FLAGS);
	if (to->flags & DVL_NO_NIC && (to->flags & DVL_NO_SHM || to->nics))
		return refuse(-EINVAL,
			      "DVL_NO_NIC goes with neither DVL_NO_SHM nor a list of NICs");
	if (to->share_with && to->nics)
		return refuse(-EINVAL, "share_with decides the NICs, so nics must be NULL");
	return 0;
}

/* Where 0 stays, it has a meaning of its own. */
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
		{ "max_initiators", &attr->max_initiators, 0, 64 },
		{ "cache_regions", &attr->cache_regions, 0, 1 << 16 },
		{ "probe_ms", &attr->probe_ms, 1000, UINT32_MAX },
		{ "timeout_ms", &attr->timeout_ms, 8000, UINT32_MAX },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		if (*fields[i].value > fields[i].most)
			return refuse(-EINVAL, "%s is %u, and the most is %u", fields[i].name,
				      *fields[i].value, fields[i].most);
		if (!*fields[i].value)
			*fields[i].value = fields[i].usual;
	}
	if (!attr->unexpected_bytes)
		attr->unexpected_bytes = DEFAULT_UNEXPECTED_BYTES;
	if (attr->flags & DVL_NO_CACHE)
		attr->cache_regions = 0;
	return 0;
}

static int open_transports(struct dvl_endpoint *ep)
{
	const uint32_t flags = ep->attr.flags;
	int err = flags & DVL_NO_WAIT ? 0 : waiting_open(ep);

	/* Nobody could open the segment of a process that hides its files. */
	if (!err && !(flags & DVL_NO_SHM) && prctl(PR_GET_DUMPABLE) == 1)
		err = shm_open_segment(ep);
	if (!err && !(flags & DVL_NO_NIC) && ep->domain->devices.count)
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
	int err = (attr ? copy_attr(&ep->attr, attr) : 0) ?: fill_defaults(&ep->attr);

	if (err)
		return err;
	ep->serial = random_word();
	ep->address = (struct wire_address){ .magic = WIRE_MAGIC, .version = WIRE_VERSION };
	ep->next_probe_ns = deadline_of(ep->attr.probe_ms);
	if (!index_init(&ep->contacts_by_id) || !index_init(&ep->cancellable) ||
	    !unexpected_start(&ep->unexpected) || !posted_start(ep))
		return refuse_memory();
	err = domain_open(ep) ?: open_transports(ep);
	if (err)
		return err;
	ep->address.max_eager = least(ep->attr.max_eager, ep->max_payload);
	domain_join(ep);
	cache_start(ep);
	return 0;
}

int dvl_open(struct dvl_endpoint **endpoint, const struct dvl_attr *attr)
{
	static const _Atomic uint64_t silent;
	struct dvl_endpoint *ep = calloc(1, sizeof(*ep));
	int err;

	if (!ep)
		return refuse_memory();
	ep->epoll_fd = ep->timer_fd = -1;
	ep->bell = &silent;
	ep->max_payload = MAX_PAYLOAD;
	list_init(&ep->done);
	list_init(&ep->attention);
	list_init(&ep->in_domain);
	for (int i = 0; i < PAUSE_LEVELS; i++)
		list_init(&ep->paused[i]);
	match_init(ep);
	pthread_mutex_lock(&endpoints_lock);
	list_append(&endpoints, &ep->in_process);
	pthread_mutex_unlock(&endpoints_lock);
	err = start(ep, attr);
	if (err)
		dvl_close(ep);
	else
		*endpoint = ep;
	return err;
}

/* NICs and local peers lose their access to our memory before any of it is freed. */
void dvl_close(struct dvl_endpoint *ep)
{
	if (!ep)
		return;
	peers_part(ep);
	nic_stop(ep);
	domain_leave(ep);
	match_free_all(ep);
	peers_free(ep);
	requests_free(ep);
	cache_stop(ep);
	nic_close(ep);
	shm_close_segment(ep);
	domain_close(ep->domain);
	close_file(ep->epoll_fd);
	close_file(ep->timer_fd);
	table_free(&ep->deferred);
	free(ep->contacts_by_id.bins);
	free(ep->cancellable.bins);
	pthread_mutex_lock(&endpoints_lock);
	list_remove(&ep->in_process);
	pthread_mutex_unlock(&endpoints_lock);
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
	info->cache_regions = ep->attr.cache_regions;
	if (!ep->nic)
		return;
	info->rails = __builtin_popcount(ep->nic->working);
	info->max_inline =
		ep->nic->inline_limit - least(ep->nic->inline_limit, sizeof(struct wire_header));
	for (uint32_t i = 0; i < ep->nic->rail_count; i++)
		info->initiators += ep->nic->rails[i].pool_size;
}

int dvl_query(struct dvl_endpoint *ep, dvl_peer number, struct dvl_info *out)
{
	struct dvl_info info = ep->counters;
	struct peer *peer = NULL;
	int err = check_size("dvl_info", out->size, FIRST_INFO_SIZE);

	if (!err && number != DVL_ANY_PEER)
		err = peer_of(ep, number, &peer);
	if (err)
		return err;
	describe_endpoint(ep, &info);
	if (peer) {
		session_start(ep, peer);
		info.transports = peer->shm ? DVL_OVER_SHM
					    : info.transports & (peer->paths ? ~DVL_OVER_SHM : 0);
		info.rails = __builtin_popcount(peer->rails);
		info.max_inline = peer->shm ? SLOT_BODY : info.max_inline;
		info.max_eager = peer->max_eager;
		info.status = peer_status(peer);
	}
	info.max_inline = least(info.max_inline, info.max_eager);
	info.size = out->size;
	write_sized(out, info.size, &info, sizeof(info));
	return 0;
}

const char *dvl_last_error(void)
{
	return own_error()->text;
}
