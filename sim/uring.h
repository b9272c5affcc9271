/* SPDX-License-Identifier: BSD-2-Clause */
/* The io_uring calls that both the shim and the device process make. They need Linux 5.13. */
#ifndef SIM_URING_H
#define SIM_URING_H

#include <linux/io_uring.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
	SIM_URING_SLOTS = 4096,
};

/* A ring of one entry whose fixed buffers are all vacant, or -1. */
static inline int sim_uring_create(struct io_uring_params *layout)
{
	static struct iovec vacant[SIM_URING_SLOTS];
	int ring = syscall(SYS_io_uring_setup, 1, layout);

	if (ring >= 0 && syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, vacant,
				 SIM_URING_SLOTS)) {
		syscall(SYS_close, ring);
		return -1;
	}
	return ring;
}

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
