/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands of rdma_cm without librdmacm. Those that return int give 0 or an errno. */
#ifndef TESTS_SIM_CM_RAW_H
#define TESTS_SIM_CM_RAW_H

#include <errno.h>
#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_cma_abi.h>
#include <stdbool.h>

#define FIRST_IP "192.0.2.1"
#define SECOND_IP "192.0.2.2"

struct id {
	int channel;
	uint32_t number;
};

union address {
	struct sockaddr_storage any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Takes a command's name and struct, the size of its reply, and the struct's fields. */
#define COMMAND(channel, name, type, out, ...)                           \
	send_command(channel, UCMA_CMD_##name, out,                      \
		     &(struct ucma_abi_##type){ .cmd = 0, __VA_ARGS__ }, \
		     sizeof(struct ucma_abi_##type))

/* Fills in the header with which @request starts. */
int send_command(int channel, uint32_t command, uint16_t out, void *request, size_t size);

/* These end the program if they fail. */
int open_channel(void);
struct id create_id(int channel, enum rdma_port_space space, uint64_t uid);
/* Waits for up to a minute. */
struct ucma_abi_event_resp next_event(int channel);
struct ucma_abi_event_resp expect_event(int channel, enum rdma_cm_event_type type, int status);
struct id start_listener(int channel, enum rdma_port_space space, uint16_t port, uint32_t backlog);
/* From @from, which may be NULL, as far as ROUTE_RESOLVED. */
void find_route(struct id id, const char *from, const char *to, uint16_t port);

bool has_event(int channel);
union address make_address(const char *ip, uint16_t port);
int get_event(int channel, struct ucma_abi_event_resp *event);
int destroy_id(struct id id, uint32_t *events_read);
int bind_id(struct id id, const char *ip, uint16_t port);
int resolve_address(struct id id, const char *from, const char *to, uint16_t port);
int resolve_route(struct id id);
int set_option(struct id id, int level, int name, const void *value, size_t size);
int connect_id(struct id id, struct ucma_abi_conn_param param);
int accept_id(struct id id, uint64_t uid, struct ucma_abi_conn_param param);
/* The caller's last step, once its QP is ready. */
int establish(struct id id);
int disconnect(struct id id);
int qp_attr(struct id id, enum ibv_qp_state state, struct ib_uverbs_qp_attr *attr);
int join_group(struct id id, const char *ip, uint64_t uid, uint32_t *join);

/* Parameters that are valid, and say nothing but a QP's number. */
#define QP(number) ((struct ucma_abi_conn_param){ .qp_num = (number), .valid = 1 })

#endif
