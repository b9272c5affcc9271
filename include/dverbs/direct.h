/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The direct API: stage descriptors and ring doorbells on EFA and mlx5 without ibv_post_send().
 * Link with -ldverbs -libverbs. Only what this file and direct_types.h declare is public.
 *
 * Errors     Calls return 0 or a negative errno. dv_last_error() then names the cause, except for
 *            -EAGAIN, which only says that a queue is full. A failed call stages nothing.
 * Ownership  An attached queue is used only through these calls, and so is every queue that
 *            completes to an attached CQ. An attached struct is never copied or moved.
 * Threads    One thread at a time uses a CQ and the queues on it. Staging writes to
 *            write-combining memory, so the thread that staged must ring.
 * Order      Only with DV_CAN_ORDER, and only of completions and receives. On either NIC, bytes may
 *            land in any order; a completion is what shows that they are all there.
 * Symbols    libdverbs also exports each inline call under its own name, for other languages.
 */
#ifndef DVERBS_DIRECT_H
#define DVERBS_DIRECT_H

#include <errno.h>

#include <dverbs/inline/poll.h>
#include <dverbs/inline/post.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A send queue, a receive queue and their CQ, ready for traffic. */
struct dv_queues {
	struct dv_sq sq;
	struct dv_rq rq;
	struct dv_cq cq; /* unused with shared_cq */
	struct dv_address address;
	struct dv_queues_state *state;
};

int dv_internal_queues_create(struct dv_queues *queues, struct ibv_pd *pd,
			      const struct dv_queues_attr *attr, uint32_t layout);

/**
 * dv_queues_create() - Create and attach queues that suit the direct API, on either NIC.
 *
 * The CQ holds a completion for every request that the queues can take. Give @queues->address to
 * each peer, and pass theirs to dv_peer_open().
 *
 * Return: 0, -EINVAL for an attribute past the device's limits, -EOPNOTSUPP for another NIC or a
 * provider that does not reveal its rings, or what the failed verb returned.
 */
DV_INLINE_CALL int dv_queues_create(struct dv_queues *queues, struct ibv_pd *pd,
				    const struct dv_queues_attr *attr)
{
	return dv_internal_queues_create(queues, pd, attr, DV_LAYOUT);
}

/**
 * dv_queues_destroy() - Detach and destroy what dv_queues_create() made.
 *
 * Outstanding requests end without a completion, and the NIC lets go of their buffers. After a
 * failed dv_queues_create() it does nothing.
 *
 * Return: 0, or -EBUSY, with nothing destroyed, while other queues share its CQ.
 */
int dv_queues_destroy(struct dv_queues *queues);

/**
 * dv_peer_open() - Prepare @peer for requests to the queues at @address.
 *
 * This creates an address handle or, for RC, connects the QP. Unless it is RC, @peer also serves
 * any other queues of the same PD and transport. On EFA a target answers reads and writes only from
 * those whom it has opened too.
 *
 * Return: 0, -EPROTO for an address of another version, NIC or transport, -EISCONN for a second
 * peer of DV_CONNECTED queues, -EHOSTUNREACH for one on another kind of network or subnet, or what
 * the failed verb returned.
 */
int dv_peer_open(struct dv_peer *peer, struct dv_queues *queues, const struct dv_address *address);

/**
 * dv_peer_close() - Free what dv_peer_open() made, once no request to @peer is outstanding.
 */
void dv_peer_close(struct dv_peer *peer);

/**
 * dv_cq_attach() - Take over a CQ that the program created, for the rest of its life.
 *
 * It must be unused, in host memory, and without CQE compression.
 *
 * Return: 0, -EBUSY if it has been used or is attached, or -EOPNOTSUPP.
 */
DV_INLINE_CALL int dv_cq_attach(struct dv_cq *cq, struct ibv_cq *from)
{
	return dv_internal_cq_attach(cq, from, DV_LAYOUT);
}

/**
 * dv_sq_attach() - Take over the unused send queue of an SRD, UD, RC, UC or DCI @qp.
 *
 * Return: 0, -EINVAL if @qp has no send queue that completes to @cq, -EBUSY, -EOPNOTSUPP or
 * -ENOMEM.
 */
