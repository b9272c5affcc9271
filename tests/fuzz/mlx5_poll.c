/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Feeds arbitrary completion entries to the mlx5 provider's poll paths and to its CQ cleaning.
 * Whatever a device writes, they must stay in bounds, consume each entry once, report only ids that
 * were posted, and scatter only into the buffers that a request named.
 */
#include <providers/mlx5/qp.h>
#include <providers/mlx5/verbs.h>

enum {
	CQ_SLOTS = 8,
	SLOTS = 4,
	SRQ_SLOTS = 8,
	WR_ID = 0x1234,
	SHORT_BUFFER = 5,
	LONG_BUFFER = 24,
};

/* Each array that an entry can index is an allocation of its own, for the sanitizer to guard. */
struct rig {
	struct mlx5_context context;
	struct mlx5_cq cq;
	struct send_queue sq;
	struct recv_queue rq;
	struct mlx5_srq srq;
	dv_be32 record[2];
	uint32_t written;
	void *allocations[16];
	size_t allocation_count;
	uint8_t *buffers[2];
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

static void *guarded(struct rig *rig, size_t size)
{
	void *memory;

	REQUIRE(!posix_memalign(&memory, DV_MLX5_CQE_SIZE, size));
	return rig->allocations[rig->allocation_count++] = memset(memory, 0, size);
}

static uint64_t *ids(struct rig *rig, size_t count)
{
	uint64_t *array = guarded(rig, count * sizeof(*array));

	while (count)
		array[--count] = WR_ID;
	return array;
}

/* Every other unit names the short buffer; the rest name the long one. */
static struct dv_mlx5_unit *lists(struct rig *rig, size_t units)
{
	struct dv_mlx5_unit *ring = guarded(rig, units * sizeof(*ring));

