/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps of requests and the handlers of packets. */
#ifndef LINK_PROTOCOL_H
#define LINK_PROTOCOL_H

#include "request.h"

/* A body lies in a transport's buffer, perhaps a shared one, and is valid for one call. */
struct packet {
	struct wire_header header;
	const uint8_t *body;
	size_t len;
};

/* Copies the start of the body to @to, and skips it. Returns false if the body is shorter. */
static inline bool packet_take(struct packet *packet, void *to, size_t size)
{
	if (packet->len < size)
		return false;
	memcpy(to, packet->body, size);
	packet->body += size;
	packet->len -= size;
	return true;
}

/* Returns 0, or the status with which to give up @peer. */
typedef int packet_handler(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet);
/* Returns false if there was no room; it is then called again. */
typedef bool step_function(struct dvl_endpoint *ep, struct request *request);

/* send.c */
step_function step_eager, step_offer, step_push;
packet_handler on_pull, on_help, on_done;
/* Sends @from, past request->more.out.offset, to the peer's request. */
bool push_bytes(struct dvl_endpoint *ep, struct request *request, const uint8_t *from);

/* receive.c */
step_function step_pull, step_answer;
packet_handler on_message, on_data;
void receive_landed(struct dvl_endpoint *ep, struct request *receive, int error);
void upload_ended(struct dvl_endpoint *ep, struct request *receive, int error);

/* transfer.c */
step_function step_choose, step_rdma, step_put, step_seal, step_get;
/* Gives @request the one piece that it has. Returns false without memory. */
bool transfer_single(struct request *request, const struct piece *piece);
/* Registers the pieces that need it for a NIC. Returns false if one cannot be. */
bool pieces_register(struct dvl_endpoint *ep, struct request *request);
/* One RDMA request has ended. With -EAGAIN, all from @start on is issued again. */
void transfer_chunk_ended(struct dvl_endpoint *ep, struct request *request, struct cursor start,
			  int error);

/* target.c */
step_function step_serve;
packet_handler on_put, on_seal, on_get;

#endif
