/* SPDX-License-Identifier: BSD-2-Clause */
/* Depths, batches, laps and unsignalled requests. `dverbs check` covers each operation's bytes. */
#include "pair.h"

#include <stdlib.h>

#include <support/random.h>

enum {
	SLOT = 256,
	TARGETS = REGION / 2
};

static void drain(struct dv_cq *cq, uint32_t count)
{
	uint64_t seen = 0;

	for (uint32_t i = 0; i < count; i++) {
		const struct dv_completion done = wait_for(cq);

		ck_assert_uint_eq(done.status, 0);
		ck_assert_uint_lt(done.id, count);
		seen |= UINT64_C(1) << done.id;
	}
	ck_assert_uint_eq(seen, (UINT64_C(1) << count) - 1);
}

START_TEST(a_message_passes_both_ways)
{
	open_pair(usual_attr(_i));
	expect_message_passes(&sender, &sender.queues.cq, &target, &target.queues.cq);
	expect_message_passes(&target, &target.queues.cq, &sender, &sender.queues.cq);
}
END_TEST

/* Under --strict the simulator fails the run if a batch passes the device's limit. */
START_TEST(a_whole_queue_is_staged_before_one_ring)
{
	uint32_t staged = 0;

	open_pair(usual_attr(_i));
	ck_assert_uint_ge(limits.send_depth, DEPTH);
	for (int lap = 0; lap < 5; lap++, staged = 0) {
		test_fill(bytes_at(0), SLOT, lap);
		while (!dv_sq_write(&sender.queues.sq, &sender.peer, local_at(0, SLOT),
				    remote_at(TARGETS + staged * SLOT), staged, 0))
			ck_assert_uint_lt(staged++, 4 * DEPTH - 1);
		ck_assert_uint_ge(staged, DEPTH);
		ck_assert_int_eq(dv_sq_send(&sender.queues.sq, &sender.peer, local_at(0, 8), 0, 0),
				 -EAGAIN);
		dv_sq_ring(&sender.queues.sq);
		drain(&sender.queues.cq, staged);
		for (uint32_t i = 0; i < staged; i++)
			test_expect_filled(bytes_at(TARGETS + i * SLOT), SLOT, lap);
	}
}
END_TEST

/* They grow until they meet the ring's end, the batch limit and a full queue. */
START_TEST(bursts_write_and_read_back)
{
	open_pair(usual_attr(_i));
	for (uint32_t round = 0; round < 40; round++) {
		const bool writes = round % 2 == 0;
		uint32_t count = 0;
		struct dv_burst burst;

		if (writes)
			test_fill(bytes_at(0), 4 * DEPTH * SLOT, round);
		else
			memset(bytes_at(0), 0, 4 * DEPTH * SLOT);
		dv_burst_begin(&burst, &sender.queues.sq, &sender.peer);
		ck_assert_int_eq(dv_burst_read(&burst, local_at(0, UINT32_MAX), remote_at(0), 0, 0),
				 -EMSGSIZE);
		for (; count <= round / 2 * 3; count++) {
			const struct dv_buf local = local_at(count * SLOT, SLOT);
			const struct dv_remote remote = remote_at(TARGETS + count * SLOT);
			const int err = writes ? dv_burst_write(&burst, local, remote, count, 0)
					       : dv_burst_read(&burst, local, remote, count, 0);

			ck_assert(!err || (err == -EAGAIN && count >= DEPTH));
			if (err)
				break;
		}
		dv_burst_ring(&burst);
		drain(&sender.queues.cq, count);
		test_expect_filled(bytes_at(writes ? TARGETS : 0), count * SLOT, round & ~1u);
	}
}
END_TEST

/* Every third write is empty. */
static void write_batch(uint32_t count, bool as_burst)
{
	struct dv_sq *sq = &sender.queues.sq;
	struct dv_burst burst;

	dv_burst_begin(&burst, sq, &sender.peer);
	for (uint32_t i = 0; i < count; i++) {
		const struct dv_buf from = local_at(i * SLOT, i % 3 == 2 ? 0 : SLOT);
		const struct dv_remote to = remote_at(TARGETS + i * SLOT);

		EXPECT_OK(as_burst ? dv_burst_write(&burst, from, to, i, 0)
				   : dv_sq_write(sq, &sender.peer, from, to, i, 0));
	}
	if (as_burst)
		dv_burst_ring(&burst);
	else
		dv_sq_ring(sq);
}

