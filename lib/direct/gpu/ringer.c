/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where the GPU cannot reach a doorbell, kernels store it to host memory, and one thread of the
 * process passes it on for all queues. NVSHMEM and DOCA fall back in the same way.
 */
#include "gpu.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#define NO_MAPPING                                                            \
	"the GPU cannot map the NIC's doorbell; load the nvidia module with " \
	"NVreg_RegistryDwords=\"PeerMappingOverride=1;\". "

enum {
	BUSY_NS = 10 * 1000 * 1000, /* it spins this long after a doorbell, and then naps */
	NAP_NS = 50 * 1000,
};

static struct list ringers = LIST_INITIALIZER(ringers);
static pthread_mutex_t ringers_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool lock_wanted; /* the thread stands back, since a mutex is not fair */

static pthread_t thread;
static pthread_mutex_t thread_lock = PTHREAD_MUTEX_INITIALIZER; /* for its start and its end */

/* Adds the missing setting to the text of @err. */
static int name_setting(int err)
{
	char cause[sizeof(own_error()->text)];

	memcpy(cause, own_error()->text, sizeof(cause));
	return refuse(err, NO_MAPPING "Nor can a CPU thread ring it: %s", cause);
}

int gpu_prepare_ringer(struct dv_gpu_state *state, size_t staged_size)
{
	struct dv_gpu_queue *queue = &state->queue;
	const bool efa = queue->nic == DV_NIC_EFA;
	char *gpu;
	void *host;
	int err;

	if (state->flags & DV_GPU_NO_THREAD)
		return refuse(-EOPNOTSUPP, NO_MAPPING "Or leave DV_GPU_NO_THREAD out");
	err = gpu_alloc_host(state, staged_size + 2 * sizeof(uint64_t), &host, &gpu);
	if (err)
		return name_setting(err);
	queue->placement |= DV_GPU_CPU_RINGS;
	queue->system_fences = true;
	/* On mlx5 the CPU reads only the record, as nothing else is fenced from the next post. */
	queue->record = (uint32_t *)(gpu + staged_size);
	queue->doorbell = gpu + staged_size + (efa ? 0 : sizeof(uint64_t));
	if (efa)
		queue->ring = gpu;
	state->ringer.staged = host;
	state->ringer.watched = (const uint32_t *)((char *)host + staged_size);
	return 0;
}

/* False if nothing was new. */
static bool ring_all(void)
{
	bool rang = false;

	LIST_FOR_EACH(state, &ringers, struct dv_gpu_state, ringer.link) {
		struct gpu_ringer *ringer = &state->ringer;
		const uint32_t now = __atomic_load_n(ringer->watched, __ATOMIC_ACQUIRE);

		if (now == ringer->seen)
			continue;
		dv_dma_acquire();
		ringer->ring(state, ringer->seen, now);
		ringer->seen = now;
		rang = true;
	}
	return rang;
}

static void *watch(void *unused)
{
	for (uint64_t busy_until = 0;;) {
		bool done, rang;

		pthread_mutex_lock(&ringers_lock);
		done = list_empty(&ringers);
		rang = ring_all();
		pthread_mutex_unlock(&ringers_lock);
		if (done)
			return NULL;
		if (rang)
			busy_until = error_clock() + BUSY_NS;
		if (lock_wanted || error_clock() > busy_until)
			nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL);
		else if (!rang)
			sched_yield();
	}
}

/* The program's signals are not for this thread, but its own faults are. */
static int start_thread(void)
{
	static const int faults[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP };
	sigset_t blocked, before;
	int err;

	sigfillset(&blocked);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigdelset(&blocked, faults[i]);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	err = pthread_create(&thread, NULL, watch, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (err)
		return name_setting(refuse(-err, "cannot start a thread: %s", strerror(err)));
	pthread_setname_np(thread, "dverbs-doorbell");
	return 0;
}

static void lock(void)
{
	pthread_mutex_lock(&thread_lock);
	lock_wanted = true;
	pthread_mutex_lock(&ringers_lock);
	lock_wanted = false;
}

int gpu_start_ringer(struct dv_gpu_state *state)
{
	int err = 0;

	lock();
	if (list_empty(&ringers))
		err = start_thread();
	if (!err)
		list_append(&ringers, &state->ringer.link);
	pthread_mutex_unlock(&ringers_lock);
	pthread_mutex_unlock(&thread_lock);
	return err;
}

void gpu_stop_ringer(struct dv_gpu_state *state)
{
	bool last;

	if (!state->ringer.link.next)
		return;
	lock();
	list_remove(&state->ringer.link);
	last = list_empty(&ringers);
	pthread_mutex_unlock(&ringers_lock);
	if (last)
		pthread_join(thread, NULL);
	pthread_mutex_unlock(&thread_lock);
}
