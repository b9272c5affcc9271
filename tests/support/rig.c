/* SPDX-License-Identifier: BSD-2-Clause */
#include <support/rig.h>

#include <sys/param.h>

#include <common/qp_states.h>
#include <infiniband/efadv.h>
#include <support/late.h>

/* From the library that the program links, which may forward it; otherwise from the provider. */
#define DV(end, name) (LATE(name) ?: PROVIDER_FUNCTION((end)->context, name))

enum {
	FIRST_PSN = 0xfffff0, /* so that it soon wraps */
};

struct end near, far;

static int by_name(const void *a, const void *b)
{
	return strverscmp((*(struct ibv_device *const *)a)->name,
			  (*(struct ibv_device *const *)b)->name);
}

static struct ibv_context *open_nth(int nth)
{
	int count;
	struct ibv_device **devices = ibv_get_device_list(&count);
	struct ibv_context *context;

	ck_assert_msg(devices && count, "there is no device");
	qsort(devices, count, sizeof(struct ibv_device *), by_name);
	context = test_open_device(devices[MIN(nth, count - 1)]->name);
	ibv_free_device_list(devices);
	return context;
}

static struct shape with_defaults(struct shape shape, bool efa)
{
	shape.type = shape.type ?: efa || shape.dc ? IBV_QPT_DRIVER : IBV_QPT_RC;
	shape.depth = shape.depth ?: efa ? EFA_DEPTH : 16;
	shape.cq_entries = shape.cq_entries ?: 4 * shape.depth - !efa;
	shape.bytes = shape.bytes ?: efa ? EFA_BUFFER_SIZE : BUFFER_SIZE;
	shape.access = shape.access ?: efa ? IBV_ACCESS_LOCAL_WRITE : FULL_ACCESS;
	shape.mtu = shape.mtu ?: IBV_MTU_1024;
	return shape;
}

static struct ibv_cq *create_cq(const struct end *end)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = end->shape.cq_entries,
		.channel = end->channel,
		.wc_flags = IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP,
	};
	struct mlx5dv_cq_init_attr size = { .comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
					    .cqe_size = end->shape.wide_cqes ? 128 : 64 };

	return end->efa ? ibv_create_cq(end->context, attr.cqe, NULL, end->channel, 0)
			: ibv_cq_ex_to_cq(DV(end, mlx5dv_create_cq)(end->context, &attr, &size));
}

void open_device(struct end *end, int nth, struct shape shape)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 15, .max_sge = 3 } };

	*end = (struct end){ .context = open_nth(nth), .qkey = QKEY };
	end->efa = is_efa(end->context);
	end->shape = with_defaults(shape, end->efa);
	ck_assert_msg(!path_to_self(end->context, &end->address), "%s", setup_error());
	end->roce = !end->efa && !end->address.dlid;
	end->pd = test_alloc_pd(end->context);
	if (shape.with_channel || !end->efa)
		ck_assert((end->channel = ibv_create_comp_channel(end->context)));
	ck_assert((end->cq = create_cq(end)));
	end->mr = test_register(end->pd, end->shape.bytes, end->shape.access);
	end->buffer = end->mr->addr;
	if (shape.srq || shape.dc == MLX5DV_DCTYPE_DCT)
		ck_assert((end->srq = ibv_create_srq(end->pd, &srq)));
}

struct ibv_qp_init_attr_ex qp_attr_of(const struct end *end)
{
	const struct shape *shape = &end->shape;
	const bool receives = !end->srq && !shape->dc && shape->type != IBV_QPT_XRC_SEND;
	struct ibv_qp_init_attr_ex attr;
	uint64_t ops = 0;

	/* These can read and write only through the ibv_wr_* calls. */
	if (shape->type == IBV_QPT_DRIVER && shape->dc != MLX5DV_DCTYPE_DCT)
		ops = reliable_operations(end->context);
	else if (end->efa)
		ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
	attr = usual_qp_attr(end->pd, end->cq, shape->depth, 0, ops);
	attr.qp_type = shape->type;
	attr.srq = end->srq;
	attr.sq_sig_all = shape->signal_all;
	if (!end->efa)
		attr.cap = (struct ibv_qp_cap){ shape->depth, receives ? shape->depth : 0, 3,
						receives ? 3 : 0, 200 };
	return attr;
}

struct ibv_qp *try_create_qp(const struct end *end)
{
	struct ibv_qp_init_attr_ex attr = qp_attr_of(end);
	struct efadv_qp_init_attr srd = { .driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD };
	struct mlx5dv_qp_init_attr dc = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
					  .dc_init_attr.dc_type = end->shape.dc };

	if (attr.qp_type != IBV_QPT_DRIVER)
		return ibv_create_qp_ex(end->context, &attr);
	if (end->efa)
		return DV(end, efadv_create_qp_ex)(end->context, &attr, &srd, sizeof(srd));
	if (end->shape.dc == MLX5DV_DCTYPE_DCT)
		dc.dc_init_attr.dct_access_key = DC_KEY;
	return DV(end, mlx5dv_create_qp)(end->context, &attr, &dc);
}

