/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Feeds arbitrary completion entries to the EFA provider's poll paths. Whatever a device writes,
 * a poll must stay in bounds, consume each entry once, and credit only a queue of that QP number.
 */
#include <providers/efa/cq.h>

enum {
	RING_ENTRIES = 8,
	MAX_RINGS = 3,
	QP_COUNT = 3, /* the fourth place in the table stays empty */
	QPN_MASK = 3,
	FIRST_QPN = 0x100,
	WR_ID = 0x1234,
};

struct rig {
	struct efa_cq *cq;
	struct dv_efa_cqe entries[MAX_RINGS][RING_ENTRIES];
	uint32_t written[MAX_RINGS], doorbell;
	struct efa_queue queues[QP_COUNT][2];
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

static void add_queue(struct rig *rig, uint32_t qp, bool receive, bool tagged)
{
	static const uint32_t depths[QP_COUNT] = { 1, 5, 64 };
	struct efa_queue *queue = &rig->queues[qp][receive];

	REQUIRE(!efa_queue_init(queue, NULL, depths[qp], 1, tagged));
	efa_queue_restart(queue, receive, FIRST_QPN + qp, 1);
	for (uint32_t i = 0; tagged && i <= queue->tags.mask; i++)
		queue->wr_ids[i] = WR_ID;
	*efa_cq_listing(rig->cq, FIRST_QPN + qp, receive) = queue;
}

static void set_up(struct rig *rig, uint8_t traits)
{
	struct efa_cq *cq = efa_alloc_cq(QPN_MASK, traits & 1 ? MAX_RINGS : 1, traits & 8);

	REQUIRE(cq);
	*rig = (struct rig){ .cq = cq };
	cq->locked = traits & 2;
	cq->tags_sends = traits & 4;
	efa_cq_choose_poll(cq);
	cq->buffer = (uint8_t *)rig->entries;
	cq->ibv.cqe = RING_ENTRIES;
	REQUIRE(!efa_cq_lay_out_rings(cq));
	cq->doorbell = &rig->doorbell;
	for (uint32_t qp = 0; qp < QP_COUNT; qp++) {
		add_queue(rig, qp, false, traits & 4);
		add_queue(rig, qp, true, true);
	}
	efa_cq_set_extended_calls(cq, IBV_WC_STANDARD_FLAGS, EFADV_WC_EX_WITH_SGID);
}

static void deliver(struct rig *rig, uint32_t ring, const uint8_t *bytes)
{
	uint32_t position = rig->written[ring]++;
	struct dv_efa_cqe *cqe = &rig->entries[ring][position % RING_ENTRIES];

	memcpy(cqe, bytes, sizeof(*cqe));
	cqe->flags = (cqe->flags & ~DV_EFA_CQE_PHASE) | !(position / RING_ENTRIES % 2);
}

static void check(uint64_t wr_id, uint32_t qpn, enum ibv_wc_opcode opcode)
{
	REQUIRE(qpn - FIRST_QPN < QP_COUNT);
	if (opcode & IBV_WC_RECV)
		REQUIRE(wr_id == WR_ID || wr_id == 0);
}

static void poll_plain(struct efa_cq *cq)
{
	struct ibv_wc wc[3];
	int found = efa_poll_cq(&cq->ibv, ARRAY_SIZE(wc), wc);

	REQUIRE(found == -EINVAL || (found >= 0 && found <= (int)ARRAY_SIZE(wc)));
	for (int i = 0; i < found; i++)
		check(wc[i].wr_id, wc[i].qp_num, wc[i].opcode);
}

static void poll_extended(struct efa_cq *cq)
{
	int err = ibv_start_poll(&cq->ex, &(struct ibv_poll_cq_attr){ 0 });
	union ibv_gid gid;

	REQUIRE(!err || err == EINVAL || err == ENOENT);
	if (err)
		return;
	do {
		check(cq->ex.wr_id, ibv_wc_read_qp_num(&cq->ex), ibv_wc_read_opcode(&cq->ex));
		ibv_wc_read_byte_len(&cq->ex);
		efadv_wc_read_sgid(&cq->dv, &gid);
	} while (!ibv_next_poll(&cq->ex));
	ibv_end_poll(&cq->ex);
}

/* A byte of traits; then entries, each after a byte that picks its ring and how to poll. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const size_t record = 1 + sizeof(struct dv_efa_cqe);
	uint32_t delivered = 0;
	struct ibv_wc wc;
	struct rig rig;

	if (!size)
		return 0;
	set_up(&rig, data[0]);
	for (size_t at = 1; at + record <= size; at += record) {
		bool drain = data[at] & 0x40 || at + 2 * record > size;

		deliver(&rig, data[at] % rig.cq->ring_count, &data[at + 1]);
		delivered++;
		if (data[at] & 0x20)
			efa_cq_purge(rig.cq, FIRST_QPN + data[at] % QP_COUNT, data[at] & 0x10);
		drain |= delivered - rig.cq->consumed == RING_ENTRIES;
		while (drain && rig.cq->consumed != delivered)
			(data[at] & 0x80 ? poll_plain : poll_extended)(rig.cq);
	}
	REQUIRE(efa_poll_cq(&rig.cq->ibv, 1, &wc) == 0 && !rig.cq->lock.held);

	for (size_t qp = 0; qp < QP_COUNT; qp++) {
		efa_queue_free(&rig.queues[qp][0]);
		efa_queue_free(&rig.queues[qp][1]);
	}
	efa_free_cq(rig.cq);
	return 0;
}
