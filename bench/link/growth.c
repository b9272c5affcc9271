/* SPDX-License-Identifier: BSD-2-Clause */
/* For count.sh: what a call costs while few others wait, and while many do. */
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#include <bench/counted.h>

#include "endpoints.h"

enum {
	CALLS = 64,
	FEW = 1000,
	MANY = 100000,
	CREDITS = 128,
	IDLE_POLLS = 10000,
	CONTEXT_SHIFT = 32, /* MPI keeps a communicator above a tag */
};

/* The crowd makes what waits at the receiver, and the other sender what is measured. */
static struct dvl_endpoint *receiver, *crowd, *other;
static dvl_peer from_other, crowd_to_receiver, other_to_receiver;
static uint64_t word;
static char contexts[MANY];

static void send_from(struct dvl_endpoint *sender, dvl_peer peer, uint64_t tag)
{
	check(dvl_send(sender, peer, &word, sizeof(word), tag, NULL,
		       &(struct dvl_options){ .flags = DVL_QUIET }));
}

static void post(dvl_peer peer, uint64_t tag, uint64_t ignore, void *context)
{
	check(dvl_recv(receiver, peer, &word, sizeof(word), tag, context,
		       &(struct dvl_options){ .ignore = ignore }));
}

static void expect_completion(int status)
{
	struct dvl_completion done;

	if (dvl_poll(receiver, &done, 1) != 1 || done.status != status)
		errx(1, "a completion is missing or wrong");
}

/* The crowd's messages are in one communicator, and the other's behind them in a second. */
static void let_messages_wait(int count)
{
	for (int i = 0; i < count + CALLS * REPEATS; i++) {
		if (i < count)
			send_from(crowd, crowd_to_receiver, i);
		else
			send_from(other, other_to_receiver, UINT64_C(1) << CONTEXT_SHIFT);
		dvl_poll(receiver, NULL, 0);
		dvl_poll(crowd, NULL, 0);
		dvl_poll(other, NULL, 0);
	}
}

static void let_receives_wait(int count)
{
	for (int i = 0; i < count; i++)
		post(DVL_ANY_PEER, (i + UINT64_C(1)) << CONTEXT_SHIFT, i % 2 ? UINT32_MAX : 0,
		     &contexts[i]);
}

static struct dvl_endpoint **more;
static int more_count;

static void add_senders(int count, bool keep_waiting)
{
	more = calloc(count, sizeof(void *));
	for (; more_count < count; more_count++) {
		struct dvl_endpoint *ep = more[more_count] =
			open_endpoint(DVL_NO_NIC | DVL_NO_WAIT);
		const dvl_peer peer = insert(other, ep);

		if (keep_waiting) {
			/* It never polls, so its credit runs out. */
			for (int i = 0; i < CREDITS + 2; i++)
				send_from(other, peer, 0);
			continue;
		}
		send_from(ep, insert(ep, receiver), 0);
		post(DVL_ANY_PEER, 0, 0, NULL);
		expect_completion(0);
	}
	for (int i = 0; i < IDLE_POLLS; i++)
		dvl_poll(receiver, NULL, 0);
}

static void let_peers_idle(int count)
{
	add_senders(count, false);
}

static void let_peers_wait(int count)
{
	add_senders(count, true);
}

static void receive_by_source(int call)
{
	post(from_other, UINT64_C(1) << CONTEXT_SHIFT, 0, NULL);
	expect_completion(0);
}

static void receive_any_tag(int call)
{
	post(DVL_ANY_PEER, UINT64_C(1) << CONTEXT_SHIFT, UINT32_MAX, NULL);
	expect_completion(0);
}

static void receive_all_of_source(int call)
{
	post(from_other, 0, UINT64_MAX, NULL);
	expect_completion(0);
}

static void claim(int call)
{
	struct dvl_completion found;
	struct dvl_message *message;

	check(dvl_probe(receiver, DVL_ANY_PEER, FEW - 1 - call, &found, &message, NULL));
}

static void pass_message(int call)
{
	post(from_other, 0, 0, NULL);
	send_from(other, other_to_receiver, 0);
	dvl_poll(other, NULL, 0);
	expect_completion(0);
}

static void cancel(int call)
{
	check(dvl_cancel(receiver, &contexts[call * 3]));
	expect_completion(-ECANCELED);
}

static void remove_peer(int call)
{
	check(dvl_remove(receiver, from_other));
	from_other = insert(receiver, other);
}

static void poll_empty(int call)
{
	dvl_poll(receiver, NULL, 0);
}

static const struct growth {
	const char *name;
	void (*prepare)(int count);
	void (*call)(int call);
	int few, many;
} cases[] = {
	{ "receive_by_source", let_messages_wait, receive_by_source, FEW, MANY },
	{ "receive_any_tag", let_messages_wait, receive_any_tag, FEW, MANY },
	{ "receive_all_of_source", let_messages_wait, receive_all_of_source, FEW, MANY },
	{ "claim", let_messages_wait, claim, FEW, MANY },
	{ "remove_among_messages", let_messages_wait, remove_peer, FEW, MANY },
	{ "arrival", let_receives_wait, pass_message, FEW, MANY },
	{ "cancel", let_receives_wait, cancel, FEW, MANY },
	{ "remove_among_receives", let_receives_wait, remove_peer, FEW, MANY },
	{ "empty_poll", let_peers_idle, poll_empty, 30, 300 },
	{ "send", let_peers_wait, pass_message, 10, 1000 },
};

COUNTED void counted_calls(const struct growth *growth, int first)
{
	for (int i = first; i < first + CALLS; i++)
		growth->call(i);
}

static void measure(const struct growth *growth, int count)
{
	receiver = open_endpoint(DVL_NO_NIC);
	crowd = open_endpoint(DVL_NO_NIC);
	other = open_endpoint(DVL_NO_NIC);
	insert(receiver, crowd);
	from_other = insert(receiver, other);
	crowd_to_receiver = insert(crowd, receiver);
	other_to_receiver = insert(other, receiver);
	pass_message(0);
	growth->prepare(count);
	for (int i = 0; i < REPEATS; i++) {
		begin_case();
		counted_calls(growth, i * CALLS);
		end_case(CALLS, "%s/%d", growth->name, count);
	}
	CALLGRIND_STOP_INSTRUMENTATION;
	while (more_count)
		dvl_close(more[--more_count]);
	free(more);
	more = NULL;
	dvl_close(receiver);
	dvl_close(crowd);
	dvl_close(other);
}

int main(void)
{
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		measure(&cases[i], cases[i].few);
		measure(&cases[i], cases[i].many);
	}
}
