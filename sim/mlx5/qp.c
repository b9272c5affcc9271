/* SPDX-License-Identifier: BSD-2-Clause */
/* Creating, finding and destroying QPs. */
#include <stdio.h>

#include "queues.h"

enum {
	DC_FLAGS = MLX5_QP_FLAG_TYPE_DCI | MLX5_QP_FLAG_TYPE_DCT,
	UAR_FLAGS = MLX5_QP_FLAG_UAR_PAGE_INDEX | MLX5_QP_FLAG_BFREG_INDEX,
	SCATTER_FLAGS = MLX5_QP_FLAG_SCATTER_CQE | MLX5_QP_FLAG_ALLOW_SCATTER_CQE,
	KNOWN_FLAGS = DC_FLAGS | UAR_FLAGS | SCATTER_FLAGS | MLX5_QP_FLAG_SIGNATURE |
		      UAPI_MLX5_QP_DCI_STREAMS,
	KNOWN_VERBS_FLAGS = IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK |
			    IB_UVERBS_QP_CREATE_PCI_WRITE_END_PADDING,
};

#define CLIENT_CHOSE_REGISTER (UINT32_C(1) << 31)

/* Each device has its own start, so that a mix-up of two ends' numbers shows. */
static uint32_t first_number(const struct mlx5_device *device)
{
	return 0x100 + 0x1000 * device->base.index;
}

static uint32_t index_of(const struct mlx5_qp *qp)
{
	return qp->base.number - first_number(mlx5_device_of(qp));
}

struct mlx5_qp *mlx5_qp_find(const struct mlx5_device *device, uint32_t number)
{
	return sim_ids_find(&device->qps, number - first_number(device));
}

struct mlx5_qp *mlx5_qp_working(struct mlx5_qp *qp)
{
	return qp->next_handle == qp ? qp : mlx5_qp_find(mlx5_device_of(qp), qp->base.number);
}

void mlx5_qp_init(struct mlx5_qp *qp)
{
	qp->next_handle = qp;
	qp->log_max_message = __builtin_ctz(MLX5_MAX_MESSAGE);
	list_init(&qp->in_flight);
	mlx5_sq_init(qp);
}

int mlx5_qp_take_number(struct mlx5_qp *qp)
{
	struct mlx5_device *device = mlx5_device_of(qp);
	uint32_t index;

	if (sim_ids_add(&device->qps, qp, device->max_qp, &index))
		return ENOMEM;
	qp->base.number = qp->rq.owner = first_number(device) + index;
	snprintf(qp->sq_name, sizeof(qp->sq_name), "send queue of %s QP %u",
		 mlx5_transport_name(qp->transport), qp->base.number);
	sim_random_init(&qp->random, &device->base, qp->base.number);
	sim_random_init(&qp->route_random, &device->base, ~(uint64_t)qp->base.number);
	return 0;
}

void mlx5_qp_event(struct mlx5_qp *qp, enum ibv_event_type event)
{
	struct mlx5_qp *handle = qp;

	do {
		mlx5_raise(&handle->base.object, qp->base.number, event);
		handle = handle->next_handle;
	} while (handle != qp);
}

static int choose_transport(struct mlx5_qp *qp)
{
	static const struct {
		uint32_t type;
		uint32_t flag;
	} kinds[] = {
		[MLX5_RC] = { IB_UVERBS_QPT_RC, 0 },
		[MLX5_UC] = { IB_UVERBS_QPT_UC, 0 },
		[MLX5_UD] = { IB_UVERBS_QPT_UD, 0 },
		[MLX5_XRC_SEND] = { IB_UVERBS_QPT_XRC_INI, 0 },
		[MLX5_XRC_RECV] = { IB_UVERBS_QPT_XRC_TGT, 0 },
		[MLX5_DCI] = { IB_UVERBS_QPT_DRIVER, MLX5_QP_FLAG_TYPE_DCI },
		[MLX5_DCT] = { IB_UVERBS_QPT_DRIVER, MLX5_QP_FLAG_TYPE_DCT },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (kinds[i].type == qp->base.type && kinds[i].flag == (qp->flags & DC_FLAGS)) {
			qp->transport = i;
			return 0;
		}
	}
	if (qp->base.type != IB_UVERBS_QPT_RAW_PACKET)
		return EINVAL;
	sim_unmodelled(qp->base.object.context->device, "raw Ethernet");
	return EOPNOTSUPP;
}

static int check_attributes(const struct mlx5_qp *qp)
{
	const struct mlx5_device *device = mlx5_device_of(qp);
	const struct sim_qp *base = &qp->base;
	const struct mlx5_srq *srq = (const struct mlx5_srq *)base->srq;

	if ((base->type == IB_UVERBS_QPT_DRIVER && !device->dc) ||
	    (qp->transport == MLX5_DCT && device->bond))
		return EOPNOTSUPP;
	if (qp->flags & ~KNOWN_FLAGS || (srq && srq->domain))
		return EINVAL;
	if (qp->transport == MLX5_DCT)
		return base->flags || !srq || !base->recv_cq ? EINVAL : 0;
	if (base->flags & ~KNOWN_VERBS_FLAGS)
		return EOPNOTSUPP;
	if (qp->transport == MLX5_DCI && (base->cap.max_recv_wr || base->cap.max_recv_sge))
		return EINVAL;
	return base->cap.max_recv_wr > MLX5_MAX_RING ? EINVAL : 0;
}

