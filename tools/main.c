/* SPDX-License-Identifier: BSD-2-Clause */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "commands.h"
#include "host/host.h"
#include "text.h"

static const char after_commands[] =
	"\n"
	"`dverbs COMMAND --help` describes one; `dverbs --version` prints the version.\n"
	"The exit status is 0 for success, 1 for a failure and 2 for a wrong command line.\n"
	"\n"
	"Variables that the libraries read, in any program:\n"
	"  DVERBS_VERBOSE=1       print why each refused call was refused\n"
	"  DVERBS_PROVIDER=stock  leave the devices to the stock providers\n";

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
	fputs(after_commands, to);
}

void exit_with_usage(const char *usage, int option)
{
	fputs(usage, option == 'h' ? stdout : stderr);
	exit(option == 'h' ? 0 : EXIT_USAGE);
}

const char *parse_nic(const char *typed)
{
	for (const char *const *nic = host_nics; *nic; nic++)
		if (is_word(typed, *nic))
			return *nic;
	errx(EXIT_USAGE, "there is no NIC '%s'; the NICs are efa and mlx5", typed);
}

static int dispatch(int argc, char **argv)
{
	const char *name = argc > 1 ? argv[1] : "";

	for (const struct command *command = commands; command->name; command++) {
		if (is_word(name, command->name)) {
			argv[1] = program_invocation_short_name; /* for getopt's messages */
			return command->run(argc - 1, argv + 1);
		}
	}
	if (is_word(name, "--version")) {
		puts("dverbs " DVERBS_VERSION);
		return 0;
	}
	if (is_word(name, "--help") || is_word(name, "-h") || is_word(name, "help")) {
		print_usage(stdout);
		return 0;
	}
	if (*name)
		warnx("there is no command '%s'", name);
	print_usage(stderr);
	return EXIT_USAGE;
}

int main(int argc, char **argv)
{
	const int status = dispatch(argc, argv);

	if (fflush(stdout) || ferror(stdout))
		errx(EXIT_FAILURE, "the output could not be written");
	return status;
}
