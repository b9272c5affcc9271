/* SPDX-License-Identifier: BSD-2-Clause */
/* One suite for every transport. */
#include "world.h"

Suite *test_suite(void)
{
	Suite *suite = suite_create("dvlink");

	add_message_tests(suite);
	add_model_tests(suite);
	add_flow_tests(suite);
	add_transfer_tests(suite);
	add_access_tests(suite);
	add_arrival_tests(suite);
	add_churn_tests(suite);
	add_peer_tests(suite);
	add_poll_tests(suite);
	add_wait_tests(suite);
	if (mode_is("shm"))
		add_format_tests(suite);
	if (has_rdma())
		add_device_memory_tests(suite);
	if (!strcmp(getenv("LINK_RAILS") ?: "", "2"))
		add_striping_tests(suite);
	return suite;
}
