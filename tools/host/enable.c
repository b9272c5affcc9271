/* SPDX-License-Identifier: BSD-2-Clause */
/* dverbs enable and dverbs disable: switching a whole host to our providers, and back. */
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "host.h"
#include "run/run.h"
#include "text.h"

#define COMMON_OPTIONS                              \
	"  --nic efa|mlx5  switch this NIC alone\n" \
	"  --root DIR      act on the system in DIR, such as a node's image\n"

static const char enable_usage[] =
	"usage: dverbs enable [--nic efa|mlx5] [--root DIR] [--yes]\n"
	"\n"
	"Gives our providers to every program that starts on this host from now on, by a file\n"
	"in /etc/ld.so.conf.d and a line in the stock provider's file in /etc/libibverbs.d.\n"
	"First it names what ours lack, and asks. `dverbs disable` undoes it, and\n"
	"`dverbs run --provider stock` exempts one job.\n"
	"\n" COMMON_OPTIONS "  --yes           do not ask\n";

static const char disable_usage[] =
	"usage: dverbs disable [--nic efa|mlx5] [--root DIR] [--yes]\n"
	"\n"
	"Takes out what `dverbs enable` added, so that programs that start from now on get the\n"
	"stock providers. Removing the package does the same.\n"
	"\n" COMMON_OPTIONS "  --yes           changes nothing, since disable never asks\n";

static const char mlx5_gaps[] =
	"These features stay with the stock mlx5 provider:\n"
	"  flow steering, raw Ethernet   DPDK, VMA and XLIO need them\n"
	"  tag offload, crypto, VFIO\n"
	"A program that links their calls gets stock by itself. One that finds them later, or\n"
	"uses crypto, is told to set DVERBS_PROVIDER=stock.\n";

static const char common_gaps[] =
	"Our providers have been compared with the stock ones on a simulator, not run on a NIC.\n"
	"A program that needs a symbol newer than rdma-core 65 from them will not load.\n";

struct request {
	const char *root;
	const char *only_nic;
	bool confirmed;
};

static const char *parse_root(const char *text)
{
	const char *root = real_path(text);
	struct stat status;

	if (!root || stat(root, &status))
		err(EXIT_USAGE, "--root '%s'", text);
	if (!S_ISDIR(status.st_mode))
		errx(EXIT_USAGE, "--root '%s' is not a folder", text);
	return strcmp(root, "/") ? root : "";
}

static void parse_options(int argc, char **argv, const char *usage, struct request *request)
{
	static const struct option known[] = { { "nic", required_argument, NULL, 'n' },
					       { "root", required_argument, NULL, 'r' },
					       { "yes", no_argument, NULL, 'y' },
					       { "help", no_argument, NULL, 'h' },
					       { 0 } };

	request->root = "";
	for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
		if (option == 'n' && request->only_nic)
			errx(EXIT_USAGE, "--nic is given twice; without it both are switched");
		if (option == 'n')
			request->only_nic = parse_nic(optarg);
		else if (option == 'r')
			request->root = parse_root(optarg);
		else if (option == 'y')
			request->confirmed = true;
		else
			exit_with_usage(usage, option);
	}
	if (optind != argc)
		exit_with_usage(usage, '?');
}

static bool covers(const struct request *request, const char *nic)
{
	return !request->only_nic || !strcmp(request->only_nic, nic);
}

/* Where the providers of this installation lie, as programs in @root see it. */
static const char *find_providers(const char *root)
{
	char *found = run_find_file(host_nics[0]);
	const size_t prefix = strlen(root);

	if (!found)
		errx(EXIT_FAILURE,
		     "only an installed dverbs can switch a host; use the packages or "
		     "cmake --install");
	*strrchr(found, '/') = '\0';
	return !strncmp(found, root, prefix) && found[prefix] == '/' ? found + prefix : found;
}

static bool user_agrees(void)
{
	char line[64];

	printf("Go ahead? [y/N]%c", isatty(STDIN_FILENO) ? ' ' : '\n');
	fflush(stdout);
	return fgets(line, sizeof(line), stdin) && (is_word(line, "y") || is_word(line, "yes"));
}

int enable_command(int argc, char **argv)
{
	struct request request = { 0 };
	const char *folder;

	parse_options(argc, argv, enable_usage, &request);
	folder = find_providers(request.root);
	for (const char *const *nic = host_nics; *nic; nic++)
		if (covers(&request, *nic) && !host_can_enable(request.root, *nic, folder))
			return EXIT_FAILURE;

	printf("This gives dverbs to every program that uses %s on %s.\n%s%s",
	       request.only_nic ?: "efa or mlx5", *request.root ? request.root : "this host",
	       covers(&request, "mlx5") ? mlx5_gaps : "", common_gaps);
	if (!request.confirmed && !user_agrees())
		errx(EXIT_FAILURE, "nothing was changed; answer yes, or pass --yes");

	for (const char *const *nic = host_nics; *nic; nic++) {
		if (!covers(&request, *nic))
			continue;
		if (!host_enable(request.root, *nic, folder))
			errx(EXIT_FAILURE, "%s was not switched", *nic);
		printf("%s: programs that start from now on get dverbs\n", *nic);
	}
	return 0;
}

int disable_command(int argc, char **argv)
{
	struct request request = { 0 };
	int status = 0;

	parse_options(argc, argv, disable_usage, &request);
	for (const char *const *nic = host_nics; *nic; nic++) {
		if (!covers(&request, *nic))
			continue;
		if (host_state(request.root, *nic) == HOST_DISABLED)
			printf("%s: dverbs was not enabled\n", *nic);
		else if (host_disable(request.root, *nic))
			printf("%s: programs that start from now on get the stock provider\n",
			       *nic);
		else
			status = EXIT_FAILURE;
	}
	return status;
}
