/* SPDX-License-Identifier: BSD-2-Clause */
/* Attaching, sharing, resetting and detaching send and receive queues, on either NIC. */
#include "internal.h"

static const struct attach_hints no_hints;

struct dv_ledger *ledger_new(void *ring, uint32_t slots, uint32_t stride, uint32_t depth,
			     const struct attach_hints *hints)
{
	const size_t size = roundup(sizeof(struct dv_ledger) + slots * sizeof(dv_id), CACHE_LINE);
	struct dv_ledger *ledger = aligned_alloc(CACHE_LINE, size);

	if (!ledger) {
		leave_error(ENOMEM, "no memory for the state of a queue of %u slots", slots);
		return NULL;
	}
	memset(ledger, 0, size);
	ledger->ring = ring;
	ledger->mask = slots - 1;
	ledger->stride = stride;
	ledger->depth = hints->depth ? MIN(hints->depth, depth) : depth;
	return ledger;
}

int check_sq(const struct dv_sq *sq)
{
	if (!sq || !sq->ledger)
		return refuse(-EINVAL, "the dv_sq is not attached");
	if (sq->ledger->sq != sq)
		return refuse(-EINVAL, "the dv_sq was copied or moved after it was attached");
	return 0;
}

int check_rq(const struct dv_rq *rq)
{
	if (!rq || !rq->ledger)
		return refuse(-EINVAL, "the dv_rq is not attached");
	if (rq->ledger->rq != rq)
		return refuse(-EINVAL, "the dv_rq was copied or moved after it was attached");
	return 0;
}

static const struct nic *nic_of(const struct dv_ledger *ledger)
{
	return ledger->cq->provider.nic;
}

static struct routes *routes_of(const struct dv_ledger *ledger)
{
	return ledger->sq ? &ledger->cq->senders : &ledger->cq->receivers;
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
	if (routes_find(sends ? &cq->senders : &cq->receivers, qp->qp_num))
		return refuse(-EBUSY, "the %s queue of a QP numbered %u is already attached", queue,
			      qp->qp_num);
	return 0;
}

/* What the QP's kind, port and own settings allow. The ring narrows it further. */
static int inspect_qp(struct ibv_qp *qp, const struct dv_cq *cq, bool sends, enum qp_kind *kind,
		      struct dv_limits *limits)
{
	struct ibv_qp_attr attr = { 0 };
	struct ibv_qp_init_attr init;
	int err = check_cq(cq);

	err = err ?: check_joins(qp, cq->state, sends);
	err = err ?: find_qp_kind(qp, cq->state->nic == DV_NIC_EFA, kind);
	if (err)
		return err;
	if (*kind != QP_DCT) {
		err = try_verb(ibv_query_qp(qp, &attr, IBV_QP_CAP | IBV_QP_PORT, &init),
			       "query the QP");
		if (err)
			return err;
	}
	if (sends ? !attr.cap.max_send_wr : !attr.cap.max_recv_wr && !qp->srq)
		return refuse(-EINVAL, "QP %u has no %s queue", qp->qp_num,
			      sends ? "send" : "receive");
	err = query_limits(&cq->state->provider, qp->context, attr.port_num, *kind, limits);
	limits->max_inline_send = attr.cap.max_inline_data;
	limits->max_inline_write = limits->caps & DV_CAN_WRITE ? attr.cap.max_inline_data : 0;
	limits->recv_depth = attr.cap.max_recv_wr;
	return err;
}

static struct route route_to(struct dv_ledger *ledger, struct ibv_qp *qp)
{
	return (struct route){ .expected = EXPECTS(NO_ENTRY),
			       .wide_qpn = qp->qp_num,
			       .qpn = qp->qp_num,
			       .ledger = ledger,
			       .qp = qp };
}

static void add_route(struct route *route)
{
	nic_of(route->ledger)->expect(route);
	routes_add(routes_of(route->ledger), route);
}

static int open_ledger(struct dv_ledger *ledger, struct ibv_qp *qp, struct dv_cq_state *cq,
		       enum qp_kind kind, const struct dv_limits *limits)
{
	int err;

	ledger->route = route_to(ledger, qp);
	ledger->cq = cq;
	ledger->kind = kind;
	ledger->limits = *limits;
	err = nic_of(ledger)->rewind(ledger);
	if (err) {
		nic_of(ledger)->close_queue(ledger);
		free(ledger);
		return err;
	}
	add_route(&ledger->route);
	cq->promised += ledger->depth;
	return 0;
}

int attach_sq(struct dv_sq *sq, struct ibv_qp *qp, struct dv_cq *cq,
	      const struct attach_hints *hints)
{
	struct dv_limits limits;
	enum qp_kind kind;
	int err = inspect_qp(qp, cq, true, &kind, &limits);

	if (err)
		return err;
	*sq = (struct dv_sq){ .nic = cq->state->nic };
	err = cq->state->provider.nic->open_sq(sq, qp, cq->state, hints, &limits);
	if (!err) {
		sq->ledger->sq = sq;
		err = open_ledger(sq->ledger, qp, cq->state, kind, &limits);
	}
	if (err)
		memset(sq, 0, sizeof(*sq));
	return err;
}

int attach_rq(struct dv_rq *rq, struct ibv_qp *qp, struct dv_cq *cq,
	      const struct attach_hints *hints)
{
	struct dv_limits limits;
	enum qp_kind kind;
	int err = inspect_qp(qp, cq, false, &kind, &limits);

	if (err)
		return err;
	*rq = (struct dv_rq){ .nic = cq->state->nic };
	err = cq->state->provider.nic->open_rq(rq, qp, cq->state, hints, &limits);
	if (!err) {
		rq->ledger->rq = rq;
		limits.recv_depth = rq->ledger->depth;
		err = open_ledger(rq->ledger, qp, cq->state, kind, &limits);
	}
	if (err)
		memset(rq, 0, sizeof(*rq));
	return err;
}

