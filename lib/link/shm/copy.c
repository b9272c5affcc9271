/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Copies between two processes, with process_vm_readv() and process_vm_writev().
 *
 * The owner of the memory must be able to take its permission back, and must not hang if the copier
 * is stopped between its check and its system call. So the copier keeps the call's list of ranges
 * in the owner's segment:
 *
 *   copier                             owner
 *   claims a slot, fills its ranges    withdraws the permission
 *   checks the permission              spoils the first range of each claimed slot
 *   makes the call                     waits until the slot is free, or its thread is not running
 *   frees the slot
 *
 * A call that starts later fails at its first range. That range is the owner's guard word, whose
 * random address also makes the call fail if the process number now belongs to another.
 */
#include <sched.h>

#include <lib/link/protocol/channel.h>

enum {
	LONGEST_CALL = 8 << 20, /* which bounds the owner's wait */
	HELP_FROM = 32 * 1024,
	SPIN_NS = 200000,
	PATIENCE_MS = 1000,
};

/* One system call, which is allowed while *@word holds @value. Range 0 is left for the guard. */
struct copy {
	const _Atomic uint64_t *word;
	uint64_t value;
	_Atomic uint64_t
		*done; /* if not NULL, gets @value after a success, while the owner waits */
	bool write;
	uint32_t count;
	size_t len;
	struct iovec local[COPY_RANGES], remote[COPY_RANGES];
	uint64_t guard; /* our end of the first range */
};

static void copy_start(struct copy *copy, const _Atomic uint64_t *word, uint64_t value, bool write)
{
	copy->word = word;
	copy->value = value;
	copy->done = NULL;
	copy->write = write;
	copy->count = 1;
	copy->len = 0;
}

static void copy_add(struct copy *copy, const void *local, uint64_t remote, size_t len)
{
	copy->local[copy->count] = (struct iovec){ (void *)local, len };
	copy->remote[copy->count++] = (struct iovec){ (void *)remote, len };
	copy->len += len;
}

/* Returns COPY_SLOTS if all are taken. */
static uint32_t claim_slot(struct dvl_endpoint *ep, const struct shm_link *link)
{
	const uint64_t copier = ++ep->serial << COPIER_SERIAL_SHIFT |
				(uint64_t)link->number << COPIER_THREAD_BITS | gettid();

	for (uint32_t i = 0; i < COPY_SLOTS; i++) {
		const uint32_t slot = (link->number + i) % COPY_SLOTS;
		uint64_t nobody = 0;

		if (atomic_compare_exchange_strong(&link->segment->copiers[slot], &nobody, copier))
			return slot;
	}
	return COPY_SLOTS;
}

static int call(const struct shm_link *link, struct copy *copy, struct iovec *ranges)
{
	ssize_t moved;

	copy->local[0] = (struct iovec){ &copy->guard, sizeof(copy->guard) };
	copy->remote[0] = (struct iovec){ (void *)link->guard, sizeof(copy->guard) };
	memcpy(ranges, copy->remote, copy->count * sizeof(*ranges));
	atomic_thread_fence(memory_order_seq_cst);
	if (atomic_load(copy->word) != copy->value)
		return -EACCES;
	moved = (copy->write ? process_vm_writev : process_vm_readv)(
		link->thread, copy->local, copy->count, ranges, copy->count, 0);
	if (moved >= 0)
		return (size_t)moved == copy->len + sizeof(copy->guard) ? 0 : -EFAULT;
	if (errno == EFAULT && !__atomic_load_n(&ranges->iov_base, __ATOMIC_SEQ_CST))
		return -EAGAIN;
	return errno == ESRCH ? -ESRCH : -EPERM;
}

