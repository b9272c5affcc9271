/* SPDX-License-Identifier: BSD-2-Clause */
/* Attaching, sharing, resetting and detaching send and receive queues, on either NIC. */
#include "internal.h"

int set_ring(struct dv_queue_state *queue, void *ring, uint32_t entries, uint32_t stride,
	     uint32_t depth)
{
	const char *what = "the ids of a queue's requests";

	queue->ring = ring;
	queue->stride = stride;
	queue->depth = MIN(queue->depth, depth);
	queue->pending->mask = entries - 1;
	if (queue->sq && !is_efa(queue->cq))
		return (queue->pending->ids = allocate(entries * sizeof(dv_id), what)) ? 0
										       : -ENOMEM;
	queue->slots = allocate(entries * sizeof(*queue->slots), what);
	return queue->slots ? 0 : -ENOMEM;
}

/* It leaves no room, so that the library sees the first request and checks the queue. */
static void rewind_queue(struct dv_queue_state *queue)
{
	const uintptr_t ring = (uintptr_t)queue->ring;
	struct dv_pending *pending = queue->pending;
	struct dv_sq *sq = queue->sq;

	for (size_t i = 0; queue->slots && i <= pending->mask; i++)
		queue->slots[i].next = &queue->slots[(i + 1) & pending->mask];
	pending->free = queue->slots;
	pending->completed = 0;
	if (sq) {
		sq->cursor.at = sq->cursor.stop = sq->origin = sq->room_end = ring;
		sq->end = ring + sq->size;
		sq->efa_rung = is_efa(queue->cq) ? ring : UINTPTR_MAX;
		sq->mlx5_rung = is_efa(queue->cq) ? UINTPTR_MAX : ring;
	} else {
		queue->rq->staged = 0;
		pending->last = &queue->slots[pending->mask];
	}
	nic_of(queue)->rewind(queue);
}

static int check_joins(const struct ibv_qp *qp, const struct dv_cq_state *cq, bool sends)
{
	const char *queue = sends ? "send" : "receive";

	if (!qp)
		return refuse(-EINVAL, "the QP to attach is NULL");
	if ((sends ? qp->send_cq : qp->recv_cq) != cq->verbs)
		return refuse(-EINVAL, "the %s queue of QP %u completes to another CQ", queue,
			      qp->qp_num);
	if (qp->qp_type == IBV_QPT_DRIVER && qp->srq && qp->state != IBV_QPS_RTR)
		return refuse(-EINVAL, "a DCT has no number until it is in RTR; attach it then");
	if (qp_table_find(sends ? &cq->cq->senders : &cq->cq->receivers, qp->qp_num))
		return refuse(-EBUSY, "the %s queue of a QP numbered %u is already attached", queue,
			      qp->qp_num);
	return 0;
}

/* What the QP's kind, port and own settings allow. The ring narrows it further. */
static int inspect_qp(struct dv_queue_state *queue)
{
	struct dv_limits *limits = &queue->limits;
	struct ibv_qp *qp = queue->qp;
	struct ibv_qp_attr attr = { 0 };
	struct ibv_qp_init_attr init;
	int err = find_qp_kind(qp, is_efa(queue->cq), &queue->kind);

	if (!err && queue->kind != QP_DCT)
		err = try_verb(ibv_query_qp(qp, &attr, IBV_QP_CAP | IBV_QP_PORT, &init),
			       "query the QP");
	if (err)
		return err;
	if (queue->sq ? !attr.cap.max_send_wr : !attr.cap.max_recv_wr && !qp->srq)
		return refuse(-EINVAL, "QP %u has no %s queue", qp->qp_num,
			      queue->sq ? "send" : "receive");
	err = query_limits(&queue->cq->provider, qp->context, attr.port_num, queue->kind, limits);
	queue->device_writes_inline = limits->max_inline_write;
	limits->max_inline_send = attr.cap.max_inline_data;
	limits->max_inline_write = limits->caps & DV_CAN_WRITE ? attr.cap.max_inline_data : 0;
	limits->recv_depth = attr.cap.max_recv_wr;
	return err;
}

/* From now on the completions of QP @qpn go to @queue. Those from before are dropped. */
static int add_qp(struct dv_queue_state *queue, uint32_t qpn)
{
	struct dv_qp_entry entry = { .pending = queue->pending, .qpn = qpn };

	nic_of(queue)->expect(&entry);
	return cq_purge(queue->cq, NULL) ?: qp_table_add(table_of(queue), &entry);
}

static void free_queue(struct dv_queue_state *queue)
{
	if (queue->sq && !is_efa(queue->cq))
		free(queue->pending->ids);
	if (queue->sq)
		memset(queue->sq, 0, sizeof(*queue->sq));
	else
		memset(queue->rq, 0, sizeof(*queue->rq));
	put_shared(queue->empty);
	free(queue->holders);
	free(queue->forced);
	free(queue->slots);
	free(queue);
}

int attach(struct dv_sq *sq, struct dv_rq *rq, struct ibv_qp *qp, struct dv_cq *cq, uint32_t depth,
	   bool private_register)
{
	struct dv_queue_state *queue;
	int err = check_cq(cq) ?: check_joins(qp, cq->state, sq);

	if (err)
		return err;
	queue = allocate(sizeof(*queue), "the state of a queue");
	if (!queue)
		return -ENOMEM;
	*queue = (struct dv_queue_state){ sq,
					  rq,
					  sq ? &sq->pending : &rq->pending,
					  cq->state,
					  qp,
					  .qpn = qp->qp_num,
					  .depth = depth,
					  .private_register = private_register };
	if (sq)
		*sq = (struct dv_sq){ .pending.state = queue };
	else
		*rq = (struct dv_rq){ .pending.state = queue };
	err = inspect_qp(queue);
	err = err ?: (sq ? nic_of(queue)->open_sq : nic_of(queue)->open_rq)(queue);
	err = err ?: add_qp(queue, queue->qpn);
	if (err) {
		free_queue(queue);
		return err;
	}
	if (rq)
		queue->limits.recv_depth = queue->depth;
	else if (cq->first_sender.pending == unused_entry.pending)
		cq->first_sender = *qp_table_find(&cq->senders, queue->qpn);
	rewind_queue(queue);
	cq->state->promised += queue->depth;
	return 0;
}

