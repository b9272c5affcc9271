/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/pin.h>

#include <fcntl.h>
#include <linux/io_uring.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <uring.h>

enum {
	SLOTS = 1 << 14,
	MAX_LENGTH = 1 << 30,
};

/* A ring of one entry. Bytes pass between a fixed buffer and this process through a pipe. */
static struct {
	bool tried;
	bool usable;
	int fd;
	int pipe[2];
	struct io_uring_params params;
	uint8_t *queues;
	struct io_uring_sqe *entry;
} ring;

static struct sim_ids slots;
static struct sim_pin *newest;
static uint64_t names;

static void *map_ring(size_t length, uint64_t offset)
{
	return mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, ring.fd, offset);
}

static bool open_ring(void)
{
	struct iovec *empty;
	long refused;

	ring.fd = syscall(SYS_io_uring_setup, 1, &ring.params);
	if (ring.fd < 0)
		return false;
	ring.queues = map_ring(ring.params.sq_off.array + sizeof(uint32_t), IORING_OFF_SQ_RING);
	ring.entry = map_ring(sizeof(*ring.entry), IORING_OFF_SQES);
	if (ring.queues == MAP_FAILED || ring.entry == MAP_FAILED ||
	    pipe2(ring.pipe, O_CLOEXEC | O_NONBLOCK) ||
	    fcntl(ring.pipe[0], F_SETPIPE_SZ, SIM_PIN_CHUNK) < 0)
		return false;
	empty = sim_alloc(SLOTS * sizeof(*empty));
	refused = syscall(SYS_io_uring_register, ring.fd, IORING_REGISTER_BUFFERS, empty, SLOTS);
	free(empty);
	return !refused;
}

struct sim_pin *sim_pin_create(uint64_t address, uint64_t length)
{
	struct sim_pin *pin;

	if (!ring.tried) {
		ring.tried = true;
		ring.usable = open_ring();
	}
	if (!ring.usable || length > MAX_LENGTH)
		return NULL;
	pin = sim_alloc(sizeof(*pin));
	*pin = (struct sim_pin){ .address = address, .length = length, .name = ++names };
	if (sim_ids_add(&slots, pin, SLOTS, &pin->slot)) {
		free(pin);
		return NULL;
	}
	newest = pin;
	return pin;
}

void sim_pin_destroy(struct sim_pin *pin)
{
	if (pin == newest)
		newest = NULL;
	sim_uring_set_buffer(ring.fd, pin->slot, 0, 0);
	sim_ids_remove(&slots, pin->slot);
	free(pin);
}

struct sim_pin *sim_pin_take_new(int *ring_fd)
{
	struct sim_pin *pin = newest;

	newest = NULL;
	*ring_fd = ring.fd;
	return pin;
}

void sim_pin_confirm(uint32_t slot, uint64_t name)
{
	struct sim_pin *pin = sim_ids_find(&slots, slot);

	if (pin && pin->name == name)
		pin->held = true;
}

static uint32_t *ring_word(uint32_t offset)
{
	return (uint32_t *)(ring.queues + offset);
}

static bool transfer(uint8_t opcode, int fd, const struct sim_pin *pin, uint64_t offset,
		     size_t length)
{
	const struct io_uring_cqe *results = (void *)(ring.queues + ring.params.cq_off.cqes);
	uint32_t head;

	*ring.entry = (struct io_uring_sqe){
		.opcode = opcode,
		.fd = fd,
		.addr = pin->address + offset,
		.len = length,
		.buf_index = pin->slot,
	};
	__atomic_fetch_add(ring_word(ring.params.sq_off.tail), 1, __ATOMIC_RELEASE);
	head = *ring_word(ring.params.cq_off.head);
	while (__atomic_load_n(ring_word(ring.params.cq_off.tail), __ATOMIC_ACQUIRE) == head)
		if (syscall(SYS_io_uring_enter, ring.fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) <
			    0 &&
		    errno != EINTR)
			sim_die("the simulator cannot reach pinned memory: %m");
	*ring_word(ring.params.cq_off.head) = head + 1;
	return results[head % ring.params.cq_entries].res == (int32_t)length;
}

/* What a failed transfer left in the pipe would otherwise open the next one. */
static bool empty_pipe(void)
{
	char rest[4096];

	while (read(ring.pipe[0], rest, sizeof(rest)) > 0)
		continue;
	return false;
}

bool sim_pin_read(const struct sim_pin *pin, uint64_t offset, void *to, size_t length)
{
	return (transfer(IORING_OP_WRITE_FIXED, ring.pipe[1], pin, offset, length) &&
		read(ring.pipe[0], to, length) == (ssize_t)length) ||
	       empty_pipe();
}

bool sim_pin_write(const struct sim_pin *pin, uint64_t offset, const void *from, size_t length)
{
	return (write(ring.pipe[1], from, length) == (ssize_t)length &&
		transfer(IORING_OP_READ_FIXED, ring.pipe[0], pin, offset, length)) ||
	       empty_pipe();
}
