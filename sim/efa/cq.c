/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues: their rings, and arming. */
#include <efa/efa.h>

#include <fcntl.h>
#include <string.h>

enum {
	/* A doorbell makes each poll dearer than on a NIC, so by default only small CQs get one. */
	MOST_ENTRIES_WITH_DOORBELL = 256,
	PAGEMAP_EXCLUSIVE_BIT = 56,
};

static void raise_event(struct efa_cq *cq)
{
	cq->armed = false;
	cq->events_raised++;
	sim_cq_notify(&cq->base);
}

/*
 * A poll's store can overwrite an arming before it is sampled. So without --strict any store from
 * a client that has read all its events counts as one: a spare event is harmless, a lost one hangs.
 */
static void cq_rung(struct sim_doorbell *doorbell, uint64_t value)
{
	struct efa_cq *cq = CONTAINER_OF(doorbell, struct efa_cq, doorbell.watch);
	uint32_t events_read = (value & DV_EFA_CQ_DB_EVENTS_MASK) >> DV_EFA_CQ_DB_EVENTS_SHIFT;
	uint16_t consumed = value & DV_EFA_CQ_DB_CONSUMED_MASK;

	sim_trace(cq->base.object.context->device, "doorbell", "{ss si sI}", "queue", "cq", "cqn",
		  cq->number, "value", (json_int_t)value);
	if ((value & DV_EFA_CQ_DB_ARM) || (!sim_strict && events_read == cq->events_raised % 4))
		cq->armed = true;
	cq->polled = cq->total - (uint16_t)(cq->total - consumed);
	if (cq->armed && cq->polled != cq->total)
		raise_event(cq);
}

/* The doorbell lags behind a poll, so a CQ that is large enough for its queues is not judged. */
static bool is_full(const struct efa_cq *cq)
{
	return cq->demand > cq->base.entries && cq->total - cq->polled >= cq->base.entries;
}

/* The kernel maps a page of the ring into the client only when that first reads it. */
static bool was_never_read(const uint8_t *page)
{
	const int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	uint64_t entry;
	bool known;

	if (fd < 0)
		return false;
	known = pread(fd, &entry, sizeof(entry), (uintptr_t)page / page_size() * sizeof(entry)) ==
		sizeof(entry);
	close(fd);
	return known && entry >> PAGEMAP_EXCLUSIVE_BIT & 1;
}

/* Without a doorbell, that is the only trace of a poll. It holds for the ring's second lap. */
static void check_page(struct efa_cq *cq, uint32_t count, uint64_t offset)
{
	if (!cq->region || count / cq->base.entries != 1 || offset % page_size() ||
	    !was_never_read(cq->region->bytes + offset))
		return;
	cq->overrun = true;
	sim_cq_report_overrun(&cq->base, cq->number, cq->base.entries);
}

/*
 * On any lap: more completions than entries with no post between them were all outstanding at once,
 * and only a fast poller saves them.
 */
static void check_burst(struct efa_cq *cq)
{
	if (++cq->since_post <= cq->base.entries)
		return;
	cq->overrun = true;
	sim_hint(cq->base.object.context->device, SIM_TEXT("CQ %u", cq->number),
		 "more requests were outstanding than its %u entries hold, and completions that "
		 "were not polled in time are lost; --strict says for sure [cq-overrun]",
		 cq->base.entries);
}

static void check_room(struct efa_cq *cq)
{
	if (!is_full(cq))
		return;
	sim_doorbell_sample(&cq->doorbell.watch);
	if (!is_full(cq))
		return;
	cq->overrun = true;
	sim_cq_report_overrun(&cq->base, cq->number, cq->base.entries);
}

void efa_cq_push(struct efa_cq *cq, uint16_t sub_cq, struct dv_efa_cqe *entry, const uint8_t *gid)
{
	uint32_t entries = cq->base.entries;
	uint32_t count = cq->produced[sub_cq]++;
	uint64_t slot = (uint64_t)sub_cq * entries + (count & (entries - 1));

	if (efa_device_of(&cq->base.object)->hung)
		return;
	if (!cq->overrun && cq->doorbell.watch.region)
		check_room(cq);
	else if (!cq->overrun && entry->status != DV_EFA_FLUSHED)
		check_page(cq, count, slot * cq->entry_size);
	if (!cq->overrun && !cq->doorbell.watch.region && !entry->status &&
	    !(entry->flags & DV_EFA_CQE_UNSOLICITED))
		check_burst(cq);
	if (!(count & entries))
		entry->flags |= DV_EFA_CQE_PHASE;
	if (gid && cq->wants_gid)
		memcpy(entry->src_gid, gid, sizeof(entry->src_gid));
	sim_trace(cq->base.object.context->device, "completion", "o",
		  efa_describe_cqe(cq, sub_cq, entry));
	sim_memory_publish(&cq->ring, slot * cq->entry_size, entry, cq->entry_size,
			   offsetof(struct dv_efa_cqe, flags));
	cq->total++;
	if (cq->armed)
		raise_event(cq);
}

