/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The traffic of a conformance pass. The two sides take turns as initiator and target, and both
 * derive the same requests, so each knows every byte and completion to expect.
 */
#include "side.h"

#include <stdio.h>
#include <sys/param.h>
#include <time.h>

enum {
	ROUNDS = 24, /* several laps of every ring */
	SPINS_BEFORE_NAP = 200,
	GUARD = 64, /* bytes on each side of a buffer that must stay as they were */
	LONGEST = REGION_BYTES / DEPTH - 4 * GUARD,
	UNTOUCHED = 0xa5,
};

static const struct trial {
	const char *name;
	enum action action;
	uint32_t needs;
	bool has_imm, inlined, sleeps;
} trials[] = {
	{ "send", .action = SEND },
	{ "send+imm", .action = SEND, .has_imm = true },
	{ "inline", .action = SEND, .inlined = true },
	{ "sleep", .action = SEND, .sleeps = true },
	{ "write", WRITE, .needs = DV_CAN_WRITE },
	{ "write+imm", WRITE, DV_CAN_WRITE, .has_imm = true },
	{ "write+inline", WRITE, DV_CAN_WRITE, .inlined = true },
	{ "read", READ, .needs = DV_CAN_READ },
	{ "fetch-add", FETCH_ADD, .needs = DV_CAN_ATOMIC },
	{ "cmp-swap", CMP_SWAP, .needs = DV_CAN_ATOMIC },
};

struct round {
	struct side *side;
	const struct trial *trial;
	uint32_t number, count;
	struct request request[DEPTH];
	uint64_t checked;
};

static bool is_atomic(const struct trial *trial)
{
	return trial->action >= FETCH_ADD;
}

static uint32_t longest(const struct dv_limits *limits, const struct trial *trial)
{
	if (trial->action == SEND)
		return MIN(trial->inlined ? limits->max_inline_send : limits->max_send, LONGEST);
	return MIN(trial->inlined ? limits->max_inline_write : limits->max_rdma, LONGEST);
}

/* Both ends of the range come first; after that, short lengths as often as long ones. */
static uint32_t length_of(const struct round *round, uint32_t index)
{
	const uint32_t most = longest(&round->side->limits, round->trial);
	const uint32_t mixed = (round->number * DEPTH + index) * 2654435761u;

	if (is_atomic(round->trial))
		return sizeof(uint64_t);
	if (round->number < 2)
		return round->number ? most : round->trial->action != SEND;
	return 1 + (mixed >> 8) % MAX(most >> mixed % 13, MIN(most, INLINE_BYTES));
}

static uint8_t *buffer_of(const struct round *round, uint32_t index)
{
	return round->side->region + (size_t)index * (REGION_BYTES / DEPTH) + GUARD +
	       (is_atomic(round->trial) ? 0 : index % 8);
}

static uint8_t pattern(const struct round *round, uint32_t index, uint32_t at)
{
	return ((at + 1) * 2246822519u + (round->number * DEPTH + index) * 3266489917u) >> 24;
}

static void fill(const struct round *round, uint32_t index, uint8_t *to, uint32_t len)
{
	for (uint32_t at = 0; at < len; at++)
		to[at] = pattern(round, index, at);
}

static uint64_t first_word(const struct round *round, uint32_t index)
{
	uint64_t word;

	fill(round, index, (uint8_t *)&word, sizeof(word));
	return word;
}

static void plan(struct round *round)
{
	const struct side *side = round->side;

	round->count = round->number % 3 == 2 ? 1 + round->number * 7 % DEPTH : 1;
	round->count = round->number == ROUNDS - 1 ? DEPTH : round->count;
	for (uint32_t i = 0; i < round->count; i++) {
		uint8_t *buffer = buffer_of(round, i);

		round->request[i] = (struct request){
			.action = round->trial->action,
			.has_imm = round->trial->has_imm,
			.inlined = round->trial->inlined,
			.imm = 0x01020300 | i,
			.local = { (uintptr_t)buffer, length_of(round, i), side->device.mr->lkey },
			.remote = { side->partner_region.addr + (buffer - side->region),
				    side->partner_region.rkey },
			.operand = 0x0102030405060708 + i,
			.compare = first_word(round, i),
			.id = UINT64_C(0xfeed) << 48 | i,
		};
	}
}

