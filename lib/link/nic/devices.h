/* SPDX-License-Identifier: BSD-2-Clause */
/* The choice of an endpoint's NICs, of their ports, and of the settings of their paths. */
#ifndef LINK_DEVICES_H
#define LINK_DEVICES_H

#include <dverbs/direct.h>
#include <dverbs/link.h>

enum {
	MAX_DEVICES = 8,
};

struct device {
	struct ibv_context *context;
	/* Only the port and the path's settings are set. Its gid may point to the one below. */
	struct dv_queues_attr path;
	union ibv_gid gid;
};

/* All of one kind and on one network. It is filled in place, and never moved. */
struct devices {
	uint32_t count;
	uint16_t network; /* the link layer and the subnet, as an address carries them */
	struct device list[MAX_DEVICES];
};

/*
 * Opens the NICs that @attr and the environment ask for. Finding none is no failure unless some
 * were named. Call devices_close() also after a failure.
 */
int devices_open(struct devices *devices, const struct dvl_attr *attr);
void devices_close(struct devices *devices);

/* Returns 0, or -EHOSTUNREACH with a text if a NIC on @ours cannot reach one on @theirs. */
int devices_check_network(uint16_t ours, uint16_t theirs);

#endif
