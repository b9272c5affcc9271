/* SPDX-License-Identifier: BSD-2-Clause */
/* usage: mpirun -n 4 interop-mpi MEBIBYTES. Checks every byte of what MPI moves. */
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mpi.h>

enum {
	RANKS = 4,
	BURST = 64,
	BURST_SIZE = 512,
	INCREMENTS = 10,
};

/* For collectives and one-sided calls, on both sides of the usual protocol switches. */
static const size_t sizes[] = { 8, 1000, 20000, 1 << 20 };

#define SIZES (sizeof(sizes) / sizeof(sizes[0]))

static int rank, left, right;
static uint8_t *out, *in;

static uint8_t byte_at(size_t offset, int owner, size_t round)
{
	return (uint32_t)((offset + 1) * (2 * (round * RANKS + owner) + 1) * 0x9e3779b1U) >> 24;
}

static void fill(uint8_t *bytes, size_t size, size_t round)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = byte_at(i, rank, round);
}

static void expect(const char *what, const uint8_t *bytes, size_t size, int owner, size_t round)
{
	for (size_t i = 0; i < size; i++)
		if (bytes[i] != byte_at(i, owner, round))
			errx(1, "rank %d, %s: byte %zu of %zu from rank %d is wrong", rank, what, i,
			     size, owner);
}

static void expect_number(const char *what, int64_t got, int64_t wanted)
{
	if (got != wanted)
		errx(1, "rank %d, %s: %lld, not %lld", rank, what, (long long)got,
		     (long long)wanted);
}

static void pass_to_the_right(size_t size)
{
	MPI_Status status;
	int count;

	fill(out, size, size);
	MPI_Sendrecv(out, size, MPI_BYTE, right, 0, in, size, MPI_BYTE, left, 0, MPI_COMM_WORLD,
		     &status);
	MPI_Get_count(&status, MPI_BYTE, &count);
	expect_number("length of a message", count, size);
	expect("ring", in, size, left, size);
}

/* All are sent before any receive is posted, and must still match in the order of sending. */
static void unexpected_burst(void)
{
	MPI_Request sends[BURST];

	for (int i = 0; i < BURST; i++) {
		fill(out + i * BURST_SIZE, BURST_SIZE, i);
		MPI_Isend(out + i * BURST_SIZE, BURST_SIZE, MPI_BYTE, left, i, MPI_COMM_WORLD,
			  &sends[i]);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	for (int i = 0; i < BURST; i++) {
		MPI_Status status;

		MPI_Recv(in, BURST_SIZE, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
			 &status);
		expect_number("order of a burst", status.MPI_TAG, i);
		expect("burst", in, BURST_SIZE, right, i);
	}
	MPI_Waitall(BURST, sends, MPI_STATUSES_IGNORE);
}

static void sum_up(size_t count)
{
	int64_t *terms = (int64_t *)out, *sums = (int64_t *)in;

	for (size_t i = 0; i < count; i++)
		terms[i] = (int64_t)(i + 1) << rank;
	MPI_Allreduce(terms, sums, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
	for (size_t i = 0; i < count; i++)
		expect_number("allreduce", sums[i], (i + 1) * ((1 << RANKS) - 1));
}

static void collectives(size_t size, int root)
{
	fill(in, size, 1);
	MPI_Bcast(in, size, MPI_BYTE, root, MPI_COMM_WORLD);
	expect("broadcast", in, size, root, 1);

	fill(out, size, 2);
	MPI_Allgather(out, size, MPI_BYTE, in, size, MPI_BYTE, MPI_COMM_WORLD);
	for (int from = 0; from < RANKS; from++)
		expect("allgather", in + from * size, size, from, 2);

	for (int to = 0; to < RANKS; to++)
		fill(out + to * size, size, 3 + to);
	MPI_Alltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, MPI_COMM_WORLD);
	for (int from = 0; from < RANKS; from++)
		expect("alltoall", in + from * size, size, from, 3 + rank);

	sum_up(size / sizeof(int64_t));
}

static void put_and_get(MPI_Win window, size_t size)
{
	fill(out, size, size);
	MPI_Win_fence(0, window);
	MPI_Put(out, size, MPI_BYTE, right, 0, size, MPI_BYTE, window);
	MPI_Win_fence(0, window);
	expect("put", in, size, left, size);
	MPI_Get(out, size, MPI_BYTE, (rank + 2) % RANKS, 0, size, MPI_BYTE, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	expect("get", out, size, right, size);
}

/* Each rank draws tickets from a counter of rank 0, which must hand out every number once. */
static void draw_tickets(MPI_Win window)
{
	const int64_t one = 1, tickets = RANKS * INCREMENTS;
	int64_t drawn = 0, all_drawn;

	memset(in, 0, sizeof(int64_t));
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Win_lock_all(0, window);
	for (int i = 0; i < INCREMENTS; i++) {
		int64_t ticket;

		MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, 0, MPI_SUM, window);
		MPI_Win_flush(0, window);
		drawn |= one << ticket;
	}
	MPI_Win_unlock_all(window);
	MPI_Allreduce(&drawn, &all_drawn, 1, MPI_INT64_T, MPI_BOR, MPI_COMM_WORLD);
	expect_number("tickets", all_drawn, (one << tickets) - 1);
}

/* A window of our own memory, since MPI would share its own between the ranks of a host. */
static void one_sided(void)
{
	MPI_Win window;

	MPI_Win_create(in, sizes[SIZES - 1], 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	for (size_t i = 0; i < SIZES; i++)
		put_and_get(window, sizes[i]);
	draw_tickets(window);
	MPI_Win_free(&window);
}

/* MPI aborts the job when one of its calls fails. */
int main(int argc, char **argv)
{
	const size_t largest = argc == 2 ? strtoul(argv[1], NULL, 10) << 20 : 0;
	int ranks;

	if (largest < RANKS * sizes[SIZES - 1])
		errx(2, "give the largest message in MiB, at least %d", RANKS);
	out = malloc(largest);
	in = malloc(largest);
	if (!out || !in)
		err(1, "no memory");
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	expect_number("ranks", ranks, RANKS);
	left = (rank + RANKS - 1) % RANKS;
	right = (rank + 1) % RANKS;

	for (size_t size = 1; size < largest / 4; size *= 4) {
		pass_to_the_right(size - 1);
		pass_to_the_right(size * 2 + 1);
	}
	pass_to_the_right(largest);
	unexpected_burst();
	for (size_t i = 0; i < SIZES; i++)
		collectives(sizes[i], i % RANKS);
	one_sided();
	return MPI_Finalize();
}
