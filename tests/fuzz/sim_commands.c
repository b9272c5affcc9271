/* SPDX-License-Identifier: BSD-2-Clause */
/* Arbitrary uverbs commands, by every route, to a context that has one object of each kind. */
#include "sim_client.h"

#include <string.h>

enum {
	MAX_ATTRS = 16,
	ATTR_ROOM = 256,
	MAX_STEPS = 64,
};

/* Handles, counts and flags are mostly small, and addresses must lie in the client's memory. */
static void input_words(uint32_t *words, size_t size)
{
	for (size_t i = 0; i < size / sizeof(*words); i++) {
		uint8_t byte = input_byte();

		if (byte == 0xff)
			input_bytes(&words[i], sizeof(*words));
		else if (byte >= 0xe0)
			words[i] = 1U << (byte - 0xe0);
		else
			words[i] = byte >= 0xd0 ? (byte - 0xd0) << 12 : byte;
	}
}

static void write_command(struct client *client, const struct sim_command *command)
{
	bool extended = command->number & IB_USER_VERBS_CMD_FLAG_EXTENDED;
	size_t core_size = extended ? roundup(command->request_size, 8) + input_byte() % 4 * 8
				    : command->request_size;
	size_t udata_size = input_byte() % 16 * 8;
	uint32_t core[SIM_MAX_REQUEST / 4] = { AT_RESPONSE };
	uint32_t udata[SIM_MAX_REQUEST / 4];
	size_t given = !extended && command->response_size ? 2 : 0;

	input_words(core + given, core_size - given * sizeof(*core));
	input_words(udata, udata_size);
	client_write(client, command->number, core, core_size, udata, udata_size);
}

static void input_attr(struct ib_uverbs_attr *attr, uint64_t room)
{
	static const uint16_t lengths[] = { 0, 4, 8, 16, 20, 32, 56, 128 };
	uint8_t id = input_byte();
	uint8_t shape = input_byte();
	uint32_t words[ATTR_ROOM / 4] = { 0 };

	attr->attr_id = id % 32 + (id & 0x80 ? UAPI_DRIVER_NS : 0);
	attr->len = lengths[shape % ARRAY_SIZE(lengths)];
	attr->flags = shape >> 7;
	attr->data = room;
	if (shape & 0x40)
		return; /* an output */
	input_words(words, MAX(attr->len, sizeof(uint32_t)));
	memcpy(client_memory + room, words, sizeof(words));
	if (attr->len <= sizeof(attr->data))
		memcpy(&attr->data, words, sizeof(attr->data));
}

static void call_method(struct client *client, uint32_t number)
{
	struct ib_uverbs_ioctl_hdr header = {
		.object_id = number >> 16,
		.method_id = number,
		.num_attrs = input_byte() % MAX_ATTRS,
		.driver_id = client->context->device->model->driver_id,
	};
	struct ib_uverbs_attr attrs[MAX_ATTRS] = { 0 };
	uint8_t bytes[sizeof(header) + sizeof(attrs)];

	header.length = sizeof(header) + header.num_attrs * sizeof(attrs[0]);
	for (size_t i = 0; i < header.num_attrs; i++)
		input_attr(&attrs[i], AT_COMMAND + sizeof(bytes) + i * ATTR_ROOM);
	memcpy(bytes, &header, sizeof(header));
	memcpy(bytes + sizeof(header), attrs, sizeof(attrs));
	client_send(client, true, bytes, header.length);
}

static void send_noise(struct client *client, bool as_ioctl)
{
	uint8_t bytes[UINT8_MAX];
	size_t length = input_byte();

	input_bytes(bytes, length);
	client_send(client, as_ioctl, bytes, length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct client client;

	client_open(&client, data, size);
	for (int step = 0; step < MAX_STEPS && input_left(); step++) {
		uint8_t choice = input_byte();
		const struct sim_command *command = client_pick_command(&client, choice);

		if (choice >= 0xfc)
			send_noise(&client, choice & 1);
		else if (choice >= 0xf8)
			call_method(&client,
				    UVERBS_OBJECT_DEVICE << 16 | UVERBS_METHOD_INVOKE_WRITE);
		else if (command->is_method)
			call_method(&client, command->number);
		else
			write_command(&client, command);
	}
	client_close(&client);
	return 0;
}
