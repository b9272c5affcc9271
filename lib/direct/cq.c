/* SPDX-License-Identifier: BSD-2-Clause */
/* Attaching a CQ, and sleeping on it. */
#include "internal.h"

#include <poll.h>
#include <pthread.h>

/* Every attached CQ: a stock provider cannot tell us that one is taken. */
static struct list attached = LIST_INITIALIZER(attached);
static pthread_mutex_t attached_lock = PTHREAD_MUTEX_INITIALIZER;

struct dv_cq_state *find_cq_state(const struct ibv_cq *cq)
{
	struct dv_cq_state *found = NULL;

	pthread_mutex_lock(&attached_lock);
	LIST_FOR_EACH(state, &attached, struct dv_cq_state, attached)
		found = state->verbs == cq ? state : found;
	pthread_mutex_unlock(&attached_lock);
	return found;
}

int check_layout(uint32_t layout, const struct provider *provider)
{
	uint32_t version = layout & LAYOUT_VERSION_MASK, nic = layout >> 16;

	if (version != DV_LAYOUT_VERSION)
		return refuse(-EOPNOTSUPP,
			      "the program has layout %u of <dverbs/direct.h>, and this libdverbs "
			      "serves %u; compile the program against its headers",
			      version, DV_LAYOUT_VERSION);
	if (nic != DV_NIC_ANY && nic != provider->nic->id)
		return refuse(-EOPNOTSUPP, "the device is %s, and DV_NIC names another NIC",
			      provider->nic->name);
	return 0;
}

static int find_rings(struct dv_cq_state *state)
{
	const struct nic *nic = state->provider.nic;
	struct dv_cq *cq = state->cq;
	const uint64_t phase = is_efa(state) ? dv_phase_bit(true) : 0;
	const int err = nic->open_cq(state);

	if (err)
		return err;
	state->rings = state->ring_count == 1
			       ? &cq->ring
			       : allocate(state->ring_count * sizeof(cq->ring), "a CQ's rings");
	if (!state->rings)
		return -ENOMEM;
	for (size_t i = 0; i < state->ring_count; i++) {
		const char *first =
			state->buffer + (i * state->entries + 1) * cq->stride - nic->summary_to_end;
		const char *last = first + (state->entries - 1) * cq->stride;

		state->rings[i] = (struct dv_cq_ring){ first, phase, first, last };
	}
	cq->ring = state->rings[0];
	cq_choose_path(state);
	/* So that the library sees the first poll, and checks @cq. */
	cq->efa_stop = cq->mlx5_stop = NULL;
	return 0;
}

/* What is left polls as an empty CQ. */
static void release(struct dv_cq *cq)
{
	static const uint64_t never_new = 1;

	if (cq->state->rings != &cq->ring)
		free(cq->state->rings);
	free(cq->state->backlog);
	free(cq->state);
	free(cq->senders.entries);
	free(cq->receivers.entries);
	*cq = (struct dv_cq){ .ring.next = (const char *)&never_new, .phase_bit = never_new };
}

int dv_internal_cq_attach(struct dv_cq *cq, struct ibv_cq *from, uint32_t layout)
{
	struct dv_cq_state *state;
	struct provider provider;
	int err;

	if (!from)
		return refuse(-EINVAL, "the CQ to attach is NULL");
	if (find_cq_state(from))
		return refuse(-EBUSY, "the CQ is already attached");
	err = find_provider(&provider, from->context) ?: check_layout(layout, &provider);
	if (err)
		return err;
	state = allocate(sizeof(*state), "a CQ's state");
	if (!state)
		return -ENOMEM;
	*state = (struct dv_cq_state){
		.provider = provider, .cq = cq, .verbs = from, .ring_count = 1
	};
	/* Both NICs want the number of events so far, and libibverbs counts those acknowledged. */
	*cq = (struct dv_cq){ .events = &from->comp_events_completed,
			      .first_sender = unused_entry,
			      .state = state };
	err = qp_table_init(&cq->senders) ?: qp_table_init(&cq->receivers) ?: find_rings(state);
	if (err) {
		release(cq);
		return err;
	}
	pthread_mutex_lock(&attached_lock);
	list_append(&attached, &state->attached);
	pthread_mutex_unlock(&attached_lock);
	return 0;
}

int dv_cq_detach(struct dv_cq *cq)
{
	const int err = check_cq(cq);

	if (err)
		return err;
	if (cq->senders.count || cq->receivers.count)
		return refuse(-EBUSY, "%u queues are still attached to the CQ",
			      cq->senders.count + cq->receivers.count);
	pthread_mutex_lock(&attached_lock);
	list_remove(&cq->state->attached);
	pthread_mutex_unlock(&attached_lock);
	release(cq);
	return 0;
}

static int check_channel(const struct dv_cq *cq)
{
	int err = check_cq(cq);

	if (!err && !cq->state->verbs->channel)
		return refuse(-EINVAL, "the CQ has no completion channel to sleep on");
	return err;
}

int dv_cq_arm(struct dv_cq *cq)
{
	int err = check_channel(cq);

	if (err)
		return err;
	cq->state->provider.nic->arm(cq->state);
	return cq->state->verbs->channel->fd;
}

static int take_events(struct ibv_comp_channel *channel, int timeout_ms)
{
	struct pollfd file = { .fd = channel->fd, .events = POLLIN };
	int ready, result = -ETIMEDOUT;

	while ((ready = poll(&file, 1, result ? timeout_ms : 0)) > 0) {
		struct ibv_cq *woken;
		void *context;

		if (!(file.revents & POLLIN) || ibv_get_cq_event(channel, &woken, &context))
			return refuse(-EIO, "the completion channel is closed; the device is gone");
		ibv_ack_cq_events(woken, 1);
		result = 0;
	}
	return ready < 0 && result ? -errno : result;
}

int dv_cq_wait(struct dv_cq *cq, int timeout_ms)
{
	int err = check_channel(cq);

	if (err)
		return err;
	if (take_events(cq->state->verbs->channel, 0) == -EIO)
		return -EIO;
	dv_cq_arm(cq);
	if (cq_has_entry(cq->state))
		return 0;
	return take_events(cq->state->verbs->channel, timeout_ms);
}
