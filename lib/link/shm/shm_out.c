/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A segment is a memfd, reached through /proc. So it has no name to outlive its processes, only
 * its user can open it, and a peer is local exactly if that works.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <lib/link/shm/shm.h>

enum {
	PATH_SIZE = 64,
};

/* Looks before opening, since on another host the same numbers may name a device. */
static bool file_is(char path[PATH_SIZE], uint32_t pid, uint32_t fd, const char *start)
{
	char target[PATH_SIZE] = "";

	snprintf(path, PATH_SIZE, "/proc/%u/fd/%u", pid, fd);
	return readlink(path, target, sizeof(target) - 1) > 0 &&
	       !strncmp(target, start, strlen(start));
}

static bool find_segment(char path[PATH_SIZE], uint32_t pid, uint32_t fd, uint64_t id)
{
	char name[PATH_SIZE];

	snprintf(name, sizeof(name), "/memfd:" SEGMENT_NAME, (unsigned long long)id);
	return file_is(path, pid, fd, name);
}

bool segment_exists(uint32_t pid, uint32_t fd, uint64_t id)
{
	char path[PATH_SIZE];

	return find_segment(path, pid, fd, id);
}

static int check_file(int fd, uint64_t id, struct segment_header *header)
{
	const int seals = fcntl(fd, F_GET_SEALS);
	struct stat file;

	if (fstat(fd, &file) || file.st_uid != geteuid())
		return refuse(-EHOSTUNREACH, "the peer's shared segment belongs to another user");
	if (pread(fd, header, sizeof(*header), 0) != sizeof(*header) || header->magic != WIRE_MAGIC)
		return refuse(-EPROTO, "the peer's shared segment is not one of dvlink");
	if (header->version != WIRE_VERSION)
		return refuse(-EPROTO, "the peer's shared segment has version %u, and ours has %u",
			      header->version, WIRE_VERSION);
	/* One that could shrink would turn our stores into signals. */
	if (header->id != id || header->size != sizeof(struct segment) ||
	    file.st_size != sizeof(struct segment) || seals < 0 || !(seals & F_SEAL_SHRINK))
		return refuse(-EPROTO, "the peer's shared segment is damaged");
	return 0;
}

/* Returns the file, or a negative errno. */
static int open_segment(const struct wire_address *address, struct segment_header *header)
{
	char path[PATH_SIZE];
	int fd, err;

	if (!find_segment(path, address->pid, address->fd, address->id))
		return refuse(-EHOSTUNREACH,
			      "the peer's shared memory is out of reach: process %u has closed it, "
			      "or is on another host, in another PID namespace or another user's",
			      address->pid);
	fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	if (fd < 0)
		return refuse_errno("open the peer's shared segment");
	err = check_file(fd, address->id, header);
	if (err)
		close(fd);
	return err ? err : fd;
}

int shm_check(const struct wire_address *address)
{
	struct segment_header header;
	const int fd = open_segment(address, &header);

	return fd < 0 ? fd : close(fd);
}

/* For reading too, so that a write never raises SIGPIPE. */
static int open_pipe(uint32_t pid, int fd)
{
	char path[PATH_SIZE];

	return file_is(path, pid, fd, "pipe:") ? open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK) : -1;
}

static bool claim_lane(struct shm_link *link, const struct wire_address *own)
{
	struct segment *segment = link->segment;

	for (int i = 0; i < SEGMENT_LANES; i++) {
		uint64_t nobody = 0;

		if (!atomic_compare_exchange_strong(&segment->senders[i], &nobody, own->id))
			continue;
		link->lane = &segment->lanes[i];
		link->next = link->lane->slots;
		link->lane->fd = own->fd;
		atomic_store(&link->lane->pid, own->pid);
		atomic_fetch_add(&segment->claims, 1);
		return true;
	}
	return false;
}

static void link_free(struct shm_link *link)
{
	close_file(link->wake_fd);
	if (link->segment)
		munmap(link->segment, sizeof(*link->segment));
	free(link);
}

struct segment *segment_map(int fd)
{
	void *segment =
		mmap(NULL, sizeof(struct segment), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (segment == MAP_FAILED)
		return NULL;
	madvise(segment, sizeof(struct segment), MADV_DONTFORK);
	madvise(segment, sizeof(struct segment), MADV_DONTDUMP);
	return segment;
}

void shm_connect(struct dvl_endpoint *ep, struct peer *peer)
{
	struct segment_header header = { 0 };
	const int fd = open_segment(&peer->address, &header);
	struct shm_link *link = fd < 0 ? NULL : calloc(1, sizeof(*link));

	if (link) {
		link->can_fetch = true;
		link->wake_fd = open_pipe(peer->address.pid, header.wake_fd);
		link->segment = segment_map(fd);
		if (!link->segment || (header.wake_fd >= 0 && link->wake_fd < 0))
			refuse_errno("attach to the peer's shared segment");
		else if (!claim_lane(link, &ep->address))
			leave_error(ENOSPC, "the peer's shared segment has %d senders",
				    SEGMENT_LANES);
		if (link->lane)
			peer->shm = link;
		else
			link_free(link);
	}
	close_file(fd);
}

void shm_disconnect(struct peer *peer)
{
	if (!peer->shm)
		return;
	atomic_store(&peer->shm->lane->left, 1);
	link_free(peer->shm);
	peer->shm = NULL;
}

bool shm_lives(const struct peer *peer)
{
	return !atomic_load(&peer->shm->lane->refused) &&
	       segment_exists(peer->address.pid, peer->address.fd, peer->address.id);
}

bool shm_keeps_up(const struct shm_link *link)
{
	return link->put.slots - atomic_load(&link->lane->taken_slots) < LANE_SLOTS / 2;
}

/* It looks at the receiver's progress when it must, and once more after asking to be woken. */
uint8_t *shm_reserve_slowly(struct shm_link *link, size_t len)
{
	struct lane *lane = link->lane;
	struct lane_position put = link->put;
	uint8_t *body = len > SLOT_BODY ? lane_body(lane, &put, len) : link->next->body;

	for (int looks = 0; put.slots - link->taken.slots >= LANE_SLOTS ||
			    put.bytes - link->taken.bytes > LANE_BYTES;
	     looks++) {
		if (looks == 2)
			return NULL;
		if (looks && !atomic_load(&lane->stalled))
			atomic_store(&lane->stalled, 1);
		link->taken.slots = atomic_load(&lane->taken_slots);
		link->taken.bytes = atomic_load(&lane->taken_bytes);
	}
	link->put = put;
	return body;
}

void shm_wake_sleeper(struct shm_link *link)
{
	if (link->wake_fd >= 0 && atomic_exchange(&link->segment->sleeping, 0))
		(void)!write(link->wake_fd, "", 1);
}
