/* SPDX-License-Identifier: BSD-2-Clause */
/* One end of an EFA conversation, through the verbs that every stock provider has. */
#ifndef TESTS_SIM_ENDPOINT_H
#define TESTS_SIM_ENDPOINT_H

#include <support/fixture.h>

enum {
	QKEY = 0x5151,
	BUFFER_SIZE = 1 << 20,
	DEPTH = 64,
	RETRY_FOREVER = 7,
};

struct endpoint_options {
	const char *device; /* NULL: the first */
	bool datagrams;
	bool with_channel;
	bool limited_retries;
	uint8_t rnr_retry;
};

struct endpoint {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	uint8_t *bytes;
	/* Where it sends. */
	struct ibv_ah *ah;
	uint32_t peer_qpn;
	uint32_t qkey;
};

void endpoint_open(struct endpoint *end, struct endpoint_options options);
/* Whatever is not NULL. */
void endpoint_close(struct endpoint *end);
struct ibv_qp *endpoint_create_qp(struct endpoint *end, struct endpoint_options options);
void endpoint_bring_up(struct ibv_qp *qp, struct endpoint_options options);
union ibv_gid endpoint_gid(const struct endpoint *end);
void endpoint_aim(struct endpoint *end, union ibv_gid gid, uint32_t qpn);
/* Opens both, the second on the last device, and aims them at each other. */
void endpoint_open_pair(struct endpoint *a, struct endpoint *b, struct endpoint_options options);

struct ibv_sge endpoint_sge(const struct endpoint *end, size_t offset, uint32_t length);
void endpoint_receive(struct endpoint *end, uint64_t id, struct ibv_sge sge);
void endpoint_send(struct endpoint *end, uint64_t id, struct ibv_sge sge);
/* @count sends of 8 bytes from consecutive places, numbered from 0, in one post. */
void endpoint_send_many(struct endpoint *end, unsigned int count);
/* @remote.lkey is the rkey. */
void endpoint_read(struct endpoint *end, uint64_t id, struct ibv_sge local, struct ibv_sge remote);
/* Waits for a completion with that EFA status. */
struct ibv_wc endpoint_expect(struct endpoint *end, unsigned int efa_status);
/* One message from @a to @b, with its bytes checked. */
void endpoint_exchange(struct endpoint *a, struct endpoint *b, uint32_t length);

#endif
