/* SPDX-License-Identifier: BSD-2-Clause */
/* Two sets of direct queues on the first device, each open to the other. */
#ifndef TESTS_DIRECT_PAIR_H
#define TESTS_DIRECT_PAIR_H

#include <string.h>

#include <support/fixture.h>

#include <dverbs/direct.h>

enum {
	DEPTH = 16,
	INLINE_BYTES = 32,
	REGION = 1 << 20,
	TRANSPORTS = 3,
	RELIABLE_TRANSPORTS = 2
};

#define EXPECT_OK(call)                                                                  \
	do {                                                                             \
		const int result_ = (call);                                              \
		if (result_)                                                             \
			ck_abort_msg("%s gave %d: %s", #call, result_, dv_last_error()); \
	} while (0)

#define EXPECT_REFUSED(call, err, words) expect_refused(call, err, words, __LINE__)
void expect_refused(int result, int err, const char *words, int line);

struct end {
	struct dv_queues queues;
	struct dv_peer peer; /* the other end */
};

/* Set by open_device(), the checked fixture of every test case. */
extern struct ibv_context *context;
extern struct ibv_pd *pd;
extern struct ibv_mr *mr;
extern struct dv_limits device;
/* Set by open_pair(). The sender's limits are in @limits. */
extern struct end sender, target;
extern struct dv_limits limits;

TCase *add_case(Suite *suite, const char *name);
struct dv_queues_attr usual_attr(enum dv_transport transport);
void open_ends(struct end *one, struct end *other, const struct dv_queues_attr *attr);
void open_pair(struct dv_queues_attr attr);
void close_end(struct end *end);

uint8_t *bytes_at(size_t offset);
struct dv_buf local_at(size_t offset, uint32_t len);
struct dv_remote remote_at(size_t offset);

struct dv_completion wait_for(struct dv_cq *cq);
struct dv_completion expect_success(struct dv_cq *cq, enum dv_completion_kind kind, uint64_t id);
/* One checked message from @from to @to, on the CQs given. */
void expect_message_passes(struct end *from, struct dv_cq *from_cq, struct end *to,
			   struct dv_cq *to_cq);
/* Waits until the device has put a completion into @cq, and leaves it there. */
void wait_until_pending(struct dv_cq *cq);

/* A verbs QP of the reliable kind, not yet connected. */
struct ibv_qp *create_plain_qp(struct ibv_cq *cq, struct ibv_srq *srq);
void connect_plain_qp(struct ibv_qp *qp, const struct ibv_qp *to);

void add_traffic_cases(Suite *suite);
void add_mixed_cases(Suite *suite);
void add_list_cases(Suite *suite);
void add_entry_cases(Suite *suite);
void add_refusal_cases(Suite *suite);
void add_lifetime_cases(Suite *suite);
void add_sleep_cases(Suite *suite);

#endif
