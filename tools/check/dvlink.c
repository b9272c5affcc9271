/* SPDX-License-Identifier: BSD-2-Clause */
/* The dvlink pass. Both sides do the same at once, with shared memory off. */
#include "side.h"

#include <stdio.h>
#include <sys/socket.h>
#include <time.h>

#include <common/util.h>
#include <dverbs/link.h>

enum {
	LONGEST = 2 << 20,
	/* Each rail pins it anew, and eight must fit 8 MiB of memlock beside dvlink's own. */
	WINDOW = 128 << 10,
	UNTOUCHED = 0xa5,
	SIGNAL_TAG = 0x516,
};

/* On both sides of each length at which dvlink may change its protocol. */
static const uint32_t lengths[] = { 0,	  1,	8,     17,	   45,	    300,	4096,
				    8000, 9000, 65537, WINDOW - 1, 1000003, LONGEST - 1 };

struct window {
	struct dvl_key key;
	uint64_t addr;
};

static struct {
	struct side *side;
	struct dvl_endpoint *endpoint;
	dvl_peer partner;
	struct dvl_region *region;
	struct window partner_window;
	uint64_t checked;
} state;

static uint8_t outgoing[LONGEST], incoming[LONGEST];
static _Alignas(4096) uint8_t window[WINDOW];

static void must(int err, const char *action)
{
	if (err)
		fail("cannot %s: %s", action, dvl_last_error());
}

static uint8_t pattern(bool leader, uint32_t len, uint32_t at)
{
	return ((at + 1) * 2246822519u + (2 * len + leader) * 3266489917u) >> 24;
}

static void fill(uint8_t *bytes, uint32_t len)
{
	for (uint32_t at = 0; at < len; at++)
		bytes[at] = pattern(state.side->leads, len, at);
}

static void check(const char *trial, const uint8_t *bytes, uint32_t len)
{
	for (uint32_t at = 0; at < len; at++)
		if (bytes[at] != pattern(!state.side->leads, len, at))
			fail("%s: wrong bytes in a transfer of %u", trial, len);
	if (bytes[len] != UNTOUCHED)
		fail("%s: bytes beside a buffer of %u were changed", trial, len);
	state.checked += len;
}

/* Unlike trade(), it keeps serving the partner, who may still need that to get here. */
static void meet(void)
{
	char byte = 0;

	if (send(state.side->partner, &byte, 1, MSG_NOSIGNAL) != 1)
		exit(1);
	while (recv(state.side->partner, &byte, 1, MSG_DONTWAIT) != 1) {
		dvl_poll(state.endpoint, NULL, 0);
		nap(state.side);
	}
}

/* Sleeps until there has been one completion of each kind in the mask @kinds. */
static void complete(const char *trial, uint32_t kinds, uint32_t len)
{
	const time_t deadline = time(NULL) + PATIENCE_S;
	struct dvl_completion done;

	while (kinds) {
		if (time(NULL) > deadline)
			fail("%s: no completion in %d s", trial, PATIENCE_S);
		if (!dvl_poll(state.endpoint, &done, 1)) {
			dvl_wait(state.endpoint, 1000);
			continue;
		}
		if (done.status)
			fail("%s: %s. %s", trial, strerror(-done.status), dvl_last_error());
		if (!(kinds & 1 << done.kind) || (done.kind != DVL_SIGNALED && done.len != len))
			fail("%s: an unexpected completion of kind %u and %lu bytes", trial,
			     done.kind, done.len);
		kinds &= ~(1 << done.kind);
	}
}

static void exchange_messages(uint32_t len)
{
	fill(outgoing, len);
	memset(incoming, UNTOUCHED, len + 1);
	must(dvl_send(state.endpoint, state.partner, outgoing, len, len, NULL, NULL), "send");
	must(dvl_recv(state.endpoint, state.partner, incoming, len + 1, len, NULL, NULL),
	     "receive");
	complete("message", 1 << DVL_SENT | 1 << DVL_RECEIVED, len);
	check("message", incoming, len);
}

static void put_and_get(uint32_t len)
{
	const struct dvl_options signal = { .flags = DVL_SIGNAL, .signal = SIGNAL_TAG };
	const struct dvl_remote remote = { state.partner_window.addr, len,
					   &state.partner_window.key };
	struct dvl_local local = { outgoing, len, NULL };
	const struct dvl_transfer transfer = { &local, 1, &remote, 1 };

	fill(outgoing, len);
	memset(window, UNTOUCHED, len + 1);
	meet();
	must(dvl_put(state.endpoint, state.partner, &transfer, NULL, &signal), "put");
	complete("put", 1 << DVL_PUT | 1 << DVL_SIGNALED, len);
	check("put", window, len);

	fill(window, len);
	memset(incoming, UNTOUCHED, len + 1);
	local.addr = incoming;
	meet();
	must(dvl_get(state.endpoint, state.partner, &transfer, NULL, NULL), "get");
	complete("get", 1 << DVL_GOT, len);
	check("get", incoming, len);
	meet();
}

static void connect_sides(void)
{
	struct dvl_address ours, theirs;
	struct window own = { .addr = (uintptr_t)window };

	dvl_get_address(state.endpoint, &ours);
	trade(state.side, &ours, &theirs, sizeof(ours));
	must(dvl_insert(state.endpoint, &theirs, &state.partner), "insert the peer");
	must(dvl_register(state.endpoint, window, WINDOW, DVL_ALLOW_PUT | DVL_ALLOW_GET,
			  &state.region),
	     "register memory");
	dvl_get_key(state.region, &own.key);
	trade(state.side, &own, &state.partner_window, sizeof(own));
}

const char *run_dvlink(struct side *side, const char *nics, bool may_lack, struct outcome *outcome)
{
	const struct dvl_attr attr = { .size = sizeof(attr), .flags = DVL_NO_SHM, .nics = nics };
	struct dvl_info info = { .size = sizeof(info) };
	const int err = dvl_open(&state.endpoint, &attr);

	if (may_lack && (err == -EOPNOTSUPP || err == -EADDRNOTAVAIL))
		return dvl_last_error();
	must(err, "open an endpoint");
	state.side = side;
	connect_sides();
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		exchange_messages(lengths[i]);
		if (lengths[i] && lengths[i] < WINDOW)
			put_and_get(lengths[i]);
	}
	must(dvl_query(state.endpoint, state.partner, &info), "query the peer");
	meet();
	dvl_close(state.endpoint);
	outcome->checked = state.checked;
	snprintf(outcome->trials, sizeof(outcome->trials), " message put+signal get, on %u rail%s",
		 info.rails, info.rails == 1 ? "" : "s");
	return NULL;
}
