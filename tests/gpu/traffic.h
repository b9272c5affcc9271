/* SPDX-License-Identifier: BSD-2-Clause */
/* A kernel that posts every kind of request and checks every byte, for threads and for a GPU. */
#ifndef TESTS_GPU_TRAFFIC_H
#define TESTS_GPU_TRAFFIC_H

#include <dverbs/gpu.cuh>

enum {
	CELLS = 14,
	CELL_SIZE = 72,
	/* A write for each cell, a signal and a read. Flushes and atomics come on top. */
	POSTS_A_ROUND = CELLS + 2,
};

/* One thread's registered memory. */
struct poster {
	uint8_t source[CELLS][CELL_SIZE], target[CELLS][CELL_SIZE], read_back[CELLS][CELL_SIZE];
	uint64_t signal, fetched;
	uint64_t sum; /* the first poster's is everyone's */
	int64_t error;
	uint64_t wrong_bytes, times_full;
};

struct traffic {
	struct dv_gpu_queue queue;
	struct dv_gpu_peer peer;
	struct poster *posters;
	uint64_t addr; /* of @posters, for the NICs */
	uint32_t lkey, rkey;
	uint32_t rounds;
};

#define RETRY(me, queue, call)                      \
	while (((me)->error = (call)) == -EAGAIN) { \
		(me)->times_full++;                 \
		dv_gpu_poll(queue);                 \
	}

DV_GPU_CALL struct dv_buf local_at(const struct traffic *traffic, const void *at, uint32_t len)
{
	const struct dv_buf buf = { traffic->addr + ((const char *)at - (char *)traffic->posters),
				    len, traffic->lkey };

	return buf;
}

DV_GPU_CALL struct dv_remote remote_at(const struct traffic *traffic, const void *at)
{
	const struct dv_remote remote = { local_at(traffic, at, 0).addr, traffic->rkey };

	return remote;
}

/* The first two cells go as values. The others take every length in turn, from 0 up. */
DV_GPU_CALL uint32_t length_of(uint32_t cell, uint32_t round)
{
	return cell < 2 ? 4 * (cell + 1) : (round * CELLS + cell) % (CELL_SIZE + 1);
}

/* In a warp, some lanes sit some posts out. */
DV_GPU_CALL bool sits_out(uint32_t number, uint32_t cell, uint32_t round, uint32_t flags)
{
	return flags & DV_GPU_WARP && (cell == round % CELLS || (number + cell + round) % 5 == 0);
}

DV_GPU_CALL int write_cell(const struct traffic *traffic, uint32_t number, uint32_t cell,
			   uint32_t round, uint32_t flags)
{
	const struct poster *me = &traffic->posters[number];
	const struct dv_gpu_peer *peer =
		sits_out(number, cell, round, flags) ? NULL : &traffic->peer;
	const struct dv_remote to = remote_at(traffic, me->target[cell]);
	const uint64_t value = dv_efa_load_word(me->source[cell]);

	if (cell == 0)
		return dv_gpu_write32(&traffic->queue, peer, (uint32_t)value, to, flags);
	if (cell == 1)
		return dv_gpu_write64(&traffic->queue, peer, value, to, flags);
	return dv_gpu_write(&traffic->queue, peer,
			    local_at(traffic, me->source[cell], length_of(cell, round)), to, flags);
}

DV_GPU_CALL void prepare_round(struct poster *me, uint32_t number, uint32_t round)
{
	for (uint32_t at = 0; at < CELLS * CELL_SIZE; at++) {
		const uint32_t mixed = ((at + 1) * (2 * number + 1) + round * 977) * 0x9e3779b1u;

		me->source[at / CELL_SIZE][at % CELL_SIZE] = (uint8_t)(mixed >> 24 | 1);
		me->target[at / CELL_SIZE][at % CELL_SIZE] = 0;
		me->read_back[at / CELL_SIZE][at % CELL_SIZE] = 0xee;
	}
	dv_gpu_fence(true); /* the buffers are in host memory */
}

DV_GPU_CALL void check_cells(struct poster *me, uint8_t (*cells)[CELL_SIZE], uint32_t number,
			     uint32_t round, uint32_t flags)
{
	for (uint32_t cell = 0; cell < CELLS; cell++) {
		const uint32_t len =
			sits_out(number, cell, round, flags) ? 0 : length_of(cell, round);

		for (uint32_t i = 0; i < CELL_SIZE; i++)
			me->wrong_bytes += cells[cell][i] != (i < len ? me->source[cell][i] : 0);
	}
}

/* The lanes of a warp must leave together. */
DV_GPU_CALL int agreed(int err, uint32_t flags)
{
	return flags & DV_GPU_WARP && dv_gpu_ballot(err != 0) ? -EIO : err;
}

DV_GPU_CALL void run_round(const struct traffic *traffic, uint32_t number, uint32_t round,
			   uint32_t flags)
{
	const struct dv_gpu_queue *queue = &traffic->queue;
	const struct dv_gpu_peer *peer = &traffic->peer;
	struct poster *me = &traffic->posters[number];

	prepare_round(me, number, round);
	for (uint32_t cell = 0; cell < CELLS && !me->error; cell++)
		RETRY(me, queue, write_cell(traffic, number, cell, round, flags));
	if (!me->error)
		me->error = agreed(dv_gpu_signal(queue, peer, round + 1,
						 remote_at(traffic, &me->signal), flags),
				   flags);
	if (me->error)
		return;
	/* Not dv_gpu_wait_signal(), whose flush would give late data the time to arrive. */
	while (dv_gpu_load_system(&me->signal) <= round && !dv_gpu_poll(queue))
		continue;
	dv_gpu_acquire(true);
	check_cells(me, me->target, number, round, flags);

	RETRY(me, queue,
	      dv_gpu_read(queue, peer, local_at(traffic, me->read_back, sizeof(me->read_back)),
			  remote_at(traffic, me->target), flags));
	if (!me->error && queue->caps & DV_CAN_ATOMIC)
		RETRY(me, queue,
		      dv_gpu_fetch_add(queue, peer, local_at(traffic, &me->fetched, 8),
				       remote_at(traffic, &traffic->posters->sum), 1, flags));
	if (!me->error && !(me->error = agreed(dv_gpu_wait(queue, flags), flags)))
		check_cells(me, me->read_back, number, round, flags);
}

DV_GPU_CALL void run_traffic(const struct traffic *traffic, uint32_t number, uint32_t flags)
{
	for (uint32_t round = 0; round < traffic->rounds && !traffic->posters[number].error;
	     round++)
		run_round(traffic, number, round, flags);
}

#endif
