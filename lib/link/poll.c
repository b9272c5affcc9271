/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * dvl_poll(). It takes the usual completions from each lane and rail straight into the caller's
 * array, and leaves all else to the code behind progress().
 *
 * A stage handles one entry or slot, and ends by calling the next with the next place in that
 * array, @out. So it keeps nothing across a call, and saves few registers. The order is: queued
 * completions, each lane, each rail, and the chores. A stage named take_any_* takes the slow way.
 */
#include <lib/link/protocol/channel.h>

#define STAGE __attribute__((noinline)) int

/* Signed, so that it also holds at once for NULL with a negative size. */
DV_ALWAYS_INLINE bool is_full(const struct dvl_endpoint *ep, const struct dvl_completion *out)
{
	return (intptr_t)out >= ep->poll_end;
}

/* Between these two, request_report() writes to the caller's array. */
static void lend_array(struct dvl_endpoint *ep, struct dvl_completion *out)
{
	ep->out = out;
	ep->end = is_full(ep, out) ? out : (struct dvl_completion *)ep->poll_end;
}

static struct dvl_completion *reclaim_array(struct dvl_endpoint *ep)
{
	return ep->end = ep->out;
}

static STAGE poll_fully(struct dvl_endpoint *ep, struct dvl_completion *out)
{
	lend_array(ep, out);
	progress(ep);
	return reclaim_array(ep) - ep->poll_first;
}

static STAGE finish_chores(struct dvl_endpoint *ep, struct dvl_completion *out)
{
	ep->polls_to_clock++; /* do_chores() counts this poll again */
	lend_array(ep, out);
	do_chores(ep);
	return reclaim_array(ep) - ep->poll_first;
}

DV_ALWAYS_INLINE int finish(struct dvl_endpoint *ep, struct dvl_completion *out)
{
	return dv_likely(--ep->polls_to_clock >= 0) ? out - ep->poll_first : finish_chores(ep, out);
}

/* What completes nothing counts as a poll, so that a stream of it ends in a bounded, full one. */
static bool may_go_on(struct dvl_endpoint *ep)
{
	if (ep->polls_to_clock <= 0)
		return false;
	ep->polls_to_clock--;
	return true;
}

/* Rails */

/* These take the CQ's next entry, given its @summary: the word with its QP, status and phase. */
typedef int rail_stage(struct dvl_endpoint *ep, struct dvl_completion *out, struct rail *rail,
		       uint64_t summary);
static rail_stage take_efa_send, take_efa_packet, take_mlx5_send, take_mlx5_packet;

DV_ALWAYS_INLINE int take_next(bool efa, struct dvl_endpoint *ep, struct dvl_completion *out,
			       struct rail *rail, uint64_t summary)
{
	/* A wrong guess fails the stage's check. On mlx5 it is so for a write with immediate. */
	if (efa ? dv_looks_received(true, summary)
		: summary & dv_mlx5_summary(0, DV_MLX5_CQE_RECV << DV_MLX5_CQE_KIND_SHIFT))
		return (efa ? take_efa_packet : take_mlx5_packet)(ep, out, rail, summary);
	return (efa ? take_efa_send : take_mlx5_send)(ep, out, rail, summary);
}

DV_ALWAYS_INLINE int poll_rails(struct dvl_endpoint *ep, struct dvl_completion *out,
				struct rail *rail)
{
	for (; rail; rail = rail->next) {
		const struct dv_cq *cq = &rail->first.queues.cq;
		const uint64_t summary = dv_summary_at(cq, cq->ring.next);

		if (summary & cq->phase_bit)
			continue;
		if (dv_unlikely(is_full(ep, out)))
			return poll_fully(ep, out);
		return cq->mlx5_stop ? take_next(false, ep, out, rail, summary)
				     : take_next(true, ep, out, rail, summary);
	}
	return finish(ep, out);
}

/* Frees the entries that were taken. Only an EFA is watched for signs of life. */
DV_ALWAYS_INLINE void leave_rail(bool efa, struct rail *rail)
{
	if (efa)
		rail->heard = true;
	dv_consume(efa, &rail->first.queues.cq, 0);
}

/*
 * Before and after the slow way with a rail's entry. @next is the rail to look at then. A CQ
 * without a phase bit can be read only by the direct API's library, so no stage has taken from it.
 */
