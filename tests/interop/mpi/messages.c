/* SPDX-License-Identifier: BSD-2-Clause */
/* Point-to-point calls and collectives. */
#include "job.h"

enum {
	BURST = 64,
	BURST_SIZE = 512,
};

static void pass_to_the_right(const struct job *job, size_t size)
{
	MPI_Status status;
	int count;

	fill(job, job->out, size, size);
	MPI_Sendrecv(job->out, size, MPI_BYTE, job->right, 0, job->in, size, MPI_BYTE, job->left, 0,
		     job->comm, &status);
	MPI_Get_count(&status, MPI_BYTE, &count);
	expect_number("length of a message", count, size);
	expect("ring", job->in, size, job->left, size);
}

/* All are sent before any receive is posted, and must still match in the order of sending. */
static void unexpected_burst(const struct job *job)
{
	MPI_Request sends[BURST];
	MPI_Status statuses[BURST];

	for (int i = 0; i < BURST; i++) {
		fill(job, job->out + i * BURST_SIZE, BURST_SIZE, i);
		MPI_Isend(job->out + i * BURST_SIZE, BURST_SIZE, MPI_BYTE, job->left, i, job->comm,
			  &sends[i]);
	}
	MPI_Barrier(job->comm);
	for (int i = 0; i < BURST; i++) {
		MPI_Recv(job->in, BURST_SIZE, MPI_BYTE, job->right, MPI_ANY_TAG, job->comm,
			 &statuses[i]);
		expect_number("order of a burst", statuses[i].MPI_TAG, i);
		expect("burst", job->in, BURST_SIZE, job->right, i);
	}
	MPI_Waitall(BURST, sends, statuses);
	MPI_Barrier(job->comm);
}

/* Posted first: without its shared memory, MPICH 5.0 hangs otherwise, also over TCP. */
static void receive_from_anyone(const struct job *job)
{
	MPI_Request receive;
	MPI_Status status;

	MPI_Irecv(job->in, BURST_SIZE, MPI_BYTE, MPI_ANY_SOURCE, 7, job->comm, &receive);
	MPI_Barrier(job->comm);
	fill(job, job->out, BURST_SIZE, 7);
	MPI_Send(job->out, BURST_SIZE, MPI_BYTE, job->right, 7, job->comm);
	MPI_Wait(&receive, &status);
	expect_number("source of a wildcard receive", status.MPI_SOURCE, job->left);
	expect("wildcard receive", job->in, BURST_SIZE, job->left, 7);
}

static void probe_a_synchronous_send(const struct job *job, int size)
{
	MPI_Message message;
	MPI_Request send;
	MPI_Status status;
	int count, done;

	fill(job, job->out, size, 4);
	MPI_Issend(job->out, size, MPI_BYTE, job->right, 1, job->comm, &send);
	MPI_Probe(MPI_ANY_SOURCE, 1, job->comm, &status);
	expect_number("source of a probe", status.MPI_SOURCE, job->left);
	MPI_Test(&send, &done, MPI_STATUS_IGNORE);
	expect_number("a synchronous send is done before its receive", done, 0);
	MPI_Barrier(job->comm);
	MPI_Mprobe(job->left, 1, job->comm, &message, &status);
	MPI_Get_count(&status, MPI_BYTE, &count);
	MPI_Mrecv(job->in, count, MPI_BYTE, &message, MPI_STATUS_IGNORE);
	expect("matched receive", job->in, size, job->left, 4);
	MPI_Wait(&send, MPI_STATUS_IGNORE);
}

static void cancel_a_receive(const struct job *job)
{
	MPI_Request receive;
	MPI_Status status;
	int cancelled;

	MPI_Irecv(job->in, 1, MPI_BYTE, job->left, 2, job->comm, &receive);
	MPI_Cancel(&receive);
	MPI_Wait(&receive, &status);
	MPI_Test_cancelled(&status, &cancelled);
	expect_number("cancelled", cancelled, 1);
}

static void receive_with_gaps(const struct job *job, int blocks, int block_size)
{
	MPI_Datatype vector;

	MPI_Type_vector(blocks, block_size, 2 * block_size, MPI_BYTE, &vector);
	MPI_Type_commit(&vector);
	fill(job, job->out, blocks * block_size, 5);
	MPI_Sendrecv(job->out, blocks * block_size, MPI_BYTE, job->right, 3, job->in, 1, vector,
		     job->left, 3, job->comm, MPI_STATUS_IGNORE);
	MPI_Sendrecv(job->in, 1, vector, job->left, 3, memset(job->out, 0, blocks * block_size),
		     blocks * block_size, MPI_BYTE, job->right, 3, job->comm, MPI_STATUS_IGNORE);
	expect("vector", job->out, blocks * block_size, job->rank, 5);
	MPI_Type_free(&vector);
}

void check_messages(const struct job *job)
{
	for (size_t size = 1; size < job->largest / 4; size *= 4) {
		pass_to_the_right(job, size - 1);
		pass_to_the_right(job, size * 2 + 1);
	}
	pass_to_the_right(job, job->largest);
	unexpected_burst(job);
	receive_from_anyone(job);
	probe_a_synchronous_send(job, 10);
	probe_a_synchronous_send(job, 50000);
	cancel_a_receive(job);
	receive_with_gaps(job, 100, 3);
	receive_with_gaps(job, 3, 10000);
}

static void sum_up(const struct job *job, size_t count)
{
	int64_t *terms = (int64_t *)job->out, *sums = (int64_t *)job->in;

	for (size_t i = 0; i < count; i++)
		terms[i] = (int64_t)(i + 1) << job->rank;
	MPI_Allreduce(terms, sums, count, MPI_INT64_T, MPI_SUM, job->comm);
	for (size_t i = 0; i < count; i++)
		expect_number("allreduce", sums[i], (i + 1) * ((INT64_C(1) << job->ranks) - 1));
}

static void exchange(const struct job *job, size_t size, int root)
{
	fill(job, job->in, size, 1);
	MPI_Bcast(job->in, size, MPI_BYTE, root, job->comm);
	expect("broadcast", job->in, size, root, 1);

	fill(job, job->out, size, 2);
	MPI_Allgather(job->out, size, MPI_BYTE, job->in, size, MPI_BYTE, job->comm);
	for (int from = 0; from < job->ranks; from++)
		expect("allgather", job->in + from * size, size, from, 2);

	for (int to = 0; to < job->ranks; to++)
		fill(job, job->out + to * size, size, 3 + to);
	MPI_Alltoall(job->out, size, MPI_BYTE, job->in, size, MPI_BYTE, job->comm);
	for (int from = 0; from < job->ranks; from++)
		expect("alltoall", job->in + from * size, size, from, 3 + job->rank);

	sum_up(job, size / sizeof(int64_t));
}

/* On both sides of the usual switches between protocols. */
void check_collectives(const struct job *job)
{
	static const size_t sizes[] = { 8, 1000, 20000, 1 << 20 };

	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
		if (sizes[i] * job->ranks <= job->largest)
			exchange(job, sizes[i], i % job->ranks);
}
