/* SPDX-License-Identifier: BSD-2-Clause */
/* Sets links up, and tries to create objects from attributes that are good and bad. */
#include "mlx5.h"

#include <fcntl.h>

#include <dverbs/hw/mlx5_format.h>

enum {
	REMOTE_ACCESS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	SEND_OPS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	UC_OPS = SEND_OPS | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
		 IBV_QP_EX_WITH_SEND_WITH_INV | IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV,
	ALL_OPS = UC_OPS | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
		  IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,

	PORT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	ACCESS = PORT | IBV_QP_ACCESS_FLAGS,
	PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RESPONDER = PEER | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	REQUESTER = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		    IBV_QP_MAX_QP_RD_ATOMIC,
};

static const struct {
	enum ibv_qp_type type;
	uint64_t ops;
	int sender[3], receiver[3]; /* the attributes for INIT, RTR and RTS */
} kinds[] = {
	[RC] = { IBV_QPT_RC, ALL_OPS, { ACCESS, RESPONDER, REQUESTER }, { ACCESS, RESPONDER } },
	[UC] = { IBV_QPT_UC, UC_OPS, { ACCESS, PEER, IBV_QP_SQ_PSN }, { ACCESS, PEER } },
	[UD] = { IBV_QPT_UD,
		 SEND_OPS,
		 { PORT | IBV_QP_QKEY, IBV_QP_STATE, IBV_QP_SQ_PSN },
		 { PORT | IBV_QP_QKEY, IBV_QP_STATE } },
	[XRC] = { IBV_QPT_XRC_SEND, ALL_OPS, { ACCESS, PEER, REQUESTER }, { ACCESS, RESPONDER } },
	[DC] = { IBV_QPT_DRIVER,
		 ALL_OPS,
		 { PORT, IBV_QP_PATH_MTU, REQUESTER },
		 { ACCESS, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER } },
};

struct link current;

/* With a flow label, or RoCE would pick a random UDP port. */
static struct ibv_ah_attr own_address(void)
{
	struct ibv_ah_attr address = {
		.port_num = 1, .grh = { .flow_label = 1 + random_below(0xfffff), .hop_limit = 64 }
	};
	struct ibv_port_attr port;
	bool roce;

	REQUIRE(!ibv_query_port(context, 1, &port));
	roce = port.link_layer == IBV_LINK_LAYER_ETHERNET;
	address.dlid = port.lid;
	address.is_global = roce || one_in(2);
	address.grh.sgid_index = roce ? random_below(4) : 0;
	REQUIRE(!ibv_query_gid(context, 1, address.grh.sgid_index, &address.grh.dgid));
	return address;
}

static void log_caps(const struct ibv_qp_cap *cap)
{
	log_bytes("caps", cap, sizeof(*cap));
}

static struct ibv_qp *create(struct ibv_qp_init_attr_ex *attr, struct mlx5dv_qp_init_attr *dv)
{
	struct ibv_qp *qp = log_created("create_qp", mlx5dv_create_qp(context, attr, dv));

	if (qp)
		log_caps(&attr->cap);
	return qp;
}

static struct ibv_qp_init_attr_ex qp_attr(enum transport transport, struct ibv_cq *cq)
{
	return (struct ibv_qp_init_attr_ex){
		.qp_type = kinds[transport].type,
		.send_cq = cq,
		.recv_cq = cq,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = current.parent ? current.parent : pd,
	};
}

static struct mlx5dv_qp_init_attr dv_attr(enum transport transport, enum mlx5dv_dc_type dc)
{
	return (struct mlx5dv_qp_init_attr){
		.comp_mask = transport == DC ? MLX5DV_QP_INIT_ATTR_MASK_DC : 0,
		.dc_init_attr = { dc, { dc == MLX5DV_DCTYPE_DCT ? DC_KEY : 0 } },
	};
}

static void create_sender(struct link_shape *shape)
{
	struct ibv_qp_init_attr_ex attr = qp_attr(shape->transport, ibv_cq_ex_to_cq(current.cq));
	struct mlx5dv_qp_init_attr dv = dv_attr(shape->transport, MLX5DV_DCTYPE_DCI);
	struct mlx5dv_obj objects = { .qp.out = &current.rings };

	attr.cap = shape->cap;
	attr.cap.max_recv_wr = attr.cap.max_recv_sge = 0;
	attr.sq_sig_all = shape->signal_all;
	if (shape->builders) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = kinds[shape->transport].ops;
		dv.comp_mask |= MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS;
		dv.send_ops_flags = MLX5DV_QP_EX_WITH_RAW_WQE;
	}
	REQUIRE((objects.qp.in = current.sender = create(&attr, &dv)));
	shape->cap.max_send_wr = attr.cap.max_send_wr;
	shape->cap.max_inline_data = attr.cap.max_inline_data;
	REQUIRE(!mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP));
	log_call("rings: %u blocks, BlueFlame %u", current.rings.sq.wqe_cnt, current.rings.bf.size);
}

