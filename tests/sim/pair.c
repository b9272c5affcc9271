/* SPDX-License-Identifier: BSD-2-Clause */
#include "pair.h"

struct endpoint alice;
struct endpoint bob;

void open_pair(void)
{
	endpoint_open_pair(&alice, &bob, (struct endpoint_options){ 0 });
}

void close_pair(void)
{
	endpoint_close(&alice);
	endpoint_close(&bob);
}

void reopen_pair(struct endpoint_options options)
{
	close_pair();
	endpoint_open_pair(&alice, &bob, options);
}

TCase *pair_case(Suite *suite, const char *name)
{
	TCase *tests = tcase_create(name);

	tcase_add_checked_fixture(tests, open_pair, close_pair);
	suite_add_tcase(suite, tests);
	return tests;
}