static struct dv_completion next_completion(const struct round *round)
{
	struct side *side = round->side;
	const time_t deadline = time(NULL) + PATIENCE_S;
	struct dv_completion done;

	for (int spins = 0;
	     !(round->trial->sleeps ? side->api->sleep_and_poll(side, &done, PATIENCE_S * 1000)
				    : side->api->poll(side, &done));
	     spins++) {
		if (time(NULL) > deadline)
			fail("%s: no completion in %d s", round->trial->name, PATIENCE_S);
		if (spins > SPINS_BEFORE_NAP)
			nap(side);
	}
	return done;
}

/* Takes one completion of @kind for each request, in any order, and files them by index. */
static void complete(const struct round *round, enum dv_completion_kind kind,
		     struct dv_completion *by_index)
{
	bool seen[DEPTH] = { false };

	for (uint32_t i = 0; i < round->count; i++) {
		const struct dv_completion done = next_completion(round);
		const uint64_t index = done.id - round->request[0].id;

		if (done.status)
			fail("%s: status %u, vendor code %u. %s", round->trial->name, done.status,
			     done.vendor,
			     dv_explain(round->side->limits.nic, done.status, done.vendor));
		if (index >= round->count || seen[index] || done.kind != kind)
			fail("%s: a completion of kind %u has the unexpected id %#lx",
			     round->trial->name, done.kind, done.id);
		seen[index] = true;
		by_index[index] = done;
	}
}

static bool holds(const struct round *round, uint32_t index, const uint8_t *bytes, uint32_t len)
{
	for (uint32_t at = 0; at < len; at++)
		if (bytes[at] != pattern(round, index, at))
			return false;
	return true;
}

static void check_guards(struct round *round, const uint8_t *start, uint32_t len)
{
	for (uint32_t i = 0; i < GUARD; i++)
		if ((start - GUARD)[i] != UNTOUCHED || start[len + i] != UNTOUCHED)
			fail("%s: bytes beside a buffer of %u were changed", round->trial->name,
			     len);
	round->checked += len;
}

static void check_buffer(struct round *round, uint32_t index)
{
	const uint32_t len = round->request[index].local.len;

	if (!holds(round, index, buffer_of(round, index), len))
		fail("%s: wrong bytes in a transfer of %u", round->trial->name, len);
	check_guards(round, buffer_of(round, index), len);
}

/* A message may land in any receive, so it is known by its bytes, length and immediate. */
static void check_message(struct round *round, const struct dv_completion *done, bool *claimed)
{
	const uint32_t prefix = round->side->limits.recv_prefix;
	const uint8_t *start = buffer_of(round, done->id - round->request[0].id);
	const bool sent = round->trial->action == SEND;

	for (uint32_t i = 0; i < round->count; i++) {
		const struct request *request = &round->request[i];

		if (claimed[i] || done->len != prefix + request->local.len ||
		    !!(done->flags & DV_HAS_IMM) != request->has_imm ||
		    (request->has_imm && done->imm != request->imm) ||
		    (sent && !holds(round, i, start + prefix, request->local.len)))
			continue;
		claimed[i] = true;
		if (sent)
			check_guards(round, start, done->len);
		return;
	}
	fail("%s: a message of %u bytes with immediate %#x is none that was sent",
	     round->trial->name, done->len, done->imm);
}

static void check_word(struct round *round, uint32_t index)
{
	const struct request *request = &round->request[index];
	const uint64_t expected =
		request->operand + (request->action == FETCH_ADD ? first_word(round, index) : 0);
	uint64_t word;

	memcpy(&word, buffer_of(round, index), sizeof(word));
	if (word != expected)
		fail("%s: the word is %#lx, not %#lx", round->trial->name, word, expected);
	check_guards(round, buffer_of(round, index), sizeof(word));
}

