/* SPDX-License-Identifier: BSD-2-Clause */
#include "devx.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
	MIGRATED = 3,
	RQ_SHARED = 1,
	RQ_NONE = 3,
	MEMORY_SIZE = QUEUES_AT_AN_END * sizeof(struct queue_memory),
};

void set_field(struct command *command, unsigned int bit, unsigned int width, uint64_t value)
{
	for (unsigned int at = bit + width; at-- > bit; value >>= 1) {
		command->in[at / 8] &= ~(0x80 >> at % 8);
		command->in[at / 8] |= (value & 1) << (7 - at % 8);
	}
}

uint64_t get_field(const struct command *command, unsigned int bit, unsigned int width)
{
	uint64_t value = 0;

	for (unsigned int at = bit; at < bit + width; at++)
		value = 2 * value + !!(command->out[at / 8] & 0x80 >> at % 8);
	return value;
}

struct command *command_of(uint16_t opcode)
{
	static struct command command;

	memset(&command, 0, sizeof(command));
	set_field(&command, OPCODE, opcode);
	return &command;
}

#define BUFFERS(command) \
	(command)->in, sizeof((command)->in), (command)->out, sizeof((command)->out)

int ask(const struct end *end, struct command *command)
{
	return mlx5dv_devx_general_cmd(end->context, BUFFERS(command));
}

const struct command *query_caps(const struct end *end, uint16_t page)
{
	struct command *command = command_of(QUERY_HCA_CAP);

	set_field(command, MODIFIER, page << 1 | 1);
	ck_assert_int_eq(ask(end, command), 0);
	return command;
}

void open_site(struct site *site, struct end *end, bool by_dmabuf, uint32_t uar_type,
	       uint32_t other_uar_type)
{
	const int file = memfd_create("queues", MFD_CLOEXEC);
	struct mlx5dv_devx_umem_in dmabuf = { .size = MEMORY_SIZE,
					      .access = IBV_ACCESS_LOCAL_WRITE,
					      .pgsz_bitmap = getpagesize(),
					      .comp_mask = MLX5DV_UMEM_MASK_DMABUF,
					      .dmabuf_fd = file };

	ck_assert_int_eq(ftruncate(file, MEMORY_SIZE), 0);
	*site = (struct site){ .end = end,
			       .memory = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
					      file, 0) };
	site->umem = by_dmabuf ? mlx5dv_devx_umem_reg_ex(end->context, &dmabuf)
			       : mlx5dv_devx_umem_reg(end->context, site->memory, MEMORY_SIZE,
						      IBV_ACCESS_LOCAL_WRITE);
	site->uar = mlx5dv_devx_alloc_uar(end->context, uar_type)
			    ?: mlx5dv_devx_alloc_uar(end->context, other_uar_type);
	ck_assert(site->umem && site->uar);
	close(file);
}

void close_site(struct site *site)
{
	ck_assert_int_eq(mlx5dv_devx_umem_dereg(site->umem), 0);
	mlx5dv_devx_free_uar(site->uar);
	munmap(site->memory, MEMORY_SIZE);
}

static uint64_t offset_of(const struct queue *queue, const void *part)
{
	return (const char *)part - (char *)queue->site->memory;
}

struct command *describe_cq(struct queue *queue, struct site *site, bool collapsed)
{
	struct command *command = command_of(CREATE_CQ);
	uint32_t eqn;

	*queue = (struct queue){ site, &site->memory[site->queue_count++], .collapsed = collapsed };
	memset(queue->memory->entries, 0xff, sizeof(queue->memory->entries));
	ck_assert_int_eq(mlx5dv_devx_query_eqn(site->end->context, 0, &eqn), 0);
	set_field(command, CQC(0x0b, 1), collapsed);		 /* cc */
	set_field(command, CQC(0x0e, 1), true);			 /* oi */
	set_field(command, CQC(0x20, 32), site->umem->umem_id);	 /* dbr_umem_id */
	set_field(command, CQC(0x63, 5), __builtin_ctz(BLOCKS)); /* log_cq_size */
	set_field(command, CQC(0x68, 24), site->uar->page_id);	 /* uar_page */
	set_field(command, CQC(0xa0, 32), eqn);			 /* c_eqn */
	set_field(command, CQC(0x1c0, 64),
		  offset_of(queue, queue->memory->records[1])); /* dbr_addr */
	set_field(command, 0x280, 64,
		  offset_of(queue, queue->memory->entries)); /* cq_umem_offset */
	set_field(command, 0x2c0, 32, site->umem->umem_id);  /* cq_umem_id */
	return command;
}

void create_cq(struct queue *queue, struct site *site, bool collapsed)
{
	struct command *command = describe_cq(queue, site, collapsed);

	queue->cq = mlx5dv_devx_obj_create(site->end->context, BUFFERS(command));
	ck_assert_ptr_nonnull(queue->cq);
	queue->cqn = get_field(command, NUMBER);
}

struct command *describe_qp(const struct queue *queue, int service)
{
	const struct site *site = queue->site;
	const struct end *end = site->end;
	struct command *command = command_of(CREATE_QP);
	struct mlx5dv_srq srq = { .comp_mask = MLX5DV_SRQ_MASK_SRQN };
	struct mlx5dv_pd pd = { 0 };
	struct mlx5dv_cq cq = { 0 };
	struct mlx5dv_obj verbs = { .pd = { end->pd, &pd },
				    .cq = { end->cq, &cq },
				    .srq = { end->srq, &srq } };

