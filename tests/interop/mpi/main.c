/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * usage: mpirun -n RANKS PROGRAM KIBIBYTES [THREADS]
 * Checks every byte of what MPI moves, in messages up to that size. Each thread does all of it.
 */
#include "job.h"

#include <err.h>
#include <pthread.h>

enum {
	MAX_RANKS = 32,
	MAX_THREADS = 8,
	SMALLEST_KIB = 64,
};

static uint8_t byte_at(size_t offset, int owner, size_t round)
{
	return (uint32_t)((offset + 1) * (2 * (round * MAX_RANKS + owner) + 1) * 0x9e3779b1U) >> 24;
}

void fill(const struct job *job, uint8_t *bytes, size_t size, size_t round)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = byte_at(i, job->rank, round);
}

void expect(const char *what, const uint8_t *bytes, size_t size, int owner, size_t round)
{
	for (size_t i = 0; i < size; i++)
		if (bytes[i] != byte_at(i, owner, round))
			errx(1, "%s: byte %zu of %zu from rank %d is wrong", what, i, size, owner);
}

void expect_number(const char *what, int64_t got, int64_t wanted)
{
	if (got != wanted)
		errx(1, "%s: %lld, not %lld", what, (long long)got, (long long)wanted);
}

static void *run_job(void *argument)
{
	struct job *job = argument;

	MPI_Comm_rank(job->comm, &job->rank);
	MPI_Comm_size(job->comm, &job->ranks);
	if (job->ranks < 2 || job->ranks > MAX_RANKS)
		errx(2, "start 2 to %d ranks", MAX_RANKS);
	job->left = (job->rank + job->ranks - 1) % job->ranks;
	job->right = (job->rank + 1) % job->ranks;
	job->out = malloc(job->largest);
	job->in = malloc(job->largest);
	if (!job->out || !job->in)
		err(1, "no memory");
	check_messages(job);
	check_collectives(job);
	check_windows(job);
	free(job->out);
	free(job->in);
	return NULL;
}

int main(int argc, char **argv)
{
	const size_t kibibytes = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
	const size_t count = argc > 2 ? strtoul(argv[2], NULL, 10) : 1;
	const int wanted = count > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
	pthread_t threads[MAX_THREADS];
	struct job jobs[MAX_THREADS];
	int level;

	if (kibibytes < SMALLEST_KIB || !count || count > MAX_THREADS)
		errx(2, "give the largest message in KiB, at least %d, and up to %d threads",
		     SMALLEST_KIB, MAX_THREADS);
	MPI_Init_thread(&argc, &argv, wanted, &level);
	expect_number("the level of thread support is high enough", level >= wanted, 1);
	for (size_t i = 0; i < count; i++) {
		jobs[i].largest = kibibytes << 10;
		MPI_Comm_dup(MPI_COMM_WORLD, &jobs[i].comm);
	}
	for (size_t i = 1; i < count; i++)
		if (pthread_create(&threads[i], NULL, run_job, &jobs[i]))
			errx(1, "cannot start a thread");
	run_job(&jobs[0]);
	for (size_t i = 1; i < count; i++)
		pthread_join(threads[i], NULL);
	for (size_t i = 0; i < count; i++)
		MPI_Comm_free(&jobs[i].comm);
	return MPI_Finalize();
}
