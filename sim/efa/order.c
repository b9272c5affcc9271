/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * SRD's lack of order. With a seed, the requests of a doorbell are shuffled, and some reads and
 * writes are late: they wait for a few more doorbells of their QP, or until it has gone quiet. That
 * leaves a program the time to see what overtook them, and depends on its speed as little as can
 * be.
 */
#include <efa/efa.h>

#include <stdlib.h>

#define QUIET_NS (2 * SIM_MS)

enum {
	/* The next doorbell must not end the wait, or what it rings could not overtake. */
	FEWEST_DOORBELLS = 2,
	MOST_DOORBELLS = 4,
};

void efa_request_release(struct efa_request *request)
{
	efa_request_stop_waiting(request);
	sim_task_schedule(&request->task, 0);
}

void efa_release_late(struct sim_task *task)
{
	struct efa_qp *qp = CONTAINER_OF(task, struct efa_qp, release_late);

	LIST_FOR_EACH(request, &qp->late, struct efa_request, in_wait)
		efa_request_release(request);
}

static bool is_late(struct efa_request *request)
{
	const struct efa_settings *set = &efa_device_of(&request->qp->base.object)->set;

	return sim_seeded && request->qp->is_srd && efa_op(&request->wqe) != DV_EFA_OP_SEND &&
	       sim_random_below(&request->random, 100) < set->late_rdma;
}

static void make_late(struct efa_request *request)
{
	request->doorbells_to_wait =
		FEWEST_DOORBELLS +
		sim_random_below(&request->random, MOST_DOORBELLS - FEWEST_DOORBELLS + 1);
	list_append(&request->qp->late, &request->in_wait);
	if (sim_random_below(&request->random, 2))
		efa_land_tail(request);
}

static void launch(struct efa_request *request)
{
	uint64_t hold_ns;

	if (request->qp->base.state == IBV_QPS_ERR) {
		efa_request_complete(request, DV_EFA_FLUSHED);
		return;
	}
	hold_ns = sim_fault_hold_ns(request->qp->base.object.context->device, &request->random);
	if (!hold_ns && is_late(request))
		make_late(request);
	else
		sim_task_schedule(&request->task, hold_ns);
}

static int compare_order(const void *left, const void *right)
{
	uint64_t a = (*(struct efa_request *const *)left)->order;
	uint64_t b = (*(struct efa_request *const *)right)->order;

	return (a > b) - (a < b);
}

void efa_launch(struct efa_qp *qp, struct efa_request **batch, uint32_t count)
{
	LIST_FOR_EACH(request, &qp->late, struct efa_request, in_wait)
		if (!--request->doorbells_to_wait)
			efa_request_release(request);
	if (sim_seeded && qp->is_srd)
		qsort(batch, count, sizeof(void *), compare_order);
	for (uint32_t i = 0; i < count; i++)
		launch(batch[i]);
	sim_task_cancel(&qp->release_late);
	if (!list_empty(&qp->late))
		sim_task_schedule(&qp->release_late, QUIET_NS);
}