struct ibv_qp *create_qp(const struct end *end)
{
	struct ibv_qp *qp = try_create_qp(end);

	ck_assert_msg(qp, "cannot create a QP: %s", strerror(errno));
	return qp;
}

/* The product has no XRC. Each half of such a connection takes the steps of its half of RC. */
static int start_xrc_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr)
{
	if (qp->qp_type == IBV_QPT_XRC_SEND)
		return start_qp(qp, QP_UC, attr, IBV_QPS_RTR)
			       ?: start_qp(qp, QP_RC, attr, IBV_QPS_RTS);
	attr->qp_state = IBV_QPS_RTS;
	return start_qp(qp, QP_RC, attr, IBV_QPS_RTR)
		       ?: ibv_modify_qp(qp, attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT);
}

void bring_up(const struct end *end, struct ibv_qp *qp, const struct end *peer, uint32_t peer_qpn)
{
	struct ibv_qp_attr attr = usual_qp_settings(&peer->address, peer_qpn);
	enum qp_kind kind;
	int err;

	ck_assert_ptr_nonnull(qp);
	attr.qkey = QKEY;
	attr.qp_access_flags &= ~end->shape.denied;
	attr.path_mtu = end->shape.mtu;
	attr.rq_psn = attr.sq_psn = FIRST_PSN;
	attr.max_rd_atomic = attr.max_dest_rd_atomic = 4;
	attr.min_rnr_timer = attr.timeout = 8;
	attr.retry_cnt = 2;
	attr.rnr_retry = end->shape.limited_retries ? end->shape.rnr_retry : RETRY_FOR_EVER;
	if (qp->qp_type == IBV_QPT_XRC_SEND || qp->qp_type == IBV_QPT_XRC_RECV)
		err = start_xrc_qp(qp, &attr);
	else
		err = find_qp_kind(qp, end->efa, &kind)
			      ?: start_qp(qp, kind, &attr,
					  kind == QP_DCT ? IBV_QPS_RTR : IBV_QPS_RTS);
	ck_assert_msg(!err, "error %d: %s", err, setup_error());
}

void aim(struct end *end, union ibv_gid gid, uint32_t qpn)
{
	struct ibv_ah_attr path = end->address;

	path.grh.dgid = gid;
	ck_assert(!end->ah || !ibv_destroy_ah(end->ah));
	ck_assert((end->ah = ibv_create_ah(end->pd, &path)));
	end->peer_qpn = qpn;
}

void open_end(struct end *end, int nth, struct shape shape)
{
	open_device(end, nth, shape);
	end->qp = create_qp(end);
	bring_up(end, end->qp, end, end->qp->qp_num);
}

void open_two(struct end *one, struct end *other, struct shape one_shape, struct shape other_shape)
{
	open_device(one, 0, one_shape);
	open_device(other, 1, other_shape);
	one->qp = create_qp(one);
	other->qp = create_qp(other);
	bring_up(other, other->qp, one, one->qp->qp_num);
	bring_up(one, one->qp, other, other->qp->qp_num);
	if (one->efa) {
		aim(one, other->address.grh.dgid, other->qp->qp_num);
		aim(other, one->address.grh.dgid, one->qp->qp_num);
	}
}

void open_ends(struct shape near_shape, struct shape far_shape)
{
	open_two(&near, &far, near_shape, far_shape);
}

void open_reliable(void)
{
	open_ends((struct shape){ 0 }, (struct shape){ 0 });
}

void reopen_ends(struct shape shape)
{
	close_ends();
	open_ends(shape, shape);
}

void close_end(struct end *end)
{
	if (!end->context)
		return;
	ck_assert(!end->qp || !ibv_destroy_qp(end->qp));
	ck_assert(!end->ah || !ibv_destroy_ah(end->ah));
	ck_assert(!end->srq || !ibv_destroy_srq(end->srq));
	ck_assert(!end->cq || !ibv_destroy_cq(end->cq));
	ck_assert(!end->channel || !ibv_destroy_comp_channel(end->channel));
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

void expect_text(const char *words)
{
	const char *text =
		test_on_stock() ? words : provider_extension(near.context)->last_error()->text;

	ck_assert_msg(strstr(text, words), "\"%s\" does not say \"%s\"", text, words);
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

int try_post(struct ibv_qp *qp, struct ibv_send_wr wr)
{
	struct ibv_send_wr *bad = NULL;
	int err = ibv_post_send(qp, &wr, &bad);

	ck_assert_ptr_eq(bad, err ? &wr : NULL);
	return err;
}

void post(struct ibv_qp *qp, struct ibv_send_wr wr)
{
	ck_assert_int_eq(try_post(qp, wr), 0);
}

void perform(struct ibv_send_wr wr, enum ibv_wc_status status)
{
	post(near.qp, wr);
	ck_assert_uint_eq(expect(near.cq, status).wr_id, wr.wr_id);
}
