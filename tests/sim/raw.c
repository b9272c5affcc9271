/* SPDX-License-Identifier: BSD-2-Clause */
#include "raw.h"

#include <errno.h>
#include <infiniband/efadv.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	CQ_ENTRIES = 4 * DEPTH,
};

int raw_command(struct ibv_context *context, uint32_t command, const void *request, size_t size,
		size_t response_size)
{
	struct {
		struct ib_uverbs_cmd_hdr header;
		uint8_t request[256];
	} message = { .header = { command, (sizeof(message.header) + size) / 4,
				  response_size / 4 } };

	memcpy(message.request, request, size);
	return write(context->cmd_fd, &message, sizeof(message.header) + size) < 0 ? errno : 0;
}

/* The kernel's struct and the driver's, one after the other, both ways. */
static void create(struct raw_qp *qp, uint32_t command, const void *core, size_t core_size,
		   const void *driver, size_t driver_size, void *response, size_t response_size)
{
	uint64_t request[32];

	memcpy(request, core, core_size);
	memcpy((uint8_t *)request + core_size, driver, driver_size);
	request[0] = (uintptr_t)response;
	ck_assert_int_eq(raw_command(qp->end->context, command, request, core_size + driver_size,
				     response_size),
			 0);
}

static void *map(const struct raw_qp *qp, uint64_t key, size_t offset, size_t size)
{
	uint8_t *pages = mmap(NULL, offset + size, PROT_READ | PROT_WRITE, MAP_SHARED,
			      qp->end->context->cmd_fd, key);

	ck_assert_ptr_ne(pages, MAP_FAILED);
	return pages + offset;
}

static uint32_t create_cq(struct raw_qp *qp)
{
	struct ib_uverbs_create_cq core = { .cqe = CQ_ENTRIES, .comp_channel = -1 };
	struct uapi_efa_cq_cmd driver = { .entry_size = DV_EFA_CQE_SIZE,
					  .num_sub_cqs = 1,
					  .flags = UAPI_EFA_CQ_SGID };
	struct {
		uint32_t handle, entries;
		struct uapi_efa_cq_resp driver;
	} response = { 0 };

	create(qp, IB_USER_VERBS_CMD_CREATE_CQ, &core, sizeof(core), &driver, sizeof(driver),
	       &response, sizeof(response));
	qp->cq = map(qp, response.driver.ring_key, 0, response.driver.ring_size);
	return response.handle;
}

static void move(struct raw_qp *qp, enum ibv_qp_state state, uint32_t mask)
{
	struct ib_uverbs_modify_qp change = {
		.qp_handle = qp->handle,
		.attr_mask = IBV_QP_STATE | mask,
		.qp_state = state,
		.qkey = QKEY,
		.port_num = 1,
	};

	ck_assert_int_eq(raw_command(qp->end->context, IB_USER_VERBS_CMD_MODIFY_QP, &change,
				     sizeof(change), 0),
			 0);
}