static void meet(struct side *side)
{
	trade(side, &(char){ 0 }, &(char){ 0 }, 1);
}

static void set_buffers(const struct round *round, bool source)
{
	const uint32_t most = is_atomic(round->trial) ? sizeof(uint64_t)
						      : longest(&round->side->limits, round->trial);

	for (uint32_t i = 0; i < round->count; i++) {
		memset(buffer_of(round, i) - GUARD, UNTOUCHED, most + 3 * GUARD);
		if (source)
			fill(round, i, buffer_of(round, i), round->request[i].local.len);
	}
}

static void initiate(struct round *round)
{
	const bool gives = round->trial->action <= WRITE;
	struct dv_completion done[DEPTH];

	set_buffers(round, gives);
	meet(round->side);
	round->side->api->post(round->side, round->request, round->count);
	complete(round, DV_SENT, done);
	meet(round->side);
	for (uint32_t i = 0; !gives && i < round->count; i++)
		check_buffer(round, i);
}

static void serve(struct round *round)
{
	const struct trial *trial = round->trial;
	const bool receives = trial->action == SEND || trial->has_imm;
	struct side *side = round->side;
	struct dv_completion done[DEPTH];
	bool claimed[DEPTH] = { false };

	set_buffers(round, trial->action > WRITE);
	for (uint32_t i = 0; receives && i < round->count; i++) {
		struct dv_buf buffer = round->request[i].local;

		buffer.len = side->limits.recv_prefix + longest(&side->limits, trial);
		side->api->receive(side, buffer, round->request[i].id);
	}
	meet(side);
	if (receives)
		complete(round, trial->action == SEND ? DV_RECEIVED : DV_WRITTEN, done);
	meet(side);
	for (uint32_t i = 0; i < round->count; i++) {
		if (receives)
			check_message(round, &done[i], claimed);
		if (trial->action == WRITE)
			check_buffer(round, i);
		if (is_atomic(trial))
			check_word(round, i);
	}
}

/* It comes last, since it leaves an mlx5 QP failed. */
static void read_with_bad_key(struct round *round)
{
	static const struct trial bad_key = { "bad-rkey", .action = READ };
	struct dv_completion done;

	round->trial = &bad_key;
	round->number = 0;
	plan(round);
	round->request[0].remote.rkey ^= 0x5a5a5a;
	round->side->api->post(round->side, round->request, 1);
	done = next_completion(round);
	/* Older stock providers for EFA know the device's code, but no status for it. */
	if (!provider_extension(round->side->device.context) &&
	    round->side->limits.nic == DV_NIC_EFA && done.vendor == DV_EFA_BAD_RKEY)
		done.status = IBV_WC_REM_ACCESS_ERR;
	if (done.status != IBV_WC_REM_ACCESS_ERR || done.id != round->request[0].id)
		fail("bad-rkey: status %u with id %#lx, not a remote access error", done.status,
		     done.id);
}

void run_trials(struct side *side, struct outcome *outcome)
{
	struct round round = { .side = side };
	FILE *list = fmemopen(outcome->trials, sizeof(outcome->trials), "w");

	for (size_t i = 0; i < sizeof(trials) / sizeof(*trials); i++) {
		round.trial = &trials[i];
		if (trials[i].needs & ~side->limits.caps || !longest(&side->limits, &trials[i]) ||
		    (trials[i].sleeps && !side->can_sleep))
			continue;
		for (uint32_t turn = 0; turn < 2 * ROUNDS; turn++) {
			round.number = turn / 2;
			plan(&round);
			if (turn % 2 == side->leads)
				initiate(&round);
			else
				serve(&round);
		}
		fprintf(list, " %s", trials[i].name);
	}
	if (side->limits.caps & DV_CAN_READ && side->leads) {
		read_with_bad_key(&round);
		fprintf(list, " %s", round.trial->name);
	}
	fclose(list);
	outcome->checked = round.checked;
}
