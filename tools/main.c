/* SPDX-License-Identifier: BSD-2-Clause */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "commands.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "run", run_command, "run a program on our providers, on real or simulated devices" },
	{ "info", info_command, "show each device, its provider and its limits" },
	{ "check", check_command, "move checked data through each device, and print a report" },
	{ "explain", explain_command, "give the cause and remedy of a failed completion" },
	{ "bench", bench_command, "measure the CPU cost of each operation on each path" },
	{ "perf", perf_command, "measure the latency, message rate and bandwidth of dvlink" },
	{ "enable", enable_command, "switch every program on this host to our providers" },
	{ "disable", disable_command, "switch this host back to the stock providers" },
	{ 0 },
};

static void print_usage(FILE *to)
{
	fputs("usage: dverbs COMMAND [ARGUMENT...]\n\n", to);
	for (const struct command *command = commands; command->name; command++)
		fprintf(to, "  %-8s  %s\n", command->name, command->summary);
	fputs("\n`dverbs COMMAND --help` describes one; `dverbs --version` prints the version.\n",
	      to);
}

void exit_with_usage(const char *usage, int option)
{
	fputs(usage, option == 'h' ? stdout : stderr);
	exit(option == 'h' ? 0 : EXIT_USAGE);
}

int main(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "";

	for (const struct command *command = commands; command->name; command++)
		if (!strcasecmp(name, command->name))
			return command->run(argc - 1, argv + 1);
	if (!strcmp(name, "--version")) {
		puts("dverbs " DVERBS_VERSION);
		return 0;
	}
	if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcasecmp(name, "help")) {
		print_usage(stdout);
		return 0;
	}
	if (*name)
		fprintf(stderr, "dverbs: there is no command '%s'\n", name);
	print_usage(stderr);
	return EXIT_USAGE;
}
