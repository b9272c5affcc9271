/* SPDX-License-Identifier: BSD-2-Clause */
/* The subcommands of dverbs. Each has its arguments from argv[1], and returns the exit status. */
#ifndef TOOLS_COMMANDS_H
#define TOOLS_COMMANDS_H

enum {
	EXIT_USAGE = 2,
};

int bench_command(int argc, char **argv);
int check_command(int argc, char **argv);
int disable_command(int argc, char **argv);
int enable_command(int argc, char **argv);
int explain_command(int argc, char **argv);
int info_command(int argc, char **argv);
int perf_command(int argc, char **argv);
int run_command(int argc, char **argv);

/* For getopt's @option: 'h' is a request, and anything else a mistake. */
__attribute__((noreturn)) void exit_with_usage(const char *usage, int option);
/* The value of --nic, as "efa" or "mlx5". Exits on any other. */
const char *parse_nic(const char *typed);

#endif
