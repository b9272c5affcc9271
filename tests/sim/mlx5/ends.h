/* SPDX-License-Identifier: BSD-2-Clause */
/* QPs on two simulated devices, and the few things that the model's tests do with them. */
#ifndef TESTS_SIM_MLX5_ENDS_H
#define TESTS_SIM_MLX5_ENDS_H

#include <errno.h>
#include <string.h>

#include <infiniband/mlx5dv.h>
#include <support/fixture.h>

#define COUNT(array) ((int)TEST_COUNT(array))

enum {
	BUFFER_SIZE = 1 << 16,
	QKEY = 0x1234,
	DC_KEY = 0x5eed,
	GRH_SIZE = 40,
	REMOTE_ACCESS = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	FULL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_ACCESS,
};

/* Zeroes give an RC QP that waits for receives for ever, and soon gives up on a silent peer. */
struct shape {
	enum ibv_qp_type type;
	enum mlx5dv_dc_type dc;
	bool srq;
	bool signal_all;
	bool wide_cqes;
	bool no_rnr_retries;
	unsigned int depth;
	unsigned int cq_entries;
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
	bool roce;
};

/* On mlx5_0 and mlx5_1. close_ends() is the teardown of every test case. */
extern struct end near, far;

void open_device(struct end *end, int device, struct shape shape);
struct ibv_qp *create_qp(struct end *end);
/* Takes @qp from RESET as far as its type goes. */
void start_qp(struct end *end, struct ibv_qp *qp, const struct end *peer, uint32_t peer_qpn);
void open_ends(struct shape near_shape, struct shape far_shape);
void open_rc(void);
void close_end(struct end *end);
void close_ends(void);
TCase *add_case(Suite *suite, const char *name);

void move_to(struct ibv_qp *qp, enum ibv_qp_state state);
enum ibv_qp_state state_of(struct ibv_qp *qp);

struct ibv_sge bytes_at(const struct end *end, size_t offset, size_t length);
void post_receive(struct end *end, uint64_t id, struct ibv_sge sge);
/* A signalled request from near; a remote operation aims at the start of far's buffer. */
struct ibv_send_wr request(enum ibv_wr_opcode opcode, struct ibv_sge *sge);
void post(struct ibv_qp *qp, struct ibv_send_wr wr);
/* Posts it from near, and waits for its completion. */
void perform(struct ibv_send_wr wr, enum ibv_wc_status status);

static inline struct ibv_wc expect(struct ibv_cq *cq, enum ibv_wc_status status)
{
	return test_wait_for_status(cq, status);
}

void add_reliable_tests(Suite *suite);
void add_error_tests(Suite *suite);
void add_datagram_tests(Suite *suite);
void add_shared_tests(Suite *suite);
void add_cq_tests(Suite *suite);
void add_memory_tests(Suite *suite);
void add_command_tests(Suite *suite);
void add_fault_tests(Suite *suite);

#endif
