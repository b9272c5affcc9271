/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/pin.h>

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <core/process.h>
#include <uring.h>

enum {
	MAX_LENGTH = 1 << 30,
};

struct sim_pin_ring {
	struct sim_ids slots;
	struct sim_pin *wanted;
	int fd; /* -1 until the client has made the ring */
	uint8_t *queues;
	struct io_uring_sqe *entry;
};

/* Every client's ring has this layout, and its bytes pass through this pipe. */
static struct io_uring_params layout;
static int conduit[2];

static bool kernel_can_pin(void)
{
	static bool tried;
	static bool can;

	if (!tried) {
		int fd = sim_uring_create(&layout);

		tried = true;
		can = fd >= 0 && !pipe2(conduit, O_CLOEXEC | O_NONBLOCK) &&
		      fcntl(conduit[0], F_SETPIPE_SZ, SIM_PIN_CHUNK) >= 0;
		if (fd >= 0)
			close(fd);
	}
	return can;
}

struct sim_pin *sim_pin_create(struct sim_process *process, uint64_t address, uint64_t length)
{
	struct sim_pin *pin;

	if (length > MAX_LENGTH || !kernel_can_pin())
		return NULL;
	if (!process->ring) {
		process->ring = sim_alloc(sizeof(*process->ring));
		process->ring->fd = -1;
	}
	pin = sim_alloc(sizeof(*pin));
	*pin = (struct sim_pin){ .ring = process->ring, .address = address, .length = length };
	if (sim_ids_add(&pin->ring->slots, pin, SIM_URING_SLOTS, &pin->slot)) {
		free(pin);
		return NULL;
	}
	pin->ring->wanted = pin;
	return pin;
}

void sim_pin_destroy(struct sim_pin *pin)
{
	struct sim_pin_ring *ring = pin->ring;

	if (pin == ring->wanted)
		ring->wanted = NULL;
	if (pin->held)
		sim_uring_set_buffer(ring->fd, pin->slot, 0, 0);
	sim_ids_remove(&ring->slots, pin->slot);
	free(pin);
}

const struct sim_pin *sim_pin_wanted(const struct sim_process *process)
{
	return process->ring ? process->ring->wanted : NULL;
}

static size_t queues_size(void)
{
	return layout.sq_off.array + sizeof(uint32_t);
}

static void detach(struct sim_pin_ring *ring)
{
	munmap(ring->queues, queues_size());
	munmap(ring->entry, sizeof(*ring->entry));
	close(ring->fd);
	ring->fd = -1;
}

/* The fd of a ring cannot be sent over a socket, only taken. */
static void attach(struct sim_pin_ring *ring, const struct sim_process *process, int their_fd)
{
	ring->fd = sim_process_take_fd(process, their_fd);
	if (ring->fd < 0)
		return;
	ring->queues = mmap(NULL, queues_size(), PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd,
			    IORING_OFF_SQ_RING);
	ring->entry = mmap(NULL, sizeof(*ring->entry), PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd,
			   IORING_OFF_SQES);
	if (ring->queues == MAP_FAILED || ring->entry == MAP_FAILED)
		detach(ring);
}

void sim_pin_confirm(struct sim_process *process, int ring_fd)
{
	struct sim_pin_ring *ring = process->ring;

	if (!ring || !ring->wanted)
		return;
	if (ring_fd >= 0 && ring->fd < 0)
		attach(ring, process, ring_fd);
	ring->wanted->held = ring_fd >= 0 && ring->fd >= 0;
	ring->wanted = NULL;
}

void sim_pin_ring_free(struct sim_pin_ring *ring)
{
	if (!ring)
		return;
	if (ring->fd >= 0)
		detach(ring);
	sim_ids_free(&ring->slots);
	free(ring);
}

static uint32_t *word_at(const struct sim_pin_ring *ring, uint32_t offset)
{
	return (uint32_t *)(ring->queues + offset);
}

static bool transfer(uint8_t opcode, int fd, const struct sim_pin *pin, uint64_t offset,
		     size_t length)
{
	const struct sim_pin_ring *ring = pin->ring;
	const struct io_uring_cqe *results = (void *)(ring->queues + layout.cq_off.cqes);
	uint32_t head = *word_at(ring, layout.cq_off.head);

	*ring->entry = (struct io_uring_sqe){
		.opcode = opcode,
		.fd = fd,
		.addr = pin->address + offset,
		.len = length,
		.buf_index = pin->slot,
	};
	__atomic_fetch_add(word_at(ring, layout.sq_off.tail), 1, __ATOMIC_RELEASE);
	while (__atomic_load_n(word_at(ring, layout.cq_off.tail), __ATOMIC_ACQUIRE) == head)
		if (syscall(SYS_io_uring_enter, ring->fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0L) <
			    0 &&
		    errno != EINTR)
			return false;
	*word_at(ring, layout.cq_off.head) = head + 1;
	return results[head % layout.cq_entries].res == (int32_t)length;
}

/* What a failed transfer left in the pipe would otherwise open the next one. */
static bool empty_pipe(void)
{
	char rest[4096];

	while (read(conduit[0], rest, sizeof(rest)) > 0)
		continue;
	return false;
}

bool sim_pin_read(const struct sim_pin *pin, uint64_t offset, void *to, size_t length)
{
	return (transfer(IORING_OP_WRITE_FIXED, conduit[1], pin, offset, length) &&
		read(conduit[0], to, length) == (ssize_t)length) ||
	       empty_pipe();
}

bool sim_pin_write(const struct sim_pin *pin, uint64_t offset, const void *from, size_t length)
{
	return (write(conduit[1], from, length) == (ssize_t)length &&
		transfer(IORING_OP_READ_FIXED, conduit[0], pin, offset, length)) ||
	       empty_pipe();
}