DV_ALWAYS_INLINE void begin_slowly(struct dvl_endpoint *ep, struct dvl_completion *out,
				   struct rail *rail)
{
	if (rail->first.queues.cq.phase_bit)
		leave_rail(!ep->nic->is_mlx5, rail);
	lend_array(ep, out);
}

DV_ALWAYS_INLINE int end_slowly(struct dvl_endpoint *ep, struct rail *next)
{
	struct dvl_completion *out = reclaim_array(ep);

	return may_go_on(ep) ? poll_rails(ep, out, next) : poll_fully(ep, out);
}

/* The entry is still in the CQ. If it is only the ring's last, the next is a usual one again. */
static STAGE take_any(struct dvl_endpoint *ep, struct dvl_completion *out, struct rail *rail)
{
	const struct dv_cq *cq = &rail->first.queues.cq;
	const bool last = cq->phase_bit && cq->ring.next == cq->ring.last;

	begin_slowly(ep, out, rail);
	rail_poll(ep, rail, last ? 1 : CQ_BATCH);
	return end_slowly(ep, last ? rail : rail->next);
}

static STAGE take_any_sent(struct dvl_endpoint *ep, struct dvl_completion *out, struct rail *rail,
			   uint64_t id)
{
	begin_slowly(ep, out, rail);
	rail_take_sent(ep, id, 0, 0);
	return end_slowly(ep, rail);
}

/* Takes the next entry if it is a plain success, and not the ring's last. leave_rail() follows. */
DV_ALWAYS_INLINE bool take_entry(bool efa, bool received, struct rail *rail, uint64_t summary,
				 struct dv_completion *done)
{
	struct dv_cq *cq = &rail->first.queues.cq;
	const struct dv_qp_entry *queue =
		received ? rail->receiver
		: efa	 ? &cq->first_sender
			 : dv_first_entry(&cq->senders, dv_mlx5_summary_qpn(summary));
	const char *at = cq->ring.next;

	if (dv_unlikely((uintptr_t)at >= (uintptr_t)(efa ? cq->efa_stop : cq->mlx5_stop)))
		return false;
	if (dv_unlikely(efa && received && dv_was_written(true, summary)))
		return false;
	if (dv_unlikely(!dv_take_from(efa, received, queue, at, summary,
				      dv_success(0, DV_RECEIVED, 0), done)))
		return false;
	cq->ring.next = at + dv_usual_stride(efa);
	cq->consumed++;
	return true;
}

/* Ends the stage of an entry, which may have @filled a place of the array. */
DV_ALWAYS_INLINE int go_on(bool efa, struct dvl_endpoint *ep, struct dvl_completion *out,
			   struct rail *rail, bool filled)
{
	const struct dv_cq *cq = &rail->first.queues.cq;

	if (!filled || dv_likely(!is_full(ep, out + 1))) {
		const uint64_t summary = dv_summary_at(cq, cq->ring.next);

		if (!(summary & dv_phase_bit(efa)))
			return take_next(efa, ep, out + filled, rail, summary);
	}
	leave_rail(efa, rail);
	return poll_rails(ep, out + filled, rail->next);
}

/* An EFA completes each read or write of a run, and all but the last of those are only counted. */
static STAGE take_run(struct dvl_endpoint *ep, struct dvl_completion *out, struct rail *rail,
		      uint64_t id)
{
	struct dv_cq *cq = &rail->first.queues.cq;
	struct request *run = (struct request *)(uintptr_t)id;
	struct dv_pending pending = *cq->first_sender.pending;
	struct dv_qp_entry queue = cq->first_sender;
	const char *at = cq->ring.next, *stop;
	struct dv_completion done = { .id = id };
	uint32_t taken;

	if (run->step != POST_RDMA || run->unreported == 1)
		return take_any_sent(ep, out, rail, id);
	/* Copies, which stay in registers. */
	queue.pending = &pending;
	queue.expected ^= cq->ring.phase;
	stop = MIN(cq->efa_stop, at + (run->unreported - 2) * dv_usual_stride(true));
	while (at < stop && dv_take_from(true, false, &queue, at, dv_load_summary(at), 0, &done)) {
		at += dv_usual_stride(true);
		if (dv_unlikely(done.id != id))
			break;
	}
	taken = (at - cq->ring.next) / dv_usual_stride(true);
	*cq->first_sender.pending = pending;
	cq->ring.next = at;
	cq->consumed += taken;
	run->unreported -= taken + (done.id == id);
	return done.id == id ? go_on(true, ep, out, rail, false)
			     : take_any_sent(ep, out, rail, done.id);
}

