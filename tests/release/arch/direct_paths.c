/* SPDX-License-Identifier: BSD-2-Clause */
/* The inline half of the direct API, compiled as a program would have it, for fences.sh to read. */
#include <dverbs/direct.h>

#define KEPT static __attribute__((used))

KEPT void write_and_ring(struct dv_sq *sq, const struct dv_peer *peer, struct dv_buf from,
			 struct dv_remote to)
{
	if (!dv_sq_write(sq, peer, from, to, 0, 0))
		dv_sq_ring(sq);
}

KEPT void ring_blueflame(struct dv_sq *sq)
{
	dv_sq_ring_blueflame(sq);
}

KEPT int poll_one(struct dv_cq *cq, struct dv_completion *done)
{
	return dv_cq_poll(cq, done, 1);
}

KEPT void receive_and_ring(struct dv_rq *rq, struct dv_buf into)
{
	if (!dv_rq_recv(rq, into, 0))
		dv_rq_ring(rq);
}
