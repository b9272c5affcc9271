/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Seeded random requests of several queues that share one CQ, each with itself as the peer. Polls
 * of any size then meet sends, receives and hidden completions in any order.
 */
#include "pair.h"

#include <support/random.h>

enum {
	QUEUES = 3,
	REQUESTS = 1200,
	SLOT = 64,
	/* Each request has a slot in both areas, and each receive one in the last. */
	SOURCES = 0,
	TARGETS = REQUESTS * SLOT,
	RECEIVES = 2 * REQUESTS * SLOT,
	MOST_POLLED = 20,
};

enum shape {
	SEND,
	WRITE,
	WRITE_WITH_IMM,
	READ,
	SHAPES
};

struct request {
	enum shape shape;
	uint32_t qpn, len;
	bool completes, arrives; /* what is still to be polled */
};

static struct end queue[QUEUES];
static struct request request[REQUESTS];
static uint32_t staged, awaited;
static uint64_t seed;

static uint32_t below(uint32_t bound)
{
	return test_random(&seed) % bound;
}

static void post_receive(uint64_t slot)
{
	struct dv_rq *rq = &queue[slot / DEPTH].queues.rq;

	EXPECT_OK(dv_rq_recv(rq, local_at(RECEIVES + slot * SLOT, SLOT), slot));
	dv_rq_ring(rq);
}

static void open_queues(enum dv_transport transport)
{
	struct dv_queues_attr attr = usual_attr(transport);

	for (int i = 0; i < QUEUES; i++) {
		attr.cq_extra = i ? 0 : (QUEUES - 1) * 2 * DEPTH;
		attr.shared_cq = i ? &queue[0].queues.cq : NULL;
		EXPECT_OK(dv_queues_create(&queue[i].queues, pd, &attr));
		EXPECT_OK(dv_peer_open(&queue[i].peer, &queue[i].queues, &queue[i].queues.address));
	}
	for (uint64_t slot = 0; slot < QUEUES * DEPTH; slot++)
		post_receive(slot);
}

static int stage(struct end *end, uint32_t id, uint32_t flags)
{
	const struct dv_buf source = local_at(SOURCES + id * SLOT, request[id].len);
	const struct dv_remote to = remote_at(TARGETS + id * SLOT);
	struct dv_sq *sq = &end->queues.sq;

	switch (request[id].shape) {
	case SEND:
		return dv_sq_send_imm(sq, &end->peer, source, id, id,
				      flags | (source.len <= INLINE_BYTES ? DV_INLINE : 0));
	case WRITE:
		return dv_sq_write(sq, &end->peer, source, to, id, flags);
	case WRITE_WITH_IMM:
		return dv_sq_write_imm(sq, &end->peer, source, to, id, id, flags);
	default:
		return dv_sq_read(sq, &end->peer, local_at(TARGETS + id * SLOT, source.len),
				  remote_at(SOURCES + id * SLOT), id, flags);
	}
}

static void stage_some(struct end *end)
{
	for (uint32_t count = below(DEPTH); count && staged < REQUESTS; count--) {
		const enum shape shape = below(SHAPES);
		const bool arrives = shape == SEND || shape == WRITE_WITH_IMM;
		const bool completes = !arrives || below(2);
		int err;

		request[staged] = (struct request){ shape, end->queues.address.qpn, 1 + below(SLOT),
						    completes, arrives };
		test_fill(bytes_at(SOURCES + staged * SLOT), SLOT, staged);
		err = stage(end, staged, completes ? 0 : DV_UNSIGNALED);
		if (err == -EAGAIN)
			break;
		EXPECT_OK(err);
		awaited += completes + arrives;
		staged++;
	}
	dv_sq_ring(&end->queues.sq);
}

static void check_completion(const struct dv_completion *done)
{
	const bool sent = done->kind == DV_SENT;
	const uint64_t id = sent ? done->id : done->imm;
	struct request *asked;

	ck_assert_msg(!done->status && id < staged, "status %u, request %lu", done->status, id);
	asked = &request[id];
	ck_assert_msg(sent ? asked->completes : asked->arrives, "request %lu came unasked", id);
	*(sent ? &asked->completes : &asked->arrives) = false;
	awaited--;
	if (asked->shape != SEND)
		test_expect_filled(bytes_at(TARGETS + id * SLOT), asked->len, id);
	if (sent)
		return;
	ck_assert(done->qpn == asked->qpn && done->len == asked->len && done->flags == DV_HAS_IMM);
	ck_assert_uint_eq(done->kind, asked->shape == SEND ? DV_RECEIVED : DV_WRITTEN);
	if (asked->shape == SEND)
		test_expect_filled(bytes_at(RECEIVES + done->id * SLOT), asked->len, id);
	post_receive(done->id);
}

START_TEST(every_completion_comes_once_with_its_bytes)
{
	struct dv_completion done[MOST_POLLED];
	unsigned int turns = 0;

	seed = 1 + _i;
	staged = awaited = 0;
	open_queues(_i);
	while (staged < REQUESTS || awaited) {
		const int max = 1 + below(MOST_POLLED);
		int count;

		if (!below(2))
			stage_some(&queue[below(QUEUES)]);
		count = dv_cq_poll(&queue[0].queues.cq, done, max);
		ck_assert(count >= 0 && count <= max);
		for (int i = 0; i < count; i++)
			check_completion(&done[i]);
		if (count)
			turns = 0;
		else
			test_pause(&turns, "completions");
	}
	for (int i = QUEUES - 1; i >= 0; i--)
		close_end(&queue[i]);
}
END_TEST

void add_mixed_cases(Suite *suite)
{
	tcase_add_loop_test(add_case(suite, "mixed"), every_completion_comes_once_with_its_bytes, 0,
			    RELIABLE_TRANSPORTS);
}