static int choose_uar(struct mlx5_qp *qp, uint32_t asked, struct mlx5_ib_create_qp_resp *reply)
{
	struct mlx5_context *context = mlx5_context_of(qp);
	uint32_t statics = context->terms.tot_bfregs;
	uint32_t flag = qp->flags & UAR_FLAGS;

	if (flag == UAR_FLAGS || (flag != MLX5_QP_FLAG_UAR_PAGE_INDEX && !statics))
		return EINVAL;
	if (!flag) {
		uint32_t taken = mlx5_register_take(context);

		qp->register_users = &context->register_users[taken];
		qp->uar = taken / DV_MLX5_UAR_USABLE_REGISTERS;
		reply->bfreg_index =
			qp->uar * DV_MLX5_UAR_REGISTER_SLOTS + taken % DV_MLX5_UAR_USABLE_REGISTERS;
		return 0;
	}
	qp->uar = flag == MLX5_QP_FLAG_UAR_PAGE_INDEX
			  ? asked
			  : ((uint64_t)statics + asked) / DV_MLX5_UAR_USABLE_REGISTERS;
	reply->bfreg_index = CLIENT_CHOSE_REGISTER;
	return mlx5_uar_exists(context, qp->uar) ? 0 : EINVAL;
}

static bool is_ring_size(uint32_t count)
{
	return count <= MLX5_MAX_RING && sim_is_power_of_two(count);
}

/* One buffer holds the receive ring, then the send ring. Their sizes owe nothing to the caps. */
static int take_rings(struct sim_call *call, struct mlx5_qp *qp,
		      const struct uapi_mlx5_qp_cmd *request)
{
	struct mlx5_rq *rq = &qp->rq;
	int error = 0;

	if (request->sq_wqe_count && !is_ring_size(request->sq_wqe_count))
		return EINVAL;
	if (!qp->base.srq && qp->base.cap.max_recv_wr && qp->transport != MLX5_XRC_SEND) {
		rq->slots = request->rq_wqe_count;
		rq->slot_size = request->rq_wqe_shift < 32 ? 1U << request->rq_wqe_shift : 0;
		rq->header_size = qp->flags & MLX5_QP_FLAG_SIGNATURE ? DV_MLX5_UNIT_SIZE : 0;
		rq->record = &qp->record;
		if (!is_ring_size(rq->slots) || rq->slot_size < DV_MLX5_UNIT_SIZE ||
		    rq->slot_size > MLX5_MAX_RECV_SIZE || !qp->base.recv_cq)
			return EINVAL;
		error = sim_memory_from_address(&rq->ring, call->process, request->buf_addr,
						rq->slots * rq->slot_size, 0);
	}
	qp->sq.blocks = request->sq_wqe_count;
	if (!error && qp->sq.blocks)
		error = sim_memory_from_address(&qp->sq.ring, call->process,
						request->buf_addr + rq->ring.length,
						qp->sq.blocks * DV_MLX5_BLOCK_SIZE, 0);
	return error ? error : mlx5_record_attach(call, &qp->record, request->db_addr);
}

static int take_streams(struct mlx5_qp *qp, const struct uapi_mlx5_qp_cmd *request)
{
	uint64_t limit = mlx5_device_of(qp)->dci_streams;

	if (!(qp->flags & UAPI_MLX5_QP_DCI_STREAMS))
		return 0;
	if (qp->transport == MLX5_DCI) {
		qp->log_streams = request->log_dci_streams;
		qp->log_failed_streams = request->log_errored_dci_streams;
	}
	return !limit || qp->log_streams > limit || qp->log_failed_streams > limit ? EINVAL : 0;
}

static uint8_t payload_room(struct sim_cq *cq)
{
	return cq ? mlx5_cq(cq)->slot_size / 2 : 0;
}

static void choose_scatter(struct mlx5_qp *qp)
{
	enum mlx5_transport transport = qp->transport;
	uint8_t room = payload_room(qp->base.recv_cq);

	if (!(qp->flags & MLX5_QP_FLAG_SCATTER_CQE))
		return;
	if (transport == MLX5_RC || transport == MLX5_UC ||
	    (transport == MLX5_DCT && room == DV_MLX5_CQE_SIZE))
		qp->max_scattered_receive = room;
	if (transport != MLX5_XRC_SEND &&
	    (qp->base.signal_all || qp->flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE))
		qp->max_scattered_response = payload_room(qp->base.send_cq);
}

