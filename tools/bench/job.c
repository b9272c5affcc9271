/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a benchmark worker on the simulator, for its times or under callgrind. */
#include "bench.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "subprocess.h"

enum {
	MOST_ARGUMENTS = 64
};

bool have_callgrind(void)
{
	FILE *output;
	int status = run_and_capture((const char *[]){ "valgrind", "--version", NULL }, &output);

	fclose(output);
	return !status;
}

static void append(const char *argv[MOST_ARGUMENTS + 1], size_t *count, const char *const *words)
{
	for (; *words; words++) {
		if (*count == MOST_ARGUMENTS)
			errx(2, "too many cases are named");
		argv[(*count)++] = *words;
	}
}

static int run_worker(const struct bench_job *job, const char *const *wrapper, long rounds,
		      json_t *printed)
{
	const char *argv[MOST_ARGUMENTS + 1] = { 0 };
	size_t count = 0;
	FILE *output;
	json_t *row;
	int status;

	append(argv, &count,
	       (const char *[]){ "/proc/self/exe", "run", "--sim", job->nic, "--provider",
				 job->provider, "--", NULL });
	append(argv, &count, wrapper);
	append(argv, &count,
	       (const char *[]){ job->worker, job->nic, job->path, text_of("%ld", rounds), NULL });
	append(argv, &count, (const char *const *)job->cases);
	status = run_and_capture(argv, &output);
	while ((row = json_loadf(output, JSON_DISABLE_EOF_CHECK, NULL)))
		json_array_append_new(printed, row);
	fclose(output);
	return status;
}

/* The instructions of each dump, in order. */
static json_t *read_dumps(const char *path)
{
	static const char label[] = "totals: ";
	FILE *profile = fopen(path, "re");
	json_t *totals = json_array();
	char *line = NULL;
	size_t size = 0;

	if (!profile)
		err(1, "cannot read callgrind's output");
	while (getline(&line, &size, profile) > 0)
		if (!strncmp(line, label, strlen(label)))
			json_array_append_new(totals,
					      json_real(strtod(line + strlen(label), NULL)));
	free(line);
	fclose(profile);
	return totals;
}

static json_t *tenths(double value)
{
	return json_real(round(value * 10) / 10);
}

int count_bench_job(struct bench_job *job)
{
	const int file = memfd_create("callgrind", MFD_CLOEXEC);
	const char *option = text_of("--callgrind-out-file=/proc/%d/fd/%d", getpid(), file);
	json_auto_t *printed = json_array(), *totals = NULL;
	json_t *row;
	size_t i;
	int status;

	status = run_worker(job,
			    (const char *[]){ "valgrind", "--quiet", "--tool=callgrind", option,
					      "--combine-dumps=yes", "--toggle-collect=counted_lap",
					      "--dump-after=counted_lap", NULL },
			    0, printed);
	totals = read_dumps(strchr(option, '/'));
	json_array_foreach(printed, i, row) {
		const json_t *total = json_array_get(totals, (size_t)figure(row, "dump"));

		if (total)
			json_object_set_new(job->counts, field(row, "case"),
					    tenths(json_number_value(total) / figure(row, "ops")));
	}
	close(file);
	return status;
}

int time_bench_job(struct bench_job *job, long rounds)
{
	json_auto_t *printed = json_array();
	json_t *row;
	const int status = run_worker(job, (const char *[]){ NULL }, rounds, printed);
	size_t i;

	json_array_foreach(printed, i, row) {
		const json_t *best = json_object_get(job->best, field(row, "case"));

		if (!best || figure(row, "ns") < figure(best, "ns"))
			json_object_set(job->best, field(row, "case"), row);
	}
	return status;
}

void append_bench_rows(const struct bench_job *job, json_t *rows)
{
	const char *name;
	json_t *timed;

	json_object_foreach(job->best, name, timed) {
		json_t *row = json_pack(
			"{ss sO ss ss sO? so sO}", "nic", job->nic, "transport",
			json_object_get(timed, "transport"), "case", name, "path", job->path,
			"instructions", json_object_get(job->counts, name), "ns",
			tenths(figure(timed, "ns")), "library", json_object_get(timed, "library"));

		if (figure(timed, "qps") > 1)
			json_object_set(row, "qps", json_object_get(timed, "qps"));
		if (figure(timed, "bytes") > 0)
			json_object_set(row, "bytes", json_object_get(timed, "bytes"));
		json_array_append_new(rows, row);
	}
}
