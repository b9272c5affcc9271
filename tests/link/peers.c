/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers that come late, leave, restart and die. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <lib/link/protocol/channel.h>

#include "world.h"

/* Neither end polls while the other does, and at last the sender is gone. */
START_TEST(a_first_message_waits_for_no_answer)
{
	static const size_t lens[] = { 8, LARGE, EAGER };
	struct op sent[3] = { 0 }, received[3] = { 0 };

	world_open(3, (struct dvl_attr){ .linger_ms = NEVER_MS });
	nodes[0].paused = true;
	for (int i = 0; i < 3; i++)
		ok(dvl_send(EP(_i), 0, filled(lens[i], i), lens[i], i, &sent[i], NULL));
	await_status(&sent[0], 0);
	await_status(&sent[2], 0);
	node_close(_i);
	nodes[0].paused = false;
	for (int i = 0; i < 3; i += 2) {
		uint8_t *landing = zeroed(lens[i]);

		ok(dvl_recv(EP(0), _i, landing, lens[i], i, &received[i], NULL));
		await_status(&received[i], 0);
		test_expect_filled(landing, lens[i], i);
	}
}
END_TEST

START_TEST(a_message_may_precede_its_senders_insertion)
{
	static const size_t lens[] = { 8, LARGE, 100 };
	struct op sent[4] = { 0 }, received = { 0 };
	struct dvl_completion found;
	dvl_peer late;

	world_open(1, (struct dvl_attr){ 0 });
	EP(_i) = node_open(_i, (struct dvl_attr){ 0 });
	introduce(EP(_i), EP(0));
	for (int i = 0; i < 3; i++)
		ok(dvl_send(EP(_i), 0, filled(lens[i], i), lens[i], 1, &sent[i], NULL));
	ok(dvl_send(EP(_i), 0, NULL, 0, 2, &sent[3], NULL));
	ok(dvl_recv(EP(0), DVL_ANY_PEER, NULL, 0, 2, &received, NULL));
	ck_assert_uint_eq(await(&received).peer, DVL_UNKNOWN_PEER);
	ck_assert_int_eq(dvl_probe(EP(0), 0, 1, &found, NULL, NULL), -ENOMSG);

	late = introduce(EP(0), EP(_i));
	ck_assert(late == 1 && introduce(EP(0), EP(_i)) == late);
	for (int i = 0; i < 3; i++) {
		uint8_t *landing = zeroed(LARGE);

		received.done = false;
		ok(dvl_recv(EP(0), late, landing, LARGE, 1, &received, NULL));
		await_status(&received, 0);
		expect(received.result.peer == late && received.result.len == lens[i]);
		test_expect_filled(landing, lens[i], i);
		await_status(&sent[i], 0);
	}
}
END_TEST

START_TEST(what_was_sent_before_closing_arrives)
{
	struct op eager = { 0 }, offered = { 0 }, hopeless = { 0 }, abandoned = { 0 };
	uint8_t *landing = zeroed(LARGE);

	world_open(3, (struct dvl_attr){ .linger_ms = NEVER_MS });
	settle(_i, 0);
	ok(dvl_recv(EP(0), _i, NULL, 0, 3, &hopeless, NULL));
	ok(dvl_send(EP(_i), 0, zeroed(LARGE), LARGE, 2, &abandoned, NULL));
	ok(dvl_send(EP(_i), 0, filled(100, 1), 100, 1, NULL,
		    OPTIONS(.flags = DVL_INJECT | DVL_QUIET)));
	node_close(_i);
	await_status(&hopeless, -ECONNRESET);
	ok(dvl_recv(EP(0), _i, landing, LARGE, 1, &eager, NULL));
	await_status(&eager, 0);
	test_expect_filled(landing, 100, 1);
	ok(dvl_recv(EP(0), _i, landing, LARGE, 2, &offered, NULL));
	await_status(&offered, -ECONNRESET);
	refused(dvl_recv(EP(0), _i, NULL, 0, 1, NULL, NULL), ECONNRESET, "given up");
	refused(dvl_send(EP(0), _i, NULL, 0, 1, NULL, NULL), ECONNRESET, "given up");
	ck_assert_int_eq(info_of(0, _i).status, -ECONNRESET);
}
END_TEST

