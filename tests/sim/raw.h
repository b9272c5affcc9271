/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An SRD QP that is made with bare commands and posted to by hand. It can do what no provider
 * would, and what the distro's cannot do yet.
 */
#ifndef TESTS_SIM_RAW_H
#define TESTS_SIM_RAW_H

#include <dverbs/hw/efa_format.h>
#include <uapi/efa.h>

#include "efa_suite.h"

/* It borrows the endpoint's context, PD and destination. */
struct raw_qp {
	struct end *end;
	uint32_t handle;
	uint32_t number;
	uint32_t wqe_size;
	uint8_t *sq;
	struct dv_efa_recv *rq;
	const struct dv_efa_cqe *cq;
	volatile uint32_t *sq_doorbell;
	volatile uint32_t *rq_doorbell;
	uint32_t sent, receives, polled;
};

/* Sends @size bytes as a write command. Returns 0 or the errno. */
int raw_command(struct ibv_context *context, uint32_t command, const void *request, size_t size,
		size_t response_size);

/* @flags are UAPI_EFA_QP_*. */
void raw_open(struct raw_qp *qp, struct end *end, uint32_t wqe_size, uint16_t flags);
void raw_close(struct raw_qp *qp);
/* A sound descriptor for the next slot, with 8 bytes from the start of the endpoint's buffer. */
struct dv_efa_wqe raw_wqe(const struct raw_qp *qp, enum dv_efa_op op);
void raw_stage(struct raw_qp *qp, struct dv_efa_wqe wqe);
void raw_ring(struct raw_qp *qp);
void raw_stage_receive(struct raw_qp *qp, uint32_t control);
void raw_ring_receives(struct raw_qp *qp);
struct dv_efa_cqe raw_wait(struct raw_qp *qp);
/* Stages, rings, and returns the status. */
unsigned int raw_run(struct raw_qp *qp, struct dv_efa_wqe wqe);

#endif
