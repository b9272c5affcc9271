/* SPDX-License-Identifier: BSD-2-Clause */
/* Ids, the channels that hold them and their events, and the commands on them. */
#ifndef SIM_CM_ID_H
#define SIM_CM_ID_H

#include <string.h>

#include <cm/address.h>

/* librdmacm's enum rdma_cm_event_type. */
enum cm_event_type {
	CM_ADDR_RESOLVED,
	CM_ADDR_ERROR,
	CM_ROUTE_RESOLVED,
	CM_ROUTE_ERROR,
	CM_CONNECT_REQUEST,
	CM_CONNECT_RESPONSE,
	CM_CONNECT_ERROR,
	CM_UNREACHABLE,
	CM_REJECTED,
	CM_ESTABLISHED,
	CM_DISCONNECTED,
	CM_DEVICE_REMOVAL,
	CM_MULTICAST_JOIN,
	CM_MULTICAST_ERROR,
	CM_ADDR_CHANGE,
	CM_TIMEWAIT_EXIT,
};

/* In the order that an id goes through them. */
enum cm_state {
	CM_IDLE,
	CM_BOUND,
	CM_HAS_ADDRESS,
	CM_HAS_ROUTE,
	CM_LISTENING,
	CM_REQUEST_SENT,
	CM_REQUEST_RECEIVED,
	CM_REPLY_SENT,
	CM_REPLY_RECEIVED,
	CM_CONNECTED,
	CM_DISCONNECT_SENT,
	CM_DISCONNECT_RECEIVED,
	CM_TIMEWAIT,
	CM_ENDED,
	CM_REMOVED, /* its device is gone */
};

/* The status of CM_REJECTED. */
enum {
	CM_REJECT_TIMEOUT = 4,
	CM_REJECT_NO_LISTENER = 8,
	CM_REJECT_BY_USER = 28,
	CM_REJECT_ECE = 35,
};

/* Bytes of private data. The IP addresses take some of a request's. */
enum {
	CM_REQUEST_DATA = 92,
	CM_REPLY_DATA = 196,
	CM_REJECT_DATA = 148,
	CM_UD_REQUEST_DATA = 216,
	CM_UD_REPLY_DATA = 136,
	CM_IP_HEADER = 36,
};

enum {
	CM_QPN_MASK = 0xffffff, /* also of a PSN */
	CM_NO_TIMEOUT = -1,
};

struct cm_channel {
	int fd;
	uint64_t inode;
	pid_t owner; /* 0 until the first command */
	struct list ids;
	struct list events; /* not yet read */
	struct list link;
};

/* What one end says about itself in its request or reply. */
struct cm_offer {
	struct rdma_ucm_conn_param param;
	struct rdma_ucm_ece ece;
	uint32_t psn;
};

struct cm_id {
	uint32_t number;
	enum cm_state state;
	uint64_t uid; /* names it in events; while it is 0 they are dropped */
	uint16_t space;
	uint8_t qp_type;
	struct cm_channel *channel;
	struct list link;
	struct list events;
	uint32_t events_read;
	struct list joins;
	struct cm_event *announcement; /* the request that made it, while that is unread */

	/* Options. */
	bool reuses_address;
	bool one_family;
	bool one_family_is_set;
	uint8_t tos;
	int ack_timeout;

	struct sim_device *device; /* NULL while its address is a wildcard */
	union cm_address local;
	union cm_address remote;
	struct ib_user_path_rec path;
	bool has_path;
	uint64_t service; /* the space and port that it holds, or 0 */
	struct list port_link;
	uint32_t backlog; /* how many more requests may wait unread */

	struct cm_id *peer; /* NULL once that is gone */
	bool is_passive;
	bool disconnected; /* that event has been raised */
	struct cm_offer own;
	struct cm_offer peers;
	struct sim_task timer;
	unsigned int retries;
	struct sim_random random;
};

/* A membership of a multicast group. */
struct cm_join {
	uint32_t number;
	struct cm_id *id;
	uint32_t events_read;
	struct list link;
};

struct cm_event {
	struct rdma_ucm_event_resp body;
	struct cm_id *id;      /* for a request, the listener */
	struct cm_id *request; /* the id that a request has made, while that lives */
	struct cm_join *join;
	struct list channel_link;
	struct list id_link;
};

