/* SPDX-License-Identifier: BSD-2-Clause */
/* The direct path. It is compiled once for each NIC, with DV_NIC and DIRECT_PATH set. */
#include "device.h"

#include <err.h>
#include <stdlib.h>
#include <sys/param.h>

#include <dverbs/direct.h>

struct sender {
	struct dv_queues queues;
	struct dv_peer peer;
};

/* A lone sender has a receiver with a CQ of its own. Each of many talks to itself. */
struct direct_rig {
	struct rig rig;
	struct device device;
	struct sender receiver;
	uint32_t sender_count;
	struct dv_completion polled[LAP + BATCH];
	struct sender sender[MOST_SENDERS];
};

static struct dv_buf source_of(const struct direct_rig *rig)
{
	return (struct dv_buf){ (uintptr_t)&rig->rig.setup.memory->source, rig->rig.setup.len,
				rig->device.mr->lkey };
}

static struct dv_remote target_of(const struct direct_rig *rig, uint32_t index)
{
	return (struct dv_remote){ (uintptr_t)&rig->rig.setup.memory->target[index],
				   rig->device.mr->rkey };
}

DV_ALWAYS_INLINE uint32_t post(struct direct_rig *rig, uint32_t first, uint32_t count, bool write,
			       uint32_t flags, bool blueflame)
{
	struct dv_sq *sq = &rig->sender[0].queues.sq;
	const struct dv_peer peer = rig->sender[0].peer;
	const struct dv_buf source = source_of(rig);
	struct dv_remote target = target_of(rig, first);

	for (const uint64_t end = target_of(rig, first + count).addr; target.addr != end;
	     target.addr += 8) {
		if (write ? dv_sq_write(sq, &peer, source, target, target.addr, flags)
			  : dv_sq_send(sq, &peer, source, target.addr, flags))
			return 0;
		if (blueflame)
			dv_sq_ring_blueflame(sq);
		else
			dv_sq_ring(sq);
	}
	return count;
}

/* A step of its own for each loop, so that all but the buffers is a constant. */

static uint32_t send_singly(struct rig *rig, uint32_t first, uint32_t count)
{
	return post((struct direct_rig *)rig, first, count, false, 0, false);
}

static uint32_t post_inline(struct rig *rig, uint32_t first, uint32_t count)
{
	return post((struct direct_rig *)rig, first, count, dv_serves(DV_NIC_MLX5), DV_INLINE,
		    true);
}

static uint32_t write_singly(struct rig *rig, uint32_t first, uint32_t count)
{
	return post((struct direct_rig *)rig, first, count, true, 0, false);
}

static uint32_t write_blueflame(struct rig *rig, uint32_t first, uint32_t count)
{
	return post((struct direct_rig *)rig, first, count, true, 0, true);
}

static uint32_t write_batches(struct rig *base, uint32_t first, uint32_t count)
{
	struct direct_rig *rig = (struct direct_rig *)base;
	const struct dv_buf source = source_of(rig);
	struct dv_remote target = target_of(rig, first);

	for (const uint64_t end = target_of(rig, first + count).addr; target.addr != end;) {
		const uint64_t batch_end = target.addr + sizeof(uint64_t) * BATCH;
		struct dv_burst burst;

		dv_burst_begin(&burst, &rig->sender[0].queues.sq, &rig->sender[0].peer);
		do {
			if (dv_burst_write(&burst, source, target, target.addr, 0))
				return 0;
		} while ((target.addr += 8) != batch_end);
		dv_burst_ring(&burst);
	}
	return count;
}

static uint32_t write_to_each(struct rig *base, uint32_t first, uint32_t count)
{
	struct direct_rig *rig = (struct direct_rig *)base;

	for (uint32_t i = first; i < first + count; i++) {
		struct sender *from = &rig->sender[i % rig->sender_count];
		const struct dv_remote target = target_of(rig, i);

		if (dv_sq_write(&from->queues.sq, &from->peer, source_of(rig), target, target.addr,
				0))
			return 0;
		dv_sq_ring(&from->queues.sq);
	}
	return count;
}

static uint32_t post_recv(struct rig *base, uint32_t first, uint32_t count)
{
	struct direct_rig *rig = (struct direct_rig *)base;
	struct dv_rq *rq = &rig->receiver.queues.rq;
	struct dv_buf buffer = source_of(rig);

	buffer.addr = target_of(rig, first).addr;
	for (const uint64_t end = target_of(rig, first + count).addr; buffer.addr != end;
	     buffer.addr += 8) {
		if (dv_rq_recv(rq, buffer, buffer.addr))
			return 0;
		dv_rq_ring(rq);
	}
	return count;
}

