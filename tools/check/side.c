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

static const char *run_api(struct side *side, const char *device, bool stock,
			   struct outcome *outcome)
{
	static _Alignas(4096) uint8_t region[REGION_BYTES];
	const int err = open_verbs_device(&side->device, device, stock, region, sizeof(region));
	struct dv_remote ours = { .addr = (uintptr_t)region };
	const char *unavailable;

	if (err == -EADDRNOTAVAIL)
		return setup_error();
	if (err)
		fail("%s", setup_error());
	side->region = region;
	ours.rkey = side->device.mr->rkey;
	trade(side, &ours, &side->partner_region, sizeof(ours));
	unavailable = side->api->open(side);
	if (!unavailable) {
		run_trials(side, outcome);
		trade(side, &(char){ 0 }, &(char){ 0 }, 1);
		side->api->close(side);
	}
	close_verbs_device(&side->device);
	return unavailable;
}

/* An old stock provider hides its rings, and an mlx5 port may lack DC or a GID. */
static bool may_lack_dvlink(const char *device, bool stock)
{
	struct ibv_context *context;
	bool efa;

	if (open_verbs_context(&context, device, stock))
		fail("%s", setup_error());
	efa = is_efa(context);
	ibv_close_device(context);
	return stock || !efa;
}

static int run_side(struct side *side, const char *device, bool stock, const char *api)
{
	struct outcome outcome = { 0 };
	const char *unavailable;
	uint64_t theirs;

	if (!strcmp(api, verbs_api.name) || !strcmp(api, direct_api.name)) {
		side->api = strcmp(api, direct_api.name) ? &verbs_api : &direct_api;
		unavailable = run_api(side, device, stock, &outcome);
	} else {
		unavailable = run_dvlink(side, strcmp(api, PASS_CHOSEN_NICS) ? device : NULL,
					 may_lack_dvlink(device, stock), &outcome);
	}
	if (unavailable) {
		if (side->leads)
			printf("not run: %s\n", unavailable);
		return PASS_UNAVAILABLE;
	}
	trade(side, &outcome.checked, &theirs, sizeof(theirs));
	if (side->leads)
		printf("ok, %.1f MB checked:%s\n", (outcome.checked + theirs) / 1e6,
		       outcome.trials);
	return 0;
}

/* Arguments: DEVICE dverbs|stock verbs|direct|dvlink|rails TRANSPORT, the last as a number. */
int main(int argc, char **argv)
{
	struct side side = { 0 };
	int ends[2], status, result;
	pid_t child;

	if (argc != 5)
		fail("run this through `dverbs check`");
	side.transport = strtol(argv[4], NULL, 10);
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || (child = fork()) < 0)
		fail("cannot start a second process: %m");
	side.leads = child;
	side.partner = ends[side.leads];
	close(ends[!side.leads]);
	result = run_side(&side, argv[1], !strcmp(argv[2], "stock"), argv[3]);
	if (!side.leads)
		return result;
	if (waitpid(child, &status, 0) != child || !WIFEXITED(status))
		fail("the second process crashed");
	return WEXITSTATUS(status) == result ? result : 1;
}
