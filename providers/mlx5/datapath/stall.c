/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * MLX5_STALL_CQ_POLL. On some x86 machines, spinning on an entry's cache line delays the device's
 * write to it, so a poll that follows an empty one pauses first. Pollers may race for these
 * fields, which costs at most one pause.
 */
#include "../cq.h"

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELAXED)

/* 0 where there is nothing to pause for. */
static uint64_t cycles(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	return 0;
#endif
}

void stall_before_poll(struct mlx5_cq *cq)
{
	int loops = cq->context->settings.stall.loops;
	uint64_t since = LOAD(cq->stall.since);

	if (!since)
		return;
	for (int i = 0; i < loops; i++)
		cycles();
	while (loops < 0 && (int64_t)(cycles() - since) < LOAD(cq->stall.cycles))
		;
}

/* The pause grows while polls find less than they could take, and shrinks otherwise. */
void stall_after_poll(struct mlx5_cq *cq, bool found_any, bool drained)
{
	const struct stall_settings *settings = &cq->context->settings.stall;
	int64_t pause = LOAD(cq->stall.cycles);

	pause = found_any && drained ? MIN(pause + settings->step_up, settings->max)
				     : MAX(pause - settings->step_down, settings->min);
	STORE(cq->stall.cycles, pause);
	STORE(cq->stall.since, drained ? cycles() : 0);
}