START_TEST(a_removed_peer_can_start_afresh)
{
	struct op ours = { 0 }, theirs = { 0 }, dropped = { 0 }, sent = { 0 }, received = { 0 };
	struct dvl_completion found;
	dvl_peer again;

	world_setup();
	ok(dvl_send(EP(_i), 0, NULL, 0, 1, &dropped, NULL));
	ok(dvl_recv(EP(0), _i, NULL, 0, 2, &ours, NULL));
	ok(dvl_recv(EP(_i), 0, NULL, 0, 2, &theirs, NULL));
	settle(_i, 0);
	ok(dvl_remove(EP(0), _i));
	await_status(&ours, -ECANCELED);
	await_status(&theirs, -ECONNRESET);
	refused(dvl_send(EP(0), _i, NULL, 0, 1, NULL, NULL), EINVAL, "removed");
	ck_assert_int_eq(dvl_probe(EP(0), DVL_ANY_PEER, 1, &found, NULL, NULL), -ENOMSG);

	again = introduce(EP(0), EP(_i));
	ck_assert_uint_eq(again, 3);
	ok(dvl_send(EP(0), again, NULL, 0, 5, &sent, OPTIONS(.flags = DVL_DELIVERED)));
	ok(dvl_recv(EP(_i), DVL_ANY_PEER, NULL, 0, 5, &received, NULL));
	await_status(&sent, 0);
	ck_assert_uint_eq(await(&received).peer, 0);
}
END_TEST

START_TEST(a_new_session_may_follow_before_the_peer_has_polled)
{
	struct op sent = { 0 };

	world_open(3, (struct dvl_attr){ .linger_ms = NEVER_MS });
	settle(_i, 0);
	ok(dvl_send(EP(_i), 0, NULL, 0, 1, NULL, OPTIONS(.flags = DVL_INJECT | DVL_QUIET)));
	ok(dvl_remove(EP(_i), 0));
	ok(dvl_send(EP(_i), introduce(EP(_i), EP(0)), NULL, 0, 2, &sent,
		    OPTIONS(.flags = DVL_DELIVERED)));
	for (uint64_t tag = 1; tag <= 2; tag++) {
		struct op received = { 0 };

		ok(dvl_recv(EP(0), DVL_ANY_PEER, NULL, 0, 0, &received, OPTIONS(.ignore = 3)));
		ck_assert(await(&received).tag == tag && received.result.peer == (dvl_peer)_i);
	}
	await_status(&sent, 0);
}
END_TEST

START_TEST(a_withdrawn_offer_is_not_read_from_its_reused_buffer)
{
	uint8_t *source = filled(LARGE, 1);
	struct op sent = { 0 }, received = { 0 };
	struct dvl_region *region;

	world_open(3, (struct dvl_attr){ .linger_ms = NEVER_MS });
	ok(dvl_register(EP(_i), source, LARGE, DVL_ALLOW_GET, &region));
	ok(dvl_send(EP(_i), 0, source, LARGE, 1, &sent, OPTIONS(.region = region)));
	settle(_i, 0);
	settle(0, _i);
	nodes[0].paused = true;
	ok(dvl_remove(EP(_i), 0));
	await_status(&sent, -ECANCELED);
	memset(source, 0, LARGE);
	ok(dvl_recv(EP(0), _i, zeroed(LARGE), LARGE, 1, &received, NULL));
	usleep(20000); /* so that the read is likely to end before the goodbye is seen */
	nodes[0].paused = false;
	await_status(&received, -ECONNRESET);
}
END_TEST

START_TEST(a_sender_may_be_gone_before_its_insertion)
{
	struct op sent = { 0 }, received = { 0 };
	struct dvl_address address;
	dvl_peer late;

	world_open(1, (struct dvl_attr){ 0 });
	nodes[0].paused = true;
	EP(_i) = node_open(_i, (struct dvl_attr){ .linger_ms = NEVER_MS });
	dvl_get_address(EP(_i), &address);
	ok(dvl_send(EP(_i), introduce(EP(_i), EP(0)), NULL, 0, 1, &sent, NULL));
	await_status(&sent, 0);
	node_close(_i);
	ok(dvl_insert(EP(0), &address, &late));
	ok(dvl_recv(EP(0), late, NULL, 0, 1, &received, NULL));
	nodes[0].paused = false;
	await_status(&received, 0);
}
END_TEST

