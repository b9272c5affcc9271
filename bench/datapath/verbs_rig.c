/* SPDX-License-Identifier: BSD-2-Clause */
/* Creates the verbs path's queues: SRD on EFA, RC on mlx5. */
#include "verbs_rig.h"

#include <err.h>
#include <stdlib.h>

static struct ibv_cq_ex *create_cq(struct verbs_rig *rig)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = MOST_OPS };

	if (rig->td) {
		attr.comp_mask = IBV_CQ_INIT_ATTR_MASK_PD;
		attr.parent_domain = rig->domain;
	}
	if (rig->rig.setup.unlocked && !rig->rig.setup.efa) {
		attr.comp_mask |= IBV_CQ_INIT_ATTR_MASK_FLAGS;
		attr.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
	}
	return ibv_create_cq_ex(rig->device.context, &attr);
}

static struct ibv_qp *create_qp(struct verbs_rig *rig, uint32_t depth)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = ibv_cq_ex_to_cq(rig->send_cq),
		.recv_cq = ibv_cq_ex_to_cq(rig->recv_cq),
		.cap = { depth, depth, 1, 1, INLINE_BYTES },
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = rig->domain,
		.send_ops_flags = IBV_QP_EX_WITH_SEND |
				  (rig->device.can_write ? IBV_QP_EX_WITH_RDMA_WRITE : 0),
	};
	struct ibv_qp *qp = create_reliable_qp(&attr);

	if (qp)
		rig->qp[rig->qp_count++] = qp;
	return qp;
}

static bool create_queues(struct verbs_rig *rig)
{
	const struct setup *setup = &rig->rig.setup;
	struct ibv_ah_attr path;

	if (path_to_self(rig->device.context, &path))
		return false;
	rig->ah = ibv_create_ah(rig->device.pd, &path);
	rig->send_cq = create_cq(rig);
	rig->recv_cq = create_cq(rig);
	if (!rig->ah || !rig->send_cq || !rig->recv_cq)
		return false;
	for (uint32_t i = 0; i < setup->senders; i++) {
		struct ibv_qp *qp = create_qp(rig, setup->senders == 1 ? QUEUE_DEPTH : BATCH);

		if (!qp || connect_qp(qp, &path, qp->qp_num))
			return false;
	}
	return true;
}

/* Older stock providers for EFA have no thread domain; their rig then does no step. */
static void enter_thread_domain(struct verbs_rig *rig)
{
	struct ibv_parent_domain_init_attr parent = { .pd = rig->device.pd };

	parent.td = rig->td = ibv_alloc_td(rig->device.context, &(struct ibv_td_init_attr){ 0 });
	if (rig->td)
		rig->domain = ibv_alloc_parent_domain(rig->device.context, &parent);
}

struct rig *verbs_open(const struct setup *setup)
{
	struct verbs_rig *rig = calloc(1, sizeof(*rig));

	if (!rig)
		return NULL;
	rig->rig.setup = *setup;
	if (open_device(&rig->device, &rig->rig.setup)) {
		rig->domain = rig->device.pd;
		if (setup->unlocked)
			enter_thread_domain(rig);
		if (rig->domain && create_queues(rig))
			return &rig->rig;
		warn("cannot create the queues");
	}
	verbs_close(&rig->rig);
	return NULL;
}

uint32_t verbs_add_qps(struct rig *rig, uint32_t first, uint32_t count)
{
	uint32_t created = 0;

	while (created < count && create_qp((struct verbs_rig *)rig, CREATED_DEPTH))
		created++;
	return created;
}

void verbs_close(struct rig *base)
{
	struct verbs_rig *rig = (struct verbs_rig *)base;

	while (rig->qp_count)
		ibv_destroy_qp(rig->qp[--rig->qp_count]);
	if (rig->send_cq)
		ibv_destroy_cq(ibv_cq_ex_to_cq(rig->send_cq));
	if (rig->recv_cq)
		ibv_destroy_cq(ibv_cq_ex_to_cq(rig->recv_cq));
	if (rig->ah)
		ibv_destroy_ah(rig->ah);
	if (rig->td && rig->domain)
		ibv_dealloc_pd(rig->domain);
	if (rig->td)
		ibv_dealloc_td(rig->td);
	close_device(&rig->device);
	free(rig);
}
