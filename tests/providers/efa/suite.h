/* SPDX-License-Identifier: BSD-2-Clause */
/* Tests of the EFA provider. All QPs belong to near's context, and talk to each other. */
#ifndef TESTS_EFA_SUITE_H
#define TESTS_EFA_SUITE_H

#include <dverbs/hw/efa_format.h>
#include <infiniband/efadv.h>

#include <support/late.h>
#include <support/rig.h>

enum {
	AREA_SIZE = 1 << 17,
	RECV_ID = 1000,
};

extern struct efadv_device_attr efa_device;
/* The two halves of near's buffer. The source holds a pattern; the target starts as zeros. */
extern uint8_t *source_area, *target_area;

/* Zeros give an extended SRD QP in RTS, 8 deep, on near's PD and CQ. */
struct qp_options {
	bool given; /* only so that make_qp() never expands to an empty initialiser */
	bool ud, plain, sig_all, stay_in_reset;
	uint32_t depth, max_inline;
	uint16_t flags;
	uint64_t wr_flags;
	uint8_t rnr_retry;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
};

/* A case of the suite whose tests start with near open. */
TCase *add_rig_case(Suite *suite, const char *name);
void add_device_tests(Suite *suite);
void add_transfer_tests(Suite *suite);
void add_completion_tests(Suite *suite);
void add_report_tests(Suite *suite);
void add_difference_tests(Suite *suite);
void add_claim_tests(Suite *suite);

/* Whether the run names this feature in EFA_TEST_HAS, as one that its simulated device has. */
bool run_has(const char *feature);
/* Ours, or the stock provider of rdma-core 65. Older ones lack features and fixes. */
bool provider_is_current(void);
const struct dv_provider_ext *provider_ext(void);

/* What the make_ calls return is destroyed after the test, unless discarded before. */
struct ibv_qp_init_attr_ex qp_attr(const struct qp_options *options);
struct ibv_qp *make_qp_with(const struct qp_options *options);
#define make_qp(...) make_qp_with(&(struct qp_options){ .given = true, __VA_ARGS__ })
struct ibv_qp *make_qp_from(struct ibv_qp_init_attr_ex *attr, struct efadv_qp_init_attr *efa_attr);
struct ibv_cq_ex *make_cq(struct ibv_cq_init_attr_ex *attr, struct efadv_cq_init_attr *efa_attr);
struct ibv_pd *make_pd(void);
struct ibv_pd *make_threaded_pd(void);
struct ibv_mr *make_mr(struct ibv_pd *pd);
struct ibv_ah *make_ah(struct ibv_pd *pd, const union ibv_gid *gid);
struct ibv_comp_channel *make_channel(void);
void discard(void *object);

/* AREA_SIZE bytes that the simulator accepts as a dma-buf. They last as long as the process. */
struct dmabuf {
	int fd;
	uint8_t *bytes;
};

struct dmabuf make_dmabuf(void);

void bring_to_rts(struct ibv_qp *qp, uint8_t rnr_retry);

struct ibv_sge sge_at(const void *bytes, uint32_t length);
/* A signalled send through near's AH. */
struct ibv_send_wr send_to(const struct ibv_qp *to, struct ibv_sge *sges, int count, uint64_t id);
/* Returns what the post call does. A refusal must point at the request. */
int try_recv(struct ibv_qp *qp, struct ibv_sge *sges, int count, uint64_t id);
/* Eight bytes of the source, and a receive into the start of the target. */
void send_bytes(struct ibv_qp *from, const struct ibv_qp *to, uint64_t id);
void receive_bytes(struct ibv_qp *qp, uint32_t length, uint64_t id);
/* Opens a session whose next request is signalled and has this id. */
struct ibv_qp_ex *start_session(struct ibv_qp *qp, uint64_t id);
/* Addresses the last request, and returns what ibv_wr_complete() does. */
int finish_session(struct ibv_qp_ex *session, const struct ibv_qp *to);

/* The first result of ibv_poll_cq() that is not 0. */
int await_poll(struct ibv_cq *cq, struct ibv_wc *wc);
/* A successful send and a successful receive, in either order. Returns the receive. */
struct ibv_wc await_delivery(struct ibv_cq *cq);
/* Leaves the extended CQ at its next entry. */
void await_start(struct ibv_cq_ex *cq);

#endif