uint16_t efa_cq_add_queue(struct efa_cq *cq, uint32_t demand)
{
	cq->demand += demand;
	return cq->next_sub_cq++ % efa_device_of(&cq->base.object)->set.sub_cqs;
}

static int check_command(struct sim_call *call, const struct sim_cq *cq,
			 struct uapi_efa_cq_cmd *command)
{
	const struct efa_settings *set = &efa_device_of(&cq->object)->set;
	bool understood = sim_udata_in(call, command, sizeof(*command));

	sim_note(call, "{si si si}", "entry_size", command->entry_size, "sub_cqs",
		 command->num_sub_cqs, "efa_flags", command->flags);
	if (cq->flags)
		return EOPNOTSUPP;
	if (!sim_is_power_of_two(cq->entries) || cq->entries > set->max_cqe || !understood ||
	    command->comp_mask || !sim_is_zero(command->reserved, sizeof(command->reserved)) ||
	    command->num_sub_cqs != set->sub_cqs)
		return EINVAL;
	if (command->entry_size == DV_EFA_CQE_SIZE)
		return 0;
	return command->entry_size == DV_EFA_SHORT_CQE_SIZE && !(command->flags & UAPI_EFA_CQ_SGID)
		       ? 0
		       : EINVAL;
}

static int take_external_ring(struct sim_call *call, struct efa_cq *cq, uint64_t size)
{
	uint64_t length = sim_attr_number(call, UAPI_ATTR_CREATE_CQ_BUFFER_LENGTH);
	bool is_file = sim_attr(call, UAPI_ATTR_CREATE_CQ_BUFFER_FD);
	uint64_t start = sim_attr_number(call, is_file ? UAPI_ATTR_CREATE_CQ_BUFFER_OFFSET
						       : UAPI_ATTR_CREATE_CQ_BUFFER_VA);

	sim_note(call, "{sI}", "external_length", (json_int_t)length);
	if (!efa_device_of(&cq->base.object)->set.cq_ext_mem)
		return EOPNOTSUPP;
	if (call->error || length < size)
		return EINVAL;
	if (is_file)
		return sim_memory_from_fd(&cq->ring, call->process,
					  sim_attr_handle(call, UAPI_ATTR_CREATE_CQ_BUFFER_FD),
					  start, length);
	return sim_memory_from_address(&cq->ring, call->process, start, length, SIM_MEMORY_WRITE);
}

static int create_ring(struct sim_call *call, struct efa_cq *cq, bool with_doorbell,
		       struct uapi_efa_cq_resp *response)
{
	uint64_t sub_cqs = efa_device_of(&cq->base.object)->set.sub_cqs;
	uint64_t size = roundup(sub_cqs * cq->base.entries * cq->entry_size, page_size());

	if (sim_attr(call, UAPI_ATTR_CREATE_CQ_BUFFER_LENGTH))
		return take_external_ring(call, cq, size);
	cq->region = sim_region_create(call->context, SIM_ANY_KEY, size, 0);
	if (!cq->region)
		return ENOMEM;
	sim_memory_from_local(&cq->ring, cq->region->bytes, size);
	response->ring_key = cq->region->key;
	response->ring_size = size;
	if (!with_doorbell)
		return 0;
	if (efa_doorbell_open(&cq->doorbell, call->context, cq_rung))
		return ENOMEM;
	response->comp_mask = UAPI_EFA_CQ_RESP_DOORBELL;
	response->db_key = cq->doorbell.watch.region->key;
	response->db_offset = cq->doorbell.watch.offset;
	return 0;
}

static bool has_doorbell(const struct sim_cq *cq, const struct uapi_efa_cq_cmd *command)
{
	const uint64_t setting = efa_device_of(&cq->object)->set.cq_doorbell;

	if (command->flags & UAPI_EFA_CQ_CHANNEL)
		return true;
	return setting == EFA_UNSET ? cq->entries <= MOST_ENTRIES_WITH_DOORBELL : setting;
}

int efa_create_cq(struct sim_call *call, struct sim_cq *base)
{
	struct efa_device *device = efa_device_of(&base->object);
	struct efa_cq *cq = (struct efa_cq *)base;
	struct uapi_efa_cq_resp response = { 0 };
	struct uapi_efa_cq_cmd command;
	int err = check_command(call, base, &command)
			  ?: sim_ids_add(&device->cqs, cq, device->set.max_cq, &cq->number);

	if (err)
		return err;
	sim_note(call, "{si}", "cqn", cq->number);
	cq->entry_size = command.entry_size;
	cq->wants_gid = command.flags & UAPI_EFA_CQ_SGID;
	response.cqn = cq->number;
	err = create_ring(call, cq, has_doorbell(base, &command), &response)
		      ?: sim_udata_out(call, &response, sizeof(response));
	if (err)
		efa_destroy_cq(base);
	return err;
}

void efa_destroy_cq(struct sim_cq *base)
{
	struct efa_cq *cq = (struct efa_cq *)base;

	efa_doorbell_close(&cq->doorbell);
	sim_memory_release(&cq->ring);
	sim_region_destroy(cq->region);
	sim_ids_remove(&efa_device_of(&base->object)->cqs, cq->number);
}
