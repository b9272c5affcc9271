/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of an id, and its options. */
#include <cm/id.h>

#include <stdlib.h>

#include <core/process.h>

enum {
	MAX_IDS = 1 << 20,
	MAX_OPTION = 4 << 20,
};

static struct sim_ids ids;

struct cm_id *cm_id_create(struct cm_channel *channel, uint16_t space, uint8_t qp_type)
{
	static uint32_t made;
	struct cm_id *id = sim_alloc(sizeof(*id));

	if (sim_ids_add(&ids, id, MAX_IDS, &id->number)) {
		free(id);
		return NULL;
	}
	id->channel = channel;
	id->space = space;
	id->qp_type = qp_type;
	id->ack_timeout = CM_NO_TIMEOUT;
	/* A stream beyond those of the queues. */
	sim_random_init(&id->random, sim_device_at(0), ~(uint64_t)made++);
	id->own.psn = sim_random_below(&id->random, CM_QPN_MASK + 1);
	list_init(&id->events);
	list_init(&id->joins);
	list_append(&channel->ids, &id->link);
	return id;
}

void cm_id_destroy(struct cm_id *id)
{
	if (id->announcement)
		id->announcement->request = NULL;
	cm_id_unbind(id);
	cm_hang_up(id);
	cm_events_drop(id, NULL);
	cm_leave_all(id);
	list_remove(&id->link);
	sim_ids_remove(&ids, id->number);
	free(id);
}

void cm_remove_device(const struct sim_device *device)
{
	for (uint32_t number = 0; number < ids.size; number++) {
		struct cm_id *id = cm_id_at(number);

		if (!id || id->device != device || id->state == CM_REMOVED)
			continue;
		cm_id_unbind(id);
		cm_hang_up(id);
		id->state = CM_REMOVED;
		cm_raise(id, CM_DEVICE_REMOVAL, 0);
	}
}

struct cm_id *cm_id_at(uint32_t number)
{
	return sim_ids_find(&ids, number);
}

struct cm_id *cm_id_find_in(struct cm_call *call, const struct cm_channel *channel, uint32_t number)
{
	struct cm_id *id = cm_id_at(number);

	call->number = number;
	call->device = id ? id->device : NULL;
	if (!id)
		call->error = ENOENT;
	else if (id->channel != channel)
		call->error = EINVAL;
	else if (id->state == CM_REMOVED)
		call->error = ENXIO;
	return call->error ? NULL : id;
}

struct cm_id *cm_id_find(struct cm_call *call, uint32_t number)
{
	return cm_id_find_in(call, call->channel, number);
}

struct cm_id *cm_id_find_on_device(struct cm_call *call, uint32_t number)
{
	struct cm_id *id = cm_id_find(call, number);

	if (id && !id->device)
		call->error = EINVAL;
	return call->error ? NULL : id;
}

int cm_create_id(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_create_id *command = request;
	uint8_t qp_type = command->qp_type;
	struct cm_id *id;
	int err;

	if (command->ps == RDMA_PS_TCP)
		qp_type = IBV_QPT_RC;
	else if (command->ps == RDMA_PS_UDP || command->ps == RDMA_PS_IPOIB)
		qp_type = IBV_QPT_UD;
	else if (command->ps != RDMA_PS_IB)
		return EINVAL;
	id = cm_id_create(call->channel, command->ps, qp_type);
	if (!id)
		return ENOMEM;
	id->uid = command->uid;
	call->number = id->number;
	err = cm_respond(call, command->response, &id->number, sizeof(id->number));
	if (err)
		cm_id_destroy(id);
	return err;
}

int cm_destroy_id(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_destroy_id *command = request;
	struct cm_id *id = cm_id_at(command->id);
	uint32_t events_read;

	if (!cm_id_find(call, command->id) && call->error != ENXIO)
		return call->error;
	events_read = id->events_read;
	cm_id_destroy(id);
	return cm_respond(call, command->response, &events_read, sizeof(events_read));
}

static int set_switch(struct cm_id *id, uint32_t name, bool on)
{
	if (name == RDMA_OPTION_ID_AFONLY) {
		if (id->state > CM_BOUND)
			return EINVAL;
		id->one_family = on;
		id->one_family_is_set = true;
		return 0;
	}
	if (on ? id->state == CM_LISTENING : id->state != CM_IDLE)
		return EINVAL;
	id->reuses_address = on;
	return 0;
}

static int set_id_option(struct cm_id *id, uint32_t name, const void *value, size_t size)
{
	switch (name) {
	case RDMA_OPTION_ID_REUSEADDR:
	case RDMA_OPTION_ID_AFONLY:
		return size == sizeof(int) ? set_switch(id, name, *(const int *)value) : EINVAL;
	case RDMA_OPTION_ID_TOS:
		if (size != sizeof(uint8_t))
			return EINVAL;
		id->tos = *(const uint8_t *)value;
		return 0;
	case RDMA_OPTION_ID_ACK_TIMEOUT:
		if (size != sizeof(uint8_t) ||
		    (id->qp_type != IBV_QPT_RC && id->qp_type != IBV_QPT_XRC_SEND))
			return EINVAL;
		id->ack_timeout = *(const uint8_t *)value;
		return 0;
	default:
		return ENOSYS;
	}
}

int cm_set_option(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_set_option *command = request;
	struct cm_id *id;
	void *value;
	int err = ENOSYS;

	if (command->optlen > MAX_OPTION)
		return EINVAL;
	id = cm_id_find(call, command->id);
	if (!id)
		return call->error;
	value = sim_alloc(command->optlen);
	if (command->optlen &&
	    sim_process_read(call->process, command->optval, value, command->optlen))
		err = EFAULT;
	else if (command->level == RDMA_OPTION_ID)
		err = set_id_option(id, command->optname, value, command->optlen);
	else if (command->level == RDMA_OPTION_IB && command->optname == RDMA_OPTION_IB_PATH)
		err = cm_set_path(id, value, command->optlen);
	free(value);
	return err;
}
