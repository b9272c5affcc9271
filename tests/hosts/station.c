/* SPDX-License-Identifier: BSD-2-Clause */
#include "station.h"

enum {
	BYTES = 4096,
	MESSAGE = 100,
};

struct station alice, bob;

int try_station(struct station *station, const char *device, struct dv_queues_attr attr)
{
	close_station(station);
	station->pd = test_alloc_pd(test_open_device(device));
	station->mr = test_register(station->pd, BYTES, TEST_ALL_ACCESS);
	attr.send_depth = attr.send_depth ?: 16;
	attr.recv_depth = attr.recv_depth ?: 16;
	attr.ack_timeout = 8;
	return dv_queues_create(&station->queues, station->pd, &attr);
}

void open_station(struct station *station, const char *device, struct dv_queues_attr attr)
{
	ck_assert_msg(!try_station(station, device, attr), "%s", dv_last_error());
}

void open_stations(const char *of_alice, const char *of_bob, struct dv_queues_attr attr)
{
	open_station(&alice, of_alice, attr);
	open_station(&bob, of_bob, attr);
	ck_assert_msg(!dv_peer_open(&alice.peer, &alice.queues, &bob.queues.address) &&
			      !dv_peer_open(&bob.peer, &bob.queues, &alice.queues.address),
		      "%s", dv_last_error());
}

void close_station(struct station *station)
{
	struct ibv_context *context = station->pd ? station->pd->context : NULL;

	if (!context)
		return;
	ck_assert_int_eq(dv_queues_destroy(&station->queues), 0);
	dv_peer_close(&station->peer);
	test_deregister(station->mr);
	/* This fails while an address handle is left. */
	ck_assert_int_eq(ibv_dealloc_pd(station->pd), 0);
	ibv_close_device(context);
	station->pd = NULL;
}

void close_stations(void)
{
	close_station(&alice);
	close_station(&bob);
}

struct dv_buf buffer_of(const struct station *station, uint32_t len)
{
	return (struct dv_buf){ (uintptr_t)station->mr->addr, len, station->mr->lkey };
}

struct dv_remote remote_of(const struct station *station)
{
	return (struct dv_remote){ (uintptr_t)station->mr->addr, station->mr->rkey };
}

struct dv_completion next_completion(struct station *station)
{
	struct dv_completion done;

	for (unsigned int turns = 0; dv_cq_poll(&station->queues.cq, &done, 1) != 1;)
		test_pause(&turns, "a completion");
	return done;
}

const uint8_t *deliver(struct station *from, struct station *to)
{
	static uint32_t seed;
	struct dv_completion done;
	const uint8_t *arrived = to->mr->addr;

	test_fill(from->mr->addr, MESSAGE, ++seed);
	ck_assert_int_eq(dv_rq_recv(&to->queues.rq, buffer_of(to, BYTES), 0), 0);
	dv_rq_ring(&to->queues.rq);
	ck_assert_int_eq(dv_sq_send(&from->queues.sq, &from->peer, buffer_of(from, MESSAGE), 0, 0),
			 0);
	dv_sq_ring(&from->queues.sq);
	ck_assert_uint_eq(next_completion(from).status, 0);
	done = next_completion(to);
	ck_assert_uint_eq(done.status, 0);
	test_expect_filled(arrived + done.len - MESSAGE, MESSAGE, seed);
	return arrived;
}