int dv_sq_attach(struct dv_sq *sq, struct ibv_qp *qp, struct dv_cq *cq);

/**
 * dv_rq_attach() - Take over the unused receive queue of @qp or, if it has one, its SRQ.
 *
 * Return: as dv_sq_attach().
 */
int dv_rq_attach(struct dv_rq *rq, struct ibv_qp *qp, struct dv_cq *cq);

/**
 * dv_rq_share() - Let one more QP on the same SRQ and CQ receive through @rq.
 *
 * Return: 0, -EINVAL if @qp has another SRQ or CQ, or -EBUSY if it was added before.
 */
int dv_rq_share(struct dv_rq *rq, struct ibv_qp *qp);

/**
 * dv_rq_unshare() - Move @qp to RESET and take it out of @rq, before it is destroyed.
 *
 * Its receives that were not polled are dropped, and their slots return to @rq.
 *
 * Return: 0, -ENOENT if it is not in @rq, or what the failed verb returned; a DCT has no RESET.
 */
int dv_rq_unshare(struct dv_rq *rq, struct ibv_qp *qp);

/**
 * dv_sq_detach() - Let go of a send queue, before its QP is destroyed.
 *
 * Its completions, present and still to come, are dropped; a QP that reuses the number gets none.
 * The NIC may use the buffers of outstanding requests until the QP is destroyed.
 */
void dv_sq_detach(struct dv_sq *sq);

/**
 * dv_rq_detach() - Let go of a receive queue or SRQ, as dv_sq_detach() does.
 */
void dv_rq_detach(struct dv_rq *rq);

/**
 * dv_cq_detach() - Let go of a CQ, before it is destroyed.
 *
 * Return: 0, or -EBUSY while a queue is attached to it.
 */
int dv_cq_detach(struct dv_cq *cq);

/**
 * dv_sq_reset() - Bring the QP of @sq back after a failure, empty and with the settings it had.
 *
 * Requests still outstanding, the QP's receives included, end without a completion, so first poll
 * the flush errors that you want. An SRQ keeps its receives. Both ends of an RC or UC connection
 * must reset before either posts again.
 *
 * Return: 0, or what the failed verb returned.
 */
int dv_sq_reset(struct dv_sq *sq);

/**
 * dv_peer_init() - Encode a destination once, for queues that the program created.
 *
 * @key is the Q_Key or DC key. For RC and UC, @ah, @qpn and @key are ignored. @ah must outlive the
 * requests to @peer.
 *
 * Return: 0, -ENOTCONN before the QP is ready to send, or -EINVAL.
 */
int dv_peer_init(struct dv_peer *peer, const struct dv_sq *sq, struct ibv_ah *ah, uint32_t qpn,
		 uint64_t key);

/**
 * dv_query_device() - Tell the most that reliable queues on the first port of @context can do.
 *
 * Return: 0, or -EOPNOTSUPP for a NIC that is neither EFA nor mlx5.
 */
int dv_query_device(struct ibv_context *context, struct dv_limits *limits);

/**
 * dv_query_queues() - Tell what these queues can do. Either may be NULL; its limits are then 0.
 */
void dv_query_queues(const struct dv_sq *sq, const struct dv_rq *rq, struct dv_limits *limits);

/**
 * dv_sq_send() - Stage a message.
 *
 * The NIC need not see it until dv_sq_ring(), and owns @src until the completion carrying @id is
 * polled. The completion of an unsignalled request is implied by that of a later one only with
 * DV_CAN_ORDER.
 *
 * Return: 0, -EAGAIN if the queue is full (ring, poll, then retry), -EMSGSIZE if @src is past the
 * queue's limit, -EOPNOTSUPP for an operation or flag that it lacks, or -EINVAL for an unknown
 * flag.
 */
DV_INLINE_CALL int dv_sq_send(struct dv_sq *sq, const struct dv_peer *peer, struct dv_buf src,
			      uint64_t id, uint32_t flags)
{
	return dv_post(sq, peer, dv_request_of(DV_OP_SEND, src, NULL, 0, id, flags));
}