/* So the ring ends before the first, the second and each later request of a batch. */
START_TEST(batches_of_every_size_start_anywhere_in_the_ring)
{
	open_pair(usual_attr(_i & 1));
	for (uint32_t round = 0; round < 8 * DEPTH; round++) {
		const uint32_t count = 1 + round % 7 + round / 7 % 2 * (DEPTH - 7);

		test_fill(bytes_at(0), count * SLOT, round);
		memset(bytes_at(TARGETS), 0, count * SLOT);
		write_batch(count, _i & 2);
		drain(&sender.queues.cq, count);
		for (uint32_t i = 0; i < count; i++)
			ck_assert_int_eq(
				!memcmp(bytes_at(TARGETS + i * SLOT), bytes_at(i * SLOT), SLOT),
				i % 3 != 2);
	}
}
END_TEST

START_TEST(receives_fill_their_depth_and_no_more)
{
	struct dv_queues_attr attr = usual_attr(_i);

	attr.recv_depth = 5;
	open_pair(attr);
	ck_assert_uint_eq(limits.recv_depth, 5);
	for (int lap = 0; lap < 7; lap++) {
		for (uint32_t i = 0; i < 5; i++)
			EXPECT_OK(dv_rq_recv(&target.queues.rq, local_at(i * SLOT, SLOT), i));
		ck_assert_int_eq(dv_rq_recv(&target.queues.rq, local_at(0, SLOT), 5), -EAGAIN);
		dv_rq_ring(&target.queues.rq);
		for (uint32_t i = 0; i < 5; i++)
			EXPECT_OK(dv_sq_send(&sender.queues.sq, &sender.peer, local_at(TARGETS, 8),
					     i, DV_INLINE));
		dv_sq_ring(&sender.queues.sq);
		drain(&sender.queues.cq, 5);
		drain(&target.queues.cq, 5);
	}
}
END_TEST

START_TEST(a_datagram_names_its_sender)
{
	struct ibv_port_attr port;
	struct dv_completion done;

	open_pair(usual_attr(DV_DATAGRAM));
	EXPECT_OK(ibv_query_port(context, 1, &port));
	EXPECT_OK(dv_rq_recv(&target.queues.rq, local_at(0, SLOT), 1));
	dv_rq_ring(&target.queues.rq);
	EXPECT_OK(dv_sq_send(&sender.queues.sq, &sender.peer, local_at(TARGETS, 8), 2, 0));
	dv_sq_ring(&sender.queues.sq);
	done = expect_success(&target.queues.cq, DV_RECEIVED, 1);
	ck_assert_uint_eq(done.flags, 0);
	ck_assert_uint_eq(done.src_qpn, sender.queues.address.qpn);
	if (port.link_layer == IBV_LINK_LAYER_INFINIBAND)
		ck_assert_uint_eq(done.src, port.lid);
}
END_TEST

START_TEST(empty_buffers_carry_an_immediate)
{
	struct dv_completion done;

	open_pair(usual_attr(_i));
	EXPECT_OK(dv_rq_recv(&target.queues.rq, local_at(0, 0), 1));
	dv_rq_ring(&target.queues.rq);
	EXPECT_OK(
		dv_sq_send_imm(&sender.queues.sq, &sender.peer, local_at(0, 0), 0xa1b2c3d4, 2, 0));
	dv_sq_ring(&sender.queues.sq);
	expect_success(&sender.queues.cq, DV_SENT, 2);
	done = expect_success(&target.queues.cq, DV_RECEIVED, 1);
	ck_assert_uint_eq(done.len, 0);
	ck_assert_uint_eq(done.flags, DV_HAS_IMM);
	ck_assert_uint_eq(done.imm, 0xa1b2c3d4);
}
END_TEST

/* EFA's length field has 16 bits, and mlx5 reads a length with bit 31 as inline data. */
START_TEST(a_receive_longer_than_the_format_still_works)
{
	static const uint32_t lengths[] = { 65536, 65537 };

	open_pair(usual_attr(DV_RELIABLE));
	test_fill(bytes_at(TARGETS), SLOT, 3);
	EXPECT_OK(dv_rq_recv(&target.queues.rq, local_at(0, lengths[_i]), 1));
	dv_rq_ring(&target.queues.rq);
	EXPECT_OK(dv_sq_send(&sender.queues.sq, &sender.peer, local_at(TARGETS, SLOT), 2, 0));
	dv_sq_ring(&sender.queues.sq);
	ck_assert_uint_eq(expect_success(&target.queues.cq, DV_RECEIVED, 1).len, SLOT);
	test_expect_filled(bytes_at(0), SLOT, 3);
}
END_TEST