static void create_srq(struct link_shape *shape)
{
	struct ibv_xrcd_init_attr xrcd = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					   O_CREAT };
	struct ibv_srq_init_attr_ex attr = {
		.attr = { shape->cap.max_recv_wr, shape->cap.max_recv_sge, 0 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
		.pd = pd,
	};

	if (shape->transport == XRC) {
		REQUIRE((attr.xrcd = current.xrcd = ibv_open_xrcd(context, &xrcd)));
		attr.comp_mask |= IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
		attr.srq_type = IBV_SRQT_XRC;
		attr.cq = ibv_cq_ex_to_cq(current.cq);
	}
	REQUIRE((current.srq = ibv_create_srq_ex(context, &attr)));
	REQUIRE(!ibv_get_srq_num(current.srq, &current.srqn));
	shape->cap.max_recv_wr = attr.attr.max_wr;
	shape->cap.max_recv_sge = attr.attr.max_sge;
	log_caps(&shape->cap);
}

static void create_receiver(struct link_shape *shape)
{
	struct ibv_qp_init_attr_ex attr = qp_attr(shape->transport, ibv_cq_ex_to_cq(current.cq));
	struct mlx5dv_qp_init_attr dv = dv_attr(shape->transport, MLX5DV_DCTYPE_DCT);

	if (shape->srq || shape->transport >= XRC)
		create_srq(shape);
	else
		attr.cap = (struct ibv_qp_cap){ .max_recv_wr = shape->cap.max_recv_wr,
						.max_recv_sge = shape->cap.max_recv_sge };
	attr.srq = current.srq;
	if (shape->transport == XRC)
		attr = (struct ibv_qp_init_attr_ex){ .qp_type = IBV_QPT_XRC_RECV,
						     .comp_mask = IBV_QP_INIT_ATTR_XRCD,
						     .xrcd = current.xrcd };
	REQUIRE((current.receiver = create(&attr, &dv)));
	if (!current.srq) {
		shape->cap.max_recv_wr = attr.cap.max_recv_wr;
		shape->cap.max_recv_sge = attr.cap.max_recv_sge;
	}
}

static void start(struct ibv_qp *qp, const int *masks, const struct ibv_qp *peer,
		  struct ibv_ah_attr address)
{
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qkey = QKEY,
		.qp_access_flags = REMOTE_ACCESS,
		.ah_attr = address,
		.path_mtu = IBV_MTU_4096,
		.dest_qp_num = peer->qp_num,
		.max_rd_atomic = 16,
		.max_dest_rd_atomic = 16,
		.timeout = 18,
	};

	for (int step = 0; step < 3 && masks[step]; step++) {
		attr.qp_state = IBV_QPS_INIT + step;
		REQUIRE(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[step]));
	}
}

static void reset(struct ibv_qp *qp)
{
	REQUIRE(!ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
			       IBV_QP_STATE));
}

/* Completions that were not polled go with the reset. */
void reconnect(void)
{
	enum transport transport = current.shape.transport;
	struct ibv_ah_attr address = own_address();

	reset(current.sender);
	current.blocks_logged = 0;
	if (transport != DC)
		reset(current.receiver);
	if (!current.srq)
		current.receives = 0;
	if (current.receiver->state == IBV_QPS_RESET)
		start(current.receiver, kinds[transport].receiver, current.sender, address);
	start(current.sender, kinds[transport].sender, current.receiver, address);
	log_call("connected");
}

void open_link(struct link_shape shape)
{
	struct ibv_cq_init_attr_ex cq = { .cqe = 255, .wc_flags = IBV_WC_STANDARD_FLAGS };
	struct mlx5dv_cq_init_attr size = { MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
					    .cqe_size = shape.wide_cqes ? 128 : 64 };
	struct ibv_parent_domain_init_attr parent = { .pd = pd };
	struct ibv_ah_attr address = own_address();

	if (shape.thread_domain) {
		REQUIRE((parent.td = current.td =
				 ibv_alloc_td(context, &(struct ibv_td_init_attr){ 0 })));
		REQUIRE((current.parent = ibv_alloc_parent_domain(context, &parent)));
	}
	REQUIRE((current.cq = mlx5dv_create_cq(context, &cq, &size)));
	REQUIRE((current.ah = ibv_create_ah(pd, &address)));
	REQUIRE((current.window = ibv_alloc_mw(pd, IBV_MW_TYPE_2)));
	create_sender(&shape);
	create_receiver(&shape);
	current.shape = shape;
	reconnect();
}

void close_link(void)
{
	REQUIRE(!ibv_destroy_qp(current.sender) && !ibv_destroy_qp(current.receiver));
	while (poll_and_log(64, false))
		;
	REQUIRE(!current.srq || !ibv_destroy_srq(current.srq));
	REQUIRE(!current.xrcd || !ibv_close_xrcd(current.xrcd));
	REQUIRE(!ibv_dealloc_mw(current.window) && !ibv_destroy_ah(current.ah));
	REQUIRE(!ibv_destroy_cq(ibv_cq_ex_to_cq(current.cq)));
	REQUIRE(!current.td || (!ibv_dealloc_pd(current.parent) && !ibv_dealloc_td(current.td)));
	current = (struct link){ 0 };
}

