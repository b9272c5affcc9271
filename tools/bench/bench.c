/* SPDX-License-Identifier: BSD-2-Clause */
/* dverbs bench: the CPU cost of each operation, on every path that is installed. */
#include "bench.h"

#include <err.h>
#include <getopt.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "commands.h"
#include "host/host.h"
#include "run/run.h"

enum {
	MOST_ROUNDS = 1000000,
	ROUNDS_A_TURN = 10,
};

static const char usage[] =
	"usage: dverbs bench [--json] [--nic efa|mlx5] [--rounds N] [--time-only] [CASE...]\n"
	"\n"
	"Measures CPU cost on the simulator, whose device is stopped while the clock runs.\n"
	"Stock is the provider of the libibverbs that loads; LD_LIBRARY_PATH picks another.\n"
	"\n"
	"  --json       print one object a line instead of tables\n"
	"  --nic NIC    measure only this one\n"
	"  --rounds N   keep the best time of N rounds (default 50)\n"
	"  --time-only  count no instructions, even if valgrind is installed\n";

static const struct {
	const char *name, *provider, *worker;
	bool peer; /* whose worker is built only where its library is */
	const char *only_nic;
} paths[] = {
	{ "stock", "stock", "bench-worker", false, NULL },
	{ "verbs", "dverbs", "bench-worker", false, NULL },
	{ "direct", "dverbs", "bench-worker", false, NULL },
	{ "libfabric", "stock", "bench-libfabric", true, "efa" },
	{ "ucx", "stock", "bench-ucx", true, NULL },
};

#define PATHS (sizeof(paths) / sizeof(*paths))

struct options {
	bool json, count_instructions;
	const char *nic;
	long rounds;
	char **cases;
};

static long parse_rounds(const char *text)
{
	char *end;
	const long rounds = strtol(text, &end, 10);

	if (*end || rounds < 1 || rounds > MOST_ROUNDS)
		errx(EXIT_USAGE, "--rounds takes a number from 1 to %d, not '%s'", MOST_ROUNDS,
		     text);
	return rounds;
}

static struct options parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "json", no_argument, NULL, 'j' },	    { "nic", required_argument, NULL, 'n' },
		{ "rounds", required_argument, NULL, 'r' }, { "time-only", no_argument, NULL, 't' },
		{ "help", no_argument, NULL, 'h' },	    { 0 },
	};
	struct options options = { .count_instructions = true, .rounds = 50 };
	int option;

	while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1) {
		if (option == 'j')
			options.json = true;
		else if (option == 'n')
			options.nic = parse_nic(optarg);
		else if (option == 'r')
			options.rounds = parse_rounds(optarg);
		else if (option == 't')
			options.count_instructions = false;
		else
			exit_with_usage(usage, option);
	}
	options.cases = argv + optind;
	return options;
}

/* The device then leaves the rings in the cache of the CPU that is measured, in every round. */
static void keep_to_one_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

static size_t find_jobs(const char *nic, char **cases, struct bench_job jobs[PATHS])
{
	size_t count = 0;

	for (size_t i = 0; i < PATHS; i++) {
		char *worker;

		if (paths[i].only_nic && strcmp(paths[i].only_nic, nic) != 0)
			continue;
		worker = run_find_file(paths[i].worker);
		if (worker)
			jobs[count++] =
				(struct bench_job){ nic,   paths[i].name, paths[i].provider, worker,
						    cases, json_object(), json_object() };
		else if (!paths[i].peer)
			errx(1, "%s is missing from this installation", paths[i].worker);
	}
	return count;
}

/*
 * A shared host slows down for seconds at a time, and a process may be unlucky in where its memory
 * lies. So the paths take turns, each in a new process.
 */
static int time_jobs(struct bench_job *jobs, size_t count, long rounds)
{
	int status = 0;

	for (long done = 0; done < rounds && !status; done += ROUNDS_A_TURN) {
		const long turn = MIN(rounds - done, ROUNDS_A_TURN);

		fprintf(stderr, "timing %s, rounds %ld to %ld of %ld...\n", jobs->nic, done + 1,
			done + turn, rounds);
		for (size_t i = 0; i < count && !status; i++)
			status = time_bench_job(&jobs[i], turn);
	}
	return status;
}

static int measure_nic(const char *nic, const struct options *options, json_t *rows)
{
	struct bench_job jobs[PATHS];
	const size_t count = find_jobs(nic, options->cases, jobs);
	int status = time_jobs(jobs, count, options->rounds);

	for (struct bench_job *job = jobs; job < jobs + count; job++) {
		if (!status && options->count_instructions) {
			fprintf(stderr, "counting instructions on %s, %s...\n", nic, job->path);
			status = count_bench_job(job);
		}
		append_bench_rows(job, rows);
		json_decref(job->best);
		json_decref(job->counts);
	}
	return status;
}

static void print_json(const json_t *rows)
{
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		json_dumpf(row, stdout, JSON_COMPACT | JSON_REAL_PRECISION(9));
		putchar('\n');
	}
}

int bench_command(int argc, char **argv)
{
	struct options options = parse_options(argc, argv);
	int status = 0;

	if (options.count_instructions && !have_callgrind()) {
		fputs("valgrind is not installed, so instructions are not counted\n", stderr);
		options.count_instructions = false;
	}
	keep_to_one_cpu();
	for (const char *const *nic = host_nics; *nic && !status; nic++) {
		json_auto_t *rows = json_array();

		if (options.nic && strcmp(options.nic, *nic) != 0)
			continue;
		status = measure_nic(*nic, &options, rows);
		if (options.json)
			print_json(rows);
		else if (!status)
			print_bench_table(*nic, rows);
		fflush(stdout);
	}
	if (!options.json && !status)
		puts("\nThese are CPU costs with rings in ordinary memory, not NIC latencies.");
	return status;
}
