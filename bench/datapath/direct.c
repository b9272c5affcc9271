/* SPDX-License-Identifier: BSD-2-Clause */
/* The direct path, in one build for both NICs. */
#include "device.h"

#include <err.h>
#include <stdlib.h>
#include <sys/param.h>

#include <dverbs/direct.h>

struct end {
	struct dv_queues queues;
	struct dv_peer peer; /* of a receiver, the sender; each of many senders talks to itself */
};

struct job {
	const struct dv_peer *peer;
	struct dv_buf from;
	struct dv_remote to;
};

struct direct_rig {
	struct rig rig;
	struct verbs_device device;
	struct job job[MOST_OPS];
	struct dv_page page[MOST_OPS];
	struct dv_rq *rq[MOST_PEERS]; /* on RC they are all the same */
	struct dv_peer to[MOST_PEERS];
	uint32_t sender_count, receiver_count;
	struct end receiver[MOST_PEERS];
	struct end sender[MOST_SENDERS];
};

SPECIALISED int stage(struct dv_sq *sq, enum step step, const struct job *job, uint64_t id)
{
	switch (step) {
	case POST_SEND:
		return dv_sq_send(sq, job->peer, job->from, id, 0);
	case POST_SEND_INLINE:
		return dv_sq_write(sq, job->peer, job->from, job->to, id, DV_INLINE);
	case WRITE_IMM_BATCHES:
		return dv_sq_write_imm(sq, job->peer, job->from, job->to, id, id, 0);
	case SEND_INLINE:
		return dv_sq_send(sq, job->peer, job->from, id, DV_INLINE);
	case FETCH_ADD:
		return dv_sq_fetch_add(
			sq, job->peer,
			(struct dv_buf){ job->to.addr, job->from.len, job->from.lkey },
			(struct dv_remote){ job->from.addr, job->to.rkey }, 0, id, 0);
	default:
		return dv_sq_write(sq, job->peer, job->from, job->to, id, 0);
	}
}

/* A function for each loop, as a program would have it. */
#define POST_STEP(name, step, batch, ring)                                       \
	static uint32_t name(struct rig *base, uint32_t first, uint32_t count)   \
	{                                                                        \
		struct direct_rig *rig = (struct direct_rig *)base;              \
		struct dv_sq *sq = &rig->sender[0].queues.sq;                    \
                                                                                 \
		for (uint64_t id = first; id != first + (uint64_t)count;) {      \
			for (const uint64_t end = id + (batch); id != end; id++) \
				if (stage(sq, step, &rig->job[id], id))          \
					return 0;                                \
			ring(sq);                                                \
		}                                                                \
		return count;                                                    \
	}

POST_STEP(send_singly, POST_SEND, 1, dv_sq_ring)
POST_STEP(write_inline, POST_SEND_INLINE, 1, dv_sq_ring_blueflame)
POST_STEP(write_singly, WRITE, 1, dv_sq_ring)
POST_STEP(write_blueflame, WRITE, 1, dv_sq_ring_blueflame)
POST_STEP(write_batches, WRITE, BATCH, dv_sq_ring)
POST_STEP(write_imm_batches, WRITE_IMM_BATCHES, BATCH, dv_sq_ring)
POST_STEP(send_inline, SEND_INLINE, 1, dv_sq_ring)
POST_STEP(fetch_add, FETCH_ADD, 1, dv_sq_ring)

/* The pages of a list all have the id of its first. */
static uint32_t write_lists(struct rig *base, uint32_t first, uint32_t count)
{
	struct direct_rig *rig = (struct direct_rig *)base;
	struct dv_sq *sq = &rig->sender[0].queues.sq;

	for (uint32_t id = first; id < first + count; id += LIST) {
		const struct job *job = &rig->job[id];
		const struct dv_page_list list = { &rig->page[id], LIST, job->from.len,
						   job->from.lkey, job->to.rkey };

		if (dv_sq_write_list(sq, job->peer, &list, id, 0) != LIST)
			return 0;
		dv_sq_ring(sq);
	}
	return count;
}