static int set_up(struct sim_call *call, struct mlx5_qp *qp, const struct uapi_mlx5_qp_cmd *request)
{
	struct mlx5_ib_create_qp_resp reply = { 0 };
	int error = choose_transport(qp)
			    ?: mlx5_take_user_index(call->context->state, request->uidx,
						    &qp->user_index);

	error = error ?: check_attributes(qp) ?: take_streams(qp, request);
	choose_scatter(qp);
	if (!error && qp->transport != MLX5_DCT && qp->transport != MLX5_XRC_RECV) {
		error = qp->base.send_cq ? choose_uar(qp, request->bfreg_index, &reply) : EINVAL;
		if (!error)
			error = take_rings(call, qp, request);
	}
	/* A DCT exists in the device, and has a number, only from RTR on. */
	if (!error && qp->transport != MLX5_DCT) {
		error = mlx5_qp_take_number(qp);
		reply.ece_options = qp->ece;
	}
	return error ? error : sim_udata_out(call, &reply, sizeof(reply));
}

static void note_request(struct sim_call *call, const struct uapi_mlx5_qp_cmd *request)
{
	sim_note(call, "{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o}", "driver_flags",
		 (json_int_t)request->flags, "sq_blocks", (json_int_t)request->sq_wqe_count,
		 "rq_slots", (json_int_t)request->rq_wqe_count, "rq_shift",
		 (json_int_t)request->rq_wqe_shift, "user_index", (json_int_t)request->uidx, "uar",
		 (json_int_t)request->bfreg_index, "ece", (json_int_t)request->ece_options,
		 "dc_key",
		 sim_json_hex(&(dv_be64){ dv_swap64(request->access_key) }, sizeof(dv_be64)));
	if (request->flags & UAPI_MLX5_QP_DCI_STREAMS)
		sim_note(call, "{s:i, s:i}", "log_streams", request->log_dci_streams,
			 "log_errored_streams", request->log_errored_dci_streams);
}

int mlx5_create_qp(struct sim_call *call, struct sim_qp *base)
{
	const struct mlx5_device *device = mlx5_device(call->device);
	struct mlx5_qp *qp = mlx5_qp(base);
	struct uapi_mlx5_qp_cmd request;
	int error;

	if (!sim_udata_in(call, &request, sizeof(request)) || request.reserved ||
	    call->udata_length < offsetof(struct uapi_mlx5_qp_cmd, ece_options))
		return EINVAL;
	note_request(call, &request);
	qp->flags = request.flags & ~(device->scatter_to_cqe ? 0 : SCATTER_FLAGS);
	qp->ece = device->ece ? request.ece_options : 0;
	qp->dc_key = request.access_key;
	qp->atomic_mode = MLX5_ATOMICS_UP_TO_8_BYTES;
	mlx5_qp_init(qp);
	error = set_up(call, qp, &request);
	if (error)
		mlx5_destroy_qp(base);
	return error;
}

static void copy_state(struct mlx5_qp *to, const struct mlx5_qp *from)
{
	to->base.state = from->base.state;
	to->base.attr = from->base.attr;
	to->established = from->established;
}

int mlx5_query_qp(struct sim_call *call, struct sim_qp *base, uint32_t mask)
{
	const uint32_t of_a_dct = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PORT | IBV_QP_AV |
				  IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MTU | IBV_QP_PKEY_INDEX;
	struct mlx5_qp *qp = mlx5_qp(base);

	if (qp->transport == MLX5_DCT && (mask & ~of_a_dct || base->state != IBV_QPS_RTR))
		return EINVAL;
	copy_state(qp, mlx5_qp_working(qp));
	qp->kernel_is_behind = false;
	/* The kernel reports a path only for connected QPs. A DCI sends on those of its WQEs. */
	if (qp->transport == MLX5_DCI)
		base->attr.dest = (struct ib_uverbs_qp_dest){ 0 };
	base->cap = (struct ib_uverbs_qp_cap){
		.max_recv_wr = qp->rq.slots,
		.max_recv_sge = (qp->rq.slot_size - qp->rq.header_size) / DV_MLX5_UNIT_SIZE,
	};
	return 0;
}

/* The QP lives on while another handle is open. */
static void leave_handles(struct mlx5_qp *qp)
{
	struct mlx5_qp *heir = qp->next_handle, *before = heir;

	if (mlx5_qp_working(qp) == qp) {
		copy_state(heir, qp);
		mlx5_device_of(qp)->qps.items[index_of(qp)] = heir;
	}
	while (before->next_handle != qp)
		before = before->next_handle;
	before->next_handle = heir;
}

void mlx5_destroy_qp(struct sim_qp *base)
{
	struct mlx5_qp *qp = mlx5_qp(base);

	mlx5_sq_stop(qp);
	if (qp->next_handle != qp)
		leave_handles(qp);
	else if (base->number)
		sim_ids_remove(&mlx5_device_of(qp)->qps, index_of(qp));
	if (qp->register_users)
		--*qp->register_users;
	mlx5_unsubscribe(mlx5_context_of(qp), &base->object);
	mlx5_record_detach(&qp->record);
	sim_memory_release(&qp->sq.ring);
	sim_memory_release(&qp->rq.ring);
}
