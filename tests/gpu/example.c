/* SPDX-License-Identifier: BSD-2-Clause */
/* The example, with a thread of the CPU for each thread of its kernel. */
#include <pthread.h>

#include "../../examples/gpu_write.cu" /* NOLINT(bugprone-suspicious-include) */
#include "fake_gpu.h"

static const struct job *launched;

static int dv_gpu_use_cuda(struct dv_gpu_memory *memory)
{
	static struct fake_gpu gpu;

	*memory = fake_gpu_memory(&gpu);
	return 0;
}

static void *run_thread(void *number)
{
	exchange_row(launched, (uintptr_t)number);
	return NULL;
}

static int launch(const struct job *job)
{
	pthread_t threads[THREADS];

	launched = job;
	for (uintptr_t i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i], NULL, run_thread, (void *)i))
			return -EAGAIN;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