struct cm_call {
	struct cm_channel *channel;
	struct sim_process *process;
	uint16_t in; /* the sizes that the caller states */
	uint16_t out;
	int error; /* why cm_id_find() gave NULL */
	/* For the trace. */
	int64_t number;
	const struct sim_device *device;
};

/* A command's handler takes its request struct, and returns 0 or an errno. */
typedef int cm_handler(struct cm_call *call, const void *request);

/* command.c */

/* Cut to the caller's buffer. Returns 0 or EFAULT. */
int cm_respond(const struct cm_call *call, uint64_t address, const void *response, size_t size);

/* channel.c */

cm_handler cm_get_event, cm_migrate_id;
/* Queues @body, whose uid and id are filled in. */
struct cm_event *cm_event_queue(struct cm_id *id, const struct rdma_ucm_event_resp *body);
/* The same for an event of the id itself, which this names. */
void cm_event_send(struct cm_id *id, struct rdma_ucm_event_resp *body);
void cm_raise(struct cm_id *id, enum cm_event_type type, int status);
/* Takes back the id's unread events; with @join, only those about that. */
void cm_events_drop(struct cm_id *id, const struct cm_join *join);

/* id.c */

cm_handler cm_create_id, cm_destroy_id, cm_set_option;
/* NULL if there are too many. */
struct cm_id *cm_id_create(struct cm_channel *channel, uint16_t space, uint8_t qp_type);
void cm_id_destroy(struct cm_id *id);
/* Of any channel. NULL if there is none. */
struct cm_id *cm_id_at(uint32_t number);
/* These give NULL, with call->error set, unless the caller may use that id. */
struct cm_id *cm_id_find(struct cm_call *call, uint32_t number);
struct cm_id *cm_id_find_on_device(struct cm_call *call, uint32_t number);
struct cm_id *cm_id_find_in(struct cm_call *call, const struct cm_channel *channel,
			    uint32_t number);

static inline bool cm_is_datagram(const struct cm_id *id)
{
	return id->qp_type == IBV_QPT_UD;
}

/* bind.c */

cm_handler cm_bind_ip, cm_bind, cm_listen;
int cm_id_bind(struct cm_id *id, const union cm_address *address);
/* Puts the id on a device, with the GID and P_Key that its local address gives. */
void cm_id_attach(struct cm_id *id, struct sim_device *device);
void cm_id_unbind(struct cm_id *id);
/* The service id that the port of @address has in the id's port space. */
uint64_t cm_service(const struct cm_id *id, const union cm_address *address);
/* Who takes @caller's request at @device. Else NULL; @is_served says if the port has a listener. */
struct cm_id *cm_find_listener(const struct cm_id *caller, const struct sim_device *device,
			       bool *is_served);

/* resolve.c */

cm_handler cm_resolve_ip, cm_resolve_addr, cm_resolve_route;
int cm_set_path(struct cm_id *id, const struct ib_path_rec_data *paths, size_t size);

/* query.c */

cm_handler cm_query, cm_query_route;

/* connection.c */

cm_handler cm_connect, cm_accept, cm_reject, cm_disconnect, cm_notify;

/* handshake.c */

/* Enters a state whose name ends in SENT, and sends its message until that is answered. */
void cm_send(struct cm_id *id, enum cm_state state);
/* These answer the message that the id has received. */
void cm_send_ready(struct cm_id *id);
void cm_send_ud_reply(struct cm_id *id);
void cm_send_disconnect_reply(struct cm_id *id);
/* Returns 0, or EINVAL if there is nothing to reject or too much data. */
int cm_send_reject(struct cm_id *id, int reason, const void *data, size_t length);
void cm_establish(struct cm_id *id);
/* Ends whatever the id has under way, and tells its peer. */
void cm_hang_up(struct cm_id *id);
/* Bytes of private data that the id's request can carry. */
size_t cm_request_room(const struct cm_id *id);

/* qp_attr.c */

cm_handler cm_init_qp_attr;
/* Of a connection's QP, as the exponent that verbs takes. */
uint8_t cm_ack_timeout(const struct cm_id *id);
uint32_t cm_qkey(const struct cm_id *id);

/* multicast.c */

cm_handler cm_join_ip_mcast, cm_join_mcast, cm_leave_mcast;
void cm_leave_all(struct cm_id *id);

#endif
