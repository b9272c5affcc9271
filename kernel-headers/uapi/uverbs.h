/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The uverbs interface: the system's headers, plus what kernels after 5.10 added.
 * Additions carry a UAPI_ prefix, so that they cannot clash with newer system headers.
 */
#ifndef DVERBS_UAPI_UVERBS_H
#define DVERBS_UAPI_UVERBS_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

/* Ids of objects, methods and attributes that a driver defines start here. */
enum {
	UAPI_DRIVER_NS = 1 << UVERBS_ID_NS_SHIFT,
};

enum {
	UAPI_OBJECT_DMABUF = 18,
	UAPI_OBJECT_COMP_CNTR = 19,
};

enum {
	UAPI_ATTR_GET_CONTEXT_CAPABILITY_FDS = 2,
};

enum {
	UAPI_METHOD_DMABUF_ALLOC,
};

enum {
	UAPI_ATTR_DMABUF_FD,
	UAPI_ATTR_DMABUF_MMAP_OFFSET,
};

enum {
	UAPI_METHOD_QUERY_PORT_SPEED = 7,
	UAPI_METHOD_QUERY_COMP_CNTR_CAPS = 8,
};

enum {
	UAPI_ATTR_PORT_SPEED_PORT,
	UAPI_ATTR_PORT_SPEED_RESP,
};

/* The reply to QUERY_PORT, with the speed field that later kernels append. */
struct uapi_query_port_resp {
	struct ib_uverbs_query_port_resp legacy;
	uint16_t port_cap_flags2;
	uint8_t reserved[2];
	uint32_t active_speed_ex;
};
static_assert(sizeof(struct uapi_query_port_resp) == 48, "QUERY_PORT reply");

/* A CQ on memory that the caller provides. */
enum {
	UAPI_ATTR_CREATE_CQ_BUFFER_VA = 8,
	UAPI_ATTR_CREATE_CQ_BUFFER_LENGTH,
	UAPI_ATTR_CREATE_CQ_BUFFER_FD,
	UAPI_ATTR_CREATE_CQ_BUFFER_OFFSET,
};

enum {
	UAPI_METHOD_REG_DMABUF_MR = 4,
};

enum {
	UAPI_ATTR_DMABUF_MR_HANDLE,
	UAPI_ATTR_DMABUF_MR_PD,
	UAPI_ATTR_DMABUF_MR_OFFSET,
	UAPI_ATTR_DMABUF_MR_LENGTH,
	UAPI_ATTR_DMABUF_MR_IOVA,
	UAPI_ATTR_DMABUF_MR_FD,
	UAPI_ATTR_DMABUF_MR_ACCESS,
	UAPI_ATTR_DMABUF_MR_RESP_LKEY,
	UAPI_ATTR_DMABUF_MR_RESP_RKEY,
};

enum {
	UAPI_BUFFER_DMABUF,
	UAPI_BUFFER_VA,
};

struct uapi_buffer {
	uint32_t type;
	int32_t fd;
	uint32_t flags;
	uint32_t optional_flags;
	uint64_t addr; /* or the offset into the dma-buf */
	uint64_t length;
};
static_assert(offsetof(struct uapi_buffer, addr) == 16, "buffer description");
static_assert(sizeof(struct uapi_buffer) == 32, "buffer description");

/* Completion counters. */

enum {
	UAPI_ATTR_CNTR_CAPS_MAX_COUNTERS,
	UAPI_ATTR_CNTR_CAPS_MAX_VALUE,
	UAPI_ATTR_CNTR_CAPS_OPS,
};

enum {
	UAPI_METHOD_CNTR_CREATE,
	UAPI_METHOD_CNTR_DESTROY,
	UAPI_METHOD_CNTR_MODIFY,
};

enum {
	UAPI_ATTR_CNTR_HANDLE, /* in all three methods */
	UAPI_ATTR_CNTR_ENTRY,
	UAPI_ATTR_CNTR_MODIFY_OP,
	UAPI_ATTR_CNTR_MODIFY_VALUE,
};

enum uapi_cntr_entry {
	UAPI_CNTR_COMPLETIONS,
	UAPI_CNTR_ERRORS,
};

enum uapi_cntr_modify {
	UAPI_CNTR_SET,
	UAPI_CNTR_ADD,
};

enum {
	UAPI_METHOD_QP_ATTACH_CNTR = 2,
};

enum {
	UAPI_ATTR_ATTACH_CNTR_QP,
	UAPI_ATTR_ATTACH_CNTR_CNTR,
	UAPI_ATTR_ATTACH_CNTR_OPS,
};

enum {
	UAPI_CNTR_OP_SEND = 1 << 0,
	UAPI_CNTR_OP_RECV = 1 << 1,
	UAPI_CNTR_OP_READ = 1 << 2,
	UAPI_CNTR_OP_REMOTE_READ = 1 << 3,
	UAPI_CNTR_OP_WRITE = 1 << 4,
	UAPI_CNTR_OP_REMOTE_WRITE = 1 << 5,
	UAPI_CNTR_OP_ALL = (1 << 6) - 1,
};

#endif
