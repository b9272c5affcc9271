/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Endpoints in one process that all know one another, node i as peer i. LINK_MODE chooses their
 * transports: "shm", "nic", or "linked", where all have both except node 2, which is remote.
 */
#ifndef TESTS_LINK_WORLD_H
#define TESTS_LINK_WORLD_H

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <dverbs/link.h>
#include <support/fixture.h>

enum {
	MAX_NODES = 65,
	MAX_SIGNALS = 64,
	EAGER = 8192,
	CREDITS = 128,
	LARGE = 300000,
	HUGE = (1 << 20) + 4097, /* longer than is ever copied for want of a region */
	NEVER_MS = 3600000,
	OPEN_TO_PEERS = DVL_ALLOW_PUT | DVL_ALLOW_GET,
};

/* As ck_assert(), which is too slow for loops since it logs each success. */
#define expect(condition) \
	((condition) ? (void)0 : ck_abort_msg("%s; last error: %s", #condition, dvl_last_error()))
#define ok(call) expect((call) == 0)
#define refused(call, err, text)                                                 \
	do {                                                                     \
		ck_assert_int_eq(call, -(err));                                  \
		ck_assert_msg(strstr(dvl_last_error(), text), "the text is: %s", \
			      dvl_last_error());                                 \
	} while (0)
#define OPTIONS(...) (&(struct dvl_options){ __VA_ARGS__ })

/* The context of an operation. */
struct op {
	bool done;
	struct dvl_completion result;
};

struct node {
	struct dvl_endpoint *ep;
	bool paused;
	unsigned int signal_count;
	struct dvl_completion signals[MAX_SIGNALS];
};

extern struct node nodes[MAX_NODES];
#define EP(index) (nodes[index].ep)

bool mode_is(const char *mode);
bool has_rdma(void);
/* How often to run a random test: LINK_SEEDS, or once. */
int seed_count(void);

struct dvl_endpoint *node_open(int index, struct dvl_attr attr);
dvl_peer introduce(struct dvl_endpoint *to, struct dvl_endpoint *whom);
void world_open(int count, struct dvl_attr attr);
void world_close(void);
void node_close(int index);
/* Three nodes with default attributes. */
void world_setup(void);

/* Polls each node that is not paused. An operation that completes twice fails the test. */
bool pump(void);
void pump_or_pause(unsigned int *turns);
#define pump_until(condition)                        \
	for (unsigned int turns_ = 0; !(condition);) \
	pump_or_pause(&turns_)
struct dvl_completion await(struct op *op);
void await_status(struct op *op, int status);
/* Returns once node @to has handled all that @from sent, and @from all of the answers. */
void settle(int from, int to);

struct dvl_info info_of(int index, dvl_peer peer);
/* What node @index knows of @peer. */
struct peer *record_of(int index, dvl_peer peer);
/* Makes the node take @peer for dead, so that no NIC carries a goodbye to it. */
void forget_silently(int index, dvl_peer peer);
/* Buffers last until world_close(). */
uint8_t *zeroed(size_t len);
uint8_t *filled(size_t len, uint32_t seed);
bool is_zero(const uint8_t *bytes, size_t len);
uint32_t random_below(uint32_t bound);
/* Sends @len checked bytes to a receive that is posted first. */
void exchange(int from, int to, size_t len);
/* Makes a system call fail with EPERM from now on. */
void deny_system_call(int number);

TCase *world_case(Suite *suite, const char *name);
/* Runs @test with node 1 as _i and, where node 2 has another transport, with that too. */
void add_for_each_sender(TCase *tests, const TTest *test);
void add_access_tests(Suite *suite);
void add_arrival_tests(Suite *suite);
void add_churn_tests(Suite *suite);
void add_message_tests(Suite *suite);
void add_model_tests(Suite *suite);
void add_flow_tests(Suite *suite);
void add_transfer_tests(Suite *suite);
void add_device_memory_tests(Suite *suite);
void add_striping_tests(Suite *suite);
void add_peer_tests(Suite *suite);
void add_poll_tests(Suite *suite);
void add_wait_tests(Suite *suite);
void add_format_tests(Suite *suite);

#endif