/* Some QPs stay, so that later ones share send registers and leave gaps among the user indices. */
static struct ibv_qp *kept[24];
static struct ibv_cq *cq_of_kept;

void destroy_kept_qps(void)
{
	for (size_t i = 0; i < TEST_COUNT(kept); i++)
		REQUIRE(!kept[i] || !ibv_destroy_qp(kept[i]));
	REQUIRE(!cq_of_kept || !ibv_destroy_cq(cq_of_kept));
}

void attempt_qp(void)
{
	enum transport transport = random_below(TRANSPORTS);
	struct mlx5dv_qp_init_attr dv = dv_attr(transport, MLX5DV_DCTYPE_DCI);
	struct ibv_qp **place = &kept[random_below(TEST_COUNT(kept))];
	struct ibv_qp_init_attr_ex attr;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr found;

	REQUIRE(cq_of_kept || (cq_of_kept = ibv_create_cq(context, 1, NULL, NULL, 0)));
	REQUIRE(!*place || !ibv_destroy_qp(*place));
	attr = qp_attr(transport, cq_of_kept);
	attr.pd = pd;
	attr.cap = (struct ibv_qp_cap){ PICK(0, 1, 3, 100, 8192, 8193, 32769, -1),
					transport >= XRC ? 0 : PICK(0, 1, 5, 64, 32768, 32769),
					PICK(1, 1, 2, 5, 30, 49, 64), PICK(0, 1, 2, 3, 32, 33),
					PICK(0, 0, 12, 13, 220, 780, 1024) };
	if (one_in(2)) {
		uint64_t sparse = random_bits();

		sparse &= random_bits();
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = sparse & (one_in(4) ? 0x7ff : kinds[transport].ops);
	}
	if (one_in(3)) {
		dv.comp_mask |= MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS;
		dv.create_flags =
			random_below(4) * MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE | one_in(9) << 20;
	}
	*place = create(&attr, &dv);
	if (*place) {
		log_call("query_qp: %d", ibv_query_qp(*place, &found, IBV_QP_CAP, &init));
		log_caps(&init.cap);
	}
}

void attempt_cq(void)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = PICK(0, 1, 2, 255, 256, 1 << 24),
		.comp_vector = PICK(0, 1, 9999),
		.wc_flags = PICK(0, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP,
				 IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK, 1 << 20),
		.comp_mask = PICK(0, 1, 1, 1, 4),
		.flags = PICK(0, 1, 2, 3, 4),
	};
	struct mlx5dv_cq_init_attr dv = { PICK(0, 2, 4, 6, 7, 8), PICK(1, 2, 4), PICK(0, 0, 1, 2),
					  PICK(64, 128, 128, 32) };
	struct ibv_cq *cq = log_created("create_cq", mlx5dv_create_cq(context, &attr, &dv));

	if (!cq)
		return;
	log_call("cqe %d", cq->cqe);
	log_call("modify_cq: %d",
		 ibv_modify_cq(cq,
			       &(struct ibv_modify_cq_attr){
				       PICK(1, 1, 2), { PICK(1, 65535), PICK(0, 4095, 4096) } }));
	log_call("resize_cq: %d", ibv_resize_cq(cq, PICK(-1, 1, 7, 256)));
	log_call("cqe %d", cq->cqe);
	REQUIRE(!ibv_destroy_cq(cq));
}

void attempt_srq(void)
{
	struct ibv_srq_init_attr attr = { .attr = { PICK(1, 2, 31, 32, 16384, 32767, 32768, 32769),
						    PICK(0, 1, 2, 4, 33), 0 } };
	struct ibv_srq *srq = log_created("create_srq", ibv_create_srq(pd, &attr));

	if (!srq)
		return;
	log_bytes("sizes", &attr.attr, sizeof(attr.attr));
	attr.attr.srq_limit = PICK(0, 1, 20, 40000);
	log_call("modify_srq: %d",
		 ibv_modify_srq(srq, &attr.attr, PICK(IBV_SRQ_LIMIT, IBV_SRQ_MAX_WR)));
	log_call("query_srq: %d", ibv_query_srq(srq, &attr.attr));
	log_bytes("sizes", &attr.attr, sizeof(attr.attr));
	REQUIRE(!ibv_destroy_srq(srq));
}

void attempt_ah(void)
{
	struct ibv_ah_attr attr = own_address();
	struct mlx5dv_ah vector = { 0 };
	struct mlx5dv_obj objects = { .ah.out = &vector };

	attr.is_global &= !one_in(8);
	attr.sl = random_bits();
	attr.src_path_bits = random_bits();
	attr.static_rate = random_below(28);
	attr.grh.traffic_class = random_bits();
	objects.ah.in = log_created("create_ah", ibv_create_ah(pd, &attr));
	if (!objects.ah.in)
		return;
	REQUIRE(!mlx5dv_init_obj(&objects, MLX5DV_OBJ_AH));
	log_bytes("vector", vector.av, sizeof(struct dv_mlx5_av));
	REQUIRE(!ibv_destroy_ah(objects.ah.in));
}
