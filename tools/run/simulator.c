/* SPDX-License-Identifier: BSD-2-Clause */
/* Starting and stopping the device process. */
#include "run.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Its stdout stays ours, for lists of choices; the socket becomes its stdin. */
static void become_simulator(char **arguments, int lifeline)
{
	arguments[0] = run_find_file("dverbs-sim");
	if (!arguments[0])
		errx(EXIT_RUN_FAILED, "dverbs-sim is missing from this installation");
	if (lifeline == STDIN_FILENO)
		fcntl(lifeline, F_SETFD, 0);
	else
		dup2(lifeline, STDIN_FILENO);
	unsetenv("LD_PRELOAD");
	execv(arguments[0], arguments);
	err(EXIT_RUN_FAILED, "cannot start %s", arguments[0]);
}

/* Each variable ends with a NUL, and an empty one ends the list. Says whether that one came. */
static bool take_environment(int fd)
{
	FILE *from = fdopen(dup(fd), "r");
	char *variable = NULL;
	size_t size = 0;
	ssize_t length;

	if (!from)
		return false;
	unsetenv("DVERBS_SIM_SEED");
	while ((length = getdelim(&variable, &size, '\0', from)) > 1) {
		char *value = variable;
		const char *name = strsep(&value, "=");

		setenv(name, value ? value : "", true);
	}
	free(variable);
	fclose(from);
	return length == 1;
}

static void reap(struct simulator *simulator)
{
	if (simulator->pid)
		waitpid(simulator->pid, &simulator->status, 0);
	simulator->pid = 0;
}

void simulator_start(struct simulator *simulator, char **arguments)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ||
	    (simulator->pid = fork()) < 0)
		err(EXIT_RUN_FAILED, "cannot start the simulator");
	if (!simulator->pid)
		become_simulator(arguments, ends[1]);
	close(ends[1]);
	simulator->lifeline = ends[0];
	if (take_environment(simulator->lifeline))
		return;
	/* If it exited, it has said why, or listed what it was asked to. */
	reap(simulator);
	if (WIFEXITED(simulator->status))
		exit(WEXITSTATUS(simulator->status));
	errx(EXIT_RUN_FAILED, "the simulator died as it started");
}

bool simulator_is_gone(struct simulator *simulator)
{
	if (simulator->pid && waitpid(simulator->pid, &simulator->status, WNOHANG) > 0) {
		if (WIFSIGNALED(simulator->status))
			warnx("the simulator died: %s", strsignal(WTERMSIG(simulator->status)));
		simulator->pid = 0;
	}
	return !simulator->pid;
}

int simulator_stop(struct simulator *simulator)
{
	close(simulator->lifeline);
	reap(simulator);
	if (WIFEXITED(simulator->status) && WEXITSTATUS(simulator->status) <= 1)
		return WEXITSTATUS(simulator->status);
	return EXIT_RUN_FAILED;
}