/**
 * dv_sq_send_imm() - Stage a message whose completion at the peer carries @imm.
 *
 * Return: as dv_sq_send().
 */
DV_INLINE_CALL int dv_sq_send_imm(struct dv_sq *sq, const struct dv_peer *peer, struct dv_buf src,
				  uint32_t imm, uint64_t id, uint32_t flags)
{
	return dv_post(sq, peer, dv_request_of(DV_OP_SEND_IMM, src, NULL, imm, id, flags));
}

/**
 * dv_sq_write() - Stage an RDMA write of @src to @dst.
 *
 * Return: as dv_sq_send().
 */
DV_INLINE_CALL int dv_sq_write(struct dv_sq *sq, const struct dv_peer *peer, struct dv_buf src,
			       struct dv_remote dst, uint64_t id, uint32_t flags)
{
	return dv_post(sq, peer, dv_request_of(DV_OP_WRITE, src, &dst, 0, id, flags));
}

/**
 * dv_sq_write_imm() - Stage an RDMA write that, once in place, completes a receive with @imm.
 *
 * Return: as dv_sq_send().
 */
DV_INLINE_CALL int dv_sq_write_imm(struct dv_sq *sq, const struct dv_peer *peer, struct dv_buf src,
				   struct dv_remote dst, uint32_t imm, uint64_t id, uint32_t flags)
{
	return dv_post(sq, peer, dv_request_of(DV_OP_WRITE_IMM, src, &dst, imm, id, flags));
}

/**
 * dv_sq_read() - Stage an RDMA read of @src into @dst.
 *
 * Return: as dv_sq_send().
 */
DV_INLINE_CALL int dv_sq_read(struct dv_sq *sq, const struct dv_peer *peer, struct dv_buf dst,
			      struct dv_remote src, uint64_t id, uint32_t flags)
{
	return dv_post(sq, peer, dv_request_of(DV_OP_READ, dst, &src, 0, id, flags));
}

/**
 * dv_sq_fetch_add() - Stage an atomic addition to the aligned word @at. @old gets what it held.
 *
 * Return: as dv_sq_send(), or -EINVAL unless @old is 8 bytes long.
 */
DV_INLINE_CALL int dv_sq_fetch_add(struct dv_sq *sq, const struct dv_peer *peer, struct dv_buf old,
				   struct dv_remote at, uint64_t add, uint64_t id, uint32_t flags)
{
	return dv_post(sq, peer, dv_request_of(DV_OP_FETCH_ADD, old, &at, add, id, flags));
}

/**
 * dv_sq_cmp_swap() - Stage an atomic store of @desired to the word @at, if it holds @expected.
 *
 * Return: as dv_sq_fetch_add().
 */
DV_INLINE_CALL int dv_sq_cmp_swap(struct dv_sq *sq, const struct dv_peer *peer, struct dv_buf old,
				  struct dv_remote at, uint64_t expected, uint64_t desired,
				  uint64_t id, uint32_t flags)
{
	struct dv_request request = dv_request_of(DV_OP_CMP_SWAP, old, &at, desired, id, flags);

	request.compare = expected;
	return dv_post(sq, peer, request);
}

/**
 * dv_sq_write_list() - Stage an RDMA write for each page of @list, for as many as fit.
 *
 * It is dv_sq_write() of each page in turn, with the same @id and @flags, at half the cost. So each
 * page has a completion of its own, unless it is DV_UNSIGNALED.
 *
 * Return: how many of the first pages were staged or, if there were some and none was, what
 * dv_sq_write() would have returned.
 */
int dv_sq_write_list(struct dv_sq *sq, const struct dv_peer *peer, const struct dv_page_list *list,
		     uint64_t id, uint32_t flags);

/**
 * dv_sq_room() - Count the requests that can be staged now, whatever they are.
 *
 * On mlx5 more may fit, since it reckons with the longest request that the queue allows.
 *
 * Return: that number; 0 for a queue that is not attached.
 */
uint32_t dv_sq_room(struct dv_sq *sq);

/**
 * dv_sq_ring() - Hand all that is staged to the NIC with one doorbell.
 *
 * On EFA, staging rings by itself when it reaches the device's batch limit.
 */
