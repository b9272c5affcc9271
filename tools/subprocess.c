/* SPDX-License-Identifier: BSD-2-Clause */
#include "subprocess.h"

#include <err.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run/run.h"

int run_and_capture(const char **argv, FILE **output)
{
	const int file = memfd_create("output", MFD_CLOEXEC);
	posix_spawn_file_actions_t actions;
	int status, failed;
	pid_t pid;

	*output = fdopen(file, "r");
	if (!*output)
		err(1, "cannot hold the output of %s", argv[0]);
	signal(SIGCHLD, SIG_DFL); /* if our parent ignored it, the status would be lost */
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, file, STDOUT_FILENO);
	failed = posix_spawnp(&pid, argv[0], &actions, NULL, (char **)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (failed || waitpid(pid, &status, 0) != pid)
		return EXIT_NOT_FOUND;
	rewind(*output);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
