/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * For count.sh, on two ranks: an MPI_Isend, a posted MPI_Irecv and their completions. Each rank
 * does both, so its count is that of one message at both ends. The argument names a file of four
 * zero bytes, through which the ranks keep step without MPI.
 */
#include <err.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bench/counted.h>
#include <mpi.h>

enum {
	BATCH = 16,
	LONGEST = 100,
	WARM_MESSAGES = 1024,
	MESSAGES = 64,
	SETTLE_US = 10000,
};

static char sources[BATCH][LONGEST], targets[BATCH][LONGEST];
static MPI_Request requests[2 * BATCH];
static atomic_uint *arrivals;
static int partner;

static void keep_step(void)
{
	const unsigned int pair = atomic_fetch_add(arrivals, 1) / 2;

	while (*arrivals / 2 == pair)
		usleep(50);
}

COUNTED void counted_receives(int len, int batch)
{
	for (int i = 0; i < batch; i++)
		MPI_Irecv(targets[i], len, MPI_BYTE, partner, i, MPI_COMM_WORLD, &requests[i]);
}

COUNTED void counted_sends(int len, int batch)
{
	for (int i = 0; i < batch; i++)
		MPI_Isend(sources[i], len, MPI_BYTE, partner, i, MPI_COMM_WORLD,
			  &requests[batch + i]);
}

COUNTED int counted_wait(int batch)
{
	return !MPI_Waitall(2 * batch, requests, MPI_STATUSES_IGNORE);
}

/* The wait comes after the device has had time to finish, so that it does not spin. */
static void exchange(int len, int batch, int messages, int settle_us)
{
	static char stamp;

	for (; messages; messages -= batch) {
		memset(sources, ++stamp, sizeof(sources));
		counted_receives(len, batch);
		keep_step();
		counted_sends(len, batch);
		keep_step();
		usleep(settle_us);
		if (!counted_wait(batch) ||
		    memcmp(sources[batch - 1], targets[batch - 1], len) != 0)
			errx(1, "the wrong bytes arrived");
	}
}

int main(int argc, char **argv)
{
	static const int lengths[] = { 8, 24, LONGEST };

	if (argc != 2)
		errx(2, "run this through compare.sh");
	arrivals = mmap(NULL, sizeof(*arrivals), PROT_READ | PROT_WRITE, MAP_SHARED,
			open(argv[1], O_RDWR), 0);
	if (arrivals == MAP_FAILED)
		err(1, "%s", argv[1]);
	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &partner);
	partner = !partner;
	for (int i = 0; i < 2; i++) /* the ranks connect, for which both must be in MPI */
		MPI_Barrier(MPI_COMM_WORLD);
	exchange(LONGEST, BATCH, WARM_MESSAGES, SETTLE_US / 10);
	for (int round = 0; round < 6 * REPEATS; round++) {
		const int len = lengths[round / 2 % 3], batch = round % 2 ? BATCH : 1;

		begin_case();
		exchange(len, batch, MESSAGES, SETTLE_US);
		end_case(MESSAGES, "%dx%d", len, batch);
	}
	MPI_Finalize();
}
