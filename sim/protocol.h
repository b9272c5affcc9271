/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the shim and the device process say to each other: one request, then one reply, on a
 * SOCK_SEQPACKET connection that each client process makes for itself.
 */
#ifndef SIM_PROTOCOL_H
#define SIM_PROTOCOL_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define SIM_DIR_VARIABLE "DVERBS_SIM_DIR"
#define SIM_SOCKET_NAME "socket"
/* Holds a link to the PCI folder of each device, named after its IPv4 address. */
#define SIM_BY_ADDRESS "sys/by_address"

/*
 * An open device node is the read end of a pipe. Its inode names the context, and the device sees
 * the last close, so dup, fork and exit need no bookkeeping. This mode tells it from other pipes,
 * and the nanoseconds of its mtime are the device's index.
 */
#define SIM_NODE_MODE (S_IFIFO | S_ISVTX | S_IXOTH | 0600)

enum {
	SIM_MAX_DEVICES = 64,
	SIM_CM_NODE = SIM_MAX_DEVICES, /* in place of a device's index: rdma_cm */
	SIM_CM_MAJOR = 10,
	SIM_CM_MINOR = 121,
	SIM_NODE_MAJOR = 231,
	SIM_FIRST_MINOR = 192,
	SIM_MAX_STORE = 64,
};

enum sim_operation {
	SIM_OPEN,   /* address: the device's index */
	SIM_IOCTL,  /* address: the command */
	SIM_WRITE,  /* address, length: the command */
	SIM_MMAP,   /* address: the key; length; argument: the protection */
	SIM_STORE,  /* address: the key; argument: the offset; length; bytes */
	SIM_PINNED, /* argument: the fd of the ring, or -1 */
	SIM_JOIN,   /* the fabric lives while it has a member; the reply: value: its pid */
	SIM_LEAVE,  /* the reply: value: violations since SIM_JOIN; length: members that stay */
};

struct sim_request {
	uint64_t operation;
	uint64_t context;
	uint64_t address;
	uint64_t length;
	uint64_t argument;
	uint64_t thread; /* that made a store */
	uint8_t bytes[SIM_MAX_STORE];
};

/* What the shim is to do, with the fd that comes along where there is one. */
enum sim_action {
	SIM_DONE,
	SIM_INSTALL_FD, /* store its number at address */
	SIM_MAP_FD,	/* value: the offset in it */
	SIM_MAP_TRAP,
	SIM_PIN,  /* register address and length as fixed buffer number value */
	SIM_WAIT, /* until the node has a byte, then ask again */
};

struct sim_reply {
	int32_t error;
	uint32_t action;
	uint64_t value;
	uint64_t address;
	uint64_t length;
};

/* One message with room for one fd. */
struct sim_message {
	struct msghdr header;
	struct iovec data;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static inline void sim_message_init(struct sim_message *message, struct sim_reply *reply)
{
	memset(message, 0, sizeof(*message));
	message->data = (struct iovec){ reply, sizeof(*reply) };
	message->header.msg_iov = &message->data;
	message->header.msg_iovlen = 1;
	message->header.msg_control = message->control;
	message->header.msg_controllen = sizeof(message->control);
}

#endif
