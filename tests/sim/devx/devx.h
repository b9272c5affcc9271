/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Queues made by firmware commands, as programs that post from a GPU make them. The fields are
 * spelt out here once more, from Linux's mlx5_ifc.h, so that a slip in the model's own shows.
 */
#ifndef TESTS_SIM_DEVX_H
#define TESTS_SIM_DEVX_H

#include <dverbs/hw/mlx5_format.h>
#include <support/rig.h>

/* A field is its first bit and its width. */
#define OPCODE 0x0, 16
#define MODIFIER 0x30, 16
#define NUMBER 0x48, 24
#define STATUS 0x0, 8
#define SYNDROME 0x20, 32
#define CAP(bit, width) 0x80 + (bit), width
#define CQC(bit, width) 0x80 + (bit), width
#define QPC(bit, width) 0xc0 + (bit), width
#define PATH(bit, width) QPC(0xc0 + (bit), width)

enum {
	QUERY_HCA_CAP = 0x100,
	CREATE_CQ = 0x400,
	CREATE_QP = 0x500,
	RST2INIT_QP = 0x502,
	INIT2RTR_QP = 0x503,
	RTR2RTS_QP = 0x504,
	TO_ERROR_QP = 0x507,
	QUERY_QP = 0x50b,
	QUERY_ROCE_ADDRESS = 0x760,

	CAPS_GENERAL = 0,
	CAPS_ATOMIC = 3,
	CAPS_ROCE = 4,
	CAPS_GENERAL_2 = 0x20,

	SERVICE_RC = 0,
	SERVICE_DCI = 5,

	OP_WAIT = 0x0f,
	OP_DUMP = 0x23,
	/* With the size of the operand above the opcode's index, as in a WQE's first word. */
	OP_CMP_SWAP_32 = 8 << 24 | DV_MLX5_OP_MASKED_CMP_SWAP,
	OP_CMP_SWAP_64 = 9 << 24 | DV_MLX5_OP_MASKED_CMP_SWAP,
	OP_ADD_32 = 8 << 24 | DV_MLX5_OP_MASKED_FETCH_ADD,
	OP_ADD_64 = 9 << 24 | DV_MLX5_OP_MASKED_FETCH_ADD,

	BLOCKS = 64, /* of a send ring, and entries of a CQ */
	QUEUES_AT_AN_END = 2,
};

struct command {
	uint8_t in[0x110], out[0x1010];
};

/* What one queue has of its end's umem. */
struct queue_memory {
	_Alignas(4096) uint8_t ring[BLOCKS][DV_MLX5_BLOCK_SIZE];
	struct dv_mlx5_cqe entries[BLOCKS];
	dv_be32 records[2][16]; /* of the QP, and of the CQ */
};

/* What the queues of one end share. */
struct site {
	struct end *end;
	struct queue_memory *memory;
	struct mlx5dv_devx_umem *umem;
	struct mlx5dv_devx_uar *uar;
	uint32_t queue_count;
};

struct queue {
	struct site *site;
	struct queue_memory *memory;
	struct mlx5dv_devx_obj *cq, *qp;
	uint32_t cqn, qpn;
	uint16_t next, last; /* blocks of the ring: the next free one, and the latest WQE's */
	uint32_t posted;
	bool collapsed;
};

/* A WQE after its control segment, in words of the host's order. */
struct segments {
	uint32_t word[28];
	size_t count;
};

/* commands.c */
void set_field(struct command *command, unsigned int bit, unsigned int width, uint64_t value);
uint64_t get_field(const struct command *command, unsigned int bit, unsigned int width);
/* A new command, in memory that the next call reuses. */
struct command *command_of(uint16_t opcode);
int ask(const struct end *end, struct command *command);
const struct command *query_caps(const struct end *end, uint16_t page);
/* @uar_type is tried first, and else @other_uar_type. */
void open_site(struct site *site, struct end *end, bool by_dmabuf, uint32_t uar_type,
	       uint32_t other_uar_type);
void close_site(struct site *site);
/* Takes the site's next memory, and gives a command that would make a CQ there. */
struct command *describe_cq(struct queue *queue, struct site *site, bool collapsed);
void create_cq(struct queue *queue, struct site *site, bool collapsed);
/* With an SRQ at the end, the QP receives through that and the end's verbs CQ. */
struct command *describe_qp(const struct queue *queue, int service);
void create_qp_from(struct queue *queue, struct command *command);
int modify_qp(const struct queue *queue, struct command *command);
void connect_queue(const struct queue *queue, const struct end *to, uint32_t qpn, int atomic_mode);
void destroy_queue(struct queue *queue);

/* wqe.c */
void add_words(struct segments *wqe, size_t count, const uint32_t *words);
#define ADD(wqe, ...) \
	add_words(wqe, TEST_COUNT(((uint32_t[]){ __VA_ARGS__ })), (uint32_t[]){ __VA_ARGS__ })
#define HALVES(value) (uint32_t)((uint64_t)(value) >> 32), (uint32_t)(value)
/* These name bytes of far's buffer and of near's. */
void add_remote(struct segments *wqe, size_t offset);
void add_local(struct segments *wqe, size_t offset, uint32_t len);
/* Posts a signalled WQE, and rings with the index of the next block. It empties @wqe. */
void post_wqe(struct queue *queue, uint32_t op, struct segments *wqe);
/* Waits for the latest, which must succeed. */
void await_queue(const struct queue *queue);

void add_nvshmem_tests(Suite *suite);
void add_nccl_tests(Suite *suite);
void add_refusal_tests(Suite *suite);

#endif
