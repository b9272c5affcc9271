/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Copies an offered message between two processes in one step. The receiver asks the sender to
 * write the second half of a long one meanwhile, and reads that too if the sender has not started.
 */
#include <sched.h>
#include <sys/uio.h>

#include <lib/link/protocol/channel.h>

enum {
	COPY_STEP = 1 << 30, /* a system call moves less than 2 GiB */
	SHARED_FROM = 128 * 1024,
	SPIN_NS = 500000, /* for a sender that is still writing, before we suspect it */
};

/*
 * The offer's id is read after the bytes, in the same call. If it is still there, they came from
 * the right process, and while the send was pending.
 */
static int read_part(struct peer *peer, uint8_t *to, const struct wire_offer *offer, size_t start,
		     size_t end)
{
	for (size_t at = start; at < end; at += COPY_STEP) {
		const size_t step = least(end - at, COPY_STEP);
		uint64_t id = 0;
		const struct iovec local[] = { { to + at, step }, { &id, sizeof(id) } };
		const struct iovec remote[] = { { (void *)(offer->key.base + at), step },
						{ (void *)offer->handle_addr, sizeof(id) } };
		const ssize_t moved = process_vm_readv(peer->address.pid, local, 2, remote, 2, 0);
		const int err = moved < 0 ? errno : 0;
		const bool whole = (size_t)moved == step + sizeof(id);

		if (whole && id == offer->key.handle)
			continue;
		if (whole || !shm_lives(peer))
			return -ECONNRESET;
		if (!err || err == EFAULT)
			return -EFAULT;
		peer->shm->can_fetch = false;
		return -EOPNOTSUPP;
	}
	return 0;
}

/* After this the sender writes no more. Returns whether it has done its part. */
static bool end_help(const struct peer *peer, uint64_t ticket)
{
	_Atomic uint64_t *word = &peer->shm->lane->help;
	uint64_t state = ticket | HELP_WANTED;

	if (atomic_compare_exchange_strong(word, &state, 0))
		return false;
	for (const uint64_t start = now_ns(); state == (ticket | HELP_STARTED);
	     state = atomic_load(word)) {
		if (now_ns() - start < SPIN_NS)
			continue;
		if (!shm_lives(peer))
			break;
		sched_yield();
	}
	return state == (ticket | HELP_DONE);
}

int shm_fetch(struct dvl_endpoint *ep, struct peer *peer, uint8_t *to, size_t len,
	      const struct wire_offer *offer)
{
	struct wire_help help = { .offset = len / 2, .len = len - len / 2 };
	const struct outgoing ask = {
		.type = PACKET_HELP, .tag = offer->key.handle, .payload = &help, .len = sizeof(help)
	};
	size_t ours = len;
	int err;

	if (!peer->shm || !peer->shm->can_fetch)
		return -EOPNOTSUPP;
	if (len >= SHARED_FROM) {
		help.addr = (uintptr_t)to + help.offset;
		help.ticket = ++ep->serial * HELP_STATES;
		help.lane = peer->shm->lane - peer->shm->segment->lanes;
		atomic_store(&peer->shm->lane->help, help.ticket | HELP_WANTED);
		ours = channel_send(ep, peer, &ask) ? help.offset : len;
	}
	err = read_part(peer, to, offer, 0, ours);
	if (ours < len && !end_help(peer, help.ticket) && !err)
		err = read_part(peer, to, offer, ours, len);
	if (!err)
		ep->counters.direct_bytes += len;
	return err;
}

void shm_help(struct dvl_endpoint *ep, const struct peer *peer, const struct wire_help *help,
	      const uint8_t *message)
{
	const struct iovec local = { (void *)(message + help->offset), help->len };
	const struct iovec remote = { (void *)help->addr, help->len };
	_Atomic uint64_t *word = &ep->shm->segment->lanes[help->lane].help;
	uint64_t wanted = help->ticket | HELP_WANTED;
	bool done;

	/* If the receiver has died since it asked, its process number may be another's. */
	if (atomic_load(word) != wanted || help->len > COPY_STEP || !shm_lives(peer) ||
	    !atomic_compare_exchange_strong(word, &wanted, help->ticket | HELP_STARTED))
		return;
	done = process_vm_writev(peer->address.pid, &local, 1, &remote, 1, 0) == (ssize_t)help->len;
	atomic_store(word, done ? help->ticket | HELP_DONE : 0);
}
