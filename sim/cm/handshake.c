/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The messages between two ids. Each arrives at once or not at all, and one that is not answered
 * is sent again when its timer runs out.
 *
 *	caller				listener's new id
 *	REQUEST_SENT	- request ->	REQUEST_RECEIVED
 *	REPLY_RECEIVED	<- reply -	REPLY_SENT		UD ends here
 *	CONNECTED	- ready ->	CONNECTED
 *
 * Either may then disconnect:
 *
 *	DISCONNECT_SENT	- request ->	DISCONNECT_RECEIVED
 *	TIMEWAIT	<- reply -	TIMEWAIT
 */
#include <cm/id.h>

enum {
	MAX_RETRIES = 15,
	/* A peer that has a message asks for this many times longer to answer it. */
	PATIENCE = 16,
	/* The status of CM_UNREACHABLE when a UD request is refused. */
	UD_NO_LISTENER = 1,
	UD_REJECTED = 2,
};

static void enter(struct cm_id *id, enum cm_state state)
{
	sim_task_cancel(&id->timer);
	id->state = state;
}

static void leave_timewait(struct sim_task *timer)
{
	struct cm_id *id = CONTAINER_OF(timer, struct cm_id, timer);

	id->state = CM_ENDED;
	if (id->disconnected)
		cm_raise(id, CM_TIMEWAIT_EXIT, 0);
}

/* It lasts as long as a packet of the connection may still be under way. */
static void enter_timewait(struct cm_id *id)
{
	enter(id, CM_TIMEWAIT);
	id->timer.run = leave_timewait;
	sim_task_schedule(&id->timer, SIM_MS << MAX(cm_ack_timeout(id) - 8, 0));
}

static void raise_disconnected(struct cm_id *id, int status)
{
	if (!id->disconnected)
		cm_raise(id, CM_DISCONNECTED, status);
	id->disconnected = true;
}

/* The peer, if the link to it works. */
static struct cm_id *reach(const struct cm_id *id)
{
	return id->peer && sim_device_reaches(id->device, id->peer->device) ? id->peer : NULL;
}

/* Only messages that are sent again can be lost, so that a loss never decides the outcome. */
static bool is_lost(struct cm_id *id)
{
	return sim_fault_strikes(id->device, &id->random, SIM_FAULT_CM_LOSS);
}

static void receive_reject(struct cm_id *id, int reason, const void *data, size_t length)
{
	struct rdma_ucm_event_resp event = { .event = CM_REJECTED, .status = reason };

	if (id->state < CM_REQUEST_SENT || id->state > CM_DISCONNECT_SENT)
		return;
	if (cm_is_datagram(id)) {
		event.event = CM_UNREACHABLE;
		event.status = reason == CM_REJECT_NO_LISTENER ? UD_NO_LISTENER : UD_REJECTED;
		event.param.ud.private_data_len = CM_UD_REPLY_DATA;
		memcpy(event.param.ud.private_data, data, length);
	} else {
		event.param.conn.private_data_len = CM_REJECT_DATA;
		memcpy(event.param.conn.private_data, data, length);
	}
	enter(id, CM_ENDED);
	cm_event_send(id, &event);
}

int cm_send_reject(struct cm_id *id, int reason, const void *data, size_t length)
{
	bool may_reject = cm_is_datagram(id)
				  ? id->state == CM_REQUEST_RECEIVED && length <= CM_UD_REPLY_DATA
				  : id->state >= CM_REQUEST_SENT && id->state < CM_CONNECTED &&
					    length <= CM_REJECT_DATA;

	if (!may_reject)
		return EINVAL;
	enter(id, CM_ENDED);
	if (reach(id))
		receive_reject(id->peer, reason, data, length);
	return 0;
}

/* What the receiver learns of an offer: what the sender will read, it must serve. */
static struct rdma_ucm_event_resp describe_offer(enum cm_event_type type,
						 const struct cm_offer *offer, size_t length)
{
	struct rdma_ucm_event_resp event = { .event = type, .ece = offer->ece };

	event.param.conn = offer->param;
	event.param.conn.qkey = 0;
	event.param.conn.private_data_len = length;
	event.param.conn.responder_resources = offer->param.initiator_depth;
	event.param.conn.initiator_depth = offer->param.responder_resources;
	return event;
}

