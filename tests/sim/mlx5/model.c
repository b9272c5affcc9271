/* SPDX-License-Identifier: BSD-2-Clause */
/* What a program that keeps the device's contract sees. It runs on the stock provider. */
#include "model.h"

Suite *test_suite(void)
{
	Suite *suite = suite_create("mlx5 model");

	add_reliable_tests(suite);
	add_error_tests(suite);
	add_datagram_tests(suite);
	add_shared_tests(suite);
	add_cq_tests(suite);
	add_memory_tests(suite);
	add_command_tests(suite);
	return suite;
}
