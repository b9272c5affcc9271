/* SPDX-License-Identifier: BSD-2-Clause */
#include "firmware.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <uapi/mlx5.h>

#include "driver.h"

bool firmware_answers;

/*
 * Each letter is the role of an attribute, by its number: Command, Reply, other Input or Output,
 * a new Handle, or a new File. A method without a reply or output is one that destroys.
 */
static const struct method {
	uint16_t object, method;
	const char *roles;
} methods[] = {
	{ MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER, "CR" },
	{ MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_UAR, "IO" },
	{ MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_EQN, "IO" },
	{ MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT, "IIIII" },
	{ MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE, "HCR" },
	{ MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY, "I" },
	{ MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_MODIFY, "ICR" },
	{ MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY, "ICR" },
	{ MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_ASYNC_QUERY, "IIIII" },
	{ MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG, "HIIIOII" },
	{ MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_DEREG, "I" },
	{ MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD, MLX5_IB_METHOD_DEVX_ASYNC_CMD_FD_ALLOC, "F" },
	{ MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD, MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC, "FI" },
	{ MLX5_IB_OBJECT_VAR, MLX5_IB_METHOD_VAR_OBJ_ALLOC, "HOOOI" },
	{ MLX5_IB_OBJECT_VAR, MLX5_IB_METHOD_VAR_OBJ_DESTROY, "I" },
	{ MLX5_IB_OBJECT_PP, MLX5_IB_METHOD_PP_OBJ_ALLOC, "HIIO" },
	{ MLX5_IB_OBJECT_PP, MLX5_IB_METHOD_PP_OBJ_DESTROY, "I" },
	{ UVERBS_OBJECT_DM, UAPI_DRIVER_NS, "IIOO" },
	{ UAPI_OBJECT_DMABUF, 0, "FI" },
};

static void fill(uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = random_bits();
}

/* Keeps a random reply within what stock can take, and makes the rare paths likely. */
static void tame_reply(const uint8_t *command, uint8_t *reply, size_t size)
{
	const int opcode = command[0] << 8 | command[1], page = command[7] >> 1;
	uint8_t *caps = reply + 16;

	reply[0] = 0;
	if (opcode == 0x100 && size > 4096) {
		for (size_t i = 0; i < 256; i++)
			caps[i] |= random_bits();
		if (page == 0) {
			caps[0x12a / 8] &= 0xcf; /* two DC read depths that fit an int */
			caps[0x13a / 8] &= 0xcf;
			caps[0x469 / 8] &= ~0x40; /* no crypto, whose page only stock reads */
		} else if (page == 0x20) {
			caps[0x93 / 8] &= 0xe3; /* small blocks of reserved QP numbers */
		}
	} else if (opcode == 0x50b && size > 0xc4 / 8) {
		reply[0xc4 / 8] &= 0xf3; /* a LAG port from 0 to 3 */
	} else if (opcode == 0xa00) {
		reply[8] = 0; /* an id that a range can follow */
	}
}

static int new_file(void)
{
	const int file = memfd_create("events", MFD_CLOEXEC);
	const size_t size = PICK(0, 4, 8, 72);
	uint8_t record[72];

	fill(record, size);
	REQUIRE(pwrite(file, record, size, 0) == (ssize_t)size);
	return file;
}

static void log_attr(const struct ib_uverbs_attr *attr, char role)
{
	log_call("  attribute %#x: flags %#x, %u bytes", attr->attr_id, attr->flags, attr->len);
	if (role != 'I' && role != 'C')
		return;
	if (attr->len > sizeof(attr->data))
		log_bytes("in", (void *)(uintptr_t)attr->data, attr->len);
	else
		log_bytes("in", &attr->data, attr->len ?: sizeof(attr->data));
}

/* Attributes may come in any order, so they are taken by number. */
static struct ib_uverbs_attr *attr_number(struct ib_uverbs_ioctl_hdr *call, size_t number)
{
	for (size_t i = 0; i < call->num_attrs; i++)
		if (call->attrs[i].attr_id % UAPI_DRIVER_NS == number)
			return &call->attrs[i];
	return NULL;
}

/* Stock aborts if it cannot destroy some kinds of object, so those methods never fail. */
static int choose_failure(const char *roles)
{
	if (!strcmp(roles, "I") || !one_in(8))
		return 0;
	return strchr(roles, 'R') && !one_in(4) ? EREMOTEIO : PICK(ENOMEM, EINVAL);
}

static int answer(struct ib_uverbs_ioctl_hdr *call, const char *roles)
{
	const int failure = choose_failure(roles);
	const uint8_t *command = NULL;

	log_call("method %#x of %#x with %u attributes: errno %d", call->method_id, call->object_id,
		 call->num_attrs, failure);
	for (size_t number = 0; roles[number]; number++) {
		struct ib_uverbs_attr *attr = attr_number(call, number);
		uint8_t *data = attr ? (void *)(uintptr_t)attr->data : NULL;
		const char role = roles[number];

		if (!attr)
			continue;
		log_attr(attr, role);
		if (role == 'C')
			command = data;
		if (role == 'R' && failure == EREMOTEIO)
			data[0] = one_in(2) ? 1 + random_below(17) : PICK(0x30, 0x40, 0x50, 0x51);
		if (failure)
			continue;
		if (role == 'R' || role == 'O')
			fill(data, attr->len);
		if (role == 'R' && command)
			tame_reply(command, data, attr->len);
		if (role == 'H' || role == 'F')
			attr->data = role == 'H' ? random_below(1000) : (uint32_t)new_file();
	}
	errno = failure;
	return failure ? -1 : 0;
}

/* As the program's own, it comes ahead of the simulator's. */
int ioctl(int fd, unsigned long request, ...)
{
	int (*simulator)(int fd, unsigned long request, ...) = dlsym(RTLD_NEXT, "ioctl");
	struct ib_uverbs_ioctl_hdr *call;
	va_list arguments;

	va_start(arguments, request);
	call = va_arg(arguments, void *);
	va_end(arguments);
	for (size_t i = 0;
	     firmware_answers && request == RDMA_VERBS_IOCTL && i < TEST_COUNT(methods); i++)
		if (methods[i].object == call->object_id && methods[i].method == call->method_id)
			return answer(call, methods[i].roles);
	return simulator(fd, request, call);
}
