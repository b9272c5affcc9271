/* SPDX-License-Identifier: BSD-2-Clause */
/* The direct API's set-up on EFA. The first two devices have later firmware than the third. */
#include <pthread.h>

#include "station.h"

#define OLD_FIRMWARE "efa_2"

enum {
	NEIGHBOURS = 3,
	ROUNDS = 50,
};

static void open_usual(void)
{
	open_stations("efa_0", "efa_1", (struct dv_queues_attr){ 0 });
}

/* Other ranks on bob's host, which differ only in the QP number. */
static void *open_and_close_neighbours(void *queues)
{
	struct dv_address address = bob.queues.address;
	struct dv_peer peers[NEIGHBOURS];

	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < NEIGHBOURS; i++, address.qpn++)
			ck_assert_int_eq(dv_peer_open(&peers[i], queues, &address), 0);
		for (int i = 0; i < NEIGHBOURS; i++)
			dv_peer_close(&peers[i]);
	}
	return NULL;
}

/* The send waits for a receive meanwhile. The thread has other queues of the same PD. */
START_TEST(closing_a_peer_spares_the_others_on_its_host)
{
	struct dv_queues others;
	pthread_t thread;

	open_usual();
	ck_assert_int_eq(
		dv_queues_create(&others, alice.pd, &(struct dv_queues_attr){ .send_depth = 1 }),
		0);
	ck_assert_int_eq(dv_sq_send(&alice.queues.sq, &alice.peer, buffer_of(&alice, 8), 0, 0), 0);
	dv_sq_ring(&alice.queues.sq);
	ck_assert_int_eq(pthread_create(&thread, NULL, open_and_close_neighbours, &others), 0);
	open_and_close_neighbours(&alice.queues);
	pthread_join(thread, NULL);
	dv_queues_destroy(&others);
	ck_assert_int_eq(dv_rq_recv(&bob.queues.rq, buffer_of(&bob, 8), 0), 0);
	dv_rq_ring(&bob.queues.rq);
	ck_assert_uint_eq(next_completion(&alice).status, 0);
}
END_TEST

START_TEST(a_host_can_be_opened_again_after_its_last_peer)
{
	open_usual();
	dv_peer_close(&alice.peer);
	ck_assert_int_eq(dv_peer_open(&alice.peer, &alice.queues, &bob.queues.address), 0);
	deliver(&alice, &bob);
}
END_TEST

START_TEST(a_refused_peer_leaves_no_handle)
{
	struct dv_address address;
	struct dv_peer peer;

	open_usual();
	address = alice.queues.address;
	address.qpn = 1 << 16;
	REFUSES(dv_peer_open(&peer, &alice.queues, &address), -EINVAL, "16 bits");
	address.gid[0] ^= 1;
	REFUSES(dv_peer_open(&peer, &alice.queues, &address), -EINVAL, "address handle");
}
END_TEST

START_TEST(an_unsolicited_write_takes_no_receive)
{
	const struct dv_queues_attr attr = { .flags = DV_CREATE_UNSOLICITED };
	struct dv_completion done;
	struct dv_limits limits;

	open_stations("efa_0", "efa_1", attr);
	ck_assert(!dv_query_device(alice.pd->context, &limits) && limits.caps & DV_CAN_UNSOLICITED);
	test_fill(alice.mr->addr, 300, 1);
	ck_assert_int_eq(dv_sq_write_imm(&alice.queues.sq, &alice.peer, buffer_of(&alice, 300),
					 remote_of(&bob), 77, 0, 0),
			 0);
	dv_sq_ring(&alice.queues.sq);
	done = next_completion(&bob);
	ck_assert(done.kind == DV_WRITTEN && done.imm == 77 && done.flags & DV_NO_RECEIVE);
	test_expect_filled(bob.mr->addr, 300, 1);
	ck_assert_uint_eq(next_completion(&alice).status, 0);
	deliver(&alice, &bob);

	REFUSES(try_station(&alice, OLD_FIRMWARE, attr), -EOPNOTSUPP, "takes a receive");
	ck_assert(!dv_query_device(alice.pd->context, &limits) &&
		  !(limits.caps & DV_CAN_UNSOLICITED));
}
END_TEST

/* Only the first device has descriptors of 128 bytes. */
START_TEST(a_flag_is_recommended_only_where_it_is_taken)
{
	static const char *const devices[] = { "efa_0", OLD_FIRMWARE };
	const struct dv_queues_attr with_flag = { .flags = DV_CREATE_INLINE_WRITE,
						  .max_inline = 8 };
	bool recommended;

	open_stations(devices[_i], devices[_i], (struct dv_queues_attr){ .max_inline = 8 });
	ck_assert_int_eq(dv_sq_write(&alice.queues.sq, &alice.peer, buffer_of(&alice, 8),
				     remote_of(&bob), 0, DV_INLINE),
			 -EOPNOTSUPP);
	recommended = strstr(dv_last_error(), "DV_CREATE_INLINE_WRITE");
	ck_assert_int_eq(recommended, !_i);
	ck_assert_int_eq(try_station(&alice, devices[_i], with_flag),
			 recommended ? 0 : -EOPNOTSUPP);
}
END_TEST

/* The stock provider gives no reason, so the newest text there is the unrelated one. */
START_TEST(an_earlier_refusal_is_not_given_as_the_reason)
{
	struct dv_address address;
	struct dv_peer peer;

	open_usual();
	address = bob.queues.address;
	address.version++;
	REFUSES(dv_peer_open(&peer, &alice.queues, &address), -EPROTO, "version");
	address.version--;
	address.gid[0] ^= 1;
	REFUSES(dv_peer_open(&peer, &alice.queues, &address), -EINVAL, "address handle");
	ck_assert_ptr_null(strstr(dv_last_error(), "version"));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("peers on EFA");
	TCase *tests = test_add_case(suite, "peers", NULL, close_stations);

	tcase_add_test(tests, closing_a_peer_spares_the_others_on_its_host);
	tcase_add_test(tests, a_host_can_be_opened_again_after_its_last_peer);
	tcase_add_test(tests, a_refused_peer_leaves_no_handle);
	tcase_add_test(tests, an_unsolicited_write_takes_no_receive);
	tcase_add_loop_test(tests, a_flag_is_recommended_only_where_it_is_taken, 0, 2);
	tcase_add_test(tests, an_earlier_refusal_is_not_given_as_the_reason);
	return suite;
}
