/* SPDX-License-Identifier: BSD-2-Clause */
/* What the direct API does alike on both NICs. */
#include "pair.h"

Suite *test_suite(void)
{
	Suite *suite = suite_create("direct");

	add_traffic_cases(suite);
	add_mixed_cases(suite);
	add_list_cases(suite);
	add_entry_cases(suite);
	add_refusal_cases(suite);
	add_lifetime_cases(suite);
	add_sleep_cases(suite);
	return suite;
}