int dv_sq_attach(struct dv_sq *sq, struct ibv_qp *qp, struct dv_cq *cq)
{
	return attach_sq(sq, qp, cq, &no_hints);
}

int dv_rq_attach(struct dv_rq *rq, struct ibv_qp *qp, struct dv_cq *cq)
{
	return attach_rq(rq, qp, cq, &no_hints);
}

int dv_rq_share(struct dv_rq *rq, struct ibv_qp *qp)
{
	struct route *route;
	enum qp_kind kind;
	int err = check_rq(rq);

	err = err ?: check_joins(qp, rq->ledger->cq, false);
	err = err ?: find_qp_kind(qp, rq->nic == DV_NIC_EFA, &kind);
	if (err)
		return err;
	if (!qp->srq || qp->srq != rq->ledger->srq)
		return refuse(-EINVAL, "QP %u does not receive through the SRQ of this dv_rq",
			      qp->qp_num);
	route = malloc(sizeof(*route));
	if (!route)
		return refuse(-ENOMEM, "no memory to add QP %u to an SRQ", qp->qp_num);
	*route = route_to(rq->ledger, qp);
	nic_of(rq->ledger)->purge(route);
	add_route(route);
	return 0;
}

static void remove_route(struct route *route)
{
	nic_of(route->ledger)->purge(route);
	routes_remove(routes_of(route->ledger), route);
	route->qp = NULL;
}

int dv_rq_unshare(struct dv_rq *rq, struct ibv_qp *qp)
{
	struct route *route;
	int err = check_rq(rq);

	if (err)
		return err;
	route = qp && rq->ledger->srq ? routes_find(routes_of(rq->ledger), qp->qp_num) : NULL;
	if (!route || route->ledger != rq->ledger)
		return refuse(-ENOENT, "the QP does not share this dv_rq");
	/* Only a stopped QP takes no further slots, whose completions nobody would expect. */
	err = stop_qp(qp);
	if (err)
		return err;
	remove_route(route);
	if (route != &rq->ledger->route)
		free(route);
	return 0;
}

static void close_ledger(struct dv_ledger *ledger)
{
	struct route *sharer;

	while (ledger->srq && (sharer = routes_find_sharer(routes_of(ledger), ledger))) {
		remove_route(sharer);
		free(sharer);
	}
	if (ledger->route.qp)
		remove_route(&ledger->route);
	ledger->cq->promised -= ledger->depth;
	nic_of(ledger)->close_queue(ledger);
	free(ledger);
}

void dv_sq_detach(struct dv_sq *sq)
{
	if (!sq->ledger || check_sq(sq))
		return;
	close_ledger(sq->ledger);
	memset(sq, 0, sizeof(*sq));
}

void dv_rq_detach(struct dv_rq *rq)
{
	if (!rq->ledger || check_rq(rq))
		return;
	close_ledger(rq->ledger);
	memset(rq, 0, sizeof(*rq));
}

/* The QP's own receive queue, if that is attached, to whichever CQ. */
static struct dv_ledger *find_receiver(const struct ibv_qp *qp)
{
	struct dv_cq_state *cq = qp->srq ? NULL : find_cq_state(qp->recv_cq);
	struct route *route = cq ? routes_find(&cq->receivers, qp->qp_num) : NULL;

	return route ? route->ledger : NULL;
}

int dv_sq_reset(struct dv_sq *sq)
{
	struct dv_ledger *sender, *receiver;
	struct ibv_qp *qp;
	int err = check_sq(sq);

	if (err)
		return err;
	sender = sq->ledger;
	qp = sender->route.qp;
	receiver = find_receiver(qp);
	if (qp->state >= IBV_QPS_RTS && !sender->settings_are_ours)
		err = query_qp_settings(qp, sender->kind, &sender->settings);
	else if (!sender->settings.port_num)
		err = refuse(-ENOTCONN, "QP %u has never been ready to send", qp->qp_num);
	err = err ?: stop_qp(qp);
	err = err ?: nic_of(sender)->rewind(sender);
	if (!err && receiver)
		err = nic_of(receiver)->rewind(receiver);
	return err ?: start_qp(qp, sender->kind, &sender->settings, IBV_QPS_RTS);
}

int dv_peer_init(struct dv_peer *peer, const struct dv_sq *sq, struct ibv_ah *ah, uint32_t qpn,
		 uint64_t key)
{
	const struct dv_ledger *ledger;
	int err = check_sq(sq);

	if (err)
		return err;
	ledger = sq->ledger;
	if (ledger->route.qp->state < IBV_QPS_RTS)
		return refuse(-ENOTCONN, "QP %u is not ready to send; move it to RTS first",
			      ledger->route.qpn);
	memset(peer, 0, sizeof(*peer));
	if (ledger->kind == QP_RC || ledger->kind == QP_UC)
		return 0;
	if (!ah || ah->context != ledger->route.qp->context)
		return refuse(-EINVAL, "a peer of %s QP %u needs an address handle of its device",
			      qp_kind_name(ledger->kind), ledger->route.qpn);
	if (ledger->kind != QP_DCI && key > UINT32_MAX)
		return refuse(-EINVAL, "Q_Key %#lx has more than 32 bits", key);
	return nic_of(ledger)->encode_peer(peer, ledger, ah, qpn, key);
}
