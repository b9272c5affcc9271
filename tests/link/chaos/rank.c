/* SPDX-License-Identifier: BSD-2-Clause */
/* One process of the random test. It spoils each buffer the moment its operation completes. */
#include "ledger.h"

#include <err.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <support/random.h>

enum {
	SLOTS = 6, /* of sends, and of receives */
	LONGEST = (1 << 20) + 5000,
	SPOILT = 0x5a,
};

#define require(condition, format, ...)                                                     \
	((condition) ? (void)0                                                              \
		     : (warnx("rank %d, line %d: " format "; last error: %s", me, __LINE__, \
			      ##__VA_ARGS__, dvl_last_error()),                             \
			_exit(1)))

enum use {
	FREE,
	SENDING,
	RECEIVING,
	PUTTING,
	GETTING,
	AWAITING_SIGNAL, /* its put is complete, and the target has yet to look at the bytes */
	LOST,		 /* its put timed out, and may still land */
};

/* A buffer, and the operation that has it. */
struct slot {
	enum use use;
	uint8_t *bytes, *target;
	size_t len, spoilt;
	uint64_t seed, session, posted;
	struct entry *entry;
	int peer;
};

static struct ledger *ledger;
static struct rank *self;
static int me;
static uint64_t random_state, receives_posted;
static struct dvl_endpoint *ep;
static struct dvl_region *region; /* holds all slots */
static struct slot sends[SLOTS], receives[SLOTS], cells[MOST_RANKS][CELLS];
static struct {
	bool inserted;
	dvl_peer number;
	uint64_t session;
} peers[MOST_RANKS];

static uint32_t below(uint32_t bound)
{
	return test_random(&random_state) % bound;
}

static uint8_t byte_of(uint64_t seed, size_t at)
{
	return (uint32_t)((at + 1) * (2 * seed + 1) * 0x9e3779b1U) >> 24;
}

static void fill(uint8_t *bytes, size_t len, uint64_t seed)
{
	for (size_t at = 0; at < len; at++)
		bytes[at] = byte_of(seed, at);
}

static bool is_filled(const uint8_t *bytes, size_t len, uint64_t seed)
{
	uint8_t wrong = 0;

	for (size_t at = 0; at < len; at++)
		wrong |= bytes[at] ^ byte_of(seed, at);
	return !wrong;
}

static bool is_spoilt(const uint8_t *bytes, size_t len)
{
	return !len || (*bytes == SPOILT && !memcmp(bytes, bytes + 1, len - 1));
}

static void release(struct slot *slot, size_t len)
{
	memset(slot->bytes, SPOILT, len);
	if (slot->target)
		memset(slot->target, SPOILT, len);
	slot->spoilt = len;
	slot->use = FREE;
}

static void expect_untouched(const struct slot *slot)
{
	require(is_spoilt(slot->bytes, slot->spoilt), "a buffer was written after its completion");
	require(!slot->target || is_spoilt(slot->target, slot->spoilt),
		"a put landed after its completion");
}

static size_t random_length(size_t most)
{
	static const size_t bounds[] = { 9, 101, 101, 101, 600, 8193, 8193, CELL_SIZE };

	if (most == LONGEST && !below(100))
		return LONGEST - below(10000);
	return below(bounds[below(8)]);
}

/* Cuts the slot's bytes into up to three parts, each with or without the region. */
static size_t cut(const struct slot *slot, struct dvl_local parts[3])
{
	const size_t count = 1 + below(3);

	for (size_t i = 0, at = 0; i < count; at += parts[i++].len)
		parts[i] = (struct dvl_local){ slot->bytes + at,
					       i + 1 < count ? below(slot->len - at + 1)
							     : slot->len - at,
					       below(2) ? region : NULL };
	return count;
}

static void remove_peer(int peer)
{
	peers[peer].session = ledger->clock++;
	self->removed[peer] = UINT64_MAX;
	require(!dvl_remove(ep, peers[peer].number), "cannot remove rank %d", peer);
	self->removed[peer] = ++ledger->clock;
	peers[peer].inserted = false;
}

/* A peer is given up only for a reason. */
static void expect_cause(int peer, uint64_t session, int status)
{
	const struct rank *other = &ledger->ranks[peer];

	if (status == -ECANCELED || (status == -ETIMEDOUT && getenv("LINK_RAIL_FAULTS")))
		return;
	/* After a removal nothing finds out why a write got no answer. */
	if (status == -ETIMEDOUT && other->state >= CLOSING && self->removed[peer] > session)
		return;
	require(status == -ECONNRESET || status == -EHOSTUNREACH, "status %d with rank %d", status,
		peer);
	require(other->state >= CLOSING || was_removed(ledger, me, peer, session) ||
			(self->flags & other->flags & DVL_NO_NIC &&
			 (self->in_own_namespace || other->in_own_namespace)),
		"rank %d was given up with %d for no reason", peer, status);
}

/* Inserts it if need be. Returns -1 if it cannot be reached. */
static int choose_peer(void)
{
	const int peer = below(ledger->rank_count);
	const struct rank *other = &ledger->ranks[peer];
	int err;

	if (peer == me || other->state == STARTING || (other->state >= CLOSING && below(20)))
		return -1;
	if (peers[peer].inserted)
		return peer;
	err = dvl_insert(ep, &other->address, &peers[peer].number);
	if (err)
		expect_cause(peer, UINT64_MAX, err);
	peers[peer].inserted = !err;
	return err ? -1 : peer;
}

static void started(struct slot *slot, enum use use, int err)
{
	struct dvl_info info = { .size = sizeof(info) };

	slot->session = peers[slot->peer].session;
	if (!err) {
		slot->use = use;
		dvl_query(ep, peers[slot->peer].number, &info);
		ledger->deeds[info.transports & DVL_OVER_SHM ? DID_USE_SHM : DID_USE_NIC]++;
		return;
	}
	if (slot->entry)
		slot->entry->status = err;
	release(slot, slot->len);
	expect_cause(slot->peer, slot->session, err);
	remove_peer(slot->peer);
}

static void add_entry(struct slot *slot)
{
	slot->seed = ledger->entry_count++;
	require(slot->seed < MOST_ENTRIES, "the ledger is full");
	slot->entry = &ledger->entries[slot->seed];
	*slot->entry = (struct entry){ .from = me,
				       .to = slot->peer,
				       .len = slot->len,
				       .session = peers[slot->peer].session,
				       .status = UNDER_WAY };
	slot->entry->written = true;
}

static void start_send(void)
{
	static const uint32_t kinds[] = { 0, 0, DVL_DELIVERED, DVL_ARRIVED,
					  DVL_INJECT | DVL_QUIET };
	struct dvl_options options = { .flags = kinds[below(5)] | DVL_DATA, .data = me };
	struct slot *slot = &sends[below(SLOTS)];
	struct dvl_local parts[3];
	void *context = slot;
	size_t count;

	if (slot->use || (slot->peer = choose_peer()) < 0)
		return;
	slot->len = random_length(LONGEST);
	add_entry(slot);
	fill(slot->bytes, slot->len, slot->seed);
	if (options.flags & DVL_INJECT) {
		slot->entry->injected = true;
		context = slot->entry;
	}
	count = cut(slot, parts);
	options.region = parts->region;
	started(slot, SENDING,
		count == 1 ? dvl_send(ep, peers[slot->peer].number, slot->bytes, slot->len,
				      slot->seed, context, &options)
			   : dvl_sendv(ep, peers[slot->peer].number, parts, count, slot->seed,
				       context, &options));
	if (options.flags & DVL_INJECT)
		release(slot, slot->len);
}

static void post_receive(struct slot *slot)
{
	const struct dvl_options any_tag = { .ignore = UINT64_MAX };
	struct dvl_completion found;
	struct dvl_message *claimed;
	struct dvl_local parts[3];
	size_t count;
	int err;

	if (slot->use)
		return;
	expect_untouched(slot);
	slot->len = below(20) ? LONGEST : random_length(CELL_SIZE);
	slot->posted = receives_posted++;
	slot->use = RECEIVING;
	count = cut(slot, parts);
	if (!below(4) && !dvl_probe(ep, DVL_ANY_PEER, 0, &found, &claimed, &any_tag))
		err = dvl_recvv_claimed(ep, claimed, parts, count, slot, NULL);
	else if (count == 1)
		err = dvl_recv(ep, DVL_ANY_PEER, slot->bytes, slot->len, 0, slot, &any_tag);
	else
		err = dvl_recvv(ep, DVL_ANY_PEER, parts, count, 0, slot, &any_tag);
	require(!err, "a receive was refused with %d", err);
}

static void start_transfer(bool put)
{
	const int peer = choose_peer(), cell = below(CELLS);
	struct slot *slot = peer < 0 ? NULL : &cells[peer][cell];
	struct dvl_options options = { .flags = put && below(2) ? DVL_DELIVERED : 0 };
	struct dvl_local parts[3];
	struct dvl_remote remote;
	struct dvl_transfer transfer = { parts, 0, &remote, 1 };

	if (slot && slot->use == AWAITING_SIGNAL && slot->entry->arrivals)
		release(slot, slot->len);
	if (!slot || slot->use)
		return;
	expect_untouched(slot);
	*slot = (struct slot){ .bytes = slot->bytes,
			       .target = ledger->ranks[peer].cells[me][cell],
			       .len = random_length(CELL_SIZE),
			       .seed = test_random(&random_state),
			       .peer = peer };
	if (put && below(2)) {
		add_entry(slot);
		slot->entry->is_put = true;
		slot->entry->cell = cell;
		options.flags |= DVL_SIGNAL;
		options.signal = slot->seed;
	}
	fill(put ? slot->bytes : slot->target, slot->len, slot->seed);
	transfer.local_count = cut(slot, parts);
	remote =
		(struct dvl_remote){ (uintptr_t)slot->target, slot->len, &ledger->ranks[peer].key };
	started(slot, put ? PUTTING : GETTING,
		(put ? dvl_put : dvl_get)(ep, peers[peer].number, &transfer, slot, &options));
}

static void take_message(struct slot *slot, const struct dvl_completion *done)
{
	struct entry *entry = &ledger->entries[done->tag % MOST_ENTRIES];

	if (done->status && done->status != -EMSGSIZE) {
		require(done->status == -ECANCELED || done->status == -ECONNRESET,
			"a receive ended with %d", done->status);
		release(slot, done->sent_len < slot->len ? done->sent_len : slot->len);
		return;
	}
	require(entry->to == me && entry->from == done->data && entry->len == done->sent_len &&
			done->len == (done->status ? slot->len : entry->len),
		"message %zu is not as it was sent", (size_t)done->tag);
	require(is_filled(slot->bytes, done->len, done->tag), "message %zu has wrong bytes",
		(size_t)done->tag);
	require(!entry->arrivals++, "message %zu came twice", (size_t)done->tag);
	entry->receive = slot->posted;
	release(slot, done->len);
}

/* Its initiator spoils the bytes only after it has noted a failure. */
static void take_signal(const struct dvl_completion *done)
{
	struct entry *entry = &ledger->entries[done->tag % MOST_ENTRIES];
	const bool whole = is_filled(self->cells[entry->from][entry->cell], entry->len, done->tag);

	require(entry->is_put && entry->to == me && entry->len == done->len, "a stray signal");
	require(whole || entry->status < 0, "signal %zu came before its data", (size_t)done->tag);
	require(!entry->arrivals++, "signal %zu came twice", (size_t)done->tag);
}

static void end_operation(struct slot *slot, int status)
{
	const bool moved = !status && slot->use != SENDING;

	if (status)
		expect_cause(slot->peer, slot->session, status);
	require(!moved || is_filled(slot->use == PUTTING ? slot->target : slot->bytes, slot->len,
				    slot->seed),
		"a put or get with rank %d completed with wrong bytes", slot->peer);
	ledger->deeds[slot->use == PUTTING ? DID_PUT : DID_GET] += moved;
	if (slot->entry)
		slot->entry->status = status;
	if (moved && slot->entry) {
		memset(slot->bytes, SPOILT, slot->len);
		slot->use = AWAITING_SIGNAL;
	} else if (status == -ETIMEDOUT) {
		slot->use = LOST;
	} else {
		release(slot, slot->len);
	}
}

/* Returns whether there were any. */
static bool take_completions(void)
{
	struct dvl_completion batch[8];
	const int count = dvl_poll(ep, batch, 1 + below(8));

	for (const struct dvl_completion *done = batch; done < batch + count; done++) {
		struct entry *injected = done->context;

		if (done->kind == DVL_SIGNALED) {
			take_signal(done);
		} else if (done->kind == DVL_RECEIVED) {
			take_message(done->context, done);
		} else if (injected >= ledger->entries &&
			   injected < ledger->entries + MOST_ENTRIES) {
			expect_cause(injected->to, injected->session, done->status);
			injected->status = done->status;
		} else {
			end_operation(done->context, done->status);
		}
	}
	return count;
}

/* The child outlives a parent that leaves soon, with copies of its files. */
static void fork_a_child(void)
{
	if (!fork()) {
		usleep(200000);
		_exit(0);
	}
	ledger->deeds[DID_FORK]++;
}

static void leave(bool politely)
{
	ledger->deeds[politely ? DID_CLOSE : DID_EXIT]++;
	self->state = politely ? CLOSING : KILLED;
	if (politely)
		dvl_close(ep);
	_exit(0);
}

static void do_something_rare(void)
{
	const uint32_t choice = below(40);
	const int peer = choose_peer();

	if (choice < 10 && peer >= 0) {
		const int err = dvl_flush(ep, peers[peer].number, 2);

		if (err && err != -ETIMEDOUT)
			expect_cause(peer, 0, err);
		ledger->deeds[DID_FLUSH] += !err;
	} else if (choice < 28) {
		ledger->deeds[DID_CANCEL] +=
			!dvl_cancel(ep, &(below(2) ? sends : receives)[below(SLOTS)]);
	} else if (choice < 31) {
		fork_a_child();
	} else if (!self->may_leave) {
		return;
	} else if (choice < 37 && peer >= 0) {
		remove_peer(peer);
		ledger->deeds[DID_REMOVE]++;
	} else if (choice == 37) {
		self->in_own_namespace = true;
		ledger->deeds[DID_UNSHARE] += !unshare(CLONE_NEWUSER);
	} else if (choice > 37 && ledger->rank_count < MOST_RANKS - MOST_AT_ONCE) {
		leave(choice == 38);
	}
}

static void open_endpoint(void)
{
	const size_t size = 2 * SLOTS * LONGEST + sizeof(self->cells);
	const struct dvl_attr attr = {
		.size = sizeof(attr), .flags = self->flags, .probe_ms = 50, .timeout_ms = 400
	};
	uint8_t *bytes = malloc(size);
	struct dvl_region *window;

	require(bytes && !dvl_open(&ep, &attr) &&
			!dvl_register(ep, bytes, size, DVL_ALLOW_GET, &region) &&
			!dvl_register(ep, self->cells, sizeof(self->cells),
				      DVL_ALLOW_PUT | DVL_ALLOW_GET, &window),
		"cannot start");
	for (int i = 0; i < SLOTS; i++, bytes += 2 * LONGEST) {
		sends[i].bytes = bytes;
		receives[i].bytes = bytes + LONGEST;
	}
	for (int i = 0; i < MOST_RANKS * CELLS; i++, bytes += CELL_SIZE)
		cells[i / CELLS][i % CELLS].bytes = bytes;
	dvl_get_address(ep, &self->address);
	dvl_get_key(window, &self->key);
}

static bool has_operations(void)
{
	for (int i = 0; i < SLOTS; i++)
		if (sends[i].use)
			return true;
	for (int i = 0; i < MOST_RANKS * CELLS; i++)
		if (cells[i / CELLS][i % CELLS].use == PUTTING ||
		    cells[i / CELLS][i % CELLS].use == GETTING)
			return true;
	return dvl_flush(ep, DVL_ANY_PEER, 0) == -ETIMEDOUT;
}

static void wind_down(void)
{
	while (!ledger->over) {
		for (int i = 0; i < SLOTS; i++)
			post_receive(&receives[i]);
		if (take_completions())
			continue;
		if (self->state == RUNNING && !has_operations() && !take_completions())
			self->state = DRAINED;
		dvl_wait(ep, 5);
	}
	for (int i = 0; i < MOST_RANKS * CELLS; i++)
		if (cells[i / CELLS][i % CELLS].use == FREE)
			expect_untouched(&cells[i / CELLS][i % CELLS]);
}

void run_rank(struct ledger *shared, int number, uint64_t seed)
{
	enum rank_state starting = STARTING;

	ledger = shared;
	me = number;
	self = &ledger->ranks[me];
	random_state = seed;
	signal(SIGCHLD, SIG_IGN);
	open_endpoint();
	atomic_compare_exchange_strong(&self->state, &starting, RUNNING);
	for (; !ledger->winding_down; ledger->steps++) {
		const uint32_t choice = below(100);

		if (choice < 25)
			start_send();
		else if (choice < 55)
			post_receive(&receives[below(SLOTS)]);
		else if (choice < 67)
			start_transfer(choice < 63);
		else if (choice < 69)
			do_something_rare();
		else if (!take_completions() && choice < 80)
			dvl_wait(ep, 1);
	}
	wind_down();
	dvl_close(ep);
	_exit(0);
}
