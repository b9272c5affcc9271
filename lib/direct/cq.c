/* SPDX-License-Identifier: BSD-2-Clause */
/* Attaching a CQ, and sleeping on it. */
#include "internal.h"

#include <poll.h>
#include <pthread.h>

/* Every attached CQ: a stock provider cannot tell us that one is taken. */
static struct dv_cq_state *attached;
static pthread_mutex_t attached_lock = PTHREAD_MUTEX_INITIALIZER;

struct dv_cq_state *find_cq_state(const struct ibv_cq *cq)
{
	struct dv_cq_state *state;

	pthread_mutex_lock(&attached_lock);
	for (state = attached; state && state->verbs != cq;)
		state = state->next_attached;
	pthread_mutex_unlock(&attached_lock);
	return state;
}

static void remember(struct dv_cq_state *state)
{
	pthread_mutex_lock(&attached_lock);
	state->next_attached = attached;
	attached = state;
	pthread_mutex_unlock(&attached_lock);
}

static void forget(struct dv_cq_state *state)
{
	struct dv_cq_state **link = &attached;

	pthread_mutex_lock(&attached_lock);
	while (*link != state)
		link = &(*link)->next_attached;
	*link = state->next_attached;
	pthread_mutex_unlock(&attached_lock);
}

struct dv_cq_state *cq_state_new(uint32_t rings, void *buffer, uint32_t entries, uint32_t stride)
{
	struct dv_cq_state *state = calloc(1, sizeof(*state) + rings * sizeof(struct cq_ring));
	size_t size = (size_t)entries * stride;

	if (!state) {
		leave_error(ENOMEM, "no memory for a CQ's state");
		return NULL;
	}
	state->ring_count = rings;
	state->entries = entries;
	state->stride = stride;
	for (uint32_t i = 0; i < rings; i++) {
		char *start = (char *)buffer + i * size;

		state->ring[i] = (struct cq_ring){ start, start, start + size - stride, 0 };
	}
	return state;
}

static void cq_state_free(struct dv_cq_state *state)
{
	state->provider.nic->close_cq(state);
	routes_free(&state->senders);
	routes_free(&state->receivers);
	free(state);
}

int check_layout(uint32_t layout, const struct provider *provider)
{
	uint32_t version = layout & LAYOUT_VERSION_MASK, nic = layout >> 16;

	if (version != DV_LAYOUT_VERSION)
		return refuse(-EOPNOTSUPP,
			      "the program has layout %u of <dverbs/direct.h>, and this libdverbs "
			      "serves %u; upgrade it",
			      version, DV_LAYOUT_VERSION);
	if (nic != DV_NIC_ANY && nic != provider->nic->id)
		return refuse(-EOPNOTSUPP, "the device is %s, and DV_NIC names another NIC",
			      provider->nic->name);
	return 0;
}

int check_cq(const struct dv_cq *cq)
{
	if (!cq || !cq->state)
		return refuse(-EINVAL, "the dv_cq is not attached");
	if (cq->state->cq != cq)
		return refuse(-EINVAL, "the dv_cq was copied or moved after it was attached");
	return 0;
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
	err = find_provider(&provider, from->context);
	err = err ?: check_layout(layout, &provider);
	err = err ?: provider.nic->open_cq(&provider, from, &state);
	if (err)
		return err;
	state->provider = provider;
	state->nic = provider.nic->id;
	state->verbs = from;
	state->cq = cq;
	err = routes_init(&state->senders) ?: routes_init(&state->receivers);
	if (err) {
		cq_state_free(state);
		return err;
	}
	remember(state);
	/* A poll for nothing, told that an entry is there, aims the inline peek at the first. */
	*cq = (struct dv_cq){ .next_flags = &(uint8_t){ 0 }, .nic = state->nic, .state = state };
	return dv_cq_poll(cq, &(struct dv_completion){ 0 }, 0);
}

int dv_cq_detach(struct dv_cq *cq)
{
	static const uint8_t never_ready = 1;
	int err = check_cq(cq);
	uint32_t queues;

	if (err)
		return err;
	queues = cq->state->senders.count + cq->state->receivers.count;
	if (queues)
		return refuse(-EBUSY, "%u queues are still attached to the CQ", queues);
	forget(cq->state);
	cq_state_free(cq->state);
	*cq = (struct dv_cq){ .next_flags = &never_ready };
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
	/* Both NICs want the number of events so far, and libibverbs counts those acknowledged. */
	cq->state->provider.nic->arm(cq->state, cq->state->verbs->comp_events_completed);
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
	if (cq->state->provider.nic->has_completion(cq->state))
		return 0;
	return take_events(cq->state->verbs->channel, timeout_ms);
}
