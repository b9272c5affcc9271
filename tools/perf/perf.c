/* SPDX-License-Identifier: BSD-2-Clause */
/* dverbs perf: starts the ranks and introduces them to one another. */
#include "perf.h"

#include <err.h>
#include <getopt.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "commands.h"

#define MAGIC "dverbs-perf1"

static const char usage[] =
	"usage: dverbs perf [OPTION...]\n\n"
	"Measures dvlink by message size: latency between the first two ranks, and message rate\n"
	"and bandwidth summed over all ranks as each sends to every other.\n\n"
	"  --ranks N                  local ranks, 2 to 256 (default 2)\n"
	"  --verify                   check every byte, which lowers the figures\n"
	"  --shm                      use shared memory, and no NIC\n"
	"  --nics NAME[,NAME...]      the NICs to stripe over (default: nearest to the CPU)\n"
	"  --max-size BYTES[K|M|G]    the longest message (default 1M)\n"
	"  --time MS                  milliseconds to spend on each figure (default 100)\n"
	"  --listen [ADDRESS:]PORT    be the server of two hosts, and follow the client's plan\n"
	"  --connect HOST:PORT        be the client\n\n"
	"Without a NIC, try `dverbs run --sim efa -- dverbs perf`.\n";

struct settings {
	uint32_t ranks;
	const char *listen, *connect;
	struct dvl_attr attr;
	struct perf_card card;
};

static uint32_t parse_number(const char *name, const char *text, uint32_t least, uint32_t most)
{
	static const char *const suffixes[] = { "", "K", "M", "G" };
	char *end;
	const unsigned long long value = strtoull(text, &end, 10);

	for (int i = 0; end != text && i < 4; i++)
		if (!strcasecmp(end, suffixes[i]) && value <= most >> 10 * i &&
		    value << 10 * i >= least)
			return value << 10 * i;
	errx(EXIT_USAGE, "--%s is '%s'; give a number from %u to %u", name, text, least, most);
}

static void take_option(struct settings *settings, int option)
{
	switch (option) {
	case 'r':
		settings->ranks = parse_number("ranks", optarg, 2, PERF_MAX_RANKS);
		break;
	case 'v':
		settings->card.verify = true;
		break;
	case 's':
		settings->attr.flags = DVL_NO_NIC;
		break;
	case 'n':
		settings->attr.nics = optarg;
		break;
	case 'm':
		settings->card.max_size = parse_number("max-size", optarg, 1, PERF_MAX_SIZE);
		break;
	case 't':
		settings->card.ms_per_size = parse_number("time", optarg, 0, PERF_MAX_MS);
		break;
	case 'l':
		settings->listen = optarg;
		break;
	case 'c':
		settings->connect = optarg;
		break;
	default:
		exit_with_usage(usage, option);
	}
}

