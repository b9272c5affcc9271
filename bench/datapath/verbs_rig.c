/* SPDX-License-Identifier: BSD-2-Clause */
/* Creates the verbs path's queues: SRD on EFA, and DC or RC on mlx5. */
#include "verbs_rig.h"

#include <err.h>
#include <stdlib.h>

static void *must(void *object, const char *what)
{
	if (!object)
		err(1, "cannot create %s", what);
	return object;
}

static bool is_dc(const struct setup *setup)
{
	return !setup->efa && !setup->rc;
}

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
	return must(ibv_create_cq_ex(rig->device.context, &attr), "a CQ");
}

/* With @srq it is a DCT. */
static struct ibv_qp *create_qp(struct verbs_rig *rig, struct ibv_cq_ex *cq, uint32_t depth,
				struct ibv_srq *srq)
{
	struct ibv_context *context = rig->device.context;
	struct ibv_qp_init_attr_ex attr =
		usual_qp_attr(rig->domain, ibv_cq_ex_to_cq(cq), depth, MOST_BYTES,
			      srq ? 0 : rig->device.operations);
	struct mlx5dv_qp_init_attr dc = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC };

	attr.cap.max_send_sge = 2;
	if (!is_dc(&rig->rig.setup))
		return must(create_reliable_qp(&attr), "a QP");
	attr.qp_type = IBV_QPT_DRIVER;
	attr.srq = srq;
	attr.cap.max_recv_wr = attr.cap.max_recv_sge = 0;
	dc.dc_init_attr.dc_type = srq ? MLX5DV_DCTYPE_DCT : MLX5DV_DCTYPE_DCI;
	dc.dc_init_attr.dct_access_key = srq ? SETUP_QKEY : 0;
	return must(PROVIDER_FUNCTION(context, mlx5dv_create_qp)(context, &attr, &dc), "a DC QP");
}

static struct ibv_qp *add_sender(struct verbs_rig *rig, uint32_t depth)
{
	return rig->qp[rig->qp_count++] = create_qp(rig, rig->send_cq, depth, NULL);
}

static void connect_to(struct verbs_rig *rig, struct ibv_qp *qp, const struct ibv_qp *peer)
{
	if (connect_qp(qp, &rig->device.path, peer->qp_num))
		errx(1, "%s", setup_error());
}

static void add_receiver(struct verbs_rig *rig)
{
	struct verbs_receiver *receiver = &rig->receiver[rig->receiver_count++];
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = QUEUE_DEPTH, .max_sge = 1 } };

	if (!rig->rig.setup.one_cq)
		receiver->cq = create_cq(rig);
	if (is_dc(&rig->rig.setup))
		receiver->srq = must(ibv_create_srq(rig->domain, &srq), "an SRQ");
	receiver->qp = create_qp(rig, receiver->cq ?: rig->send_cq, QUEUE_DEPTH, receiver->srq);
	connect_to(rig, receiver->qp, rig->qp[0]);
}

static void create_queues(struct verbs_rig *rig)
{
	const struct setup *setup = &rig->rig.setup;
	const bool lone = setup->senders == 1;

	rig->ah = must(ibv_create_ah(rig->device.pd, &rig->device.path), "an address handle");
	rig->send_cq = create_cq(rig);
	while (rig->qp_count < setup->senders)
		add_sender(rig, lone ? QUEUE_DEPTH : BATCH);
	while (lone && rig->receiver_count < setup->peers)
		add_receiver(rig);
	for (uint32_t i = rig->receiver_count; lone && i < MOST_PEERS; i++)
		rig->receiver[i] = rig->receiver[0];
	for (uint32_t i = 0; i < rig->qp_count; i++)
		connect_to(rig, rig->qp[i], lone ? rig->receiver[0].qp : rig->qp[i]);
	if (is_dc(setup))
		rig->dci = PROVIDER_FUNCTION(rig->device.context, mlx5dv_qp_ex_from_ibv_qp_ex)(
			ibv_qp_to_qp_ex(rig->qp[0]));
}

static void describe_jobs(struct verbs_rig *rig)
{
	const struct memory *memory = rig->rig.setup.memory;

	for (uint32_t i = 0; i < MOST_OPS; i++) {
		const struct ibv_qp *peer =
			rig->receiver[i % MOST_PEERS].qp ?: rig->qp[i % rig->qp_count];

		rig->job[i] = (struct verbs_job){ { (uintptr_t)memory->source[i], memory->len[i],
						    rig->device.mr->lkey },
						  (uintptr_t)memory->target[i],
						  rig->ah,
						  rig->device.mr->rkey,
						  peer->qp_num };
	}
}

/* Older stock providers for EFA have no thread domain; their rig then does no step. */
static void enter_thread_domain(struct verbs_rig *rig)
{
	struct ibv_parent_domain_init_attr parent = { .pd = rig->device.pd };

	parent.td = rig->td = ibv_alloc_td(rig->device.context, &(struct ibv_td_init_attr){ 0 });
	if (rig->td)
		rig->domain = must(ibv_alloc_parent_domain(rig->device.context, &parent),
				   "a parent domain");
}

struct rig *verbs_open(const struct setup *setup)
{
	struct verbs_rig *rig = must(calloc(1, sizeof(*rig)), "a rig");

	rig->rig.setup = *setup;
	open_device(&rig->device, &rig->rig.setup);
	rig->domain = rig->device.pd;
	if (setup->unlocked)
		enter_thread_domain(rig);
	create_queues(rig);
	describe_jobs(rig);
	return &rig->rig;
}

uint32_t verbs_add_qps(struct rig *rig, uint32_t first, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		add_sender((struct verbs_rig *)rig, CREATED_DEPTH);
	return count;
}

void verbs_close(struct rig *base)
{
	struct verbs_rig *rig = (struct verbs_rig *)base;

	while (rig->qp_count)
		ibv_destroy_qp(rig->qp[--rig->qp_count]);
	for (struct verbs_receiver *at = rig->receiver; at < rig->receiver + rig->receiver_count;
	     at++) {
		ibv_destroy_qp(at->qp);
		if (at->srq)
			ibv_destroy_srq(at->srq);
		if (at->cq)
			ibv_destroy_cq(ibv_cq_ex_to_cq(at->cq));
	}
	ibv_destroy_cq(ibv_cq_ex_to_cq(rig->send_cq));
	ibv_destroy_ah(rig->ah);
	if (rig->td) {
		ibv_dealloc_pd(rig->domain);
		ibv_dealloc_td(rig->td);
	}
	close_verbs_device(&rig->device);
	free(rig);
}
