/* SPDX-License-Identifier: BSD-2-Clause */
/* What only a firmware command can ask of a verbs QP, or change in it. */
#include "../qp.h"
#include "../verbs.h"
#include "devx.h"

static bool is_dci(struct ibv_qp *qp)
{
	return qp->qp_type == IBV_QPT_DRIVER && !to_qp(qp)->is_dct;
}

static const struct firmware_caps *caps_of(struct ibv_qp *qp)
{
	return &to_context(qp->context)->caps;
}

/* The kernel does not learn of such a transition, but our queues must. */
int devx_qp_modify(struct ibv_qp *qp, const void *in, size_t inlen, void *out, size_t outlen)
{
	int err = send_to_object(qp->context, MLX5_IB_METHOD_DEVX_OBJ_MODIFY, qp->handle,
				 &(struct exchange){ in, inlen, out, outlen });

	if (err)
		return err;
	switch (get_field(in, COMMAND_OPCODE)) {
	case FW_2RST_QP:
		follow_state(to_qp(qp), IBV_QPS_RESET);
		break;
	case FW_RST2INIT_QP:
	case FW_INIT2INIT_QP:
		follow_state(to_qp(qp), IBV_QPS_INIT);
		break;
	case FW_RTR2RTS_QP:
	case FW_RTS2RTS_QP:
	case FW_SQERR2RTS_QP:
	case FW_SQD2RTS_QP:
		follow_state(to_qp(qp), IBV_QPS_RTS);
		break;
	default:
		break;
	}
	return 0;
}

/* Reads one field of the firmware's record of a QP or a DCT. */
static int query_field(struct ibv_qp *qp, uint32_t field, uint8_t *value)
{
	const bool is_dct = to_qp(qp)->is_dct;
	uint8_t command[HEADER_SIZE] = { 0 }, reply[QP_REPLY_SIZE] = { 0 };
	int err;

	set_field(command, COMMAND_OPCODE, is_dct ? FW_QUERY_DCT : FW_QUERY_QP);
	set_field(command, QUEUE_NUMBER, qp->qp_num);
	err = devx_qp_query(qp, command, sizeof(command), reply,
			    is_dct ? DCT_REPLY_SIZE : QP_REPLY_SIZE);
	*value = err ? 0 : get_field(reply, field);
	return translate_status(err, reply);
}

/* Sends @command, with its fields set, as a transition that leaves the QP in INIT or RTS. */
static int change_in_place(struct ibv_qp *qp, uint8_t command[TRANSITION_SIZE])
{
	uint8_t reply[HEADER_SIZE] = { 0 };

	set_field(command, COMMAND_OPCODE,
		  qp->state == IBV_QPS_INIT ? FW_INIT2INIT_QP : FW_RTS2RTS_QP);
	set_field(command, QUEUE_NUMBER, qp->qp_num);
	return translate_status(devx_qp_modify(qp, command, TRANSITION_SIZE, reply, sizeof(reply)),
				reply);
}

static int check_changeable(struct ibv_qp *qp, bool device_can, const char *what)
{
	if (!device_can)
		return refuse(EOPNOTSUPP, "%s cannot change %s", qp->context->device->name, what);
	if (qp->state != IBV_QPS_RTS)
		return refuse(EOPNOTSUPP, "QP %u is in state %d: changing %s needs RTS", qp->qp_num,
			      qp->state, what);
	return 0;
}

static int refuse_type(struct ibv_qp *qp, const char *what)
{
	return refuse(EOPNOTSUPP, "QP %u is of type %d: only %s", qp->qp_num, qp->qp_type, what);
}

/* The result is both "yes" and the flag IBV_QUERY_QP_DATA_IN_ORDER_WHOLE_MSG. */
int mlx5_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t flags)
{
	const bool is_dct = to_qp(qp)->is_dct;
	uint8_t in_order = false;

	if (caps_of(qp)->reports_data_in_order && (is_dct || qp->state == IBV_QPS_RTS))
		query_field(qp, is_dct ? DCT_DATA_IN_ORDER : QP_DATA_IN_ORDER, &in_order);
	return in_order;
}

/* @port is the bond's member that the QP prefers, and @active the one that now stands in for it. */
int query_qp_lag_port(struct ibv_qp *qp, uint8_t *port, uint8_t *active)
{
	uint8_t command[HEADER_SIZE] = { 0 }, lag[HEADER_SIZE] = { 0 };
	const char *device = qp->context->device->name;
	int err;

	if (caps_of(qp)->lag_ports < 2)
		return refuse(EOPNOTSUPP, "%s has no ports to bond", device);
	if (qp->qp_type == IBV_QPT_XRC_RECV || to_qp(qp)->is_dct)
		return refuse_type(qp, "a QP that sends has a LAG port");
	set_field(command, COMMAND_OPCODE, FW_QUERY_LAG);
	err = devx_general_cmd(qp->context, command, sizeof(command), lag, sizeof(lag));
	if (err)
		return translate_status(err, lag);
	if (!get_field(lag, LAG_STATE) && !caps_of(qp)->lag_affinity)
		return refuse(EOPNOTSUPP, "the ports of %s are not bonded", device);
	err = query_field(qp, QP_LAG_PORT, port);
	if (err)
		return err;
	if (*port != 1 && *port != 2)
		return refuse(EOPNOTSUPP, "QP %u has LAG port %u: the firmware reports on 1 and 2",
			      qp->qp_num, *port);
	*active = get_field(lag, *port == 1 ? LAG_ACTIVE_PORT_1 : LAG_ACTIVE_PORT_2);
	return 0;
}