/* Each end starts afresh, and then hears the first greeting of the other's old session. */
START_TEST(sessions_that_cross_lose_nothing)
{
	struct wire_greeting stale[2];
	struct op sent[2] = { 0 }, received[2] = { 0 };

	world_open(2, (struct dvl_attr){ 0 });
	for (int i = 0; i < 2; i++) {
		forget_silently(i, !i);
		greeting_fill(EP(i), record_of(i, !i), &stale[i]);
	}
	for (int i = 0; i < 2; i++)
		ok(dvl_remove(EP(i), !i));
	for (int i = 0; i < 2; i++) {
		const struct wire_header header = { .word = (uint32_t)NO_INDEX
								    << HEADER_INDEX_SHIFT |
							    PACKET_NOTICE << HEADER_TYPE_SHIFT };

		channel_receive(EP(i), &header, (const uint8_t *)&stale[!i], sizeof(stale[0]),
				NO_LANE);
		ok(dvl_recv(EP(i), DVL_ANY_PEER, NULL, 0, 1, &received[i], NULL));
		ok(dvl_send(EP(i), introduce(EP(i), EP(!i)), NULL, 0, 1, &sent[i], NULL));
	}
	for (int i = 0; i < 2; i++)
		if (!await(&sent[i]).status)
			await_status(&received[!i], 0);
}
END_TEST

START_TEST(a_peer_that_forgot_us_unannounced_refuses)
{
	struct op waiting = { 0 };

	world_setup();
	settle(_i, 0);
	forget_silently(0, _i);
	ok(dvl_remove(EP(0), _i));
	ok(dvl_recv(EP(_i), 0, NULL, 0, 2, &waiting, NULL));
	await_status(&waiting, -ECONNRESET);
}
END_TEST

START_TEST(a_forgotten_peer_notices_nothing_and_loses_no_message)
{
	struct op named = { 0 }, control = { 0 }, any = { 0 }, sent[2] = { 0 };

	world_setup();
	settle(_i, 0);
	ok(dvl_recv(EP(0), _i, NULL, 0, 1, &named, NULL));
	ok(dvl_recv(EP(0), _i, NULL, 0, 1, &control, OPTIONS(.flags = DVL_CONTROL)));
	ok(dvl_forget(EP(0), _i));
	await_status(&named, -ECANCELED);
	refused(dvl_send(EP(0), _i, NULL, 0, 0, NULL, NULL), EINVAL, "was removed");
	ok(dvl_send(EP(_i), 0, NULL, 0, 1, &sent[0], OPTIONS(.flags = DVL_ARRIVED)));
	ok(dvl_send(EP(_i), 0, NULL, 0, 1, &sent[1], OPTIONS(.flags = DVL_CONTROL)));
	await_status(&sent[0], 0);
	await_status(&sent[1], 0);
	await_status(&control, 0);
	ok(dvl_recv(EP(0), DVL_ANY_PEER, NULL, 0, 1, &any, NULL));
	await_status(&any, 0);
	ck_assert_uint_eq(any.result.peer, DVL_UNKNOWN_PEER);
}
END_TEST

/* The successor has the old one's queue or file number. */
START_TEST(a_restarted_peer_is_another_peer)
{
	struct op old_session = { 0 }, new_session = { 0 };
	struct wire_address old;
	struct dvl_address forged = { 0 };
	struct dvl_completion found;
	dvl_peer ghost;
	int err;

	world_setup();
	settle(0, _i);
	old = EP(_i)->address;
	forget_silently(_i, 0);
	node_close(_i);
	EP(_i) = node_open(_i, (struct dvl_attr){ 0 });
	ok(dvl_send(EP(0), _i, NULL, 0, 1, &old_session, OPTIONS(.flags = DVL_DELIVERED)));
	await_status(&old_session, -ECONNRESET);

	old.id ^= 2;
	memcpy((uint8_t *)&old + offsetof(struct wire_address, network),
	       (uint8_t *)&EP(_i)->address + offsetof(struct wire_address, network),
	       sizeof(old) - offsetof(struct wire_address, network));
	memcpy(&forged, &old, sizeof(old));
	err = dvl_insert(EP(0), &forged, &ghost);
	if (mode_is("shm")) {
		refused(err, EHOSTUNREACH, "out of reach");
	} else {
		ok(dvl_send(EP(0), ghost, NULL, 0, 1, &new_session,
			    OPTIONS(.flags = DVL_DELIVERED)));
		await_status(&new_session, -ECONNRESET);
	}
	ck_assert_int_eq(dvl_probe(EP(_i), DVL_ANY_PEER, 1, &found, NULL, NULL), -ENOMSG);
}
END_TEST

struct card {
	struct dvl_address address;
	struct dvl_key key;
	uint64_t addr;
};

