/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Feeds arbitrary completion entries to the direct API, between posts, on rings of our own.
 * Whatever a device writes, nothing may leave its ring or buffer, and only our QP is credited.
 */
#include <direct/efa/efa.h>

#include <infiniband/efadv.h>
#include <infiniband/mlx5dv.h>

enum {
	SLOTS = 8,
	QPN = 0x102,
	MESSAGE = 48,
	ID = 0x1234,
	WIDEST = DV_MLX5_WIDE_CQE_SIZE
};

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Each ring is an allocation of its own, so that the sanitizer sees its ends. */
static struct {
	bool efa;
	uint32_t cq_rings, cqe_size, written[2];
	uint8_t *cq, *sq, *rq, *buffer;
	uint32_t records[4];
	_Alignas(1024) uint8_t registers[1024];
} nic;

static int query_cq(struct ibv_cq *cq, struct efadv_cq_attr *attr, uint32_t size)
{
	*attr = (struct efadv_cq_attr){ 0, nic.cq, DV_EFA_CQE_SIZE, SLOTS, &nic.records[0] };
	return 0;
}

static int query_wqs(struct ibv_qp *qp, struct efadv_wq_attr *sq, struct efadv_wq_attr *rq,
		     uint32_t size)
{
	*sq = (struct efadv_wq_attr){ 0,     nic.sq,	      DV_EFA_WQE_SIZE,
				      SLOTS, &nic.records[1], .max_batch = 3 };
	*rq = (struct efadv_wq_attr){ 0, nic.rq, 16, SLOTS, &nic.records[2], .max_batch = SLOTS };
	return 0;
}

static int init_obj(struct mlx5dv_obj *object, uint64_t type)
{
	if (type == MLX5DV_OBJ_CQ)
		*object->cq.out = (struct mlx5dv_cq){ nic.cq, &nic.records[2], SLOTS, nic.cqe_size,
						      .cq_uar = nic.registers };
	else if (type == MLX5DV_OBJ_SRQ)
		*object->srq.out =
			(struct mlx5dv_srq){ nic.rq, nic.records, 32, .tail = SLOTS - 1 };
	else
		*object->qp.out = (struct mlx5dv_qp){ nic.records,
						      { nic.sq, SLOTS, DV_MLX5_BLOCK_SIZE },
						      { nic.rq, SLOTS, 32 },
						      .bf = { nic.registers, 256 } };
	return 0;
}

static int claim_cq(struct ibv_cq *cq, struct dv_cq_details *details)
{
	details->rings = nic.cq_rings;
	return 0;
}

static int claim_sq(struct ibv_qp *qp, struct dv_sq_details *details)
{
	return 0;
}

static int claim_rq(struct ibv_qp *qp)
{
	return 0;
}

static int claim_srq(struct ibv_srq *srq)
{
	return 0;
}

/* These stand in for provider.c, limits.c, shared.c and libibverbs. */

int find_provider(struct provider *provider, struct ibv_context *context)
{
	static const struct dv_provider_ext ext = { .claim_cq = claim_cq,
						    .claim_sq = claim_sq,
						    .claim_rq = claim_rq,
						    .claim_srq = claim_srq };

	*provider = (struct provider){ nic.efa ? &efa_nic : &mlx5_nic, .ext = &ext };
	return 0;
}

int get_shared(struct ibv_pd *pd, struct ibv_ah_attr *path, bool efa, struct dv_shared **found)
{
	return 0;
}

void put_shared(struct dv_shared *shared)
{
}

void *provider_symbol(const struct provider *provider, const char *name)
{
	if (!nic.efa)
		return init_obj;
	return strcmp(name, "efadv_query_cq") ? (void *)query_wqs : (void *)query_cq;
}

int query_limits(const struct provider *provider, struct ibv_context *context, uint8_t port,
		 enum qp_kind kind, struct dv_limits *limits)
{
	*limits = (struct dv_limits){ .nic = provider->nic->id,
				      .caps = DV_CAN_READ | DV_CAN_WRITE,
				      .max_send = MESSAGE,
				      .max_rdma = MESSAGE };
	return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		 struct ibv_qp_init_attr *init)
{
	attr->cap = (struct ibv_qp_cap){ SLOTS, SLOTS, 1, 1, nic.efa ? 32 : MESSAGE };
	return 0;
}

