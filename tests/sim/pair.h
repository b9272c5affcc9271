/* SPDX-License-Identifier: BSD-2-Clause */
/* The two endpoints that most tests start with, and the suites' parts. */
#ifndef TESTS_SIM_PAIR_H
#define TESTS_SIM_PAIR_H

#include "raw.h"

extern struct endpoint alice;
extern struct endpoint bob;

void reopen_pair(struct endpoint_options options);
/* A case whose tests start with the pair open. */
TCase *pair_case(Suite *suite, const char *name);
void signal_device(int number);

void add_status_tests(Suite *suite);
void add_traffic_tests(Suite *suite);
void add_command_tests(Suite *suite);
void add_process_tests(Suite *suite);
void add_raw_tests(Suite *suite);

#endif
