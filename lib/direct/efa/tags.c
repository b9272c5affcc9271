/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Deals out a CQ's tags to its queues. We may not write to an EFA CQ, so stale completions stay in
 * it. They are dropped because nobody owns their tags, which are not dealt again until then.
 */
#include "efa.h"

enum {
	FIRST_TAGS = 64,
	WORD_BITS = 64
};

/* Of an entry's first word: status, QP number and most flags. The tag's high bits join them. */
#define CHECKED_BITS                                                                   \
	(UINT64_C(0xffff) << EFA_QPN_SHIFT | UINT64_C(0xff0000) |                      \
	 (uint64_t)(DV_EFA_CQE_PHASE | DV_EFA_CQE_QUEUE_MASK | DV_EFA_CQE_UNSOLICITED) \
		 << EFA_FLAGS_SHIFT)

/* Owns the free tags. */
static struct dv_ledger nobody = { .route.expected = EXPECTS(NO_ENTRY), .slot = { 0 } };

void efa_expect(struct route *route)
{
	const bool sends = route->ledger->sq;
	const uint64_t queue = sends ? DV_EFA_CQE_SEND_QUEUE : DV_EFA_CQE_RECV_QUEUE;

	for (uint64_t phase = 0; phase < 2; phase++)
		route->expected[sends][phase] =
			route->wide_qpn << EFA_QPN_SHIFT | (queue | phase) << EFA_FLAGS_SHIFT;
}

static int grow_owners(struct dv_cq_state *cq, uint32_t from, uint32_t count)
{
	struct dv_ledger **owners = realloc(cq->owners, count * sizeof(void *));

	if (!owners)
		return refuse(-ENOMEM, "no memory for a table of %u requests", count);
	for (uint32_t tag = from; tag < count; tag++)
		owners[tag] = &nobody;
	cq->owners = owners;
	cq->tag_mask = count - 1;
	cq->checked = CHECKED_BITS | (UINT16_MAX & ~cq->tag_mask);
	return 0;
}

int efa_tags_init(struct dv_cq_state *cq)
{
	/* Queues point into it, so it never moves. Only the pages in use cost memory. */
	cq->ids = calloc(EFA_MAX_TAGS, sizeof(*cq->ids));
	if (!cq->ids)
		return refuse(-ENOMEM, "no memory for a CQ's table of ids");
	return grow_owners(cq, 0, FIRST_TAGS);
}

void efa_tags_free(struct dv_cq_state *cq)
{
	free(cq->owners);
	free(cq->ids);
}

static void find_unpolled_tags(const struct dv_cq_state *cq, uint64_t *unpolled)
{
	const struct dv_efa_cqe *cqe;

	for (uint32_t ring = 0; ring < cq->ring_count; ring++) {
		for (size_t i = 0; (cqe = efa_peek(cq, ring, i)); i++) {
			uint32_t tag = cqe->req_id % EFA_MAX_TAGS;

			if (!(cqe->flags & DV_EFA_CQE_UNSOLICITED))
				unpolled[tag / WORD_BITS] |= UINT64_C(1) << tag % WORD_BITS;
		}
	}
}

void efa_release_tags(struct dv_ledger *ledger)
{
	struct dv_cq_state *cq = ledger->cq;

	for (uint32_t tag = 0; tag <= cq->tag_mask; tag++)
		if (cq->owners[tag] == ledger)
			cq->owners[tag] = &nobody;
	ledger->returned = 0;
}

int efa_take_tags(struct dv_ledger *ledger)
{
	uint64_t unpolled[EFA_MAX_TAGS / WORD_BITS] = { 0 };
	struct dv_cq_state *cq = ledger->cq;
	int err = 0;

	efa_release_tags(ledger);
	find_unpolled_tags(cq, unpolled);
	for (uint32_t tag = 0; !err && ledger->returned < ledger->depth; tag++) {
		if (tag == EFA_MAX_TAGS)
			err = refuse(-ENOSPC,
				     "a CQ tracks %u requests and has %lu left for a queue of %u; "
				     "poll it empty, or use another",
				     EFA_MAX_TAGS, ledger->returned, ledger->depth);
		else if (tag > cq->tag_mask)
			err = grow_owners(cq, tag, 2 * tag);
		if (err || cq->owners[tag] != &nobody ||
		    unpolled[tag / WORD_BITS] >> tag % WORD_BITS & 1)
			continue;
		cq->owners[tag] = ledger;
		return_tag(ledger, efa_first_ticket(cq, ledger->sq) + tag);
	}
	if (err)
		efa_release_tags(ledger);
	return err;
}

/* Unsolicited writes carry no tag, so the poll counts off the stale ones. */
void efa_purge(const struct route *route)
{
	struct dv_ledger *ledger = route->ledger;
	const struct dv_efa_cqe *cqe;

	ledger->stale_unsolicited = 0;
	for (uint32_t ring = 0; ring < ledger->cq->ring_count; ring++)
		for (size_t i = 0; (cqe = efa_peek(ledger->cq, ring, i)); i++)
			if (cqe->flags & DV_EFA_CQE_UNSOLICITED && cqe->qpn == route->qpn)
				ledger->stale_unsolicited++;
}