static uint32_t write_to_each(struct rig *base, uint32_t first, uint32_t count)
{
	struct direct_rig *rig = (struct direct_rig *)base;

	for (uint32_t id = first; id < first + count; id++) {
		struct end *from = &rig->sender[id % rig->sender_count];

		if (dv_sq_write(&from->queues.sq, &from->peer, rig->job[id].from, rig->job[id].to,
				id, 0))
			return 0;
		dv_sq_ring(&from->queues.sq);
	}
	return count;
}

static uint32_t post_recv(struct rig *base, uint32_t first, uint32_t count)
{
	struct direct_rig *rig = (struct direct_rig *)base;
	struct dv_buf buffer = { (uintptr_t)base->setup.memory->target[first], SLOT,
				 rig->device.mr->lkey };

	for (uint64_t id = RECEIVE_ID + first, end = id + count; id != end; id++) {
		struct dv_rq *rq = rig->rq[id % MOST_PEERS];

		if (dv_rq_recv(rq, buffer, id))
			return 0;
		dv_rq_ring(rq);
		buffer.addr += SLOT;
	}
	return count;
}

static __attribute__((noinline)) uint64_t *poll_cq(struct dv_cq *cq, uint64_t *ids, int count,
						   int at_once)
{
	struct dv_completion done[BATCH];

	for (int found; count > 0 && (found = dv_cq_poll(cq, done, at_once)) > 0; count -= found) {
		for (int i = 0; i < found; i++) {
			if (done[i].status)
				fail_completion(done[i].status);
			*ids++ = done[i].id;
		}
	}
	return ids;
}

static uint32_t poll_sends(struct rig *base, uint32_t first, uint32_t count)
{
	struct dv_cq *cq = &((struct direct_rig *)base)->sender[0].queues.cq;

	return poll_cq(cq, base->polled, count, BATCH) - base->polled;
}

static uint32_t poll_sends_singly(struct rig *base, uint32_t first, uint32_t count)
{
	struct dv_cq *cq = &((struct direct_rig *)base)->sender[0].queues.cq;

	return poll_cq(cq, base->polled, count, 1) - base->polled;
}

static uint32_t poll_recvs(struct rig *base, uint32_t first, uint32_t count)
{
	struct direct_rig *rig = (struct direct_rig *)base;
	uint64_t *ids = base->polled;

	for (uint32_t i = 0; i < rig->receiver_count; i++)
		ids = poll_cq(&rig->receiver[i].queues.cq, ids, howmany(count, rig->receiver_count),
			      BATCH);
	return ids - base->polled;
}

static uint32_t poll_empty(struct rig *base, uint32_t first, uint32_t count)
{
	struct direct_rig *rig = (struct direct_rig *)base;
	struct dv_completion done[BATCH];

	for (uint32_t i = 0; i < count; i++)
		if (dv_cq_poll(&rig->sender[0].queues.cq, done, BATCH))
			return i;
	return count;
}

static step_fn *step_of(struct rig *rig, enum step step)
{
	const bool efa = rig->setup.efa;
	step_fn *const steps[STEPS] = {
		[POST_SEND] = efa ? send_singly : write_blueflame,
		[POST_SEND_INLINE] = efa ? send_inline : write_inline,
		[WRITE] = rig->setup.blueflame ? write_blueflame : write_singly,
		[WRITE_BATCHES] = write_batches,
		[WRITE_IMM_BATCHES] = write_imm_batches,
		[WRITE_LISTS] = write_lists,
		[WRITE_TO_EACH] = write_to_each,
		[SEND_INLINE] = send_inline,
		[FETCH_ADD] = fetch_add,
		[POST_RECV] = post_recv,
		[POLL_SENDS] = poll_sends,
		[POLL_SENDS_SINGLY] = poll_sends_singly,
		[POLL_RECVS] = poll_recvs,
		[POLL_EMPTY] = poll_empty,
	};

	/* There is one way to poll. */
	return rig->setup.extended_poll ? NULL : steps[step];
}

