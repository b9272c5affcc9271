/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands that make and end a connection. handshake.c carries their messages. */
#include <cm/id.h>

enum {
	MAX_RETRIES = 7,
	VENDOR_MASK = 0xffffff,
};

/* Cuts each field to the bits that it has in a message, and pads the private data. */
static void take_offer(struct cm_id *id, const struct rdma_ucm_conn_param *param,
		       const struct rdma_ucm_ece *ece)
{
	bool names_qkey = id->local.family == AF_IB && param->qkey;

	id->own.param = (struct rdma_ucm_conn_param){
		.qp_num = param->qp_num & CM_QPN_MASK,
		.qkey = names_qkey ? param->qkey : cm_qkey(id),
		.srq = param->srq != 0,
		.responder_resources = param->responder_resources,
		.initiator_depth = param->initiator_depth,
		.flow_control = param->flow_control & 1,
		.retry_count = id->is_passive ? 0 : MIN(param->retry_count, MAX_RETRIES),
		.rnr_retry_count = MIN(param->rnr_retry_count, MAX_RETRIES),
	};
	memcpy(id->own.param.private_data, param->private_data, param->private_data_len);
	id->own.ece = (struct rdma_ucm_ece){ ece->vendor_id & VENDOR_MASK, ece->attr_mod };
}

static bool can_call(const struct cm_id *id)
{
	return (id->qp_type == IBV_QPT_RC || id->qp_type == IBV_QPT_UC ||
		id->qp_type == IBV_QPT_UD || id->qp_type == IBV_QPT_XRC_SEND) &&
	       cm_gid_index(id->device, id->path.sgid) >= 0;
}

int cm_connect(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_connect *command = request;
	struct cm_id *id;

	if (!command->conn_param.valid)
		return EINVAL;
	id = cm_id_find_on_device(call, command->id);
	if (!id)
		return call->error;
	if (id->state != CM_HAS_ROUTE || !can_call(id) ||
	    command->conn_param.private_data_len > cm_request_room(id))
		return EINVAL;
	take_offer(id, &command->conn_param, &command->ece);
	sim_fault_count_request(id->device);
	if (id->state != CM_REMOVED)
		cm_send(id, CM_REQUEST_SENT);
	return 0;
}

/* Without parameters, ACCEPT is the caller's word that its QP is ready. */
static bool answer(struct cm_id *id, const struct rdma_ucm_accept *command)
{
	static const struct rdma_ucm_conn_param none;
	const struct rdma_ucm_conn_param *param = &command->conn_param;

	if (!param->valid && !cm_is_datagram(id)) {
		if (id->state != CM_REPLY_RECEIVED)
			return false;
		cm_send_ready(id);
		return true;
	}
	if (!param->valid)
		param = &none;
	if (id->state != CM_REQUEST_RECEIVED ||
	    param->private_data_len > (cm_is_datagram(id) ? CM_UD_REPLY_DATA : CM_REPLY_DATA))
		return false;
	take_offer(id, param, &command->ece);
	if (param->valid)
		id->uid = command->uid;
	if (cm_is_datagram(id))
		cm_send_ud_reply(id);
	else
		cm_send(id, CM_REPLY_SENT);
	return true;
}

int cm_accept(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_accept *command = request;
	struct cm_id *id = cm_id_find_on_device(call, command->id);

	if (!id)
		return call->error;
	if (answer(id, command))
		return 0;
	cm_send_reject(id, CM_REJECT_BY_USER, "", 0);
	return EINVAL;
}

int cm_reject(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_reject *command = request;
	int reason = command->reason ? command->reason : CM_REJECT_BY_USER;
	struct cm_id *id;

	if (reason != CM_REJECT_BY_USER && reason != CM_REJECT_ECE)
		return EINVAL;
	id = cm_id_find_on_device(call, command->id);
	if (!id)
		return call->error;
	return cm_send_reject(id, reason, command->private_data, command->private_data_len);
}

int cm_disconnect(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_disconnect *command = request;
	struct cm_id *id = cm_id_find_on_device(call, command->id);

	if (!id)
		return call->error;
	if (id->state == CM_CONNECTED)
		cm_send(id, CM_DISCONNECT_SENT);
	else if (id->state == CM_DISCONNECT_RECEIVED)
		cm_send_disconnect_reply(id);
	return id->state < CM_LISTENING ? EINVAL : 0;
}

/* The program has seen data arrive, so it need not wait for the caller's last message. */
int cm_notify(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_notify *command = request;
	struct cm_id *id = cm_id_find_on_device(call, command->id);

	if (!id)
		return call->error;
	if (command->event != IBV_EVENT_COMM_EST)
		return EINVAL;
	if (id->state != CM_REPLY_SENT)
		return id->state == CM_CONNECTED ? EISCONN : EINVAL;
	cm_establish(id);
	return 0;
}