DV_INLINE_CALL void dv_sq_ring(struct dv_sq *sq)
{
	if (dv_serves(DV_NIC_EFA) && sq->cursor.at > sq->efa_rung)
		dv_efa_ring(sq, &sq->cursor, sq->cursor.at);
	else if (dv_serves(DV_NIC_MLX5) && dv_likely(sq->cursor.at > sq->mlx5_rung))
		dv_mlx5_ring(sq);
}

/**
 * dv_sq_ring_blueflame() - Ring by writing the request itself to the NIC, which spares it a fetch.
 *
 * Without DV_CAN_BLUEFLAME, or unless one request of at most 256 bytes is staged, it rings a plain
 * doorbell. Ring a queue either always with this call or never; barrier.h says why.
 */
DV_INLINE_CALL void dv_sq_ring_blueflame(struct dv_sq *sq)
{
	if (dv_serves(DV_NIC_EFA) && sq->cursor.at > sq->efa_rung)
		dv_efa_ring(sq, &sq->cursor, sq->cursor.at);
	else if (dv_serves(DV_NIC_MLX5) && dv_likely(sq->cursor.at > sq->mlx5_rung))
		dv_mlx5_ring_blueflame(sq);
}

/**
 * dv_burst_begin() - Start a run of reads and writes to @peer, for less than dv_sq_write() costs.
 *
 * Keep @burst in a local variable: it holds the queue's state, which can then stay in registers.
 * Until dv_burst_ring(), stage to @sq only through @burst, pass @sq to no other call, dv_sq_room()
 * included, and keep @peer as it is. Its CQ may be polled.
 */
DV_INLINE_CALL void dv_burst_begin(struct dv_burst *burst, struct dv_sq *sq,
				   const struct dv_peer *peer)
{
	burst->sq = sq;
	burst->peer = peer;
	for (size_t i = 0; i < 3; i++)
		burst->efa.word[i] = peer->efa.word[i];
	dv_copy_cursor(&burst->cursor, &sq->cursor);
}

/**
 * dv_burst_write() - Stage a write as dv_sq_write() does.
 *
 * Return: as dv_sq_send(). The burst goes on after a failure.
 */
DV_INLINE_CALL int dv_burst_write(struct dv_burst *burst, struct dv_buf src, struct dv_remote dst,
				  uint64_t id, uint32_t flags)
{
	return dv_burst_post(burst, dv_request_of(DV_OP_WRITE, src, &dst, 0, id, flags));
}

/**
 * dv_burst_write_imm() - Stage a write with immediate as dv_sq_write_imm() does.
 *
 * Return: as dv_burst_write().
 */
DV_INLINE_CALL int dv_burst_write_imm(struct dv_burst *burst, struct dv_buf src,
				      struct dv_remote dst, uint32_t imm, uint64_t id,
				      uint32_t flags)
{
	return dv_burst_post(burst, dv_request_of(DV_OP_WRITE_IMM, src, &dst, imm, id, flags));
}

/**
 * dv_burst_read() - Stage a read as dv_sq_read() does.
 *
 * Return: as dv_burst_write().
 */
DV_INLINE_CALL int dv_burst_read(struct dv_burst *burst, struct dv_buf dst, struct dv_remote src,
				 uint64_t id, uint32_t flags)
{
	return dv_burst_post(burst, dv_request_of(DV_OP_READ, dst, &src, 0, id, flags));
}

/**
 * dv_burst_ring() - End the burst, and ring as dv_sq_ring() does. Every burst must end so.
 */
DV_INLINE_CALL void dv_burst_ring(struct dv_burst *burst)
{
	dv_copy_cursor(&burst->sq->cursor, &burst->cursor);
	dv_sq_ring(burst->sq);
}

/**
 * dv_rq_recv() - Stage a receive into @dst.
 *
 * The NIC sees it after dv_rq_ring(), and owns @dst until the completion carrying @id is polled.
 * Receives may complete in any order.
 *
 * Return: 0, or -EAGAIN if the queue is full.
 */
