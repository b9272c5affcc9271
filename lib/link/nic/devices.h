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
	struct dv_queues_attr path; /* only the port, the path's settings and their flags */
};

/* Unless they were named, all are on one network. */
struct devices {
	uint32_t count;
	uint16_t network; /* the first one's link layer, subnet and partition, for an address */
	int turn_fd;	  /* while it is open, other endpoints prefer other NICs */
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
