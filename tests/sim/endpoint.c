/* SPDX-License-Identifier: BSD-2-Clause */
#include "endpoint.h"

#include <dverbs/hw/efa_format.h>
#include <infiniband/efadv.h>

struct ibv_qp *endpoint_create_qp(struct endpoint *end, struct endpoint_options options)
{
	struct efadv_qp_init_attr srd = { .driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD };
	struct efadv_device_attr device;
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.cap = { DEPTH, DEPTH, 1, 1, 0 },
		.qp_type = options.datagrams ? IBV_QPT_UD : IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = end->pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};

	if (options.datagrams)
		return ibv_create_qp_ex(end->context, &attr);
	ck_assert_int_eq(efadv_query_device(end->context, &device, sizeof(device)), 0);
	if (device.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ)
		attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ;
	return efadv_create_qp_ex(end->context, &attr, &srd, sizeof(srd));
}

void endpoint_bring_up(struct ibv_qp *qp, struct endpoint_options options)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qkey = QKEY,
				    .rnr_retry = options.rnr_retry };

	ck_assert_ptr_nonnull(qp);
	ck_assert_int_eq(
		ibv_modify_qp(qp, &attr,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
		0);
	attr.qp_state = IBV_QPS_RTR;
	ck_assert_int_eq(ibv_modify_qp(qp, &attr, IBV_QP_STATE), 0);
	attr.qp_state = IBV_QPS_RTS;
	ck_assert_int_eq(ibv_modify_qp(qp, &attr,
				       IBV_QP_STATE | IBV_QP_SQ_PSN |
					       (options.limited_retries ? IBV_QP_RNR_RETRY : 0)),
			 0);
}

void endpoint_open(struct endpoint *end, struct endpoint_options options)
{
	*end = (struct endpoint){ .context = test_open_device(options.device), .qkey = QKEY };
	end->pd = test_alloc_pd(end->context);
	end->mr = test_register(end->pd, BUFFER_SIZE, IBV_ACCESS_LOCAL_WRITE);
	end->bytes = end->mr->addr;
	if (options.with_channel)
		end->channel = ibv_create_comp_channel(end->context);
	end->cq = ibv_create_cq(end->context, 4 * DEPTH, NULL, end->channel, 0);
	ck_assert_ptr_nonnull(end->cq);
	end->qp = endpoint_create_qp(end, options);
	endpoint_bring_up(end->qp, options);
}

void endpoint_close(struct endpoint *end)
{
	ck_assert(!end->qp || !ibv_destroy_qp(end->qp));
	ck_assert(!end->ah || !ibv_destroy_ah(end->ah));
	ck_assert(!end->cq || !ibv_destroy_cq(end->cq));
	ck_assert(!end->channel || !ibv_destroy_comp_channel(end->channel));
	test_deregister(end->mr);
	ck_assert_int_eq(ibv_dealloc_pd(end->pd), 0);
	ck_assert_int_eq(ibv_close_device(end->context), 0);
}

union ibv_gid endpoint_gid(const struct endpoint *end)
{
	union ibv_gid gid;

	ck_assert_int_eq(ibv_query_gid(end->context, 1, 0, &gid), 0);
	return gid;
}

void endpoint_aim(struct endpoint *end, union ibv_gid gid, uint32_t qpn)
{
	struct ibv_ah_attr attr = { .grh.dgid = gid, .is_global = true, .port_num = 1 };

	ck_assert(!end->ah || !ibv_destroy_ah(end->ah));
	end->ah = ibv_create_ah(end->pd, &attr);
	ck_assert_ptr_nonnull(end->ah);
	end->peer_qpn = qpn;
}

void endpoint_open_pair(struct endpoint *a, struct endpoint *b, struct endpoint_options options)
{
	int count;
	struct ibv_device **devices = ibv_get_device_list(&count);

	ck_assert(devices && count);
	options.device = "efa_0";
	endpoint_open(a, options);
	options.device = count > 1 ? "efa_1" : "efa_0";
	endpoint_open(b, options);
	ibv_free_device_list(devices);
	endpoint_aim(a, endpoint_gid(b), b->qp->qp_num);
	endpoint_aim(b, endpoint_gid(a), a->qp->qp_num);
}

struct ibv_sge endpoint_sge(const struct endpoint *end, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)end->bytes + offset, length, end->mr->lkey };
}

void endpoint_receive(struct endpoint *end, uint64_t id, struct ibv_sge sge)
{
	struct ibv_recv_wr request = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *refused;

	ck_assert_int_eq(ibv_post_recv(end->qp, &request, &refused), 0);
}

/* A read if there is a @remote. */
static void stage(struct endpoint *end, uint64_t id, struct ibv_sge sge,
		  const struct ibv_sge *remote)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

	qp->wr_id = id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	if (remote)
		ibv_wr_rdma_read(qp, remote->lkey, remote->addr);
	else
		ibv_wr_send(qp);
	ibv_wr_set_sge(qp, sge.lkey, sge.addr, sge.length);
	ibv_wr_set_ud_addr(qp, end->ah, end->peer_qpn, end->qkey);
}

static void post(struct endpoint *end, uint64_t id, struct ibv_sge sge,
		 const struct ibv_sge *remote)
{
	ibv_wr_start(ibv_qp_to_qp_ex(end->qp));
	stage(end, id, sge, remote);
	ck_assert_int_eq(ibv_wr_complete(ibv_qp_to_qp_ex(end->qp)), 0);
}

void endpoint_send(struct endpoint *end, uint64_t id, struct ibv_sge sge)
{
	post(end, id, sge, NULL);
}

void endpoint_read(struct endpoint *end, uint64_t id, struct ibv_sge local, struct ibv_sge remote)
{
	post(end, id, local, &remote);
}

void endpoint_send_many(struct endpoint *end, unsigned int count)
{
	ibv_wr_start(ibv_qp_to_qp_ex(end->qp));
	for (unsigned int id = 0; id < count; id++)
		stage(end, id, endpoint_sge(end, id * sizeof(uint64_t), sizeof(uint64_t)), NULL);
	ck_assert_int_eq(ibv_wr_complete(ibv_qp_to_qp_ex(end->qp)), 0);
}

struct ibv_wc endpoint_expect(struct endpoint *end, unsigned int efa_status)
{
	struct ibv_wc completion;

	test_wait(end->cq, &completion, 1);
	ck_assert_uint_eq(completion.vendor_err, efa_status);
	ck_assert_int_eq(completion.status == IBV_WC_SUCCESS, efa_status == DV_EFA_OK);
	return completion;
}

void endpoint_exchange(struct endpoint *a, struct endpoint *b, uint32_t length)
{
	static uint32_t seed;
	uint32_t prefix = a->qp->qp_type == IBV_QPT_UD ? DV_EFA_UD_PREFIX : 0;
	struct ibv_wc arrival;

	test_fill(a->bytes, length, ++seed);
	endpoint_receive(b, seed, endpoint_sge(b, 0, prefix + length));
	endpoint_send(a, seed, endpoint_sge(a, 0, length));
	ck_assert_uint_eq(endpoint_expect(a, DV_EFA_OK).wr_id, seed);
	arrival = endpoint_expect(b, DV_EFA_OK);
	ck_assert_uint_eq(arrival.wr_id, seed);
	ck_assert_uint_eq(arrival.byte_len, prefix + length);
	ck_assert_uint_eq(arrival.src_qp, a->qp->qp_num);
	test_expect_filled(b->bytes + prefix, length, seed);
}
