/* SPDX-License-Identifier: BSD-2-Clause */
/* The io_uring call that both the shim and the device process make. It came with Linux 5.13. */
#ifndef SIM_URING_H
#define SIM_URING_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Pins a range of the calling process as fixed buffer @slot; an empty range lets go of it. */
static inline bool sim_uring_set_buffer(int ring, uint32_t slot, uint64_t address, uint64_t length)
{
	const unsigned int register_buffers_update = 16;
	struct iovec buffer = { (void *)(uintptr_t)address, length };
	struct {
		uint64_t first_slot;
		uint64_t buffers;
		uint64_t tags;
		uint64_t count;
	} update = { .first_slot = slot, .buffers = (uintptr_t)&buffer, .count = 1 };

	return syscall(SYS_io_uring_register, ring, register_buffers_update, &update,
		       sizeof(update)) == 1;
}

#endif