DV_ALWAYS_INLINE int take_sends(bool efa, struct dvl_endpoint *ep, struct dvl_completion *out,
				struct rail *rail, uint64_t summary)
{
	struct dv_completion done;
	struct request *request;

	if (!take_entry(efa, false, rail, summary, &done))
		return take_any(ep, out, rail);
	request = (struct request *)(uintptr_t)done.id;
	if (dv_unlikely(!nic_end_quickly(ep, request)))
		return (efa ? take_run : take_any_sent)(ep, out, rail, done.id);
	request_return(ep, request);
	if (dv_unlikely(request->flags & (DVL_QUIET | REQUEST_INTERNAL)))
		return go_on(efa, ep, out, rail, false);
	*out = request->result;
	return go_on(efa, ep, out, rail, true);
}

/* Delivers the message of at most @longest bytes in the buffer @id, and posts that again. */
DV_ALWAYS_INLINE bool take_message(bool efa, size_t longest, struct dvl_endpoint *ep,
				   struct dvl_completion *out, struct rail *rail, uint64_t id,
				   uint32_t size)
{
	const struct wire_header *header = (const void *)(uintptr_t)id;
	const size_t len = size - sizeof(*header);

	if (dv_unlikely(len > longest || !channel_take_quickly(ep, sender_of(ep, header), header,
							       header + 1, len, out)))
		return false;
	if (dv_unlikely(rail_post_again(efa, rail, id))) {
		leave_rail(efa, rail); /* so that the CQ has room for what fills them */
		rail_ring_receives(rail);
	}
	return true;
}

static STAGE take_any_packet(struct dvl_endpoint *ep, struct dvl_completion *out, struct rail *rail,
			     uint64_t id, uint32_t size)
{
	const bool efa = !ep->nic->is_mlx5;

	if (take_message(efa, MAX_BODY, ep, out, rail, id, size))
		return go_on(efa, ep, out, rail, true);
	begin_slowly(ep, out, rail);
	rail_take(ep, rail, &(struct dv_completion){ .id = id, .kind = DV_RECEIVED, .len = size });
	return end_slowly(ep, rail);
}

DV_ALWAYS_INLINE int take_packets(bool efa, struct dvl_endpoint *ep, struct dvl_completion *out,
				  struct rail *rail, uint64_t summary)
{
	struct dv_completion done;

	if (!take_entry(efa, true, rail, summary, &done))
		return take_any(ep, out, rail);
	if (!take_message(efa, SHORT_COPY, ep, out, rail, done.id, done.len))
		return take_any_packet(ep, out, rail, done.id, done.len);
	return go_on(efa, ep, out, rail, true);
}

#define DEFINE_STAGE(name, body, efa)                                                             \
	static STAGE name(struct dvl_endpoint *ep, struct dvl_completion *out, struct rail *rail, \
			  uint64_t summary)                                                       \
	{                                                                                         \
		return body(efa, ep, out, rail, summary);                                         \
	}

DEFINE_STAGE(take_efa_send, take_sends, true)
DEFINE_STAGE(take_efa_packet, take_packets, true)
DEFINE_STAGE(take_mlx5_send, take_sends, false)
DEFINE_STAGE(take_mlx5_packet, take_packets, false)

/* Lanes */

static STAGE take_slot(struct dvl_endpoint *ep, struct dvl_completion *out, struct inbox *inbox);

/* The lanes from this one on, and then the rails. */
DV_ALWAYS_INLINE int poll_lanes(struct dvl_endpoint *ep, struct dvl_completion *out,
				struct inbox *inbox)
{
	for (; inbox; inbox = inbox->next_polled)
		if (inbox_has_packet(inbox))
			return dv_likely(!is_full(ep, out)) ? take_slot(ep, out, inbox)
							    : poll_fully(ep, out);
	return poll_rails(ep, out, ep->rails);
}