/* Returns 0, -EACCES without the permission, -EFAULT, -ECONNRESET or -EOPNOTSUPP. */
static int copy_run(struct dvl_endpoint *ep, struct peer *peer, struct copy *copy)
{
	struct shm_link *link = peer->shm;
	pid_t before;
	int err;

	do {
		const uint32_t slot = claim_slot(ep, link);

		if (slot == COPY_SLOTS)
			return -EOPNOTSUPP;
		err = call(link, copy, link->segment->ranges[slot]);
		if (!err && copy->done)
			atomic_store(copy->done, copy->value);
		atomic_store(&link->segment->copiers[slot], 0);
		before = link->thread;
		if (err == -ESRCH)
			link->thread = find_owner(link->address) ?: before;
	} while (err == -EAGAIN || link->thread != before);
	if (err && !shm_probe(ep, peer))
		return -ECONNRESET;
	link->cannot_copy = err == -EPERM || err == -ESRCH;
	return link->cannot_copy ? -EOPNOTSUPP : err;
}

static void wait_for_copier(const _Atomic uint64_t *slot, uint64_t copier)
{
	const uint64_t start = now_ns();

	while (atomic_load(slot) == copier) {
		const uint64_t waited = now_ns() - start;

		if (waited < SPIN_NS)
			continue;
		if (!thread_may_be_copying(copier % (1 << COPIER_THREAD_BITS),
					   waited < PATIENCE_MS * NS_PER_MS))
			return;
		sched_yield();
	}
}

void shm_stop_copies(struct shm *shm, uint64_t id)
{
	struct segment *segment = shm->segment;

	for (uint32_t i = 0; i < COPY_SLOTS; i++) {
		const uint64_t copier = atomic_load(&segment->copiers[i]);

		if (!copier ||
		    (id && segment->senders[(copier >> COPIER_THREAD_BITS) % MAX_LANES] != id))
			continue;
		__atomic_store_n(&segment->ranges[i][0].iov_base, NULL, __ATOMIC_SEQ_CST);
		wait_for_copier(&segment->copiers[i], copier);
	}
}

void shm_show_region(struct shm *shm, const struct wire_key *key)
{
	struct shared_region *region = &shm->segment->regions[slot_of(key)];

	if (slot_of(key) == NO_SLOT)
		return;
	region->base = key->base;
	region->len = key->len;
	region->flags = key->flags;
	atomic_store(&region->handle, key->handle);
}

void shm_hide_region(struct shm *shm, const struct wire_key *key)
{
	if (slot_of(key) != NO_SLOT)
		atomic_store(&shm->segment->regions[slot_of(key)].handle, 0);
}

void shm_withdraw(struct dvl_endpoint *ep, struct peer *peer, bool injected_too)
{
	atomic_store(&peer->shm->lane->withdrawn[0], 1);
	atomic_store(&peer->shm->lane->withdrawn[1], injected_too);
	shm_stop_copies(ep->shm, peer->id);
}

/* Adds the pieces from @at on to @copy, as far as they have one key and fit in one call. */
static void add_pieces(struct copy *copy, const struct request *request, struct cursor *at)
{
	const struct wire_key *key = request->more.pieces[at->piece].key;

	while (at->piece < request->more.piece_count && copy->count < COPY_RANGES &&
	       copy->len < LONGEST_CALL) {
		const struct piece *piece = &request->more.pieces[at->piece];
		const size_t len = least(piece->len - at->offset, LONGEST_CALL - copy->len);

		if (piece->key != key)
			return;
		copy_add(copy, piece->local + at->offset, piece->remote + at->offset, len);
		cursor_advance(at, piece, len);
	}
}

/* By the owner's own word, whatever the key claims. */
static bool region_allows(const struct shared_region *region, const struct copy *copy)
{
	if (atomic_load(&region->handle) != copy->value ||
	    !(region->flags & (copy->write ? DVL_ALLOW_PUT : DVL_ALLOW_GET)))
		return false;
	for (uint32_t i = 1; i < copy->count; i++)
		if (!within((uintptr_t)copy->remote[i].iov_base, copy->remote[i].iov_len,
			    region->base, region->len))
			return false;
	return true;
}

