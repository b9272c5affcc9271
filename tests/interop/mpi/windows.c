/* SPDX-License-Identifier: BSD-2-Clause */
/* One-sided calls. The windows are of our own memory, since MPI would share its own on a host. */
#include "job.h"

enum {
	INCREMENTS = 10,
	TERMS = 1000,
};

static void put_and_get(const struct job *job, MPI_Win window, size_t size)
{
	fill(job, job->out, size, size);
	MPI_Win_fence(0, window);
	MPI_Put(job->out, size, MPI_BYTE, job->right, 0, size, MPI_BYTE, window);
	MPI_Win_fence(0, window);
	expect("put", job->in, size, job->left, size);
	MPI_Get(job->out, size, MPI_BYTE, (job->rank + 2) % job->ranks, 0, size, MPI_BYTE, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	expect("get", job->out, size, job->right, size);
}

static void clear(const struct job *job, MPI_Win window)
{
	MPI_Barrier(job->comm);
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, job->rank, 0, window);
	memset(job->in, 0, TERMS * sizeof(int64_t));
	MPI_Win_unlock(job->rank, window);
	MPI_Barrier(job->comm);
}

/* A counter of rank 0 must hand out every number once, which the sum of their squares shows. */
static void draw_numbers(const struct job *job, MPI_Win window)
{
	const int64_t one = 1, count = job->ranks * INCREMENTS;
	int64_t squares = 0;

	MPI_Win_lock_all(0, window);
	for (int i = 0; i < INCREMENTS; i++) {
		int64_t number;

		MPI_Fetch_and_op(&one, &number, MPI_INT64_T, 0, 0, MPI_SUM, window);
		MPI_Win_flush(0, window);
		squares += number * number;
	}
	MPI_Win_unlock_all(window);
	MPI_Allreduce(MPI_IN_PLACE, &squares, 1, MPI_INT64_T, MPI_SUM, job->comm);
	expect_number("fetch and add", squares, (count - 1) * count * (2 * count - 1) / 6);
}

static void elect(const struct job *job, MPI_Win window)
{
	const int32_t empty = 0, mine = job->rank + 1;
	int32_t before, winners;

	MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
	MPI_Compare_and_swap(&mine, &empty, &before, MPI_INT32_T, 1, 0, window);
	MPI_Win_unlock(1, window);
	winners = before == empty;
	MPI_Allreduce(MPI_IN_PLACE, &winners, 1, MPI_INT32_T, MPI_SUM, job->comm);
	expect_number("winners of compare and swap", winners, 1);
}

static void accumulate(const struct job *job, MPI_Win window, int count)
{
	double *terms = (double *)job->out;

	for (int i = 0; i < count; i++)
		terms[i] = (i + 1) * (job->rank + 1);
	MPI_Win_fence(0, window);
	MPI_Accumulate(terms, count, MPI_DOUBLE, 1, 0, count, MPI_DOUBLE, MPI_SUM, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	for (int i = 0; job->rank == 1 && i < count; i++)
		expect_number("accumulate", ((double *)job->in)[i],
			      (i + 1) * job->ranks * (job->ranks + 1) / 2);
}

static void count_under_a_lock(const struct job *job, MPI_Win window)
{
	int64_t count;

	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
	MPI_Get(&count, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, window);
	MPI_Win_flush(0, window);
	count++;
	MPI_Put(&count, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, window);
	MPI_Win_unlock(0, window);
	MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT64_T, MPI_MAX, job->comm);
	expect_number("count under a lock", count, job->ranks);
}

void check_windows(const struct job *job)
{
	const size_t size = job->largest < 1 << 20 ? job->largest : 1 << 20;
	const size_t sizes[] = { 8, 1000, 20000, size };
	MPI_Win window;

	MPI_Win_create(job->in, size, 1, MPI_INFO_NULL, job->comm, &window);
	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
		put_and_get(job, window, sizes[i]);
	clear(job, window);
	draw_numbers(job, window);
	elect(job, window);
	clear(job, window);
	count_under_a_lock(job, window);
	accumulate(job, window, 3);
	clear(job, window);
	accumulate(job, window, TERMS);
	MPI_Win_free(&window);
}
