/* SPDX-License-Identifier: BSD-2-Clause */
/* A side of the conformance pass, through the direct API. */
#include "side.h"

struct direct_state {
	struct dv_queues queues;
	struct dv_peer peer;
};

static struct direct_state state;

static void must(int err, const char *action)
{
	if (err)
		fail("cannot %s: %s", action,
		     err == -EAGAIN ? "the queue is full" : dv_last_error());
}

static const char *open_queues(struct side *side)
{
	struct dv_queues_attr attr = {
		.transport = side->transport,
		.flags = DV_CREATE_CHANNEL | DV_CREATE_BLUEFLAME,
		.send_depth = DEPTH,
		.recv_depth = DEPTH,
		.max_inline = INLINE_BYTES,
		.key = SETUP_QKEY,
	};
	const struct verbs_device *device = &side->device;
	const bool is_dc = side->transport == DV_RELIABLE && !is_efa(device->context);
	struct dv_address theirs;
	int err = dv_queues_create(&state.queues, device->pd, &attr);

	side->can_sleep = !err;
	attr.flags &= ~DV_CREATE_CHANNEL;
	if (err == -EOPNOTSUPP && is_efa(device->context))
		err = dv_queues_create(&state.queues, device->pd, &attr);
	if (err == -EOPNOTSUPP && (is_dc || !provider_extension(device->context)))
		return dv_last_error();
	must(err, "create the queues");
	trade(side, &state.queues.address, &theirs, sizeof(theirs));
	must(dv_peer_open(&state.peer, &state.queues, &theirs), "open the peer");
	dv_query_queues(&state.queues.sq, &state.queues.rq, &side->limits);
	return NULL;
}

static void close_queues(struct side *side)
{
	must(dv_queues_destroy(&state.queues), "destroy the queues");
	dv_peer_close(&state.peer);
}

static int stage(struct dv_sq *sq, const struct dv_peer *peer, const struct request *r)
{
	const uint32_t flags = r->inlined ? DV_INLINE : 0;

	switch (r->action) {
	case SEND:
		return r->has_imm ? dv_sq_send_imm(sq, peer, r->local, r->imm, r->id, flags)
				  : dv_sq_send(sq, peer, r->local, r->id, flags);
	case WRITE:
		return r->has_imm ? dv_sq_write_imm(sq, peer, r->local, r->remote, r->imm, r->id,
						    flags)
				  : dv_sq_write(sq, peer, r->local, r->remote, r->id, flags);
	case READ:
		return dv_sq_read(sq, peer, r->local, r->remote, r->id, 0);
	case FETCH_ADD:
		return dv_sq_fetch_add(sq, peer, r->local, r->remote, r->operand, r->id, 0);
	default:
		return dv_sq_cmp_swap(sq, peer, r->local, r->remote, r->compare, r->operand, r->id,
				      0);
	}
}

/* Both kinds of doorbell take turns. */
static void post(struct side *side, const struct request *requests, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		must(stage(&state.queues.sq, &state.peer, &requests[i]), "stage a request");
	/* A queue keeps to one way of ringing, so each side tries one. */
	if (side->leads)
		dv_sq_ring_blueflame(&state.queues.sq);
	else
		dv_sq_ring(&state.queues.sq);
}

static void receive(struct side *side, struct dv_buf buffer, uint64_t id)
{
	must(dv_rq_recv(&state.queues.rq, buffer, id), "stage a receive");
	dv_rq_ring(&state.queues.rq);
}

static bool poll_one(struct side *side, struct dv_completion *done)
{
	int count = dv_cq_poll(&state.queues.cq, done, 1);

	must(count < 0 ? count : 0, "poll");
	return count;
}

static bool sleep_and_poll(struct side *side, struct dv_completion *done, int timeout_ms)
{
	int err = dv_cq_wait(&state.queues.cq, timeout_ms);

	if (err == -ETIMEDOUT)
		fail("no event woke the sleeper in %d ms", timeout_ms);
	must(err == -EINTR ? 0 : err, "sleep");
	return poll_one(side, done);
}

const struct api direct_api = {
	"direct", open_queues, close_queues, post, receive, poll_one, sleep_and_poll,
};
