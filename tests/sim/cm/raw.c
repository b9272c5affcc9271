/* SPDX-License-Identifier: BSD-2-Clause */
#include "raw.h"

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int send_command(int channel, uint32_t command, uint16_t out, void *request, size_t size)
{
	struct ucma_abi_cmd_hdr header = { command, size - sizeof(header), out };

	memcpy(request, &header, sizeof(header));
	errno = EPROTO; /* for a short count */
	return write(channel, request, size) == (ssize_t)size ? 0 : errno;
}

static void must(int error, const char *step)
{
	if (error)
		errx(EXIT_FAILURE, "%s: %s", step, strerror(error));
}

int open_channel(void)
{
	int channel = open("/dev/infiniband/rdma_cm", O_RDWR | O_CLOEXEC);

	must(channel < 0 ? errno : 0, "opening rdma_cm");
	return channel;
}

struct id create_id(int channel, enum rdma_port_space space, uint64_t uid)
{
	struct id id = { .channel = channel };

	must(COMMAND(channel, CREATE_ID, create_id, sizeof(id.number),
		     .response = (uintptr_t)&id.number, .uid = uid, .ps = space,
		     .qp_type = IBV_QPT_RC),
	     "creating an id");
	return id;
}

bool has_event(int channel)
{
	return poll(&(struct pollfd){ .fd = channel, .events = POLLIN }, 1, 0) == 1;
}

int get_event(int channel, struct ucma_abi_event_resp *event)
{
	return COMMAND(channel, GET_EVENT, get_event, sizeof(*event), .response = (uintptr_t)event);
}

struct ucma_abi_event_resp next_event(int channel)
{
	struct ucma_abi_event_resp event = { 0 };

	if (poll(&(struct pollfd){ .fd = channel, .events = POLLIN }, 1, 60000) != 1)
		must(ETIMEDOUT, "waiting for an event");
	must(get_event(channel, &event), "reading an event");
	return event;
}

struct ucma_abi_event_resp expect_event(int channel, enum rdma_cm_event_type type, int status)
{
	struct ucma_abi_event_resp event = next_event(channel);

	if (event.event != type || (int)event.status != status)
		errx(EXIT_FAILURE, "wanted %s with status %d; got %s with %d", rdma_event_str(type),
		     status, rdma_event_str(event.event), (int)event.status);
	return event;
}

union address make_address(const char *ip, uint16_t port)
{
	union address address = { .v4 = { .sin_family = AF_INET, .sin_port = htons(port) } };

	if (!ip)
		return (union address){ 0 };
	if (inet_pton(AF_INET, ip, &address.v4.sin_addr) != 1) {
		address.v6.sin6_family = AF_INET6;
		must(inet_pton(AF_INET6, ip, &address.v6.sin6_addr) == 1 ? 0 : EINVAL, ip);
	}
	return address;
}

static uint16_t size_of(const char *ip)
{
	if (!ip)
		return 0;
	return strchr(ip, ':') ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in);
}

int destroy_id(struct id id, uint32_t *events_read)
{
	uint32_t unwanted;

	return COMMAND(id.channel, DESTROY_ID, destroy_id, sizeof(unwanted), .id = id.number,
		       .response = (uintptr_t)(events_read ? events_read : &unwanted));
}

int bind_id(struct id id, const char *ip, uint16_t port)
{
	return COMMAND(id.channel, BIND, bind, 0, .id = id.number, .addr_size = size_of(ip),
		       .addr = make_address(ip, port).any);
}

struct id start_listener(int channel, enum rdma_port_space space, uint16_t port, uint32_t backlog)
{
	struct id id = create_id(channel, space, port);

	must(bind_id(id, "0.0.0.0", port), "binding a listener");
	must(COMMAND(channel, LISTEN, listen, 0, .id = id.number, .backlog = backlog), "listening");
	return id;
}

int resolve_address(struct id id, const char *from, const char *to, uint16_t port)
{
	return COMMAND(id.channel, RESOLVE_ADDR, resolve_addr, 0, .id = id.number,
		       .timeout_ms = 1000, .src_size = size_of(from), .dst_size = size_of(to),
		       .src_addr = make_address(from, 0).any,
		       .dst_addr = make_address(to, port).any);
}

int resolve_route(struct id id)
{
	return COMMAND(id.channel, RESOLVE_ROUTE, resolve_route, 0, .id = id.number,
		       .timeout_ms = 1000);
}

void find_route(struct id id, const char *from, const char *to, uint16_t port)
{
	must(resolve_address(id, from, to, port), "resolving an address");
	expect_event(id.channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	must(resolve_route(id), "resolving a route");
	expect_event(id.channel, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}

int set_option(struct id id, int level, int name, const void *value, size_t size)
{
	return COMMAND(id.channel, SET_OPTION, set_option, 0, .id = id.number, .level = level,
		       .optname = name, .optval = (uintptr_t)value, .optlen = size);
}

int connect_id(struct id id, struct ucma_abi_conn_param param)
{
	return COMMAND(id.channel, CONNECT, connect, 0, .id = id.number, .conn_param = param);
}

int accept_id(struct id id, uint64_t uid, struct ucma_abi_conn_param param)
{
	return COMMAND(id.channel, ACCEPT, accept, 0, .id = id.number, .uid = uid,
		       .conn_param = param);
}

int establish(struct id id)
{
	return accept_id(id, 0, (struct ucma_abi_conn_param){ 0 });
}

int disconnect(struct id id)
{
	return COMMAND(id.channel, DISCONNECT, disconnect, 0, .id = id.number);
}

int qp_attr(struct id id, enum ibv_qp_state state, struct ib_uverbs_qp_attr *attr)
{
	return COMMAND(id.channel, INIT_QP_ATTR, init_qp_attr, sizeof(*attr),
		       .response = (uintptr_t)attr, .id = id.number, .qp_state = state);
}

int join_group(struct id id, const char *ip, uint64_t uid, uint32_t *join)
{
	return COMMAND(id.channel, JOIN_MCAST, join_mcast, sizeof(*join),
		       .response = (uintptr_t)join, .uid = uid, .id = id.number,
		       .addr_size = size_of(ip), .addr = make_address(ip, 0).any);
}