static void check(int err)
{
	if (err)
		errx(1, "%s", dv_last_error());
}

static struct dv_queues *add_end(struct direct_rig *rig, struct end *end,
				 struct dv_queues_attr attr)
{
	attr.transport = rig->rig.setup.rc ? DV_CONNECTED : DV_RELIABLE;
	attr.max_inline = attr.send_depth ? MOST_BYTES : 0;
	check(dv_queues_create(&end->queues, rig->device.pd, &attr));
	return &end->queues;
}

/* On EFA a target must open its initiator too. */
static void create_lone_sender(struct direct_rig *rig)
{
	const struct setup *setup = &rig->rig.setup;
	struct dv_queues *sender =
		add_end(rig, &rig->sender[rig->sender_count++],
			(struct dv_queues_attr){ .flags = DV_CREATE_BLUEFLAME,
						 .send_depth = QUEUE_DEPTH,
						 .recv_depth = !setup->rc,
						 .cq_extra = setup->peers * (QUEUE_DEPTH + 1) });

	for (uint32_t i = 0; i < setup->peers; i++) {
		struct end *end = &rig->receiver[rig->receiver_count++];

		add_end(rig, end,
			(struct dv_queues_attr){ .send_depth = 1,
						 .recv_depth = QUEUE_DEPTH,
						 .shared_cq = setup->one_cq ? &sender->cq : NULL });
		check(dv_peer_open(&end->peer, &end->queues, &sender->address));
		check(dv_peer_open(&rig->to[i], sender, &end->queues.address));
	}
}

static void create_many_senders(struct direct_rig *rig)
{
	const uint32_t senders = rig->rig.setup.senders;

	for (; rig->sender_count < senders; rig->sender_count++) {
		struct end *end = &rig->sender[rig->sender_count];
		struct dv_queues_attr attr = { .send_depth = BATCH };

		if (rig->sender_count)
			attr.shared_cq = &rig->sender[0].queues.cq;
		else
			attr.cq_extra = MAX(senders * BATCH, MOST_OPS);
		check(dv_peer_open(&end->peer, add_end(rig, end, attr), &end->queues.address));
	}
}

static struct rig *open_rig(const struct setup *setup)
{
	struct direct_rig *rig = calloc(1, sizeof(*rig));
	const struct memory *memory = setup->memory;

	if (!rig)
		err(1, "no memory");
	rig->rig.setup = *setup;
	open_device(&rig->device, &rig->rig.setup);
	if (setup->senders == 1)
		create_lone_sender(rig);
	else
		create_many_senders(rig);
	for (uint32_t i = 0; i < MOST_OPS; i++) {
		const uint64_t from = (uintptr_t)memory->source[i],
			       to = (uintptr_t)memory->target[i];

		rig->job[i] = (struct job){ &rig->to[i % setup->peers],
					    { from, memory->len[i], rig->device.mr->lkey },
					    { to, rig->device.mr->rkey } };
		rig->page[i] = (struct dv_page){ from, to };
		rig->rq[i % MOST_PEERS] = &rig->receiver[i % setup->peers].queues.rq;
	}
	return &rig->rig;
}

static void close_end(struct end *end)
{
	check(dv_queues_destroy(&end->queues));
	dv_peer_close(&end->peer);
}

static void close_rig(struct rig *base)
{
	struct direct_rig *rig = (struct direct_rig *)base;

	while (rig->receiver_count) {
		close_end(&rig->receiver[--rig->receiver_count]);
		dv_peer_close(&rig->to[rig->receiver_count]);
	}
	while (rig->sender_count)
		close_end(&rig->sender[--rig->sender_count]);
	close_verbs_device(&rig->device);
	free(rig);
}

const struct path direct_path = { open_rig, close_rig, step_of, false };
