/* SPDX-License-Identifier: BSD-2-Clause */
#include "ends.h"

#include <stdio.h>

enum {
	ROCE_V2_IPV4 = 3,
	FIRST_PSN = 0xfffff0,
};

struct end near, far;

static void find_address(struct end *end)
{
	struct ibv_ah_attr *address = &end->address;
	struct ibv_port_attr port;

	ck_assert_int_eq(ibv_query_port(end->context, 1, &port), 0);
	end->roce = port.link_layer == IBV_LINK_LAYER_ETHERNET;
	*address = (struct ibv_ah_attr){ .port_num = 1, .dlid = port.lid, .is_global = end->roce };
	address->grh.sgid_index = end->roce ? ROCE_V2_IPV4 : 0;
	address->grh.hop_limit = 64;
	ck_assert_int_eq(
		ibv_query_gid(end->context, 1, address->grh.sgid_index, &address->grh.dgid), 0);
}

static struct ibv_cq *create_cq(struct end *end)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = end->shape.cq_entries ? end->shape.cq_entries : 4 * end->shape.depth - 1,
		.channel = end->channel,
		.wc_flags = IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP,
	};
	struct mlx5dv_cq_init_attr size = { .comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
					    .cqe_size = end->shape.wide_cqes ? 128 : 64 };

	return ibv_cq_ex_to_cq(mlx5dv_create_cq(end->context, &attr, &size));
}

void open_device(struct end *end, int device, struct shape shape)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 15, .max_sge = 3 } };
	char name[16];

	shape.type = shape.dc ? IBV_QPT_DRIVER : shape.type ? shape.type : IBV_QPT_RC;
	shape.depth = shape.depth ? shape.depth : 16;
	shape.mtu = shape.mtu ? shape.mtu : IBV_MTU_1024;
	snprintf(name, sizeof(name), "mlx5_%d", device);
	*end = (struct end){ .shape = shape, .context = test_open_device(name) };
	find_address(end);
	end->pd = test_alloc_pd(end->context);
	ck_assert((end->channel = ibv_create_comp_channel(end->context)));
	ck_assert((end->cq = create_cq(end)));
	end->mr = test_register(end->pd, BUFFER_SIZE, FULL_ACCESS);
	end->buffer = end->mr->addr;
	if (shape.srq || shape.dc == MLX5DV_DCTYPE_DCT)
		ck_assert((end->srq = ibv_create_srq(end->pd, &srq)));
}

struct ibv_qp *create_qp(struct end *end)
{
	const struct shape *shape = &end->shape;
	bool receives = !end->srq && !shape->dc && shape->type != IBV_QPT_XRC_SEND;
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = shape->type,
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.srq = end->srq,
		.sq_sig_all = shape->signal_all,
		.cap = { shape->depth, receives ? shape->depth : 0, 3, receives ? 3 : 0, 200 },
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = end->pd,
	};
	struct mlx5dv_qp_init_attr dc = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
					  .dc_init_attr.dc_type = shape->dc };
	struct ibv_qp *qp;

	if (shape->dc == MLX5DV_DCTYPE_DCT)
		dc.dc_init_attr.dct_access_key = DC_KEY;
	if (shape->dc == MLX5DV_DCTYPE_DCI) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE |
				      IBV_QP_EX_WITH_RDMA_READ |
				      IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	}
	qp = shape->dc ? mlx5dv_create_qp(end->context, &attr, &dc)
		       : ibv_create_qp_ex(end->context, &attr);
	ck_assert_msg(qp, "cannot create a QP: %s", strerror(errno));
	return qp;
}

/* The attributes that INIT, RTR and RTS take. */
static const int *masks_for(const struct ibv_qp *qp, enum mlx5dv_dc_type dc)
{
	enum {
		PORT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
		ACCESS = PORT | IBV_QP_ACCESS_FLAGS,
		PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
		RESPONDER = PEER | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		REQUESTER = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			    IBV_QP_MAX_QP_RD_ATOMIC,
	};
	static const int plain[][3] = {
		[IBV_QPT_RC] = { ACCESS, RESPONDER, REQUESTER },
		[IBV_QPT_UC] = { ACCESS, PEER, IBV_QP_SQ_PSN },
		[IBV_QPT_UD] = { PORT | IBV_QP_QKEY, IBV_QP_STATE, IBV_QP_SQ_PSN },
		[IBV_QPT_XRC_SEND] = { ACCESS, PEER, REQUESTER },
		[IBV_QPT_XRC_RECV] = { ACCESS, RESPONDER, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT },
	};
	static const int dynamic[][3] = {
		[MLX5DV_DCTYPE_DCT] = { ACCESS,
					IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER },
		[MLX5DV_DCTYPE_DCI] = { PORT, IBV_QP_PATH_MTU, REQUESTER },
	};

	return dc ? dynamic[dc] : plain[qp->qp_type];
}