	for (size_t i = 0; i < units; i++)
		dv_mlx5_put_data(&ring[i], (uintptr_t)rig->buffers[i % 2],
				 i % 2 ? LONG_BUFFER : SHORT_BUFFER, 1);
	return ring;
}

static void add_queues(struct rig *rig)
{
	static const uint8_t ops[SLOTS] = { DV_MLX5_OP_WRITE, DV_MLX5_OP_READ, DV_MLX5_OP_CMP_SWAP,
					    DV_MLX5_OP_SEND };
	static const struct owner nothing = { .kind = OWNER_QP };
	struct owner owners[] = { { &rig->sq, &rig->rq, .kind = OWNER_QP },
				  { .rq = &rig->srq.rq, .srq = &rig->srq, .kind = OWNER_SRQ },
				  nothing };
	uint32_t index;

	rig->sq = (struct send_queue){ .wr_ids = ids(rig, SLOTS),
				       .wc_opcodes = guarded(rig, SLOTS),
				       .mask = SLOTS - 1,
				       .depth = SLOTS,
				       .ring = lists(rig, SLOTS * DV_MLX5_BLOCK_UNITS) };
	rig->sq.plain_ids = rig->sq.wr_ids;
	for (uint32_t i = 0; i < SLOTS; i++)
		dv_mlx5_put(send_unit(&rig->sq, i, 0),
			    dv_mlx5_ctrl_shape(ops[i], DV_MLX5_BLOCK_UNITS), 0);
	rig->rq = (struct recv_queue){ ids(rig, SLOTS), SLOTS - 1, .slot_units = 2, .max_sge = 2,
				       .ring = lists(rig, 2 * SLOTS) };
	rig->srq = (struct mlx5_srq){ .returned = guarded(rig, SRQ_SLOTS),
				      .links = guarded(rig, SRQ_SLOTS * sizeof(uint16_t)) };
	rig->srq.rq = (struct recv_queue){ ids(rig, SRQ_SLOTS),
					   SRQ_SLOTS - 1,
					   .slot_units = 2,
					   .max_sge = 1,
					   .ring = lists(rig, 2 * SRQ_SLOTS),
					   .has_header = true,
					   .shared = true,
					   .depth = SRQ_SLOTS / 2 - 1,
					   .record = rig->record };
	srq_link_slots(&rig->srq);
	for (size_t i = 0; i < ARRAY_SIZE(owners); i++) {
		REQUIRE(!owner_add(&rig->context, owners[i], &index));
		owner_set_number(&rig->context, index, index + 1);
	}
}

static void set_up(struct rig *rig, uint8_t traits)
{
	struct mlx5_cq *cq = &rig->cq;

	*rig = (struct rig){ .context = { .mutex = PTHREAD_MUTEX_INITIALIZER,
					  .grant.cqe_version = !(traits & 1) } };
	REQUIRE(!owners_grow(&rig->context));
	rig->buffers[0] = guarded(rig, SHORT_BUFFER);
	rig->buffers[1] = guarded(rig, LONG_BUFFER);
	add_queues(rig);
	cq->context = &rig->context;
	cq->locked = traits & 2;
	cq->foreign = traits & 8;
	cq->stride = traits & 4 ? DV_MLX5_WIDE_CQE_SIZE : DV_MLX5_CQE_SIZE;
	cq->mask = CQ_SLOTS - 1;
	cq->entries = (char *)guarded(rig, CQ_SLOTS * cq->stride) + cq->stride - DV_MLX5_CQE_SIZE;
	cq->consumed_record = &rig->record[1];
	for (uint32_t i = 0; i < CQ_SLOTS; i++)
		cq_entry(cq, i)->op_own = UINT8_MAX;
	move_cursor(cq);
	cq_choose_polls(cq);
}

/* Most entries get a small index and length, or few would reach a queue. */
static void deliver(struct rig *rig, uint8_t traits, const uint8_t *bytes)
{
	struct dv_mlx5_cqe *cqe = cq_entry(&rig->cq, rig->written);

	memcpy(cqe, bytes, sizeof(*cqe));
	if (traits & 0x30) {
		cqe->user_index &= dv_swap32(3);
		cqe->op_qpn &= dv_swap32(0xff000003);
		cqe->len &= dv_swap32(0x7f);
		cqe->counter &= dv_swap16(0xf);
	}
	cqe->op_own = (cqe->op_own & ~DV_MLX5_CQE_OWNER) | cq_lap(&rig->cq, rig->written++);
	if (dv_mlx5_decode(cqe).kind == DV_MLX5_CQE_UNUSED)
		cqe->op_own &= 0xf;
}

static void poll_plain(struct mlx5_cq *cq, int most)
{
	struct ibv_wc *wc = malloc(most * sizeof(*wc));
	int count = mlx5_poll_cq(&cq->ibv, most, wc);

	REQUIRE(count <= most);
	for (int i = 0; i < count; i++)
		REQUIRE(wc[i].wr_id == WR_ID);
	free(wc);
}

static void poll_extended(struct ibv_cq_ex *cq, int most)
{
	if (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
		return;
	do {
		REQUIRE(cq->wr_id == WR_ID && cq->status <= IBV_WC_GENERAL_ERR);
		REQUIRE(ibv_wc_read_qp_num(cq) <= DV_MLX5_NUMBER_MASK);
		ibv_wc_read_wc_flags(cq);
	} while (--most && !ibv_next_poll(cq));
	ibv_end_poll(cq);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct rig rig;
	struct mlx5_cq *cq = &rig.cq;

	if (!size)
		return 0;
	set_up(&rig, data[0]);
	for (size_t at = 1; at + 1 + DV_MLX5_CQE_SIZE <= size; at += 1 + DV_MLX5_CQE_SIZE) {
		uint8_t choice = data[at];

		if (rig.written - cq->consumed < CQ_SLOTS)
			deliver(&rig, choice, data + at + 1);
		if (choice % 8 == 0)
			poll_plain(cq, 1 + choice / 64);
		else if (choice % 8 == 1)
			poll_extended(&cq->ex, 1 + choice / 64);
		else if (choice == 2)
			cq_purge(cq, data[at + 1] % 3, &rig.srq);
		REQUIRE(rig.written - cq->consumed <= CQ_SLOTS && !cq->lock.held);
	}
	for (int i = 0; i < CQ_SLOTS; i++)
		poll_plain(cq, CQ_SLOTS);
	REQUIRE(cq->consumed == rig.written && dv_swap32(*cq->consumed_record) == rig.written);
	owners_close(&rig.context);
	while (rig.allocation_count)
		free(rig.allocations[--rig.allocation_count]);
	return 0;
}