/* Offers node 0 a large message, and polls until it is killed. */
static void be_victim(int index, int socket)
{
	struct dvl_endpoint *ep = node_open(index, (struct dvl_attr){ 0 });
	uint8_t *bytes = zeroed(LARGE);
	struct dvl_region *region;
	struct card card;
	dvl_peer parent;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	expect(read(socket, &card, sizeof(card)) == sizeof(card));
	ok(dvl_insert(ep, &card.address, &parent));
	ok(dvl_register(ep, bytes, LARGE, OPEN_TO_PEERS, &region));
	ok(dvl_send(ep, parent, bytes, LARGE, 1, NULL, NULL));
	dvl_get_address(ep, &card.address);
	dvl_get_key(region, &card.key);
	card.addr = (uintptr_t)bytes;
	expect(write(socket, &card, sizeof(card)) == sizeof(card));
	for (;;)
		dvl_wait(ep, -1);
}

START_TEST(a_killed_peer_fails_its_operations_and_no_others)
{
	struct op ops[6] = { 0 }, bystander = { 0 };
	struct dvl_completion found;
	struct card card = { 0 };
	struct dvl_local local = { zeroed(LARGE), LARGE, NULL };
	struct dvl_remote remote = { 0, LARGE, &card.key };
	const struct dvl_transfer transfer = { &local, 1, &remote, 1 };
	dvl_peer victim;
	int sockets[2];
	pid_t child;

	ok(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
	child = fork();
	if (!child)
		be_victim(_i, sockets[1]);
	world_open(3, (struct dvl_attr){ .max_initiators = 1 });
	dvl_get_address(EP(0), &card.address);
	expect(write(sockets[0], &card, sizeof(card)) == sizeof(card));
	expect(read(sockets[0], &card, sizeof(card)) == sizeof(card));
	remote.addr = card.addr;
	ok(dvl_insert(EP(0), &card.address, &victim));
	pump_until(!dvl_probe(EP(0), victim, 1, &found, NULL, NULL));
	ok(dvl_recv(EP(0), 2, NULL, 0, 9, &bystander, NULL));
	ok(dvl_recv(EP(0), victim, NULL, 0, 2, &ops[0], NULL));
	ok(dvl_send(EP(0), victim, zeroed(LARGE), LARGE, 1, &ops[1], NULL));
	ok(dvl_send(EP(0), victim, NULL, 0, 1, &ops[2], OPTIONS(.flags = DVL_DELIVERED)));
	settle(2, 0);

	ok(kill(child, SIGKILL));
	expect(waitpid(child, NULL, 0) == child);
	ok(dvl_put(EP(0), victim, &transfer, &ops[3],
		   OPTIONS(.flags = DVL_SIGNAL | DVL_DELIVERED)));
	/* A copy between processes has told of the death at once. */
	ops[4].result.status = dvl_get(EP(0), victim, &transfer, &ops[4], NULL);
	ops[4].done = ops[4].result.status;
	ok(dvl_recv(EP(0), victim, zeroed(LARGE), LARGE, 1, &ops[5], NULL));
	exchange(0, 2, LARGE);
	exchange(1, 0, LARGE);
	for (size_t i = 0; i < TEST_COUNT(ops); i++)
		await_status(&ops[i], -ECONNRESET);
	ck_assert_uint_eq(ops[0].result.peer, victim);
	exchange(0, 2, LARGE);
	ck_assert(!bystander.done);
}
END_TEST

void add_peer_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "peers");

	add_for_each_sender(tests, a_first_message_waits_for_no_answer);
	add_for_each_sender(tests, a_new_session_may_follow_before_the_peer_has_polled);
	add_for_each_sender(tests, a_withdrawn_offer_is_not_read_from_its_reused_buffer);
	add_for_each_sender(tests, a_sender_may_be_gone_before_its_insertion);
	tcase_add_test(tests, sessions_that_cross_lose_nothing);
	add_for_each_sender(tests, a_message_may_precede_its_senders_insertion);
	add_for_each_sender(tests, what_was_sent_before_closing_arrives);
	add_for_each_sender(tests, a_removed_peer_can_start_afresh);
	add_for_each_sender(tests, a_peer_that_forgot_us_unannounced_refuses);
	add_for_each_sender(tests, a_forgotten_peer_notices_nothing_and_loses_no_message);
	add_for_each_sender(tests, a_restarted_peer_is_another_peer);
	add_for_each_sender(tests, a_killed_peer_fails_its_operations_and_no_others);
}