static struct rdma_ucm_event_resp describe_ud_offer(enum cm_event_type type,
						    const struct cm_offer *offer, size_t length)
{
	struct rdma_ucm_event_resp event = { .event = type, .param.ud.private_data_len = length };

	memcpy(event.param.ud.private_data, offer->param.private_data, length);
	return event;
}

size_t cm_request_room(const struct cm_id *id)
{
	return (cm_is_datagram(id) ? CM_UD_REQUEST_DATA : CM_REQUEST_DATA) -
	       (id->local.family == AF_IB ? 0 : CM_IP_HEADER);
}

/* The two ends of XRC have different types. */
static uint8_t passive_qp_type(const struct cm_id *caller)
{
	return caller->qp_type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : caller->qp_type;
}

static void mirror_caller(struct cm_id *id, struct cm_id *caller, struct sim_device *device)
{
	id->state = CM_REQUEST_RECEIVED;
	id->is_passive = true;
	id->device = device;
	id->local = caller->remote;
	id->remote = caller->local;
	id->path = cm_path_reverse(&caller->path);
	id->path.packet_life_time = cm_ack_timeout(caller) - 1;
	id->has_path = !cm_is_datagram(id);
	id->peers = caller->own;
	id->peer = caller;
	caller->peer = id;
	if (id->local.family == AF_IB) {
		cm_address_set_gid(&id->local, id->path.sgid);
		cm_address_set_gid(&id->remote, id->path.dgid);
		id->local.ib.pkey = id->remote.ib.pkey = id->path.pkey;
		id->local.ib.service_mask = UINT64_MAX;
	}
}

static void announce_request(struct cm_id *listener, struct cm_id *id)
{
	struct rdma_ucm_event_resp event =
		(cm_is_datagram(id) ? describe_ud_offer : describe_offer)(
			CM_CONNECT_REQUEST, &id->peers, cm_request_room(id));

	event.uid = listener->uid;
	event.id = id->number;
	listener->backlog--;
	id->announcement = cm_event_queue(listener, &event);
	id->announcement->request = id;
}

static void receive_request(struct sim_device *device, struct cm_id *caller)
{
	bool is_served;
	struct cm_id *listener = cm_find_listener(caller, device, &is_served);
	struct cm_id *id;

	if (!listener || (listener->qp_type && listener->qp_type != passive_qp_type(caller)) ||
	    sim_fault_strikes(device, &caller->random, SIM_FAULT_CM_REJECT)) {
		receive_reject(caller, is_served ? CM_REJECT_BY_USER : CM_REJECT_NO_LISTENER, "",
			       0);
		return;
	}
	id = listener->backlog
		     ? cm_id_create(listener->channel, listener->space, passive_qp_type(caller))
		     : NULL;
	if (id) {
		mirror_caller(id, caller, device);
		announce_request(listener, id);
	} else if (cm_is_datagram(caller)) {
		receive_reject(caller, CM_REJECT_BY_USER, "", 0);
	}
}

static void transmit_request(struct cm_id *id)
{
	struct sim_device *device = cm_path_end(id->device, &id->path);

	if (device && !id->peer && !is_lost(id))
		receive_request(device, id);
}

void cm_establish(struct cm_id *id)
{
	enter(id, CM_CONNECTED);
	cm_raise(id, CM_ESTABLISHED, 0);
}

static void transmit_ready(struct cm_id *id)
{
	if (reach(id) && id->peer->state == CM_REPLY_SENT && !is_lost(id))
		cm_establish(id->peer);
}

void cm_send_ready(struct cm_id *id)
{
	enter(id, CM_CONNECTED);
	transmit_ready(id);
}

