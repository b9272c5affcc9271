/* SPDX-License-Identifier: BSD-2-Clause */
/* A command's arguments and results. */
#include <core/model.h>

#include <stdlib.h>
#include <string.h>

#include <core/process.h>

int sim_call_fail(struct sim_call *call, int error)
{
	if (!call->error)
		call->error = error;
	return call->error;
}

static int put(struct sim_call *call, uint64_t address, const void *from, size_t size)
{
	if (size && sim_process_put(call->process, address, from, size))
		sim_call_fail(call, EFAULT);
	return call->error;
}

/* Cuts or pads with zeroes, so that all of the caller's buffer is defined. */
static int fill(struct sim_call *call, struct sim_user_buffer to, const void *from, size_t size)
{
	uint8_t *bytes = sim_alloc(to.length);

	memcpy(bytes, from, MIN(size, to.length));
	put(call, to.address, bytes, to.length);
	free(bytes);
	return call->error;
}

int sim_respond(struct sim_call *call, const void *response, size_t size)
{
	return fill(call, call->response, response, size);
}

bool sim_udata_in(struct sim_call *call, void *to, size_t size)
{
	if (size)
		memcpy(to, call->udata, size);
	return size >= call->udata_length ||
	       sim_is_zero(call->udata + size, call->udata_length - size);
}

int sim_udata_out(struct sim_call *call, const void *from, size_t size)
{
	return put(call, call->udata_out.address, from, MIN(size, call->udata_out.length));
}

const struct ib_uverbs_attr *sim_attr(const struct sim_call *call, uint16_t id)
{
	for (uint32_t i = 0; i < call->attr_count; i++)
		if (call->attrs[i].attr_id == id)
			return &call->attrs[i];
	return NULL;
}

size_t sim_attr_in(struct sim_call *call, uint16_t id, void *to, size_t size)
{
	const struct ib_uverbs_attr *attr = sim_attr(call, id);

	memset(to, 0, size);
	if (!attr) {
		sim_call_fail(call, EINVAL);
		return 0;
	}
	size = MIN(size, attr->len);
	if (attr->len <= sizeof(attr->data))
		memcpy(to, &attr->data, size);
	else if (sim_process_read(call->process, attr->data, to, size))
		sim_call_fail(call, EFAULT);
	return attr->len;
}

uint64_t sim_attr_number(struct sim_call *call, uint16_t id)
{
	uint64_t number;
	size_t length = sim_attr_in(call, id, &number, sizeof(number));

	if (!length || length > sizeof(number))
		sim_call_fail(call, EINVAL);
	return number;
}

uint64_t sim_attr_number_or(struct sim_call *call, uint16_t id, uint64_t fallback)
{
	return sim_attr(call, id) ? sim_attr_number(call, id) : fallback;
}

uint64_t sim_attr_handle(struct sim_call *call, uint16_t id)
{
	const struct ib_uverbs_attr *attr = sim_attr(call, id);

	if (attr && !attr->len)
		return attr->data;
	sim_call_fail(call, EINVAL);
	return UINT64_MAX;
}

static uint64_t address_of(const struct sim_call *call, const void *in_attrs)
{
	return call->attrs_address + ((const char *)in_attrs - (const char *)call->attrs);
}

uint64_t sim_attr_data_address(const struct sim_call *call, const struct ib_uverbs_attr *attr)
{
	return address_of(call, &attr->data);
}

int sim_attr_out(struct sim_call *call, uint16_t id, const void *from, size_t size)
{
	const struct ib_uverbs_attr *attr = sim_attr(call, id);
	uint16_t flags;

	if (!attr)
		return call->error;
	flags = attr->flags | UVERBS_ATTR_F_VALID_OUTPUT;
	fill(call, (struct sim_user_buffer){ attr->data, attr->len }, from, size);
	return put(call, address_of(call, &attr->flags), &flags, sizeof(flags));
}

int sim_attr_out_handle(struct sim_call *call, uint16_t id, uint64_t handle)
{
	const struct ib_uverbs_attr *attr = sim_attr(call, id);

	if (!attr)
		return sim_call_fail(call, EINVAL);
	return put(call, address_of(call, &attr->data), &handle, sizeof(handle));
}

void sim_call_note(struct sim_call *call, json_t *fields)
{
	if (!call->notes)
		call->notes = json_object();
	json_object_update(call->notes, fields);
	json_decref(fields);
}