void start_qp(struct end *end, struct ibv_qp *qp, const struct end *peer, uint32_t peer_qpn)
{
	const int *masks = masks_for(qp, end->shape.dc);
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qkey = QKEY,
		.qp_access_flags = REMOTE_ACCESS & ~end->shape.denied,
		.ah_attr = peer->address,
		.path_mtu = end->shape.mtu,
		.dest_qp_num = peer_qpn,
		.rq_psn = FIRST_PSN,
		.sq_psn = FIRST_PSN,
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 8,
		.timeout = 8,
		.retry_cnt = 2,
		.rnr_retry = end->shape.no_rnr_retries ? 0 : 7,
	};

	for (int step = 0; step < 3 && masks[step]; step++) {
		attr.qp_state = IBV_QPS_INIT + step;
		ck_assert_int_eq(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[step]), 0);
	}
}

void open_ends(struct shape near_shape, struct shape far_shape)
{
	open_device(&near, 0, near_shape);
	open_device(&far, 1, far_shape);
	near.qp = create_qp(&near);
	far.qp = create_qp(&far);
	start_qp(&far, far.qp, &near, near.qp->qp_num);
	start_qp(&near, near.qp, &far, far.qp->qp_num);
}

void open_rc(void)
{
	open_ends((struct shape){ 0 }, (struct shape){ 0 });
}

void close_end(struct end *end)
{
	if (!end->context)
		return;
	ck_assert_int_eq(end->qp ? ibv_destroy_qp(end->qp) : 0, 0);
	ck_assert_int_eq(end->srq ? ibv_destroy_srq(end->srq) : 0, 0);
	ck_assert_int_eq(ibv_destroy_cq(end->cq), 0);
	ck_assert_int_eq(ibv_destroy_comp_channel(end->channel), 0);
	test_deregister(end->mr);
	ck_assert_int_eq(ibv_dealloc_pd(end->pd), 0);
	ck_assert_int_eq(ibv_close_device(end->context), 0);
	*end = (struct end){ 0 };
}

void close_ends(void)
{
	close_end(&near);
	close_end(&far);
}

TCase *add_case(Suite *suite, const char *name)
{
	return test_add_case(suite, name, NULL, close_ends);
}

void move_to(struct ibv_qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	ck_assert_int_eq(ibv_modify_qp(qp, &attr, IBV_QP_STATE), 0);
}

enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	ck_assert_int_eq(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init), 0);
	return attr.qp_state;
}

struct ibv_sge bytes_at(const struct end *end, size_t offset, size_t length)
{
	return (struct ibv_sge){ (uintptr_t)end->buffer + offset, length, end->mr->lkey };
}

void post_receive(struct end *end, uint64_t id, struct ibv_sge sge)
{
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 }, *bad;

	ck_assert_int_eq(end->srq ? ibv_post_srq_recv(end->srq, &wr, &bad)
				  : ibv_post_recv(end->qp, &wr, &bad),
			 0);
}

struct ibv_send_wr request(enum ibv_wr_opcode opcode, struct ibv_sge *sge)
{
	struct ibv_send_wr wr = {
		.opcode = opcode, .sg_list = sge, .num_sge = !!sge, .send_flags = IBV_SEND_SIGNALED
	};

	if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = (uintptr_t)far.buffer;
		wr.wr.atomic.rkey = far.mr->rkey;
	} else {
		wr.wr.rdma.remote_addr = (uintptr_t)far.buffer;
		wr.wr.rdma.rkey = far.mr->rkey;
	}
	return wr;
}

void post(struct ibv_qp *qp, struct ibv_send_wr wr)
{
	struct ibv_send_wr *bad;

	ck_assert_int_eq(ibv_post_send(qp, &wr, &bad), 0);
}

void perform(struct ibv_send_wr wr, enum ibv_wc_status status)
{
	post(near.qp, wr);
	ck_assert_uint_eq(expect(near.cq, status).wr_id, wr.wr_id);
}