static void transmit_reply(struct cm_id *id)
{
	struct rdma_ucm_event_resp event;
	struct cm_id *caller = reach(id);

	if (!caller || is_lost(id))
		return;
	if (caller->state == CM_CONNECTED)
		transmit_ready(caller);
	if (caller->state != CM_REQUEST_SENT)
		return;
	enter(caller, CM_REPLY_RECEIVED);
	caller->peers = id->own;
	event = describe_offer(CM_CONNECT_RESPONSE, &id->own, CM_REPLY_DATA);
	cm_event_send(caller, &event);
}

void cm_send_ud_reply(struct cm_id *id)
{
	struct rdma_ucm_event_resp event =
		describe_ud_offer(CM_ESTABLISHED, &id->own, CM_UD_REPLY_DATA);
	struct cm_id *caller = reach(id);

	enter(id, CM_ENDED);
	if (!caller || caller->state != CM_REQUEST_SENT)
		return;
	enter(caller, CM_ENDED);
	event.param.ud.qp_num = id->own.param.qp_num;
	event.param.ud.qkey = id->own.param.qkey;
	event.param.ud.ah_attr = cm_path_ah(caller->device, &caller->path);
	cm_event_send(caller, &event);
}

static void receive_disconnect_reply(struct cm_id *id)
{
	if (id->state != CM_DISCONNECT_SENT)
		return;
	enter_timewait(id);
	raise_disconnected(id, 0);
}

void cm_send_disconnect_reply(struct cm_id *id)
{
	enter_timewait(id);
	if (reach(id))
		receive_disconnect_reply(id->peer);
}

static void receive_disconnect(struct cm_id *id)
{
	if (id->state != CM_REPLY_SENT && id->state != CM_CONNECTED &&
	    id->state != CM_DISCONNECT_SENT)
		return;
	enter(id, CM_DISCONNECT_RECEIVED);
	raise_disconnected(id, 0);
}

/* The peer's kernel answers for an id that is gone. */
static void transmit_disconnect(struct cm_id *id)
{
	if (!cm_path_end(id->device, &id->path) || is_lost(id))
		return;
	if (!id->peer || id->peer->state >= CM_TIMEWAIT)
		receive_disconnect_reply(id);
	else
		receive_disconnect(id->peer);
}

static bool peer_is_answering(const struct cm_id *id)
{
	return reach(id) && !cm_is_datagram(id) &&
	       id->peer->state ==
		       (id->state == CM_REQUEST_SENT ? CM_REQUEST_RECEIVED : CM_REPLY_RECEIVED);
}

static void transmit(struct cm_id *id)
{
	enum cm_state state = id->state;

	if (state == CM_REQUEST_SENT)
		transmit_request(id);
	else if (state == CM_REPLY_SENT)
		transmit_reply(id);
	else
		transmit_disconnect(id);
	if (id->state == state)
		sim_task_schedule(&id->timer, id->device->cm_timeout_ms * SIM_MS *
						      (peer_is_answering(id) ? PATIENCE : 1));
}

static void time_out(struct sim_task *timer)
{
	struct cm_id *id = CONTAINER_OF(timer, struct cm_id, timer);

	if (id->retries++ < MAX_RETRIES) {
		transmit(id);
	} else if (id->state == CM_DISCONNECT_SENT) {
		enter_timewait(id);
		raise_disconnected(id, -ETIMEDOUT);
	} else {
		enter(id, CM_ENDED);
		cm_raise(id, CM_UNREACHABLE, -ETIMEDOUT);
	}
}

void cm_send(struct cm_id *id, enum cm_state state)
{
	enter(id, state);
	id->retries = 0;
	id->timer.run = time_out;
	transmit(id);
}

void cm_hang_up(struct cm_id *id)
{
	if (id->state == CM_DISCONNECT_RECEIVED)
		cm_send_disconnect_reply(id);
	else if (id->state != CM_CONNECTED && id->state != CM_DISCONNECT_SENT)
		cm_send_reject(id,
			       id->state == CM_REQUEST_SENT ? CM_REJECT_TIMEOUT : CM_REJECT_BY_USER,
			       "", 0);
	else if (reach(id) && id->qp_type != IBV_QPT_XRC_RECV)
		receive_disconnect(id->peer);
	enter(id, CM_ENDED);
	if (id->peer)
		id->peer->peer = NULL;
	id->peer = NULL;
}
