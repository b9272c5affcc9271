/* SPDX-License-Identifier: BSD-2-Clause */
/* What a QP needs for each of its states. librdmacm passes that on to ibv_modify_qp(). */
#include <cm/id.h>

#include <endian.h>

enum {
	UDP_QKEY = 0x01234567,
	IPOIB_QKEY = 0x0b1b, /* what OpenSM gives the broadcast group */
	MAX_TIMEOUT = 31,
};

uint32_t cm_qkey(const struct cm_id *id)
{
	return id->space == RDMA_PS_IPOIB ? IPOIB_QKEY : UDP_QKEY;
}

/* A round trip plus the device's delay. All three are exponents, so the sum is rounded. */
uint8_t cm_ack_timeout(const struct cm_id *id)
{
	int delay = id->device->attr.base.local_ca_ack_delay;
	int trip = id->path.packet_life_time + 1;

	if (id->is_passive)
		return trip; /* the request has brought the caller's sum */
	return MIN(MAX(trip, delay) + (trip <= delay + 1 && delay <= trip + 1), MAX_TIMEOUT);
}

/* Until the passive end has replied, it goes by what the request asks for. */
static bool has_last_word(const struct cm_id *id)
{
	return id->state == CM_REQUEST_SENT || (id->is_passive && id->state != CM_REQUEST_RECEIVED);
}

static uint8_t reads_served(const struct cm_id *id)
{
	return has_last_word(id) ? id->own.param.responder_resources
				 : id->peers.param.initiator_depth;
}

static uint8_t reads_issued(const struct cm_id *id)
{
	return has_last_word(id) ? id->own.param.initiator_depth
				 : id->peers.param.responder_resources;
}

static int describe_init(const struct cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	int pkey_index = cm_pkey_index(id->device, be16toh(id->path.pkey));

	if (pkey_index < 0)
		return ENOENT;
	attr->qp_attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	attr->pkey_index = pkey_index;
	attr->port_num = SIM_PORT;
	if (cm_is_datagram(id)) {
		attr->qp_attr_mask |= IBV_QP_QKEY;
		attr->qkey = cm_qkey(id);
		return 0;
	}
	attr->qp_attr_mask |= IBV_QP_ACCESS_FLAGS;
	if (id->state >= CM_REQUEST_SENT)
		attr->qp_access_flags =
			IBV_ACCESS_REMOTE_WRITE |
			(reads_served(id) ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC : 0);
	return 0;
}

static void describe_rtr(const struct cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask =
		IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	attr->ah_attr = cm_path_ah(id->device, &id->path);
	attr->path_mtu = id->path.mtu;
	attr->dest_qp_num = id->peers.param.qp_num;
	if (id->qp_type == IBV_QPT_RC || id->qp_type == IBV_QPT_XRC_RECV) {
		attr->qp_attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		attr->max_dest_rd_atomic = reads_served(id);
	}
}

static void describe_rts(const struct cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
	attr->sq_psn = id->peers.psn;
	if (id->qp_type == IBV_QPT_UC)
		return;
	attr->qp_attr_mask |= IBV_QP_TIMEOUT;
	attr->timeout = id->ack_timeout == CM_NO_TIMEOUT ? cm_ack_timeout(id) : id->ack_timeout;
	if (id->qp_type == IBV_QPT_XRC_RECV)
		return;
	attr->qp_attr_mask |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	attr->retry_cnt = (id->is_passive ? id->peers : id->own).param.retry_count;
	attr->rnr_retry = id->peers.param.rnr_retry_count;
	attr->max_rd_atomic = reads_issued(id);
}

static int describe(const struct cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	/* Without a connection the kernel answers for INIT, whichever state is asked for. */
	if (cm_is_datagram(id) || id->state < CM_LISTENING)
		return describe_init(id, attr);
	if (id->state == CM_LISTENING || id->state > CM_CONNECTED)
		return EINVAL;
	if (attr->qp_state == IBV_QPS_INIT)
		return describe_init(id, attr);
	if (id->state == CM_REQUEST_SENT)
		return EINVAL;
	if (attr->qp_state == IBV_QPS_RTR)
		describe_rtr(id, attr);
	else if (attr->qp_state == IBV_QPS_RTS)
		describe_rts(id, attr);
	else
		return EINVAL;
	return 0;
}

int cm_init_qp_attr(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_init_qp_attr *command = request;
	struct ib_uverbs_qp_attr attr = { .qp_state = command->qp_state };
	const struct cm_id *id;
	int err;

	if (command->qp_state > IBV_QPS_ERR)
		return EINVAL;
	id = cm_id_find_on_device(call, command->id);
	if (!id)
		return call->error;
	if (command->qp_state == IBV_QPS_RTR)
		attr.rq_psn = id->own.psn;
	err = describe(id, &attr);
	return err ? err : cm_respond(call, command->response, &attr, sizeof(attr));
}
