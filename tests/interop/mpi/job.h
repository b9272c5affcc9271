/* SPDX-License-Identifier: BSD-2-Clause */
/* What the parts of the MPI program share. MPI aborts the job when one of its calls fails. */
#ifndef TESTS_INTEROP_MPI_JOB_H
#define TESTS_INTEROP_MPI_JOB_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <mpi.h>

/* One for each thread. */
struct job {
	MPI_Comm comm;
	int rank, ranks, left, right;
	size_t largest; /* the size of both buffers */
	uint8_t *out, *in;
};

/* Bytes that differ for each rank and round. */
void fill(const struct job *job, uint8_t *bytes, size_t size, size_t round);
void expect(const char *what, const uint8_t *bytes, size_t size, int owner, size_t round);
void expect_number(const char *what, int64_t got, int64_t wanted);

void check_messages(const struct job *job);
void check_collectives(const struct job *job);
void check_windows(const struct job *job);

#endif