int dv_sq_attach(struct dv_sq *sq, struct ibv_qp *qp, struct dv_cq *cq)
{
	return sq ? attach(sq, NULL, qp, cq, UINT32_MAX, false)
		  : refuse(-EINVAL, "the dv_sq is NULL");
}

int dv_rq_attach(struct dv_rq *rq, struct ibv_qp *qp, struct dv_cq *cq)
{
	return rq ? attach(NULL, rq, qp, cq, UINT32_MAX, false)
		  : refuse(-EINVAL, "the dv_rq is NULL");
}

int dv_rq_share(struct dv_rq *rq, struct ibv_qp *qp)
{
	const int err = check_rq(rq) ?: check_joins(qp, rq->pending.state->cq, false);

	if (err)
		return err;
	if (!qp->srq || qp->srq != rq->pending.state->srq)
		return refuse(-EINVAL, "QP %u does not receive through the SRQ of this dv_rq",
			      qp->qp_num);
	return add_qp(rq->pending.state, qp->qp_num);
}

int dv_rq_unshare(struct dv_rq *rq, struct ibv_qp *qp)
{
	struct dv_queue_state *queue;
	struct dv_qp_entry *entry;
	int err = check_rq(rq);

	if (err)
		return err;
	queue = rq->pending.state;
	entry = qp && queue->srq ? qp_table_find(table_of(queue), qp->qp_num) : NULL;
	if (!entry || entry->pending != queue->pending)
		return refuse(-ENOENT, "the QP does not share this dv_rq");
	/* Only a stopped QP takes no further slots, whose completions nobody would expect. */
	err = stop_qp(qp) ?: cq_purge(queue->cq, entry);
	if (!err)
		qp_table_remove(table_of(queue), entry);
	return err;
}

/* Its entries stay in the CQ until a poll drops them, or the next queue to join purges them. */
static void detach(struct dv_queue_state *queue)
{
	if (queue->srq)
		qp_table_remove_queue(table_of(queue), queue->pending);
	else
		qp_table_remove(table_of(queue), qp_table_find(table_of(queue), queue->qpn));
	if (queue->cq->cq->first_sender.pending == queue->pending)
		queue->cq->cq->first_sender = unused_entry;
	queue->cq->promised -= queue->depth;
	free_queue(queue);
}

void dv_sq_detach(struct dv_sq *sq)
{
	if (sq->pending.state && !check_sq(sq))
		detach(sq->pending.state);
}

void dv_rq_detach(struct dv_rq *rq)
{
	if (rq->pending.state && !check_rq(rq))
		detach(rq->pending.state);
}

/* The QP's own receive queue, if that is attached, to whichever CQ. */
static struct dv_queue_state *find_receiver(const struct ibv_qp *qp)
{
	const struct dv_cq_state *cq = qp->srq ? NULL : find_cq_state(qp->recv_cq);
	const struct dv_qp_entry *entry = cq ? qp_table_find(&cq->cq->receivers, qp->qp_num) : NULL;

	return entry ? entry->pending->state : NULL;
}

static int empty_queue(struct dv_queue_state *queue)
{
	const int err = cq_purge(queue->cq, qp_table_find(table_of(queue), queue->qpn));

	if (!err)
		rewind_queue(queue);
	return err;
}

int dv_sq_reset(struct dv_sq *sq)
{
	struct dv_queue_state *sender, *receiver;
	struct ibv_qp *qp;
	int err = check_sq(sq);

	if (err)
		return err;
	sender = sq->pending.state;
	qp = sender->qp;
	receiver = find_receiver(qp);
	if (qp->state >= IBV_QPS_RTS && !sender->chosen)
		err = query_qp_settings(qp, sender->kind, &sender->asked);
	else if (!sender->chosen && !sender->asked.port_num)
		err = refuse(-ENOTCONN, "QP %u has never been ready to send", qp->qp_num);
	err = err ?: stop_qp(qp) ?: empty_queue(sender);
	if (!err && receiver)
		err = empty_queue(receiver);
	return err ?: start_qp(qp, sender->kind, sender->chosen ?: &sender->asked, IBV_QPS_RTS);
}

int dv_peer_init(struct dv_peer *peer, const struct dv_sq *sq, struct ibv_ah *ah, uint32_t qpn,
		 uint64_t key)
{
	const struct dv_queue_state *queue;
	int err = check_sq(sq);

	if (err)
		return err;
	queue = sq->pending.state;
	if (queue->qp->state < IBV_QPS_RTS)
		return refuse(-ENOTCONN, "QP %u is not ready to send; move it to RTS first",
			      queue->qpn);
	memset(peer, 0, sizeof(*peer));
	if (queue->kind == QP_RC || queue->kind == QP_UC)
		return 0;
	if (!ah || ah->context != queue->qp->context)
		return refuse(-EINVAL, "a peer of %s QP %u needs an address handle of its device",
			      qp_kind_name(queue->kind), queue->qpn);
	if (queue->kind != QP_DCI && key > UINT32_MAX)
		return refuse(-EINVAL, "Q_Key %#lx has more than 32 bits", key);
	return nic_of(queue)->encode_peer(peer, queue, ah, qpn, key);
}
