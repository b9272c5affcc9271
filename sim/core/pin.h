/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Holding a client's pages as a NIC does, whatever becomes of their addresses. The client registers
 * the range as a fixed buffer of an io_uring that the device process owns.
 */
#ifndef SIM_CORE_PIN_H
#define SIM_CORE_PIN_H

#include <core/util.h>

enum {
	SIM_PIN_CHUNK = 64 * 1024, /* the most that one read or write takes */
};

struct sim_pin {
	uint64_t address;
	uint64_t length;
	uint32_t slot;
	bool held;     /* the client has registered it */
	uint64_t name; /* never used twice */
};

/* NULL where the kernel forbids io_uring, or the range is too long for it. */
struct sim_pin *sim_pin_create(uint64_t address, uint64_t length);
void sim_pin_destroy(struct sim_pin *pin);
bool sim_pin_read(const struct sim_pin *pin, uint64_t offset, void *to, size_t length);
bool sim_pin_write(const struct sim_pin *pin, uint64_t offset, const void *from, size_t length);

/* The pin that the command just run has created, or NULL; and the ring for the client to use. */
struct sim_pin *sim_pin_take_new(int *ring_fd);
void sim_pin_confirm(uint32_t slot, uint64_t name);

#endif
