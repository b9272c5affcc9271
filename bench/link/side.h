/* SPDX-License-Identifier: BSD-2-Clause */
/* One end of a tagged connection, in whichever library the program is linked with. */
#ifndef BENCH_LINK_SIDE_H
#define BENCH_LINK_SIDE_H

#include <stddef.h>
#include <stdint.h>

struct side;

struct side_address {
	uint8_t bytes[4096];
};

/* Each exits on failure. The transport is "shm", or a NIC's by the library's own name for it. */
struct side *side_open(const char *transport, struct side_address *own);
void side_connect(struct side *side, const struct side_address *other);
void side_send(struct side *side, const void *buf, size_t len, uint64_t tag);
void side_recv(struct side *side, void *buf, size_t len, uint64_t tag);
/* Makes progress once, and returns how many sends and receives have not completed. */
unsigned int side_poll(struct side *side);

void side_close(struct side *side);

#endif