DV_INLINE_CALL int dv_rq_recv(struct dv_rq *rq, struct dv_buf dst, uint64_t id)
{
	struct dv_slot *slot;

	if (dv_unlikely((int64_t)--rq->pending.room < 0))
		return dv_internal_rq_stage(rq, dst.addr, dst.len, dst.lkey, id);
	rq->staged++;
	slot = rq->pending.free;
	rq->pending.free = slot->next;
	slot->id = id;
	if (dv_is_efa_doorbell(rq->doorbell))
		dv_efa_put_slot(slot, dst);
	else
		dv_mlx5_put_recv((struct dv_mlx5_unit *)slot->descriptor, dst);
	return 0;
}

/**
 * dv_rq_ring() - Hand all staged receives to the NIC.
 */
DV_INLINE_CALL void dv_rq_ring(struct dv_rq *rq)
{
	volatile void *doorbell = rq->doorbell;
	const uint16_t count = (uint16_t)rq->staged;

	dv_dma_release();
	if (dv_is_efa_doorbell(doorbell))
		dv_mmio_store32((volatile uint32_t *)doorbell, count);
	else
		*(volatile dv_be16 *)doorbell = dv_swap16(count);
}

/**
 * dv_cq_poll() - Move up to @max completions to @done. It runs no callback and never blocks.
 *
 * Return: their number, which is below @max only if the CQ is now empty or its next entry is bad.
 * -EPROTO if the first entry is one that we cannot read; it is dropped. -EINVAL for a copy of @cq
 * that was made before its first completion; a later copy may go unnoticed.
 */
DV_INLINE_CALL int dv_cq_poll(struct dv_cq *cq, struct dv_completion *done, int max)
{
	const char *at = cq->ring.next;
	const uint64_t summary = dv_summary_at(cq, at);

	if (dv_serves(DV_NIC_EFA) && (uintptr_t)at < (uintptr_t)cq->efa_stop)
		return dv_poll(true, cq, at, summary, done, max);
	if (dv_serves(DV_NIC_MLX5) && dv_likely((uintptr_t)at < (uintptr_t)cq->mlx5_stop))
		return dv_poll(false, cq, at, summary, done, max);
	return summary & cq->phase_bit ? 0 : dv_internal_cq_poll(cq, done, max);
}

/**
 * dv_cq_arm() - Ask for one event on the CQ's channel, to sleep on it with other files.
 *
 * Poll once more after arming, and sleep only if that finds nothing. When the channel's file is
 * readable, take the event with dv_cq_wait(), or get and acknowledge it, before arming again.
 *
 * Return: the channel's file descriptor, or -EINVAL if the CQ has no channel.
 */
int dv_cq_arm(struct dv_cq *cq);

/**
 * dv_cq_wait() - Sleep until the CQ may hold a completion. A negative @timeout_ms never ends.
 *
 * It takes all events from the channel, so CQs that share one must share a thread too.
 *
 * Return: 0 (now poll, which may find nothing), -ETIMEDOUT, -EINTR, -EIO if the device is gone, or
 * -EINVAL if the CQ has no channel.
 */
int dv_cq_wait(struct dv_cq *cq, int timeout_ms);

/**
 * dv_struct_size() - Tell the size of a struct that the program owns but does not look into.
 *
 * It is for languages that cannot read this header. All these structs are aligned to 8 bytes.
 * @name is "dv_queues", "dv_sq", "dv_rq", "dv_cq", "dv_address", "dv_peer" or "dv_burst". A
 * dv_queues is a dv_sq, a dv_rq, a dv_cq and a dv_address with nothing between them, and then a
 * private rest.
 *
 * Return: the size in bytes, or 0 for another name.
 */
size_t dv_struct_size(const char *name);

/**
 * dv_last_error() - Say why this thread's latest call to libdverbs or to our providers failed.
 *
 * Return: text that holds until the thread's next such call; empty if none has failed.
 */
const char *dv_last_error(void);

/**
 * dv_explain() - Give the cause and remedy of a completion's status and vendor code.
 *
 * It serves verbs completions too. With DV_NIC_ANY, or a vendor code of 0, it goes by @status
 * alone.
 *
 * Return: static text, never NULL.
 */
const char *dv_explain(enum dv_nic nic, int status, int vendor);

#ifdef __cplusplus
}
#endif

#endif