void raw_open(struct raw_qp *qp, struct end *end, uint32_t wqe_size, uint16_t flags)
{
	struct ib_uverbs_create_qp core = {
		.pd_handle = end->pd->handle,
		.max_send_wr = DEPTH,
		.max_recv_wr = DEPTH,
		.qp_type = IB_UVERBS_QPT_DRIVER,
	};
	struct uapi_efa_qp_cmd driver = {
		.sq_ring_size = DEPTH * wqe_size,
		.rq_ring_size = DEPTH * sizeof(*qp->rq),
		.flags = flags,
	};
	struct {
		uint32_t handle, number, rest[6];
		struct uapi_efa_qp_resp driver;
	} response = { 0 };
	const struct uapi_efa_qp_resp *keys = &response.driver;

	*qp = (struct raw_qp){ .end = end, .wqe_size = wqe_size };
	core.send_cq_handle = core.recv_cq_handle = create_cq(qp);
	create(qp, IB_USER_VERBS_CMD_CREATE_QP, &core, sizeof(core), &driver, sizeof(driver),
	       &response, sizeof(response));
	qp->handle = response.handle;
	qp->number = response.number;
	qp->sq = map(qp, keys->llq_key, keys->llq_offset, driver.sq_ring_size);
	qp->rq = map(qp, keys->rq_key, 0, keys->rq_size);
	qp->sq_doorbell = map(qp, keys->sq_db_key, keys->sq_db_offset, sizeof(uint32_t));
	qp->rq_doorbell = map(qp, keys->rq_db_key, keys->rq_db_offset, sizeof(uint32_t));
	move(qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	move(qp, IBV_QPS_RTR, 0);
	move(qp, IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

void raw_close(struct raw_qp *qp)
{
	struct ib_uverbs_destroy_qp_resp response;
	struct ib_uverbs_destroy_qp request = { (uintptr_t)&response, qp->handle, 0 };

	ck_assert_int_eq(raw_command(qp->end->context, IB_USER_VERBS_CMD_DESTROY_QP, &request,
				     sizeof(request), sizeof(response)),
			 0);
}

struct dv_efa_wqe raw_wqe(const struct raw_qp *qp, enum dv_efa_op op)
{
	const struct end *end = qp->end;
	struct dv_efa_span local = { sizeof(uint64_t), end->mr->lkey, (uintptr_t)end->buffer };
	struct efadv_ah_attr ah;
	struct dv_efa_wqe wqe;

	ck_assert_int_eq(efadv_query_ah(end->ah, &ah, sizeof(ah)), 0);
	memset(&wqe, 0, sizeof(wqe));
	wqe.req_id = qp->sent;
	wqe.ctrl1 = DV_EFA_CTRL1_META | op;
	wqe.ctrl2 = DV_EFA_CTRL2_FIRST | DV_EFA_CTRL2_LAST | DV_EFA_CTRL2_COMPLETE |
		    qp->sent / DEPTH % 2;
	wqe.dest_qpn = end->peer_qpn;
	wqe.ah = ah.ahn;
	wqe.qkey = QKEY;
	wqe.count = 1;
	wqe.local[op != DV_EFA_OP_SEND] = local;
	return wqe;
}

void raw_stage(struct raw_qp *qp, struct dv_efa_wqe wqe)
{
	memcpy(qp->sq + qp->sent++ % DEPTH * qp->wqe_size, &wqe, qp->wqe_size);
}

void raw_ring(struct raw_qp *qp)
{
	__atomic_store_n(qp->sq_doorbell, (uint16_t)qp->sent, __ATOMIC_RELEASE);
}

void raw_stage_receive(struct raw_qp *qp, uint32_t control)
{
	qp->rq[qp->receives % DEPTH] =
		(struct dv_efa_recv){ (uintptr_t)qp->end->buffer, qp->receives, 256,
				      qp->end->mr->lkey | control };
	qp->receives++;
}

void raw_ring_receives(struct raw_qp *qp)
{
	__atomic_store_n(qp->rq_doorbell, (uint16_t)qp->receives, __ATOMIC_RELEASE);
}

struct dv_efa_cqe raw_wait(struct raw_qp *qp)
{
	const struct dv_efa_cqe *entry = &qp->cq[qp->polled % CQ_ENTRIES];
	unsigned int stale_phase = qp->polled++ / CQ_ENTRIES % 2;
	unsigned int turns = 0;

	while ((__atomic_load_n(&entry->flags, __ATOMIC_ACQUIRE) & DV_EFA_CQE_PHASE) == stale_phase)
		test_pause(&turns, "a completion");
	return *entry;
}

unsigned int raw_run(struct raw_qp *qp, struct dv_efa_wqe wqe)
{
	raw_stage(qp, wqe);
	raw_ring(qp);
	return raw_wait(qp).status;
}
