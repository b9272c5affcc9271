/* SPDX-License-Identifier: BSD-2-Clause */
/* Verbs QPs on either NIC, and the few things that most tests do with them. */
#ifndef TESTS_SUPPORT_RIG_H
#define TESTS_SUPPORT_RIG_H

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <infiniband/mlx5dv.h>
#include <support/fixture.h>

#define COUNT(array) ((int)TEST_COUNT(array))

/* On our providers, the refusal must also leave a text with these words. */
#define REFUSED(call, err, words)            \
	do {                                 \
		ck_assert_int_eq(call, err); \
		expect_text(words);          \
	} while (0)
#define NOT_CREATED(call, err, words) REFUSED((call) ? 0 : errno, err, words)

enum {
	BUFFER_SIZE = 1 << 16,
	EFA_BUFFER_SIZE = 1 << 20,
	EFA_DEPTH = 64,
	QKEY = 0x5151,
	RETRY_FOR_EVER = 7,
	DC_KEY = 0x5eed,
	GRH_SIZE = 40,
	REMOTE_ACCESS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	FULL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_ACCESS,
};

/* Zeroes give an RC or SRD QP that waits for receives for ever, but not for a dead peer. */
struct shape {
	enum ibv_qp_type type;
	enum mlx5dv_dc_type dc;
	bool srq;
	bool signal_all;
	bool wide_cqes;
	bool with_channel; /* on mlx5 every end has one */
	bool limited_retries;
	uint8_t rnr_retry; /* if they are limited */
	unsigned int depth;
	unsigned int cq_entries;
	size_t bytes;
	unsigned int access; /* of the MR; on EFA it is only local unless set */
	unsigned int denied; /* remote access that the QP refuses */
	enum ibv_mtu mtu;
};

struct end {
	struct shape shape;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	uint8_t *buffer;
	struct ibv_ah_attr address; /* how others reach it */
	bool efa, roce;
	/* Where its datagrams go. */
	struct ibv_ah *ah;
	uint32_t peer_qpn, qkey;
};

/* On the first and second device. */
extern struct end near, far;

/* All but the QP, on the nth device by name, or on the last if there are fewer. */
void open_device(struct end *end, int nth, struct shape shape);
struct ibv_qp_init_attr_ex qp_attr_of(const struct end *end);
struct ibv_qp *try_create_qp(const struct end *end);
struct ibv_qp *create_qp(const struct end *end);
/* Takes @qp from its state as far as its type goes. */
void bring_up(const struct end *end, struct ibv_qp *qp, const struct end *peer, uint32_t peer_qpn);
void aim(struct end *end, union ibv_gid gid, uint32_t qpn);
/* With a QP that is connected to itself. */
void open_end(struct end *end, int nth, struct shape shape);
/* With QPs that are connected, or on EFA aimed, at each other. */
void open_two(struct end *one, struct end *other, struct shape one_shape, struct shape other_shape);
void open_ends(struct shape near_shape, struct shape far_shape);
void open_reliable(void);
void reopen_ends(struct shape shape);
/* Frees whatever is not NULL. */
void close_end(struct end *end);
void close_ends(void);
/* A case with close_ends() as its teardown. */
TCase *add_case(Suite *suite, const char *name);

/* The last refusal must say this. Stock leaves no text, and passes. */
void expect_text(const char *words);

void move_to(struct ibv_qp *qp, enum ibv_qp_state state);
enum ibv_qp_state state_of(struct ibv_qp *qp);

struct ibv_sge bytes_at(const struct end *end, size_t offset, size_t length);
void post_receive(struct end *end, uint64_t id, struct ibv_sge sge);
/* A signalled request from near; a remote operation aims at the start of far's buffer. */
struct ibv_send_wr request(enum ibv_wr_opcode opcode, struct ibv_sge *sge);
/* Returns the errno, and checks bad_wr against it. */
int try_post(struct ibv_qp *qp, struct ibv_send_wr wr);
void post(struct ibv_qp *qp, struct ibv_send_wr wr);
/* Posts it from near, and waits for its completion. */
void perform(struct ibv_send_wr wr, enum ibv_wc_status status);

static inline struct ibv_wc expect(struct ibv_cq *cq, enum ibv_wc_status status)
{
	return test_wait_for_status(cq, status);
}

#endif