	ck_assert(!mlx5dv_init_obj(
		&verbs, MLX5DV_OBJ_PD | (end->srq ? MLX5DV_OBJ_CQ | MLX5DV_OBJ_SRQ : 0)));
	set_field(command, QPC(0x008, 8), service);			     /* st */
	set_field(command, QPC(0x013, 2), MIGRATED);			     /* pm_state */
	set_field(command, QPC(0x028, 24), pd.pdn);			     /* pd */
	set_field(command, QPC(0x051, 4), __builtin_ctz(BLOCKS));	     /* log_sq_size */
	set_field(command, QPC(0x068, 24), site->uar->page_id);		     /* uar_page */
	set_field(command, QPC(0x3e8, 24), queue->cq ? queue->cqn : cq.cqn); /* cqn_snd */
	set_field(command, QPC(0x4e8, 24), cq.cqn);			     /* cqn_rcv */
	set_field(command, QPC(0x500, 64),
		  offset_of(queue, queue->memory->records[0]));		      /* dbr_addr */
	set_field(command, QPC(0x565, 3), end->srq ? RQ_SHARED : RQ_NONE);    /* rq_type */
	set_field(command, QPC(0x568, 24), srq.srqn);			      /* srqn_rmpn_xrqn */
	set_field(command, QPC(0x720, 32), site->umem->umem_id);	      /* dbr_umem_id */
	set_field(command, 0x800, 64, offset_of(queue, queue->memory->ring)); /* wq_umem_offset */
	set_field(command, 0x840, 32, site->umem->umem_id);		      /* wq_umem_id */
	return command;
}

void create_qp_from(struct queue *queue, struct command *command)
{
	queue->qp = mlx5dv_devx_obj_create(queue->site->end->context, BUFFERS(command));
	ck_assert_ptr_nonnull(queue->qp);
	queue->qpn = get_field(command, NUMBER);
}

int modify_qp(const struct queue *queue, struct command *command)
{
	set_field(command, NUMBER, queue->qpn);
	return mlx5dv_devx_obj_modify(queue->qp, BUFFERS(command));
}

/* An address handle is how these programs learn the MAC. */
static void set_path(struct command *command, const struct end *from, const struct end *to)
{
	struct ibv_ah *ah = ibv_create_ah(from->pd, (struct ibv_ah_attr *)&to->address);
	struct mlx5dv_ah known = { 0 };

	ck_assert(ah &&
		  !mlx5dv_init_obj(&(struct mlx5dv_obj){ .ah = { ah, &known } }, MLX5DV_OBJ_AH));
	if (from->roce) {
		set_field(command, PATH(0x048, 8),
			  from->address.grh.sgid_index);     /* src_addr_index */
		set_field(command, PATH(0x058, 8), 64);	     /* hop_limit */
		set_field(command, PATH(0x110, 16), 0xc000); /* udp_sport */
		for (int i = 0; i < 16; i++)
			set_field(command, PATH(0x80 + 8 * i, 8), to->address.grh.dgid.raw[i]);
		for (int i = 0; i < 6; i++)
			set_field(command, PATH(0x130 + 8 * i, 8), known.av->rmac[i]);
	} else {
		set_field(command, PATH(0x030, 16), to->address.dlid); /* rlid */
	}
	ck_assert_int_eq(ibv_destroy_ah(ah), 0);
}

void connect_queue(const struct queue *queue, const struct end *to, uint32_t qpn, int atomic_mode)
{
	struct command *command = command_of(RST2INIT_QP);

	set_field(command, PATH(0x128, 8), 1); /* vhca_port_num */
	set_field(command, QPC(0x48c, 4), atomic_mode);
	set_field(command, QPC(0x490, 3), qpn ? 7 : 0); /* rre, rwe, rae */
	ck_assert_int_eq(modify_qp(queue, command), 0);

	command = command_of(INIT2RTR_QP);
	set_field(command, QPC(0x040, 3), IBV_MTU_1024);
	set_field(command, QPC(0x043, 5), 30);	 /* log_msg_max */
	set_field(command, QPC(0x0a8, 24), qpn); /* remote_qpn */
	set_field(command, QPC(0x488, 3), 2);	 /* log_rra_max */
	if (qpn)
		set_path(command, queue->site->end, to);
	ck_assert_int_eq(modify_qp(queue, command), 0);

	command = command_of(RTR2RTS_QP);
	set_field(command, QPC(0x388, 3), 2);	/* log_sra_max */
	set_field(command, QPC(0x38d, 3), 7);	/* retry_count */
	set_field(command, QPC(0x390, 3), 7);	/* rnr_retry */
	set_field(command, PATH(0x040, 5), 20); /* ack_timeout */
	ck_assert_int_eq(modify_qp(queue, command), 0);
}

void destroy_queue(struct queue *queue)
{
	ck_assert(!queue->qp || !mlx5dv_devx_obj_destroy(queue->qp));
	ck_assert(!queue->cq || !mlx5dv_devx_obj_destroy(queue->cq));
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("DEVX");

	add_nvshmem_tests(suite);
	add_nccl_tests(suite);
	add_refusal_tests(suite);
	return suite;
}