START_TEST(a_receive_that_is_too_short_fails_with_its_id)
{
	struct dv_completion done;

	open_pair(usual_attr(_i));
	EXPECT_OK(dv_rq_recv(&target.queues.rq, local_at(0, 100), 77));
	dv_rq_ring(&target.queues.rq);
	test_fill(bytes_at(TARGETS), SLOT, 3);
	EXPECT_OK(dv_sq_send(&sender.queues.sq, &sender.peer, local_at(TARGETS, SLOT), 2, 0));
	dv_sq_ring(&sender.queues.sq);
	ck_assert_uint_eq(wait_for(&sender.queues.cq).status, IBV_WC_REM_INV_REQ_ERR);
	done = wait_for(&target.queues.cq);
	ck_assert(done.id == 77 && done.kind == DV_RECEIVED);
	ck_assert_uint_eq(done.status, IBV_WC_LOC_LEN_ERR);
	ck_assert_uint_eq(*bytes_at(100), 0);
}
END_TEST

START_TEST(a_poll_returns_no_more_than_it_was_asked)
{
	struct dv_completion done[4] = { [3].id = 99 };
	unsigned int turns = 0;

	open_pair(usual_attr(DV_RELIABLE));
	for (uint32_t i = 0; i < 12; i++)
		EXPECT_OK(dv_sq_write(&sender.queues.sq, &sender.peer, local_at(0, 8),
				      remote_at(TARGETS), i, 0));
	dv_sq_ring(&sender.queues.sq);
	for (int total = 0; total < 12; test_pause(&turns, "completions")) {
		const int count = dv_cq_poll(&sender.queues.cq, done, 3);

		ck_assert(count >= 0 && count <= 3);
		total += count;
	}
	ck_assert_uint_eq(done[3].id, 99);
	ck_assert_int_eq(dv_cq_poll(&sender.queues.cq, done, 3), 0);
}
END_TEST

START_TEST(unsignalled_requests_drain_and_report_nothing)
{
	struct dv_completion done;
	unsigned int turns = 0;

	open_pair(usual_attr(_i));
	test_fill(bytes_at(0), SLOT, 5);
	for (uint32_t i = 0; i < 20 * DEPTH;) {
		const int err = dv_sq_write(&sender.queues.sq, &sender.peer, local_at(0, SLOT),
					    remote_at(TARGETS + i * SLOT), i, DV_UNSIGNALED);

		ck_assert(!err || err == -EAGAIN);
		dv_sq_ring(&sender.queues.sq);
		ck_assert_int_eq(dv_cq_poll(&sender.queues.cq, &done, 1), 0);
		if (err)
			test_pause(&turns, "room");
		i += !err;
	}
	while (dv_sq_read(&sender.queues.sq, &sender.peer, local_at(SLOT, 8), remote_at(0), 777,
			  0)) {
		ck_assert_int_eq(dv_cq_poll(&sender.queues.cq, &done, 1), 0);
		test_pause(&turns, "room");
	}
	dv_sq_ring(&sender.queues.sq);
	expect_success(&sender.queues.cq, DV_SENT, 777);
	test_expect_filled(bytes_at(TARGETS + 18 * DEPTH * SLOT), SLOT, 5);
}
END_TEST

/* Each position is tried, since a forced completion falls on some of them. */
START_TEST(a_failed_unsignalled_request_reports_its_id)
{
	struct dv_remote wrong = remote_at(0);
	struct dv_completion done;

	open_pair(usual_attr(DV_RELIABLE));
	wrong.rkey ^= 0x777700;
	for (int i = 0; i < _i; i++)
		EXPECT_OK(dv_sq_write(&sender.queues.sq, &sender.peer, local_at(0, 8),
				      remote_at(TARGETS), i, DV_UNSIGNALED));
	EXPECT_OK(dv_sq_write(&sender.queues.sq, &sender.peer, local_at(0, 8), wrong, 4242,
			      DV_UNSIGNALED));
	dv_sq_ring(&sender.queues.sq);
	done = wait_for(&sender.queues.cq);
	ck_assert_uint_eq(done.id, 4242);
	ck_assert_uint_eq(done.status, IBV_WC_REM_ACCESS_ERR);
	ck_assert(strstr(dv_explain(device.nic, done.status, done.vendor), "rkey"));
}
END_TEST

struct stream {
	uint64_t seed;
	uint32_t sent, completed, received;
	bool busy[DEPTH]; /* by source slot */
	uint8_t *arrived; /* by message */
};

static uint32_t length_of(uint32_t message)
{
	return message * 2654435761u % (limits.max_inline_send + 1);
}

