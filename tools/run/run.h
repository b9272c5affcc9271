/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of `dverbs run`. */
#ifndef TOOLS_RUN_H
#define TOOLS_RUN_H

#include <stdbool.h>
#include <sys/types.h>

/* As env(1) and timeout(1) have them. */
enum {
	EXIT_RUN_FAILED = 125,
	EXIT_CANNOT_EXECUTE = 126,
	EXIT_NOT_FOUND = 127,
};

/* preload.c */

/* The path of one of our libraries or helpers; NULL if it is not there. */
char *run_find_file(const char *name);
/* "auto", "dverbs" or "stock". Exits if @typed is none of them. */
const char *parse_provider(const char *typed);
/* Sets the environment up for a command. A NULL @provider is left to it. Exits if it cannot. */
void run_preload(const char *provider, bool shim);
/* Whether @item is in a list that colons separate. */
bool run_list_has(const char *list, const char *item);
/* Adds to a tool's options. The user's own come last, and so prevail. */
void run_put_first(const char *variable, const char *option, const char *separator);

/* libfabric.c */

/* Sets the environment up so that @program and its children use our libfabric provider. */
void run_choose_libfabric(const char *program);

/* simulator.c */

struct simulator {
	pid_t pid; /* 0 once it has been reaped */
	int lifeline;
	int status;
};

/* Starts the device process with @arguments from [1] on, and takes over its environment. */
void simulator_start(struct simulator *simulator, char **arguments);
bool simulator_is_gone(struct simulator *simulator);
/* Returns 0, 1 if a client broke a contract, or EXIT_RUN_FAILED. */
int simulator_stop(struct simulator *simulator);

#endif
