/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One conformance pass for `dverbs check`: two processes on one device, through one API and
 * transport. It prints one line, and exits with 0, 1 for a failure or PASS_UNAVAILABLE.
 */
#include "side.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pass.h"

void fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	printf("FAILED: ");
	vprintf(format, args);
	puts("");
	va_end(args);
	exit(1);
}

void trade(struct side *side, const void *ours, void *theirs, size_t size)
{
	/* A partner that left has said why. */
	if (send(side->partner, ours, size, MSG_NOSIGNAL) != (ssize_t)size ||
	    recv(side->partner, theirs, size, MSG_WAITALL) != (ssize_t)size)
		exit(1);
}

void nap(struct side *side)
{
	struct pollfd partner = { .fd = side->partner, .events = POLLRDHUP };

	if (ppoll(&partner, 1, &(struct timespec){ .tv_nsec = 20000 }, NULL) > 0)
		exit(1);
}

static void open_device(struct side *side, const char *name, bool stock)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	for (struct ibv_device **at = list; at && *at; at++)
		if (!strcmp(ibv_get_device_name(*at), name))
			side->context = ibv_open_device(*at);
	if (!side->context)
		fail("cannot open %s", name);
	ibv_free_device_list(list);
	if (!provider_extension(side->context) != stock)
		fail("%s serves the device, and is not the provider to check",
		     provider_file(side->context));
}

static void register_region(struct side *side)
{
	const uint64_t ops = reliable_operations(side->context);
	const int access =
		IBV_ACCESS_LOCAL_WRITE |
		(ops & IBV_QP_EX_WITH_RDMA_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0) |
		(ops & IBV_QP_EX_WITH_RDMA_READ ? IBV_ACCESS_REMOTE_READ : 0) |
		(ops & IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD ? IBV_ACCESS_REMOTE_ATOMIC : 0);
	struct dv_remote ours = { 0 };

	side->region = aligned_alloc(sysconf(_SC_PAGESIZE), REGION_BYTES);
	side->pd = ibv_alloc_pd(side->context);
	if (side->pd && side->region)
		side->mr = ibv_reg_mr(side->pd, side->region, REGION_BYTES, access);
	if (!side->mr)
		fail("cannot register %d bytes: %m. %s", REGION_BYTES, dv_last_error());
	ours.addr = (uintptr_t)side->region;
	ours.rkey = side->mr->rkey;
	trade(side, &ours, &side->partner_region, sizeof(ours));
}

static int run_side(struct side *side, const char *device, bool stock)
{
	uint64_t checked = 0, theirs;
	const char *unavailable;
	char names[256] = "";

	open_device(side, device, stock);
	register_region(side);
	unavailable = side->api->open(side);
	if (!unavailable) {
		checked = run_trials(side, names, sizeof(names));
		trade(side, &checked, &theirs, sizeof(checked));
		side->api->close(side);
	}
	if (side->leads && unavailable)
		printf("not run: %s\n", unavailable);
	else if (side->leads)
		printf("ok, %.1f MB checked:%s\n", (checked + theirs) / 1e6, names);
	ibv_dereg_mr(side->mr);
	ibv_dealloc_pd(side->pd);
	ibv_close_device(side->context);
	free(side->region);
	return unavailable ? PASS_UNAVAILABLE : 0;
}

/* Arguments: DEVICE dverbs|stock verbs|direct TRANSPORT, the last as a number. */
int main(int argc, char **argv)
{
	struct side side = { 0 };
	int ends[2], status, result;
	pid_t child;

	if (argc != 5)
		fail("run this through `dverbs check`");
	side.api = strcmp(argv[3], direct_api.name) ? &verbs_api : &direct_api;
	side.transport = strtol(argv[4], NULL, 10);
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || (child = fork()) < 0)
		fail("cannot start a second process: %m");
	side.leads = child;
	side.partner = ends[side.leads];
	close(ends[!side.leads]);
	result = run_side(&side, argv[1], !strcmp(argv[2], "stock"));
	if (!side.leads)
		return result;
	if (waitpid(child, &status, 0) != child || !WIFEXITED(status))
		fail("the second process crashed");
	return WEXITSTATUS(status) == result ? result : 1;
}