static int put_or_get(struct dvl_endpoint *ep, const struct request *request)
{
	struct peer *peer = request->peer;
	struct copy copy;
	int err = 0;

	for (struct cursor at = { 0 }; !err && at.piece < request->more.piece_count;) {
		const struct wire_key *key = request->more.pieces[at.piece].key;
		const struct shared_region *region = &peer->shm->segment->regions[slot_of(key)];

		if (slot_of(key) == NO_SLOT)
			return -EOPNOTSUPP;
		copy_start(&copy, &region->handle, key->handle, request->result.kind == DVL_PUT);
		add_pieces(&copy, request, &at);
		if (key->handle && region_allows(region, &copy))
			err = copy_run(ep, peer, &copy);
		else
			err = shm_probe(ep, peer) ? -EACCES : -ECONNRESET;
	}
	return err;
}

static void start_reading(struct copy *copy, const struct request *receive)
{
	const struct lane *lane = receive->peer->inbox->lane;

	copy_start(copy, &lane->withdrawn[!!(receive->flags & DVL_INJECT)], 0, false);
}

static int read_range(struct dvl_endpoint *ep, const struct request *receive, size_t offset,
		      size_t len)
{
	const struct piece *piece = receive->more.pieces;
	struct copy copy;

	start_reading(&copy, receive);
	copy_add(&copy, piece->local + offset, piece->remote + offset, len);
	return copy_run(ep, receive->peer, &copy);
}

/* Asks the sender to write the second half meanwhile, and reads that too if it has not. */
static int read_with_help(struct dvl_endpoint *ep, const struct request *receive, size_t offset,
			  size_t len)
{
	struct peer *peer = receive->peer;
	_Atomic uint64_t *word = &peer->shm->lane->help;
	const size_t half = len / 2 & -BODY_ALIGN;
	const struct wire_help help = { offset + half, len - half,
					(uintptr_t)receive->more.pieces->local + offset + half,
					++ep->serial ?: ++ep->serial };
	const struct outgoing ask = {
		.type = PACKET_HELP, .tag = receive->offer.id, .payload = &help, .len = sizeof(help)
	};
	int err;

	if (len < HELP_FROM)
		return read_range(ep, receive, offset, len);
	atomic_store(word, help.serial);
	channel_send(ep, peer, &ask);
	err = read_range(ep, receive, offset, half);
	atomic_store(word, 0);
	if (atomic_load(&peer->shm->lane->helped) != help.serial)
		shm_stop_copies(ep->shm, peer->id);
	if (!err && atomic_load(&peer->shm->lane->helped) != help.serial)
		err = read_range(ep, receive, help.offset, help.len);
	return err;
}

void shm_help(struct dvl_endpoint *ep, struct peer *peer, const struct wire_help *help,
	      const uint8_t *message)
{
	struct copy copy;

	if (!peer->shm || !peer->inbox || peer->shm->cannot_copy || help->len > LONGEST_CALL)
		return;
	copy_start(&copy, &peer->inbox->lane->help, help->serial, true);
	copy.done = &peer->inbox->lane->helped;
	copy_add(&copy, message + help->offset, help->addr, help->len);
	if (help->serial && atomic_load(copy.word) == copy.value)
		copy_run(ep, peer, &copy);
}

static int read_offer(struct dvl_endpoint *ep, const struct request *receive)
{
	const size_t len = receive->result.len;
	struct copy copy;
	int err = 0;

	if (!(receive->flags & REQUEST_LOCAL))
		return -EOPNOTSUPP;
	if (!receive->peer->inbox)
		return -ECONNRESET;
	if (receive->more.piece_count == 1) {
		for (size_t at = 0; !err && at < len; at += LONGEST_CALL)
			err = read_with_help(ep, receive, at, least(len - at, LONGEST_CALL));
		return err;
	}
	for (struct cursor at = { 0 }; !err && at.piece < receive->more.piece_count;) {
		start_reading(&copy, receive);
		add_pieces(&copy, receive, &at);
		err = copy_run(ep, receive->peer, &copy);
	}
	return err;
}

int shm_transfer(struct dvl_endpoint *ep, struct request *request)
{
	int err = -EOPNOTSUPP;

	if (!request->peer->shm->cannot_copy)
		err = request->result.kind == DVL_RECEIVED ? read_offer(ep, request)
							   : put_or_get(ep, request);
	if (!err)
		ep->counters.direct_bytes += request->result.len;
	return err;
}
