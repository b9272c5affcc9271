/* SPDX-License-Identifier: BSD-2-Clause */
/* Queues of the direct API on a named device, with registered memory and one peer. */
#ifndef TESTS_HOSTS_STATION_H
#define TESTS_HOSTS_STATION_H

#include <stdlib.h>

#include <dverbs/direct.h>
#include <support/fixture.h>

#define REFUSES(call, err, words)                                                           \
	do {                                                                                \
		ck_assert_int_eq(call, err);                                                \
		ck_assert_msg(strstr(dv_last_error(), words), "no \"%s\" in \"%s\"", words, \
			      dv_last_error());                                             \
	} while (0)

struct station {
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct dv_queues queues;
	struct dv_peer peer;
};

extern struct station alice, bob;

/* Returns what dv_queues_create() does. Depths that are 0 become 16. */
int try_station(struct station *station, const char *device, struct dv_queues_attr attr);
void open_station(struct station *station, const char *device, struct dv_queues_attr attr);
/* Opens alice and bob as each other's peer. */
void open_stations(const char *of_alice, const char *of_bob, struct dv_queues_attr attr);
void close_station(struct station *station);
void close_stations(void);

struct dv_buf buffer_of(const struct station *station, uint32_t len);
struct dv_remote remote_of(const struct station *station);
struct dv_completion next_completion(struct station *station);
/* A message from @from, whose bytes are checked. Returns the start of the receive's buffer. */
const uint8_t *deliver(struct station *from, struct station *to);

#endif
