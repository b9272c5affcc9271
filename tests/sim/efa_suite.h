/* SPDX-License-Identifier: BSD-2-Clause */
/* EFA traffic through the verbs that every stock provider has, and the parts of the suite. */
#ifndef TESTS_SIM_EFA_SUITE_H
#define TESTS_SIM_EFA_SUITE_H

#include <support/rig.h>

enum {
	DEPTH = EFA_DEPTH
};

/* A case whose tests start with near and far open. */
TCase *pair_case(Suite *suite, const char *name);
void signal_device(int number);

void post_send(struct end *end, uint64_t id, struct ibv_sge sge);
/* @count sends of 8 bytes from consecutive places, numbered from 0, in one post. */
void post_sends(struct end *end, unsigned int count);
/* @remote.lkey is the rkey. */
void post_read(struct end *end, uint64_t id, struct ibv_sge local, struct ibv_sge remote);
/* Waits for a completion with that EFA status. */
struct ibv_wc expect_efa(struct end *end, unsigned int efa_status);
/* One message from @a to @b, with its bytes checked. */
void exchange(struct end *a, struct end *b, uint32_t length);

void add_status_tests(Suite *suite);
void add_traffic_tests(Suite *suite);
void add_command_tests(Suite *suite);
void add_process_tests(Suite *suite);
void add_raw_tests(Suite *suite);

#endif
