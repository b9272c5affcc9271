/* SPDX-License-Identifier: BSD-2-Clause */
/* The EFA model as the stock provider sees it. It expects two devices. */
#include "raw.h"

Suite *test_suite(void)
{
	Suite *suite = suite_create("EFA model");

	add_status_tests(suite);
	add_traffic_tests(suite);
	add_command_tests(suite);
	add_process_tests(suite);
	add_raw_tests(suite);
	return suite;
}
