/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Holding a client's pages as a NIC does, whatever becomes of their addresses. The client registers
 * the range as a fixed buffer of an io_uring, which the device process then drives.
 */
#ifndef SIM_CORE_PIN_H
#define SIM_CORE_PIN_H

#include <core/util.h>

enum {
	SIM_PIN_CHUNK = 64 * 1024, /* the most that one read or write takes */
};

struct sim_pin_ring;
struct sim_process;

struct sim_pin {
	struct sim_pin_ring *ring;
	uint64_t address;
	uint64_t length;
	uint32_t slot;
	bool held; /* the client has registered it */
};

/* NULL if the range is too long, or the process has too many. It must not outlive the process. */
struct sim_pin *sim_pin_create(struct sim_process *process, uint64_t address, uint64_t length);
void sim_pin_destroy(struct sim_pin *pin);
bool sim_pin_read(const struct sim_pin *pin, uint64_t offset, void *to, size_t length);
bool sim_pin_write(const struct sim_pin *pin, uint64_t offset, const void *from, size_t length);

/* The pin that the process has yet to be asked for, or NULL. */
const struct sim_pin *sim_pin_wanted(const struct sim_process *process);
/* The process's answer: its fd for the ring that now holds that pin, or -1. */
void sim_pin_confirm(struct sim_process *process, int ring_fd);
/* Takes NULL too. */
void sim_pin_ring_free(struct sim_pin_ring *ring);

#endif
