/* SPDX-License-Identifier: BSD-2-Clause */
/* Starting and stopping the device process. */
#include "run.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void become_simulator(char **arguments, int input, int output)
{
	arguments[0] = run_find_file("dverbs-sim");
	if (!arguments[0])
		errx(EXIT_RUN_FAILED, "dverbs-sim is missing from this installation");
	dup2(input, STDIN_FILENO);
	dup2(output, STDOUT_FILENO);
	unsetenv("LD_PRELOAD");
	execv(arguments[0], arguments);
	err(EXIT_RUN_FAILED, "cannot start %s", arguments[0]);
}

/* Each variable ends with a NUL, and an empty one ends the list. Says whether that one came. */
static bool take_environment(int fd)
{
	FILE *from = fdopen(fd, "r");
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
	int lifeline[2];
	int report[2];

	if (pipe2(lifeline, O_CLOEXEC) || pipe2(report, O_CLOEXEC) || (simulator->pid = fork()) < 0)
		err(EXIT_RUN_FAILED, "cannot start the simulator");
	if (!simulator->pid)
		become_simulator(arguments, lifeline[0], report[1]);
	close(lifeline[0]);
	close(report[1]);
	simulator->lifeline = lifeline[1];
	if (take_environment(report[0]))
		return;
	/* If it exited, it has said why. */
	reap(simulator);
	if (WIFEXITED(simulator->status) && WEXITSTATUS(simulator->status))
		exit(WEXITSTATUS(simulator->status));
	errx(EXIT_RUN_FAILED, "the simulator ended as it started");
}

int simulator_stop(struct simulator *simulator)
{
	close(simulator->lifeline);
	/* The command may have stopped it. */
	if (simulator->pid)
		kill(simulator->pid, SIGCONT);
	reap(simulator);
	if (WIFEXITED(simulator->status) && WEXITSTATUS(simulator->status) <= 1)
		return WEXITSTATUS(simulator->status);
	return EXIT_RUN_FAILED;
}
