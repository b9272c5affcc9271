/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded into a pass of `dverbs check`, this does the harm that the pass must notice. It flips
 * SPOILED_BYTE of the first buffer just before the second round of SPOILED_TRIAL is checked.
 * Without those variables, it makes the second process fail as it exits.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include <infiniband/verbs.h>

/* As tools/check/trials.c has them. */
enum {
	GUARD = 64,
	MEETINGS_A_ROUND = 4,
	MEETINGS_A_TRIAL = 24 * MEETINGS_A_ROUND,
};

static uint8_t *region;
static pid_t first_process;

static long setting(const char *name)
{
	return strtol(getenv(name) ?: "-1", NULL, 10);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	typeof(ibv_reg_mr_iova2) *real = dlsym(RTLD_NEXT, __func__);

	region = addr;
	return real(pd, addr, length, iova, access);
}

/* The two processes meet, by trading one byte, before and after each transfer. */
ssize_t recv(int fd, void *buffer, size_t size, int flags)
{
	const ssize_t received = recvfrom(fd, buffer, size, flags, NULL, NULL);
	static long meetings;

	if (size == 1 &&
	    ++meetings == setting("SPOILED_TRIAL") * MEETINGS_A_TRIAL + MEETINGS_A_ROUND + 2)
		region[GUARD + setting("SPOILED_BYTE")] ^= 1;
	return received;
}

static __attribute__((constructor)) void note_first_process(void)
{
	first_process = getpid();
}

static __attribute__((destructor)) void fail_second_process(void)
{
	if (region && getpid() != first_process && setting("SPOILED_TRIAL") < 0)
		_exit(1);
}
