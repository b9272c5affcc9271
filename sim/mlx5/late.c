/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Bytes that reach memory later than their request ran. They wait in one of two queues:
 *
 * - A QP's, while they are still in the network: parts of a write that took a longer route, or the
 *   response to a read. Later requests run ahead of them, but completions wait in line.
 * - A device's, while they are between the NIC and memory. The sender has its acknowledgement by
 *   then. As on PCIe, whatever else that device reads or writes pushes them out first.
 */
#include <stdlib.h>

#include "transfer.h"

enum {
	MAX_PARTS = 64,
	MAX_WAITING_BYTES = 64 << 20, /* of the whole fabric; beyond it, bytes land at once */
	DETOUR_NS = SIM_MS,
};

/* They name their target by key, which may be gone by the time they land. */
struct late_bytes {
	struct list link;
	struct mlx5_device *device; /* NULL: the bytes are a completion */
	uint32_t key;
	uint64_t address;
	uint32_t len;
	_Alignas(struct mlx5_completion) uint8_t bytes[];
};

static uint64_t waiting_bytes;

static bool have_room(uint64_t len)
{
	return sim_fits(waiting_bytes, len, MAX_WAITING_BYTES);
}

static struct late_bytes *create(struct mlx5_device *device, uint32_t key, uint64_t address,
				 uint32_t len)
{
	struct late_bytes *late = sim_alloc(sizeof(*late) + len);

	late->device = device;
	late->key = key;
	late->address = address;
	late->len = len;
	waiting_bytes += sizeof(*late) + len;
	return late;
}

static void destroy(struct late_bytes *late)
{
	waiting_bytes -= sizeof(*late) + late->len;
	free(late);
}

static void land(struct late_bytes *late)
{
	const struct sim_key *key = sim_key_find(&late->device->base, late->key);
	struct mlx5_spans from, to = { .count = 1 };
	struct sim_memory memory;

	mlx5_spans_of(&from, &memory, late->bytes, late->len);
	if (key && mlx5_resolve(NULL, key->pd, late->key, 0, late->address, late->len, to.at))
		mlx5_copy(&to, 0, &from);
	destroy(late);
}

void mlx5_push_writes(struct mlx5_device *device)
{
	if (list_empty(&device->late_writes))
		return;
	sim_task_cancel(&device->landing);
	LIST_FOR_EACH(late, &device->late_writes, struct late_bytes, link)
		land(late);
	list_init(&device->late_writes);
}

static void device_is_due(struct sim_task *task)
{
	mlx5_push_writes(CONTAINER_OF(task, struct mlx5_device, landing));
}

static void wait_in_device(struct late_bytes *late)
{
	struct mlx5_device *device = late->device;

	list_append(&device->late_writes, &late->link);
	device->landing.run = device_is_due;
	sim_task_schedule(&device->landing, device->write_delay * SIM_US);
}

void mlx5_catch_up(struct mlx5_qp *qp)
{
	if (list_empty(&qp->in_flight))
		return;
	sim_task_cancel(&qp->landing);
	LIST_FOR_EACH(late, &qp->in_flight, struct late_bytes, link) {
		if (!late->device) {
			mlx5_complete(mlx5_cq(qp->base.send_cq), qp, (void *)late->bytes);
			destroy(late);
		} else if (late->device->write_delay) {
			wait_in_device(late);
		} else {
			land(late);
		}
	}
	list_init(&qp->in_flight);
	qp->writes_in_flight = false;
}

static void qp_is_due(struct sim_task *task)
{
	mlx5_catch_up(CONTAINER_OF(task, struct mlx5_qp, landing));
}

static void wait_in_network(struct mlx5_qp *qp, struct late_bytes *late)
{
	qp->landing.run = qp_is_due;
	sim_task_schedule(&qp->landing, DETOUR_NS);
	list_append(&qp->in_flight, &late->link);
}