static STAGE take_any_slot(struct dvl_endpoint *ep, struct dvl_completion *out, struct inbox *inbox)
{
	lend_array(ep, out);
	shm_take(ep, inbox, 1);
	out = reclaim_array(ep);
	return may_go_on(ep) ? poll_lanes(ep, out, inbox) : poll_fully(ep, out);
}

DV_ALWAYS_INLINE int go_on_in_lane(struct dvl_endpoint *ep, struct dvl_completion *out,
				   struct inbox *inbox)
{
	if (dv_likely(!is_full(ep, out + 1)) && inbox_has_packet(inbox))
		return take_slot(ep, out + 1, inbox);
	return poll_lanes(ep, out + 1, inbox->next_polled);
}

static STAGE tell_room(struct dvl_endpoint *ep, struct dvl_completion *out, struct inbox *inbox)
{
	inbox->stamp++;
	shm_tell_room(ep, inbox);
	return go_on_in_lane(ep, out, inbox);
}

/* Ends the stage of a message that has been reported at @out. */
DV_ALWAYS_INLINE int leave_slot(struct dvl_endpoint *ep, struct dvl_completion *out,
				struct inbox *inbox, bool must_tell)
{
	if (dv_unlikely(!(inbox->stamp % TELL_SLOTS) || must_tell))
		return tell_room(ep, out, inbox);
	inbox->stamp++;
	inbox->next++;
	return go_on_in_lane(ep, out, inbox);
}

/* A message of @len bytes that is too long for its slot. */
static STAGE take_body(struct dvl_endpoint *ep, struct dvl_completion *out, struct inbox *inbox,
		       uint32_t len)
{
	uint32_t bytes = inbox->taken_bytes;

	if (dv_unlikely(len > MAX_BODY ||
			!channel_take_quickly(ep, inbox->peer, &inbox->next->header,
					      lane_body(inbox->lane, &bytes, len), len, out)))
		return take_any_slot(ep, out, inbox);
	inbox->taken_bytes = bytes;
	return leave_slot(ep, out, inbox, bytes - inbox->told_bytes >= TELL_BYTES);
}

static STAGE take_slot(struct dvl_endpoint *ep, struct dvl_completion *out, struct inbox *inbox)
{
	const struct lane_slot *slot = inbox->next;
	const uint32_t len = atomic_load_explicit(&slot->len, memory_order_relaxed);

	if (dv_unlikely(len > SLOT_BODY))
		return take_body(ep, out, inbox, len);
	if (dv_unlikely(
		    !channel_take_quickly(ep, inbox->peer, &slot->header, slot->body, len, out)))
		return take_any_slot(ep, out, inbox);
	return leave_slot(ep, out, inbox, false);
}

/* The call */

/*
 * A caller who always leaves completions behind needs progress too. Only signals come unasked, so
 * it pauses while many of them wait.
 */
static STAGE poll_behind(struct dvl_endpoint *ep, const struct dvl_completion *out)
{
	for (const struct dvl_completion *at = ep->poll_first; ep->signals_waiting && at < out;
	     at++)
		ep->signals_waiting -= at->kind == DVL_SIGNALED;
	if (ep->signals_waiting < WINDOW || out == ep->poll_first)
		progress(ep);
	return out - ep->poll_first;
}

int dvl_poll(struct dvl_endpoint *ep, struct dvl_completion *done, int max)
{
	struct dvl_completion *out = done;
	struct list *next = ep->done.next;

	ep->poll_first = done;
	ep->poll_end = (intptr_t)done + max * (intptr_t)sizeof(*done);
	/* What completed outside a poll, or did not fit its array, goes first. */
	if (next != &ep->done) {
		do {
			struct request *request = request_of(next);

			if (dv_unlikely(is_full(ep, out)))
				return poll_behind(ep, out);
			*out++ = request->result;
			ep->done.next = next = request->link.next;
			next->prev = &ep->done;
			request_return(ep, request);
		} while (dv_unlikely(next != &ep->done));
		ep->signals_waiting = 0;
	}
	return dv_unlikely(atomic_load(ep->bell)) ? poll_fully(ep, out)
						  : poll_lanes(ep, out, ep->lanes);
}
