/* SPDX-License-Identifier: BSD-2-Clause */
/* The subcommands of dverbs. Each gets its own name as argv[0], and returns the exit status. */
#ifndef TOOLS_COMMANDS_H
#define TOOLS_COMMANDS_H

enum {
	EXIT_USAGE = 2,
};

int run_command(int argc, char **argv);

#endif
