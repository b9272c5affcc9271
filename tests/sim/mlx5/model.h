/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of the suites that test the mlx5 model. */
#ifndef TESTS_SIM_MLX5_MODEL_H
#define TESTS_SIM_MLX5_MODEL_H

#include <support/rig.h>

void add_reliable_tests(Suite *suite);
void add_error_tests(Suite *suite);
void add_datagram_tests(Suite *suite);
void add_shared_tests(Suite *suite);
void add_cq_tests(Suite *suite);
void add_memory_tests(Suite *suite);
void add_command_tests(Suite *suite);
void add_fault_tests(Suite *suite);

#endif