static bool is_late(struct mlx5_qp *qp)
{
	return sim_random_below(&qp->route_random, 100) < mlx5_device_of(qp)->late_rdma;
}

void mlx5_complete_in_turn(struct mlx5_qp *qp, struct mlx5_completion *completion)
{
	struct late_bytes *late;

	if (list_empty(&qp->in_flight)) {
		mlx5_complete(mlx5_cq(qp->base.send_cq), qp, completion);
		return;
	}
	late = create(NULL, 0, 0, sizeof(*completion));
	memcpy(late->bytes, completion, sizeof(*completion));
	wait_in_network(qp, late);
}

/* A write to a registration with relaxed ordering may pass earlier writes on PCIe. */
static bool passes_earlier_writes(struct mlx5_device *device, const struct mlx5_message *message)
{
	const struct sim_key *key = sim_key_find(&device->base, message->wqe->rkey);

	return key->access & IBV_ACCESS_RELAXED_ORDERING &&
	       sim_random_below(&message->sender->route_random, 2);
}

static enum sim_copy_result place_part(struct mlx5_device *device, struct mlx5_message *message,
				       const struct mlx5_spans *remote, uint32_t offset,
				       uint32_t len, bool detours)
{
	const struct mlx5_wqe *wqe = message->wqe;
	struct late_bytes *late;
	struct sim_memory memory;
	struct mlx5_spans copy;

	if (!have_room(len))
		mlx5_push_writes(device);
	if (!have_room(len) ||
	    (!detours && (!device->write_delay || passes_earlier_writes(device, message))))
		return mlx5_copy_part(remote, offset, &message->local, offset, len);
	late = create(device, wqe->rkey, wqe->remote_addr + offset, len);
	mlx5_spans_of(&copy, &memory, late->bytes, len);
	if (mlx5_copy_part(&copy, 0, &message->local, offset, len) != SIM_COPIED) {
		destroy(late);
		return SIM_COPY_BAD_SOURCE;
	}
	if (detours) {
		wait_in_network(message->sender, late);
		message->sender->writes_in_flight = true;
	} else {
		wait_in_device(late);
	}
	return SIM_COPIED;
}

bool mlx5_places_out_of_order(const struct mlx5_qp *qp)
{
	return qp->transport != MLX5_UC && qp->transport != MLX5_UD &&
	       (mlx5_device_of(qp)->adaptive_routing || qp->unordered);
}

enum sim_copy_result mlx5_place_write(struct mlx5_device *device, struct mlx5_message *message,
				      const struct mlx5_spans *remote)
{
	struct mlx5_qp *qp = message->sender;
	bool shuffles = sim_seeded && mlx5_places_out_of_order(qp);
	uint32_t packet = 128U << qp->base.attr.path_mtu;
	uint32_t part = shuffles ? roundup(howmany(message->len, MAX_PARTS), packet) : message->len;
	enum sim_copy_result result = SIM_COPIED;

	for (uint32_t at = 0; at < message->len && result == SIM_COPIED; at += part)
		result = place_part(device, message, remote, at, MIN(part, message->len - at),
				    shuffles && is_late(qp));
	return result;
}

bool mlx5_response_is_late(struct mlx5_qp *qp, uint32_t len)
{
	if (!sim_seeded)
		return false;
	if (!have_room(len)) {
		mlx5_catch_up(qp);
		return false;
	}
	/* Responses keep their order. */
	return is_late(qp) || !list_empty(&qp->in_flight);
}

void mlx5_delay_response(struct mlx5_qp *qp, const struct mlx5_list *list, const uint8_t *bytes)
{
	for (const struct mlx5_segment *to = list->at; to < list->at + list->count; to++) {
		struct late_bytes *late = create(mlx5_device_of(qp), to->lkey, to->addr, to->len);

		memcpy(late->bytes, bytes, to->len);
		bytes += to->len;
		wait_in_network(qp, late);
	}
}