static struct settings parse(int argc, char **argv)
{
	static const struct option known[] = {
		{ "ranks", required_argument, NULL, 'r' },
		{ "verify", no_argument, NULL, 'v' },
		{ "shm", no_argument, NULL, 's' },
		{ "nics", required_argument, NULL, 'n' },
		{ "max-size", required_argument, NULL, 'm' },
		{ "time", required_argument, NULL, 't' },
		{ "listen", required_argument, NULL, 'l' },
		{ "connect", required_argument, NULL, 'c' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct settings settings = {
		.ranks = 2,
		.attr = { .size = sizeof(settings.attr), .flags = DVL_NO_SHM },
		.card = { .max_size = 1 << 20, .ms_per_size = 100 },
	};

	memcpy(settings.card.magic, MAGIC, sizeof(settings.card.magic));
	for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;)
		take_option(&settings, option);
	if (optind != argc)
		exit_with_usage(usage, '?');
	if (settings.attr.nics && settings.attr.flags & DVL_NO_NIC)
		errx(EXIT_USAGE, "--shm and --nics exclude each other");
	if (settings.listen && settings.connect)
		errx(EXIT_USAGE, "--listen and --connect exclude each other");
	if ((settings.listen || settings.connect) && settings.ranks != 2)
		errx(EXIT_USAGE, "two hosts have one rank each, so --ranks does not apply");
	return settings;
}

static bool send_cards(int socket, const struct perf_card *cards, size_t count)
{
	return send(socket, cards, count * sizeof(*cards), MSG_NOSIGNAL) ==
	       (ssize_t)(count * sizeof(*cards));
}

static bool receive_cards(int socket, struct perf_card *cards, size_t count)
{
	return recv(socket, cards, count * sizeof(*cards), MSG_WAITALL) ==
	       (ssize_t)(count * sizeof(*cards));
}

static const struct perf_card *open_rank(struct perf_rank *rank, const struct settings *settings)
{
	struct perf_card *own = &rank->cards[rank->index];

	if (dvl_open(&rank->ep, &settings->attr))
		errx(1, "%s%s", dvl_last_error(),
		     settings->attr.flags & DVL_NO_SHM ? " (--shm needs no NIC)" : "");
	*own = settings->card;
	dvl_get_address(rank->ep, &own->address);
	return own;
}

static int run_between_hosts(struct perf_rank *rank, const struct settings *settings)
{
	const struct perf_card *own, *plan = &rank->cards[0];
	struct perf_card *other;
	int socket;

	rank->index = !settings->connect;
	other = &rank->cards[!rank->index];
	own = open_rank(rank, settings);
	socket =
		settings->connect ? perf_connect(settings->connect) : perf_accept(settings->listen);
	if (!send_cards(socket, own, 1) || !receive_cards(socket, other, 1) ||
	    memcmp(other->magic, MAGIC, sizeof(other->magic)) != 0 || !plan->max_size ||
	    plan->max_size > PERF_MAX_SIZE || plan->ms_per_size > PERF_MAX_MS)
		errx(1, "the other side is not this version of dverbs perf");
	close(socket);
	perf_measure(rank);
	return 0;
}

static int start_rank(struct perf_rank *rank, const struct settings *settings)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) || (pid = fork()) < 0)
		err(1, "cannot start rank %u", rank->index);
	if (pid) {
		close(ends[1]);
		return ends[0];
	}
	close(ends[0]);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* Under Yama, this lets the other ranks read our messages in place. */
	if (settings->attr.flags & DVL_NO_NIC)
		prctl(PR_SET_PTRACER, getppid());
	if (!send_cards(ends[1], open_rank(rank, settings), 1) ||
	    !receive_cards(ends[1], rank->cards, rank->count))
		exit(1);
	perf_measure(rank);
	exit(0);
}

static int run_locally(struct perf_rank *rank, const struct settings *settings)
{
	int sockets[PERF_MAX_RANKS] = { 0 }, status;
	cpu_set_t cpus;

	rank->crowded = !sched_getaffinity(0, sizeof(cpus), &cpus) &&
			rank->count > (uint32_t)CPU_COUNT(&cpus);
	/* One at a time, so that what none can do is said once. The others die with us. */
	for (rank->index = 0; rank->index < rank->count; rank->index++) {
		sockets[rank->index] = start_rank(rank, settings);
		if (!receive_cards(sockets[rank->index], &rank->cards[rank->index], 1))
			return 1;
	}
	for (uint32_t i = 0; i < rank->count; i++)
		if (!send_cards(sockets[i], rank->cards, rank->count))
			err(1, "cannot reach rank %u", i);
	while (wait(&status) > 0) {
		if (WIFSIGNALED(status))
			errx(1, "a rank has died: %s", strsignal(WTERMSIG(status)));
		if (status)
			return 1;
	}
	return 0;
}

int perf_command(int argc, char **argv)
{
	static struct perf_rank rank;
	const struct settings settings = parse(argc, argv);

	rank.count = settings.ranks;
	return settings.listen || settings.connect ? run_between_hosts(&rank, &settings)
						   : run_locally(&rank, &settings);
}