int modify_qp_lag_port(struct ibv_qp *qp, uint8_t port)
{
	uint8_t command[TRANSITION_SIZE] = { 0 }, old_port, old_active;
	/* Without a bond, the firmware may accept the change and ignore it. */
	int err = query_qp_lag_port(qp, &old_port, &old_active);

	if (!err && qp->qp_type == IBV_QPT_XRC_SEND)
		err = refuse_type(qp, "RC, UC, UD and DCIs can change their LAG port");
	if (!err)
		err = check_changeable(qp, caps_of(qp)->changes_lag_port, "a QP's LAG port");
	set_field(command, QP_SETS_LAG_PORT, true);
	set_field(command, QP_LAG_PORT, port);
	return err ?: change_in_place(qp, command);
}

int modify_qp_udp_sport(struct ibv_qp *qp, uint16_t port)
{
	uint8_t command[TRANSITION_SIZE] = { 0 };

	if (qp->qp_type != IBV_QPT_RC && qp->qp_type != IBV_QPT_UC)
		return refuse_type(qp, "RC and UC have a UDP source port of their own");
	set_field(command, QP_SETS_UDP_PORT, true);
	set_field(command, QP_UDP_PORT, port);
	return check_changeable(qp, caps_of(qp)->changes_udp_port, "a QP's UDP source port")
		       ?: change_in_place(qp, command);
}

int dci_stream_id_reset(struct ibv_qp *qp, uint16_t stream)
{
	const bool isolates_errors = to_context(qp->context)->device.max_log_errored_dci_streams;
	uint8_t command[TRANSITION_SIZE] = { 0 };
	int err = check_changeable(qp, isolates_errors && caps_of(qp)->has_qp_extension,
				   "the state of a DCI stream");

	if (!err && !is_dci(qp))
		err = refuse(EINVAL, "QP %u is no DCI, so it has no streams", qp->qp_num);
	set_field(command, QP_HAS_EXTENSION, true);
	set_field(command, QP_SETS_STREAM, true);
	set_field(command, QP_STREAM, stream);
	return err ?: change_in_place(qp, command);
}

int modify_qp_sched_elem(struct ibv_qp *qp, const struct mlx5dv_sched_leaf *requester,
			 const struct mlx5dv_sched_leaf *responder)
{
	const bool can = caps_of(qp)->has_qp_extension && caps_of(qp)->schedules_qps;
	uint8_t command[TRANSITION_SIZE] = { 0 };

	if (qp->qp_type != IBV_QPT_RC && qp->qp_type != IBV_QPT_UC && qp->qp_type != IBV_QPT_UD)
		return refuse_type(qp, "RC, UC and UD can be scheduled");
	if (responder && qp->qp_type != IBV_QPT_RC)
		return refuse(EINVAL, "QP %u sends no responses, so its responder must be NULL",
			      qp->qp_num);
	if (!(can && qp->state == IBV_QPS_INIT) &&
	    check_changeable(qp, can, "a QP's scheduling leaves after INIT"))
		return EOPNOTSUPP;
	set_field(command, QP_HAS_EXTENSION, true);
	set_field(command, QP_SETS_LEAVES, true);
	set_field(command, QP_REQUESTER_LEAF, id_of_leaf(requester));
	set_field(command, QP_RESPONDER_LEAF, id_of_leaf(responder));
	return change_in_place(qp, command);
}

/* Sends through the AH then share that QP's congestion control. The first call holds. */
int map_ah_to_qp(struct ibv_ah *ibv, uint32_t qp_num)
{
	uint8_t command[AH_MAPPING_SIZE] = { 0 }, reply[HEADER_SIZE] = { 0 };
	struct mlx5_context *context = to_context(ibv->context);
	struct mlx5_ah *ah = (struct mlx5_ah *)ibv;
	int err = 0;

	if (!has_object_type(ibv->context, OBJECT_AH_MAPPING))
		return refuse(EOPNOTSUPP, "%s cannot map an AH to a QP",
			      ibv->context->device->name);
	if (!ah->is_global)
		return refuse(EOPNOTSUPP, "only an AH with is_global set can be mapped to a QP");
	set_field(command, COMMAND_OPCODE, FW_CREATE_GENERAL_OBJECT);
	set_field(command, COMMAND_MODIFIER, OBJECT_AH_MAPPING);
	set_field(command, AH_MAPPING_QPN, qp_num);
	set_field(command, AH_MAPPING_PRIORITY, ah->av.rate_sl);
	set_field(command, AH_MAPPING_GID_INDEX,
		  dv_swap32(ah->av.grh_gid_flow) >> DV_MLX5_AV_GID_INDEX_SHIFT);
	memcpy(command + AH_MAPPING_GID_BYTE, ah->av.rgid, sizeof(ah->av.rgid));
	pthread_mutex_lock(&context->mutex);
	if (!ah->mapping)
		ah->mapping = create_object(ibv->context, command, sizeof(command), reply);
	if (!ah->mapping)
		err = errno;
	pthread_mutex_unlock(&context->mutex);
	return err;
}
