/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Gives a dvlink endpoint, with an operation of each kind under way, packets and a shared lane of
 * the fuzzer's making. All its buffers are on the heap, where the sanitizer sees each stray byte.
 */
#include <stdio.h>
#include <sys/uio.h>

#include <lib/link/protocol/channel.h>

enum {
	BUFFERS = 6,
	SIZE = 100,
};

enum {
	SCRIBBLE = 1 << 0,
	KEEP_SEQ = 1 << 1,
	NAME_REQUEST = 1 << 2,
	NAME_REGION = 1 << 3,
	GREET = 1 << 4,
	NAME_OFFER = 1 << 5,
};

struct move {
	uint8_t kind, flags, type, request, seq, unused;
	uint16_t len, where;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Numbers from the input must lead to no other process, and to no memory but what is named. */
ssize_t __real_readlink(const char *path, char *to, size_t room);
ssize_t __wrap_readlink(const char *path, char *to, size_t room);
ssize_t __wrap_readlink(const char *path, char *to, size_t room)
{
	char own[32];
	const int len = snprintf(own, sizeof(own), "/proc/%d/", getpid());

	return strncmp(path, own, len) ? -1 : __real_readlink(path, to, room);
}

ssize_t __wrap_process_vm_readv(pid_t pid, const struct iovec *local, ...);
ssize_t __wrap_process_vm_readv(pid_t pid, const struct iovec *local, ...)
{
	memset(local[1].iov_base, 0, local[1].iov_len);
	errno = EPERM;
	return -1;
}

ssize_t __wrap_process_vm_writev(pid_t pid, const struct iovec *local, ...);
ssize_t __wrap_process_vm_writev(pid_t pid, const struct iovec *local, ...)
{
	errno = memchr(local[1].iov_base, 1, local[1].iov_len) ? ESRCH : EPERM;
	return -1;
}

static struct dvl_endpoint *victim, *sender;
static struct dvl_region *region;
static uint8_t *buffers[BUFFERS];

static void must(int status)
{
	if (status)
		abort();
}

static void poll_victim(void)
{
	struct dvl_completion done[8];

	while (dvl_poll(victim, done, 8))
		continue;
}

static void open_pair(void)
{
	const struct dvl_attr attr = { .size = sizeof(attr),
				       .flags = DVL_NO_NIC | DVL_NO_WAIT,
				       .max_eager = SIZE / 2,
				       .probe_ms = UINT32_MAX,
				       .linger_ms = 1,
				       .unexpected_bytes = 1000 };
	struct dvl_info info = { .size = sizeof(info) };
	struct dvl_address address;
	dvl_peer peer;

	must(dvl_open(&victim, &attr) || dvl_open(&sender, &attr));
	dvl_get_address(sender, &address);
	must(dvl_insert(victim, &address, &peer));
	dvl_get_address(victim, &address);
	must(dvl_insert(sender, &address, &peer) || dvl_query(sender, peer, &info));
	for (int i = 0; i < 3; i++) {
		progress(sender);
		progress(victim);
	}
}

static void start_operations(void)
{
	struct dvl_region *theirs;
	struct peer *record;
	struct dvl_key key;
	const struct dvl_remote remote = { (uintptr_t)buffers[0], SIZE, &key };
	const struct dvl_local halves[] = { { buffers[1], SIZE / 2, NULL },
					    { buffers[2] + SIZE / 2, SIZE / 2, NULL } };
	const struct dvl_transfer transfer = { halves, 2, &remote, 1 };

	must(dvl_register(sender, buffers[0], SIZE, DVL_ALLOW_PUT | DVL_ALLOW_GET, &theirs));
	must(dvl_register(victim, buffers[0], SIZE, DVL_ALLOW_PUT | DVL_ALLOW_GET, &region));
	dvl_get_key(theirs, &key);
	record = victim->numbered.items[0];
	record->shm->cannot_copy = true; /* so that these two wait for packets */
	must(dvl_get(victim, 0, &transfer, NULL, NULL) ||
	     dvl_put(victim, 0, &transfer, NULL, NULL));
	record->shm->cannot_copy = false;
	must(dvl_send(victim, 0, buffers[3], SIZE, 0, NULL, NULL));
	must(dvl_recv(victim, 0, buffers[4], SIZE, 0, NULL, NULL));
	must(dvl_recv(victim, DVL_ANY_PEER, buffers[5], SIZE, 1, NULL,
		      &(struct dvl_options){ .ignore = ~UINT64_C(1) }));
}

/* Fills in what the fuzzer could not guess. */
static void deliver(struct move move, const uint8_t *bytes)
{
	const struct peer *ours = sender->numbered.items[0], *theirs = victim->numbered.items[0];
	uint8_t *body = memcpy(malloc(move.len), bytes, move.len);
	struct wire_header header = {
		.word = ours->word | move.flags | move.type % 16 << HEADER_TYPE_SHIFT,
		.seq = theirs->expected + (move.kind & KEEP_SEQ ? 0 : move.seq),
		.credit = theirs->credited + move.seq,
		.data = move.where,
		.tag = move.request
	};
	const struct wire_place place = { region->key.handle, region->key.base + move.request - 8 };
	struct wire_greeting greeting;

	if (move.kind & NAME_REQUEST)
		header.tag = request_at(victim, move.request % 8)->more.id;
	if (move.kind & NAME_REGION && move.len >= sizeof(place))
		memcpy(body, &place, sizeof(place));
	if (move.kind & NAME_OFFER && move.len >= sizeof(place))
		memcpy(body, &(struct wire_place){ header.tag, (uintptr_t)buffers[3] },
		       sizeof(place));
	if (move.kind & GREET && move.len >= sizeof(greeting)) {
		greeting_fill(sender, ours, &greeting);
		for (size_t i = offsetof(struct wire_greeting, index);
		     i < offsetof(struct wire_greeting, status); i++)
			((uint8_t *)&greeting)[i] ^= body[i];
		memcpy(body, &greeting, sizeof(greeting));
		header.word |= (uint32_t)NO_INDEX << HEADER_INDEX_SHIFT;
	}
	channel_receive(victim, &header, body, move.len, 0);
	free(body);
}

static void scribble(struct move move, const uint8_t *bytes)
{
	const struct inbox *inbox = table_get(&victim->shm->inboxes, 0);

	if (inbox && move.kind & KEEP_SEQ) {
		struct lane_slot *slot = &inbox->lane->slots[(inbox->stamp - 1) % LANE_SLOTS];

		memcpy(slot, bytes, least(move.len, sizeof(*slot)));
		slot->stamp = inbox->stamp;
	} else if (inbox && move.kind & GREET) {
		memcpy((uint8_t *)inbox->lane + move.where % 512, bytes, move.len);
	} else {
		memcpy((uint8_t *)victim->shm->segment + move.where % 8192, bytes, move.len);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (int i = 0; i < BUFFERS; i++)
		buffers[i] = calloc(SIZE, 1);
	open_pair();
	start_operations();
	for (struct move move; size >= sizeof(move); data += move.len, size -= move.len) {
		memcpy(&move, data, sizeof(move));
		data += sizeof(move);
		size -= sizeof(move);
		move.len = least(move.len % 512, size);
		(move.kind & SCRIBBLE ? scribble : deliver)(move, data);
		poll_victim();
	}
	dvl_recv(victim, DVL_ANY_PEER, buffers[4], SIZE, 0, NULL,
		 &(struct dvl_options){ .ignore = UINT64_MAX });
	poll_victim();
	dvl_close(victim);
	dvl_close(sender);
	for (int i = 0; i < BUFFERS; i++)
		free(buffers[i]);
	return 0;
}
