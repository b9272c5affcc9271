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

bool monitor_settle(uint64_t addr)
{
	return true;
}

bool monitor_next(uint64_t *seen, struct range *range)
{
	return false;
}