static void make_nic(uint8_t traits)
{
	memset(&nic, 0, sizeof(nic));
	nic.efa = traits & 1;
	nic.cq_rings = nic.efa && traits & 2 ? 2 : 1;
	nic.cqe_size = nic.efa ? DV_EFA_CQE_SIZE : traits & 2 ? WIDEST : DV_MLX5_CQE_SIZE;
	nic.cq = calloc(nic.cq_rings * SLOTS, nic.cqe_size);
	nic.sq = calloc(SLOTS, DV_MLX5_BLOCK_SIZE);
	nic.rq = calloc(SLOTS, nic.efa ? 16 : 32);
	nic.buffer = calloc(1, MESSAGE);
	for (uint32_t i = 1; !nic.efa && i <= SLOTS; i++)
		nic.cq[i * nic.cqe_size - 1] = DV_MLX5_CQE_UNUSED << DV_MLX5_CQE_KIND_SHIFT;
}

/* The fuzzer's bytes fill the end of an entry; most are given our QP number, to get further. */
static void deliver(uint8_t choice, const uint8_t *bytes)
{
	const uint32_t ring = choice % nic.cq_rings, position = nic.written[ring]++;
	uint8_t *end = nic.cq + (ring * SLOTS + position % SLOTS + 1) * nic.cqe_size;
	struct dv_mlx5_cqe *mlx5 = (struct dv_mlx5_cqe *)end - !nic.efa;
	struct dv_efa_cqe *efa = (struct dv_efa_cqe *)end - 1;
	const bool odd_lap = position / SLOTS % 2;

	memcpy(efa, bytes, sizeof(*efa));
	/* All ones is what a dead bus reads as. */
	if (choice >= 0xc0)
		memset(efa, 0xff, sizeof(*efa));
	if (nic.efa) {
		efa->flags = (efa->flags & ~DV_EFA_CQE_PHASE) | !odd_lap;
		efa->qpn = choice & 2 ? efa->qpn : QPN;
	} else {
		mlx5->op_own = (mlx5->op_own & ~DV_MLX5_CQE_OWNER) | odd_lap;
		mlx5->op_qpn = choice & 2 ? mlx5->op_qpn : dv_swap32(QPN);
	}
}

static void post(struct dv_sq *sq, struct dv_rq *rq, uint8_t choice)
{
	const struct dv_buf buffer = { (uintptr_t)nic.buffer, MESSAGE, 1 };
	const uint32_t flags = choice & 4 ? DV_UNSIGNALED : 0;
	const struct dv_peer peer = { 0 };

	if (choice & 8)
		dv_sq_read(sq, &peer, buffer, (struct dv_remote){ 0 }, ID, flags);
	else
		dv_sq_write(sq, &peer, buffer, (struct dv_remote){ 0 }, ID,
			    flags | DV_INLINE * !nic.efa);
	dv_sq_ring(sq);
	dv_rq_recv(rq, buffer, ID);
	dv_rq_ring(rq);
}

static void drain(struct dv_cq *cq)
{
	while (cq->consumed != nic.written[0] + nic.written[1] || cq_has_entry(cq->state)) {
		struct dv_completion done[3];
		const int count = dv_cq_poll(cq, done, 1 + cq->consumed % 3);

		REQUIRE(cq->consumed <= nic.written[0] + nic.written[1]);
		REQUIRE(count == -EPROTO || (count >= 0 && count <= 3));
		for (int i = 0; i < count; i++)
			REQUIRE((done[i].id == ID || !done[i].id) && done[i].qpn == QPN);
	}
}

/* A byte of traits; then entries, each after a byte that says what to post and when to poll. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const size_t record = 1 + sizeof(struct dv_efa_cqe);
	struct ibv_cq verbs_cq = { 0 };
	struct ibv_srq srq = { 0 };
	struct ibv_qp qp = { .send_cq = &verbs_cq, .recv_cq = &verbs_cq, .qp_num = QPN };
	struct dv_cq cq;
	struct dv_sq sq;
	struct dv_rq rq;

	if (!size)
		return 0;
	make_nic(data[0]);
	qp.qp_type = nic.efa ? IBV_QPT_DRIVER : IBV_QPT_RC;
	qp.srq = !nic.efa && data[0] & 4 ? &srq : NULL;
	REQUIRE(!dv_cq_attach(&cq, &verbs_cq) && !dv_sq_attach(&sq, &qp, &cq) &&
		!dv_rq_attach(&rq, &qp, &cq));
	for (size_t at = 1; at + record <= size; at += record) {
		if (data[at] & 16)
			post(&sq, &rq, data[at]);
		deliver(data[at], &data[at + 1]);
		if (data[at] % 16 == 15)
			REQUIRE(!cq_purge(cq.state, NULL));
		if (data[at] & 32 || nic.written[0] + nic.written[1] - cq.consumed == SLOTS)
			drain(&cq);
	}
	dv_sq_detach(&sq);
	dv_rq_detach(&rq);
	drain(&cq);
	REQUIRE(!dv_cq_detach(&cq));
	free(nic.cq);
	free(nic.sq);
	free(nic.rq);
	free(nic.buffer);
	return 0;
}
