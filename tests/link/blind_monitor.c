/* SPDX-License-Identifier: BSD-2-Clause */
/* A monitor that sees nothing, to show that the cache's tests would notice. */
#include <lib/link/memory/memory.h>

bool monitor_start(void)
{
	return true;
}

bool monitor_watch(struct range range)
{
	return true;
}

bool monitor_settle(struct range range)
{
	return true;
}

bool monitor_has_news(uint64_t seen)
{
	return false;
}

bool monitor_next(uint64_t *seen, struct range *range)
{
	return false;
}
