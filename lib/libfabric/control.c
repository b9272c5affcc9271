/* SPDX-License-Identifier: BSD-2-Clause */
/* Asking a peer's provider, and serving what peers ask. */
#include "control.h"

enum {
	REQUEST_TAG = 0,
	MAX_ERRNO = 4095,
};

/* One request is served at a time, which keeps a peer's atomics in order. */
struct server {
	union request_buffer in;
	struct dvl_completion arrival;
	uint8_t reply[ATOMIC_SIZE];
	size_t reply_len;
	int status;
	bool owes_reply;
};

static const struct dvl_options control_queue = { .flags = DVL_CONTROL };

static int send_control(struct endpoint *ep, dvl_peer peer, const void *bytes, size_t len,
			uint64_t tag, int status)
{
	const struct dvl_options options = {
		.flags = DVL_CONTROL | DVL_INJECT | DVL_QUIET | DVL_DATA, .data = -status
	};

	return dvl_send(ep->link, peer, bytes, len, tag, NULL, &options);
}

/* A receive that names the peer also ends if that dies. */
int control_ask(struct endpoint *ep, struct operation *op, struct request *request, size_t len,
		const struct dvl_local *reply, size_t reply_count)
{
	request->version = CONTROL_VERSION;
	request->reply_tag = ++ep->requests_sent;
	return send_control(ep, op->peer, request, len, REQUEST_TAG, 0)
		       ?: dvl_recvv(ep->link, op->peer, reply, reply_count, request->reply_tag, op,
				    &control_queue);
}

int reply_status(const struct dvl_completion *done, size_t expected_len)
{
	if (done->status)
		return done->status == -EMSGSIZE ? -EBADMSG : done->status;
	if (done->data)
		return done->data <= MAX_ERRNO ? -(int)done->data : -EBADMSG;
	return done->len == expected_len ? 0 : -EBADMSG;
}

/* The region, if both it and the endpoint allow all of @access. */
static struct region *open_region(const struct endpoint *ep, uint64_t key, uint64_t access)
{
	struct region *region = region_find(ep->domain, key);

	return region && (region->access & ep->caps & access) == access ? region : NULL;
}

static int serve_key(struct endpoint *ep, struct server *server)
{
	const uint64_t name = server->in.request.targets[0].key;
	const struct region *region =
		open_region(ep, name, FI_REMOTE_READ) ?: open_region(ep, name, FI_REMOTE_WRITE);
	struct dvl_key key;

	if (!(ep->caps & FI_RMA) || !region || !region->registered)
		return -EACCES;
	dvl_get_key(region->registered, &key);
	memcpy(server->reply, &key, sizeof(key));
	server->reply_len = sizeof(key);
	return 0;
}

/* Sets @len to the bytes of all targets, if each may be reached. */
static int check_targets(const struct endpoint *ep, const struct request *request, size_t size,
			 size_t *len)
{
	const uint64_t access = (request->kind == REQUEST_ATOMIC ? 0 : FI_REMOTE_READ) |
				(request->op == FI_ATOMIC_READ ? 0 : FI_REMOTE_WRITE);

	*len = 0;
	for (size_t i = 0; i < request->target_count; i++) {
		const struct fi_rma_ioc *target = &request->targets[i];
		const struct region *region = open_region(ep, target->key, access);

		if (target->count > (ATOMIC_SIZE - *len) / size)
			return -EBADMSG;
		if (!(ep->caps & FI_ATOMIC) || !region ||
		    !region_holds(region, target->addr, target->count * size))
			return -EACCES;
		*len += target->count * size;
	}
	return 0;
}

static void announce_atomic(struct endpoint *ep, const struct request *request, size_t len,
			    const struct dvl_completion *arrival)
{
	struct dvl_completion done = *arrival;

	done.len = len;
	done.flags = DVL_DATA;
	done.data = request->data;
	report(ep, NULL, FI_ATOMIC | FI_REMOTE_WRITE | FI_COMPLETION, NULL, &done);
}

