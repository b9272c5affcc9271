/* SPDX-License-Identifier: BSD-2-Clause */
/* rdma_cm: what the rest of the simulator sees of /dev/infiniband/rdma_cm. */
#ifndef SIM_CM_CM_H
#define SIM_CM_CM_H

#include <netinet/in.h>

#include <core/model.h>

/* One open of the node. */
struct cm_channel;

/*
 * @fd is the write end of the pipe that stands for the node. It stays the caller's, and holds a
 * byte while there is an event.
 */
struct cm_channel *cm_channel_open(int fd, uint64_t inode);
void cm_channel_close(struct cm_channel *channel);
/*
 * Runs the command at @address in the caller's memory.
 * Returns 0 or an errno: EAGAIN where the kernel would wait.
 */
int cm_write(struct cm_channel *channel, struct sim_process *process, uint64_t address,
	     uint64_t length);

/* Tells the ids on a device that it is gone. */
void cm_remove_device(const struct sim_device *device);
/* Says whether the device has an IPv4 address, and gives it. */
bool cm_device_ipv4(const struct sim_device *device, struct in_addr *ip);

#endif
