/* SPDX-License-Identifier: BSD-2-Clause */
/* A client of the simulator inside the fuzzer's own process. Its memory is one array. */
#ifndef TESTS_FUZZ_SIM_CLIENT_H
#define TESTS_FUZZ_SIM_CLIENT_H

#include <core/model.h>

/* Addresses in that memory. */
enum {
	AT_COMMAND = 0x1000,
	AT_RESPONSE = 0x3000,
	AT_RECORDS = 0x4000,
	AT_CQ = 0x5000,
	AT_RQ = 0x8000,
	AT_SQ = 0x8400,
	AT_BUFFER = 0xc000,
	MEMORY_SIZE = 0x10000,
};

enum {
	RING_ENTRIES = 16,
	RECV_SLOT = (AT_SQ - AT_RQ) / RING_ENTRIES, /* mlx5 */
	BUFFER_SIZE = MEMORY_SIZE - AT_BUFFER,
	QKEY = 5,
	FIRST_CHANNEL_FD = 192, /* from here on, an fd is a device node with that inode */
};

/* It has a PD, an MR, a CQ, and a QP that is ready to send to itself. */
struct client {
	struct sim_context *context;
	bool is_efa;
	bool wide; /* EFA: descriptors; mlx5: completions */
	uint32_t key;
	uint32_t qp_type;
	struct sim_qp *qp;
	uint8_t qp_udata[128]; /* the reply to its creation */
};

extern uint8_t client_memory[MEMORY_SIZE];

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The fuzzer's input; zeroes once it has run out. */
void input_start(const uint8_t *data, size_t size);
bool input_left(void);
uint8_t input_byte(void);
void input_bytes(void *to, size_t length);

/* The first bytes of the input pick the device, the QP type and the simulator's mode. */
void client_open(struct client *client, const uint8_t *data, size_t size);
void client_close(struct client *client);
/* These return 0 or an errno. A reply goes to AT_RESPONSE. */
int client_write(struct client *client, uint32_t command, const void *core, size_t core_size,
		 const void *udata, size_t udata_size);
int client_send(struct client *client, bool as_ioctl, const void *bytes, size_t length);
/* Stores to a doorbell, and lets the device act on it. */
void client_ring(struct client *client, uint64_t key, size_t offset, const void *bytes,
		 size_t length);
const struct sim_command *client_pick_command(const struct client *client, unsigned int number);

#endif