static void send_some(struct stream *stream, uint32_t total)
{
	for (int burst = test_random(&stream->seed) % DEPTH; burst && stream->sent < total;
	     burst--) {
		const uint32_t message = stream->sent, slot = message % DEPTH;

		if (stream->busy[slot])
			break;
		test_fill(bytes_at(slot * SLOT), length_of(message), message);
		if (dv_sq_send_imm(&sender.queues.sq, &sender.peer,
				   local_at(slot * SLOT, length_of(message)), message, message,
				   test_random(&stream->seed) % 4 ? DV_INLINE : 0))
			break;
		stream->busy[slot] = true;
		stream->sent++;
	}
	if (test_random(&stream->seed) % 2)
		dv_sq_ring_blueflame(&sender.queues.sq);
	else
		dv_sq_ring(&sender.queues.sq);
}

static int take_completions(struct stream *stream)
{
	struct dv_completion done[DEPTH];
	const int sends = dv_cq_poll(&sender.queues.cq, done, DEPTH);
	int receives;

	for (int i = 0; i < sends; i++, stream->completed++) {
		if (done[i].status || !stream->busy[done[i].id % DEPTH])
			ck_abort_msg("send %lu has status %u", done[i].id, done[i].status);
		stream->busy[done[i].id % DEPTH] = false;
	}
	receives = dv_cq_poll(&target.queues.cq, done, DEPTH);
	for (int i = 0; i < receives; i++, stream->received++) {
		const uint32_t message = done[i].imm;

		if (done[i].status || message >= stream->sent || stream->arrived[message]++ ||
		    done[i].len != length_of(message))
			ck_abort_msg("message %u is wrong, or came twice", message);
		test_expect_filled(bytes_at(done[i].id), done[i].len, message);
		EXPECT_OK(dv_rq_recv(&target.queues.rq, local_at(done[i].id, SLOT), done[i].id));
	}
	dv_rq_ring(&target.queues.rq);
	return sends + receives;
}

/* WQEs of every size meet the end of the ring at every position. */
static void stream_messages(enum dv_transport transport, uint32_t total)
{
	struct dv_queues_attr attr = usual_attr(transport);
	struct stream stream = { .seed = 1, .arrived = calloc(total, 1) };
	unsigned int turns = 0;

	attr.flags = DV_CREATE_BLUEFLAME;
	attr.max_inline = device.max_inline_send;
	attr.recv_depth = 8 * DEPTH;
	open_pair(attr);
	ck_assert_uint_le(limits.max_inline_send, SLOT);
	for (uint32_t at = TARGETS; !dv_rq_recv(&target.queues.rq, local_at(at, SLOT), at);)
		at += SLOT;
	while (stream.completed < total || stream.received < total) {
		send_some(&stream, total);
		if (take_completions(&stream))
			turns = 0;
		else
			test_pause(&turns, "the stream");
	}
	free(stream.arrived);
}

START_TEST(messages_of_every_size_survive_many_laps)
{
	stream_messages(_i, 1500);
}
END_TEST

START_TEST(counters_wrap_at_16_bits)
{
	stream_messages(DV_RELIABLE, 70000);
}
END_TEST

void add_traffic_cases(Suite *suite)
{
	TCase *tcase = add_case(suite, "traffic");

	tcase_add_loop_test(tcase, a_message_passes_both_ways, 0, TRANSPORTS);
	tcase_add_loop_test(tcase, a_whole_queue_is_staged_before_one_ring, 0, RELIABLE_TRANSPORTS);
	tcase_add_loop_test(tcase, bursts_write_and_read_back, 0, RELIABLE_TRANSPORTS);
	tcase_add_loop_test(tcase, batches_of_every_size_start_anywhere_in_the_ring, 0, 4);
	tcase_add_loop_test(tcase, receives_fill_their_depth_and_no_more, 0, TRANSPORTS);
	tcase_add_test(tcase, a_datagram_names_its_sender);
	tcase_add_loop_test(tcase, empty_buffers_carry_an_immediate, 0, RELIABLE_TRANSPORTS);
	tcase_add_loop_test(tcase, a_receive_longer_than_the_format_still_works, 0, 2);
	tcase_add_loop_test(tcase, a_receive_that_is_too_short_fails_with_its_id, 0,
			    RELIABLE_TRANSPORTS);
	tcase_add_test(tcase, a_poll_returns_no_more_than_it_was_asked);
	tcase_add_loop_test(tcase, unsignalled_requests_drain_and_report_nothing, 0,
			    RELIABLE_TRANSPORTS);
	tcase_add_loop_test(tcase, a_failed_unsignalled_request_reports_its_id, 0, 5);
	tcase_add_loop_test(tcase, messages_of_every_size_survive_many_laps, 0,
			    RELIABLE_TRANSPORTS);
	tcase = add_case(suite, "wrap");
	tcase_set_tags(tcase, "long");
	tcase_add_test(tcase, counters_wrap_at_16_bits);
}