DV_ALWAYS_INLINE uint32_t poll_cq(struct dv_cq *cq, struct dv_completion *to, uint32_t count)
{
	struct dv_completion *at = to;
	int found;

	while (at < to + count && (found = dv_cq_poll(cq, at, BATCH)) > 0)
		at += found;
	return at - to;
}

static uint32_t poll_sends(struct rig *base, uint32_t first, uint32_t count)
{
	struct direct_rig *rig = (struct direct_rig *)base;

	return poll_cq(&rig->sender[0].queues.cq, rig->polled, count);
}

static uint32_t poll_recvs(struct rig *base, uint32_t first, uint32_t count)
{
	struct direct_rig *rig = (struct direct_rig *)base;

	return poll_cq(&rig->receiver.queues.cq, rig->polled, count);
}

static uint32_t poll_empty(struct rig *base, uint32_t first, uint32_t count)
{
	struct direct_rig *rig = (struct direct_rig *)base;

	for (uint32_t i = 0; i < count; i++)
		if (dv_cq_poll(&rig->sender[0].queues.cq, rig->polled, BATCH))
			return i;
	return count;
}

static step_fn *step_of(struct rig *rig, enum step step)
{
	step_fn *const steps[STEPS] = {
		[POST_SEND] = rig->setup.efa ? send_singly : write_blueflame,
		[POST_SEND_INLINE] = post_inline,
		[WRITE] = rig->setup.blueflame ? write_blueflame : write_singly,
		[WRITE_BATCHES] = write_batches,
		[WRITE_TO_EACH] = write_to_each,
		[SEND] = send_singly,
		[POST_RECV] = post_recv,
		[POLL_SENDS] = poll_sends,
		[POLL_RECVS] = poll_recvs,
		[POLL_EMPTY] = poll_empty,
	};

	/* There is one way to poll. */
	return rig->setup.extended_poll ? NULL : steps[step];
}

static int64_t polled_id(struct rig *rig, uint32_t index)
{
	const struct dv_completion *done = &((struct direct_rig *)rig)->polled[index];

	return done->status ? -1 : index_of_id(rig, done->id);
}

static int add_sender(struct direct_rig *rig, uint32_t depth)
{
	struct sender *sender = &rig->sender[rig->sender_count];
	struct dv_queues_attr attr = { .transport = DV_CONNECTED,
				       .send_depth = depth,
				       .max_inline = INLINE_BYTES };

	if (rig->sender_count++) {
		attr.shared_cq = &rig->sender[0].queues.cq;
	} else {
		attr.flags = DV_CREATE_BLUEFLAME;
		attr.cq_extra = MAX((rig->rig.setup.senders - 1) * depth, MOST_OPS - depth);
	}
	return dv_queues_create(&sender->queues, rig->device.pd, &attr);
}

static int create_pair(struct direct_rig *rig)
{
	const struct dv_queues_attr attr = { .transport = DV_CONNECTED, .recv_depth = QUEUE_DEPTH };
	struct sender *from = &rig->sender[0], *to = &rig->receiver;
	int err = add_sender(rig, QUEUE_DEPTH);

	err = err ?: dv_queues_create(&to->queues, rig->device.pd, &attr);
	err = err ?: dv_peer_open(&to->peer, &to->queues, &from->queues.address);
	return err ?: dv_peer_open(&from->peer, &from->queues, &to->queues.address);
}

static int create_many(struct direct_rig *rig)
{
	int err = 0;

	for (struct sender *at = rig->sender; !err && at < rig->sender + rig->rig.setup.senders;
	     at++)
		err = add_sender(rig, BATCH)
			      ?: dv_peer_open(&at->peer, &at->queues, &at->queues.address);
	return err;
}

static void close_sender(struct sender *sender)
{
	dv_queues_destroy(&sender->queues);
	dv_peer_close(&sender->peer);
}

static void close_rig(struct rig *base)
{
	struct direct_rig *rig = (struct direct_rig *)base;

	while (rig->sender_count)
		close_sender(&rig->sender[--rig->sender_count]);
	close_sender(&rig->receiver);
	close_device(&rig->device);
	free(rig);
}

static struct rig *open_rig(const struct setup *setup)
{
	struct direct_rig *rig = calloc(1, sizeof(*rig));

	if (!rig)
		return NULL;
	rig->rig.setup = *setup;
	if (open_device(&rig->device, &rig->rig.setup)) {
		if (!(setup->senders == 1 ? create_pair(rig) : create_many(rig)))
			return &rig->rig;
		warnx("%s", dv_last_error());
	}
	close_rig(&rig->rig);
	return NULL;
}

const struct path DIRECT_PATH = { open_rig, close_rig, step_of, polled_id, false };
