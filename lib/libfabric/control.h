/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What providers ask of each other, on dvlink's queue for libraries: the long key of a region, or
 * an atomic operation. A request has the tag 0, and a target serves them in order as it polls. The
 * reply has the tag that the request names, and as its data 0 or an errno.
 */
#ifndef LIB_LIBFABRIC_CONTROL_H
#define LIB_LIBFABRIC_CONTROL_H

#include "endpoint.h"

enum request_kind {
	REQUEST_KEY,		/* of targets[0].key; the reply is a struct dvl_key */
	REQUEST_ATOMIC,		/* the operands follow the last target; the reply is empty */
	REQUEST_FETCH_ATOMIC,	/* the same, but the reply has the old values */
	REQUEST_COMPARE_ATOMIC, /* the same again, with the values to compare after the operands */
};

/* Little-endian, as all our hosts are. The first two fields stay in every version. */
struct request {
	uint64_t reply_tag;
	uint8_t version;
	uint8_t kind;
	uint8_t op;   /* enum fi_op */
	uint8_t type; /* enum fi_datatype */
	uint8_t target_count;
	uint8_t has_data;
	uint8_t reserved[6];
	uint32_t data;
	struct fi_rma_ioc targets[RMA_IOV_LIMIT];
};

static_assert(offsetof(struct request, targets) == 24, "a request has no padding");

/* A request with room for all that follows it. */
union request_buffer {
	struct request request;
	uint8_t bytes[sizeof(struct request) + 2 * ATOMIC_SIZE];
};

/* Where its operands start. */
static inline size_t request_size(const struct request *request)
{
	return offsetof(struct request, targets) +
	       request->target_count * sizeof(*request->targets);
}

/* control.c */

/* Starts to serve requests. */
int control_open(struct endpoint *ep);
/* Sends @len bytes to op->peer. The reply goes to @reply, and its completion to @op. */
int control_ask(struct endpoint *ep, struct operation *op, struct request *request, size_t len,
		const struct dvl_local *reply, size_t reply_count);
/* How the request ended, given that completion and the length that its reply should have. */
int reply_status(const struct dvl_completion *done, size_t expected_len);

/* atomic_math.c */

/* The size of one element, or 0 if that kind of request cannot have that operation and type. */
size_t atomic_size(enum request_kind kind, unsigned int op, unsigned int type);
/* The arrays may have any alignment. All are read, also those that the operation ignores. */
void atomic_apply(enum fi_op op, enum fi_datatype type, size_t count, uint8_t *targets,
		  const uint8_t *operands, const uint8_t *compares, uint8_t *old_values);

#endif
