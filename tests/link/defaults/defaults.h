/* SPDX-License-Identifier: BSD-2-Clause */
/* What must hold with every attribute at its default, for which LINK_DEFAULTS is set. */
#ifndef TESTS_LINK_DEFAULTS_H
#define TESTS_LINK_DEFAULTS_H

#include <sys/types.h>

#include "../world.h"

/* A range that peers may put to and get from. */
struct window {
	struct dvl_region *region;
	struct dvl_key key;
	struct dvl_remote remote;
};

void open_window(struct window *window, int node, uint8_t *bytes, size_t len);
int put_all(int node, dvl_peer peer, uint8_t *bytes, const struct window *to, struct op *op,
	    uint64_t signal);

/* Zeroed memory that children share. */
void *shared_bytes(size_t size);
/* Runs @body in a child, in which node 0 is its own, and has the parent's node 0 as peer 0. */
pid_t start_child(void (*body)(void));
const struct dvl_address *parents_address(void);
/* Polls until the child has ended, which it must do with status 0. */
void await_child(pid_t child);
/* Polls for longer than dvlink takes to check its peers once. */
void outlast_a_probe(void);

void add_ending_tests(Suite *suite);
void add_fairness_tests(Suite *suite);
void add_registration_tests(Suite *suite);
void add_process_tests(Suite *suite);
void add_bystander_tests(Suite *suite);
void add_rail_tests(Suite *suite);

#endif
