/* SPDX-License-Identifier: BSD-2-Clause */
#include "pair.h"

#include <signal.h>
#include <stdlib.h>

struct endpoint alice;
struct endpoint bob;

static void open_pair(void)
{
	endpoint_open_pair(&alice, &bob, (struct endpoint_options){ 0 });
}

static void close_pair(void)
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
	return test_add_case(suite, name, open_pair, close_pair);
}

void signal_device(int number)
{
	const char *pid = getenv("DVERBS_SIM_PID");

	ck_assert(pid && !kill(strtol(pid, NULL, 10), number));
}
