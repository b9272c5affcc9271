/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The rare turns of a poll, on either NIC: a ring's last entry, sub-CQs, and the entries that a
 * queue leaves behind.
 */
#include "internal.h"

static bool has_backlog(const struct dv_cq_state *cq)
{
	return cq->backlog_next != cq->backlog_end;
}

void cq_choose_path(struct dv_cq_state *state)
{
	const bool plain = state->ring_count == 1 && !has_backlog(state);
	struct dv_cq *cq = state->cq;

	cq->phase_bit = plain ? dv_phase_bit(is_efa(state)) : 0;
	*(is_efa(state) ? &cq->efa_stop : &cq->mlx5_stop) =
		plain && cq->stride == dv_usual_stride(is_efa(state)) ? cq->ring.last : NULL;
}

/* Returns the ring's next entry and steps over it, or NULL if the device has not written it. */
static const char *pop_entry(const struct dv_cq_state *cq, struct dv_cq_ring *ring)
{
	const char *at = ring->next;

	if ((dv_load_summary(at) ^ ring->phase) & dv_phase_bit(is_efa(cq)))
		return NULL;
	dv_host_acquire();
	step_ring(is_efa(cq), ring, cq->cq->stride);
	return at;
}

bool cq_has_entry(const struct dv_cq_state *cq)
{
	for (uint32_t i = 0; i < cq->ring_count; i++) {
		struct dv_cq_ring copy = cq->rings[i];

		if (pop_entry(cq, &copy))
			return true;
	}
	return has_backlog(cq);
}

/* False if the entry is unreadable. @owner is NULL if its QP is not attached. */
static bool find_owner(const struct dv_cq *cq, const char *at, const struct dv_qp_entry **owner)
{
	uint32_t qpn;
	const enum entry_kind kind = cq->state->provider.nic->identify(cq, at, &qpn);

	*owner = qp_table_find(kind == SEND_ENTRY ? &cq->senders : &cq->receivers, qpn);
	return kind != UNREADABLE_ENTRY;
}

int cq_take_any(struct dv_cq *cq, const char *at, struct dv_completion *out)
{
	const struct dv_qp_entry *owner;

	if (!find_owner(cq, at, &owner))
		return refuse(-EPROTO, "a completion has an unknown kind or format: %#018lx",
			      dv_load_summary(at));
	return owner && cq->state->provider.nic->take_any(owner, at, out);
}

static size_t summary_offset(const struct dv_cq_state *cq)
{
	return cq->cq->stride - cq->provider.nic->summary_to_end;
}

static int poll_backlog(struct dv_cq_state *state, struct dv_completion *done, int max)
{
	int count = 0;

	while (has_backlog(state) && count >= 0 && count < max) {
		const char *at = state->backlog + state->backlog_next + summary_offset(state);
		const int taken = cq_take_any(state->cq, at, done + count);

		if (taken < 0 && count)
			break;
		state->backlog_next += state->cq->stride;
		count += taken;
	}
	cq_choose_path(state);
	return count;
}

int dv_internal_cq_poll(struct dv_cq *cq, struct dv_completion *done, int max)
{
	struct dv_cq_state *state = cq->state;
	int count = check_cq(cq) ?: poll_backlog(state, done, max);

	if (count < 0 || has_backlog(state))
		return count;
	for (uint32_t i = 0; i < state->ring_count && count >= 0 && count < max; i++) {
		count = poll_ring(is_efa(state), cq, &state->rings[state->turn], done, max, count);
		state->turn = state->turn + 1 < state->ring_count ? state->turn + 1 : 0;
	}
	return count;
}

/*
 * A purge moves all that the rings hold to the backlog, less what is unwanted. We may not write to
 * an EFA CQ, so it cannot be compacted in place. Left there, an unwanted entry would fill room that
 * the next queue counts on, and could pass for the completion of a new QP with the same number.
 */
struct purge {
	struct dv_cq_state *cq;
	const struct dv_qp_entry *leaving;
	char *kept; /* NULL while it only counts */
	size_t kept_bytes;
	size_t unwanted;
};

static void sift_entry(struct purge *purge, const char *at)
{
	const struct dv_cq_state *cq = purge->cq;
	const struct dv_qp_entry *owner;

	if (!find_owner(cq->cq, at, &owner) || (owner && owner != purge->leaving)) {
		if (purge->kept)
			memcpy(purge->kept + purge->kept_bytes, at - summary_offset(cq),
			       cq->cq->stride);
		purge->kept_bytes += cq->cq->stride;
		return;
	}
	purge->unwanted++;
	if (purge->kept && owner && owner->pending->state->srq)
		mlx5_discard(owner->pending->state, at);
}

static void sift_entries(struct purge *purge)
{
	struct dv_cq_state *cq = purge->cq;
	uint32_t popped = 0;

	for (size_t at = cq->backlog_next; at < cq->backlog_end; at += cq->cq->stride)
		sift_entry(purge, cq->backlog + at + summary_offset(cq));
	for (uint32_t i = 0; i < cq->ring_count; i++) {
		struct dv_cq_ring copy = cq->rings[i], *ring = purge->kept ? &cq->rings[i] : &copy;
		const char *at;

		for (uint32_t n = 0; n < cq->entries && (at = pop_entry(cq, ring)); n++, popped++)
			sift_entry(purge, at);
	}
	if (purge->kept)
		consume_across_laps(is_efa(cq), cq->cq, popped);
}

int cq_purge(struct dv_cq_state *cq, const struct dv_qp_entry *leaving)
{
	const size_t most = cq->backlog_end + cq->cq->stride * cq->entries * cq->ring_count;
	struct purge purge = { cq, leaving, .kept = NULL };

	sift_entries(&purge);
	if (!purge.unwanted)
		return 0;
	purge = (struct purge){ cq, leaving, .kept = malloc(most) };
	if (!purge.kept)
		return refuse(-ENOMEM, "no memory to take an old QP's completions out of the CQ");
	sift_entries(&purge);
	free(cq->backlog);
	cq->backlog = purge.kept;
	cq->backlog_next = 0;
	cq->backlog_end = purge.kept_bytes;
	cq_choose_path(cq);
	return 0;
}
