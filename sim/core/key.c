/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/model.h>

/* Indices start here. With its own start, one device's keys are rarely valid on another. */
static uint32_t first_index(const struct sim_device *device)
{
	return 2 + 64 * device->index;
}

int sim_key_add(struct sim_device *device, struct sim_key *key)
{
	unsigned int tag_bits = device->model->key_tag_bits;
	uint32_t limit =
		MIN(device->attr.base.max_mr, (UINT32_MAX >> tag_bits) - first_index(device));
	uint32_t id;
	int err = sim_ids_add(&device->keys, key, limit, &id);

	if (err)
		return err;
	/* The tag moves on, so that a key does not come back as soon as its index does. */
	key->value =
		(first_index(device) + id) << tag_bits | device->keys_made++ % (1U << tag_bits);
	return 0;
}

static uint32_t id_of(const struct sim_device *device, uint32_t value)
{
	return (value >> device->model->key_tag_bits) - first_index(device);
}

void sim_key_remove(struct sim_device *device, struct sim_key *key)
{
	sim_ids_remove(&device->keys, id_of(device, key->value));
}

struct sim_key *sim_key_find_index(struct sim_device *device, uint32_t value)
{
	return sim_ids_find(&device->keys, id_of(device, value));
}

struct sim_key *sim_key_find(struct sim_device *device, uint32_t value)
{
	struct sim_key *key = sim_key_find_index(device, value);

	return key && key->value == value ? key : NULL;
}

static const char *objection(const struct sim_key *key, const struct sim_pd *pd, uint32_t access,
			     uint64_t address, uint64_t length)
{
	if (!key)
		return "is not that of any registration";
	if (key->pd != pd)
		return "belongs to another PD than the QP";
	if (!key->memory)
		return "is that of a window";
	if (access & ~key->access)
		return "was registered without the access flag that this takes";
	if (address < key->iova || !sim_fits(address - key->iova, length, key->length))
		return "does not cover all of the buffer";
	return NULL;
}

bool sim_key_resolve(const struct sim_pd *pd, uint32_t value, uint32_t access, uint64_t address,
		     uint64_t length, struct sim_span *span)
{
	struct sim_device *device = pd->object.context->device;
	const struct sim_key *key = sim_key_find(device, value);
	const char *why = objection(key, pd, access, address, length);

	if (why) {
		sim_explain("key %#x on %s %s", value, device->name, why);
		return false;
	}
	*span = (struct sim_span){ key->memory, key->offset + (address - key->iova), length };
	return true;
}

uint64_t sim_key_relative(struct sim_device *device, uint32_t value, uint64_t address)
{
	const struct sim_key *key = device ? sim_key_find(device, value) : NULL;

	return key ? address - key->iova : 0;
}