/* Nothing is changed unless all of it is allowed. */
static int serve_atomic(struct endpoint *ep, struct server *server,
			const struct dvl_completion *arrival)
{
	const struct request *request = &server->in.request;
	const size_t size = atomic_size(request->kind, request->op, request->type);
	const size_t arrays =
		request->kind == REQUEST_COMPARE_ATOMIC ? 2 : request->op != FI_ATOMIC_READ;
	const uint8_t *operands = server->in.bytes + request_size(request);
	size_t len;
	const int err = size ? check_targets(ep, request, size, &len) : -EOPNOTSUPP;

	if (err)
		return err;
	if (arrival->len != request_size(request) + arrays * len)
		return -EBADMSG;
	for (size_t i = 0, at = 0; i < request->target_count; i++) {
		const struct fi_rma_ioc *target = &request->targets[i];

		atomic_apply(request->op, request->type, target->count, (uint8_t *)target->addr,
			     operands + at, operands + len + at, server->reply + at);
		at += target->count * size;
	}
	server->reply_len = request->kind == REQUEST_ATOMIC ? 0 : len;
	if (request->has_data)
		announce_atomic(ep, request, len, arrival);
	return 0;
}

static int serve(struct endpoint *ep, struct server *server, const struct dvl_completion *arrival)
{
	const struct request *request = &server->in.request;

	if (arrival->status || arrival->len < offsetof(struct request, targets) ||
	    request->version != CONTROL_VERSION || request->target_count > RMA_IOV_LIMIT ||
	    arrival->len < request_size(request))
		return -EBADMSG;
	if (request->kind != REQUEST_KEY)
		return serve_atomic(ep, server, arrival);
	return request->target_count == 1 ? serve_key(ep, server) : -EBADMSG;
}

/* The program need not have inserted those who reach its memory. */
static bool find_asker(struct endpoint *ep, const struct dvl_completion *arrival, dvl_peer *peer)
{
	struct dvl_address address;

	*peer = arrival->peer;
	if (*peer != DVL_UNKNOWN_PEER && (*peer >= ep->peer_slots || !ep->peers[*peer].forgotten))
		return true;
	return !dvl_get_sender(ep->link, arrival, &address) &&
	       !dvl_insert(ep->link, &address, peer);
}

static int await_request(struct endpoint *ep, struct operation *op)
{
	struct server *server = op->state;

	return dvl_recv(ep->link, DVL_ANY_PEER, &server->in, sizeof(server->in), REQUEST_TAG, op,
			&control_queue);
}

/* The asker's number is found anew for each try, since fi_av_remove() may have given it up. */
static int send_reply(struct endpoint *ep, const struct server *server)
{
	dvl_peer asker;

	if (!find_asker(ep, &server->arrival, &asker))
		return -ENOENT;
	return send_control(ep, asker, server->reply, server->reply_len,
			    server->in.request.reply_tag, server->status);
}

static void request_arrived(struct endpoint *ep, struct operation *op,
			    const struct dvl_completion *arrival)
{
	struct server *server = op->state;
	int err;

	if (arrival && (!arrival->status || arrival->status == -EMSGSIZE) &&
	    arrival->len >= sizeof(server->in.request.reply_tag)) {
		server->arrival = *arrival;
		server->reply_len = 0;
		/* Another thread may be closing the region: see regions_lock(). */
		if (!ep->domain->thread_safe)
			pthread_mutex_lock(&ep->domain->lock);
		server->status = serve(ep, server, arrival);
		if (!ep->domain->thread_safe)
			pthread_mutex_unlock(&ep->domain->lock);
		server->owes_reply = true;
	}
	err = server->owes_reply ? send_reply(ep, server) : 0;
	server->owes_reply = err == -EAGAIN || err == -ENOMEM;
	if (server->owes_reply || await_request(ep, op))
		list_move(&ep->stalled, &op->link);
}

int control_open(struct endpoint *ep)
{
	struct operation *op = operation_new(ep, NULL, 0);
	int err;

	op->on_done = request_arrived;
	op->state = calloc(1, sizeof(struct server));
	err = op->state ? await_request(ep, op) : -ENOMEM;
	if (err)
		operation_free(ep, op);
	return err ? reject_memory() : 0;
}
