/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/model.h>

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <core/pin.h>
#include <core/process.h>

enum {
	LOOKS_TO_BE_SURE = 8,
};

uint64_t sim_memlock_limit;

static int check_ends(const struct sim_process *process, uint64_t address, uint64_t length)
{
	char byte;

	if (sim_process_read(process, address, &byte, 1) ||
	    sim_process_read(process, address + length - 1, &byte, 1))
		return EFAULT;
	return 0;
}

int sim_memory_from_address(struct sim_memory *memory, struct sim_process *process,
			    uint64_t address, uint64_t length, unsigned int flags)
{
	uint64_t locked_bytes = 0;
	int err = 0;

	if (!length || address + length < address)
		return EINVAL;
	if (!(flags & SIM_MEMORY_ON_DEMAND)) {
		/* As in the kernel, a page counts again for each range that holds it. */
		locked_bytes = roundup(address % page_size() + length, page_size());
		if (sim_memlock_limit &&
		    !sim_fits(process->locked_bytes, locked_bytes, sim_memlock_limit))
			return ENOMEM;
		err = flags & SIM_MEMORY_REGISTERED
			      ? sim_process_check_range(process, address, length,
							flags & SIM_MEMORY_WRITE)
			      : check_ends(process, address, length);
	}
	if (err)
		return err;
	process->locked_bytes += locked_bytes;
	*memory = (struct sim_memory){
		.process = sim_process_hold(process),
		.address = address,
		.length = length,
		.locked_bytes = locked_bytes,
	};
	if (sim_strict && locked_bytes && (flags & SIM_MEMORY_REGISTERED))
		memory->pin = sim_pin_create(process, address, length);
	return 0;
}

/* Where a file's range lies in the whole pages that map it. */
static size_t page_offset(const struct sim_memory *memory)
{
	return memory->address % page_size();
}

/*
 * The file's owner may shrink it, and a load or store would then kill this process. So the mapping
 * is reached by the same calls as another process's memory, which fail instead.
 */
int sim_memory_from_fd(struct sim_memory *memory, struct sim_process *process, int fd,
		       uint64_t offset, uint64_t length)
{
	size_t lead = offset % page_size();
	struct stat status;
	uint8_t *pages;
	int file;

	if (sim_process_stat_fd(process, fd, &status))
		return EBADF;
	if (!S_ISREG(status.st_mode) || !length || !sim_fits(offset, length, status.st_size))
		return EINVAL;
	file = sim_process_open_fd(process, fd, O_RDWR);
	if (file < 0)
		return EINVAL;
	pages = fcntl(file, F_GET_SEALS) < 0 ? MAP_FAILED
					     : mmap(NULL, lead + length, PROT_READ | PROT_WRITE,
						    MAP_SHARED, file, offset - lead);
	close(file);
	if (pages == MAP_FAILED)
		return EINVAL;
	*memory = (struct sim_memory){
		.process = sim_process_create(getpid()),
		.address = (uintptr_t)pages + lead,
		.length = length,
		.owns_mapping = true,
	};
	return 0;
}

void sim_memory_from_local(struct sim_memory *memory, void *bytes, uint64_t length)
{
	*memory = (struct sim_memory){ .local = bytes, .length = length };
}

void sim_memory_release(struct sim_memory *memory)
{
	if (memory->owns_mapping)
		munmap((void *)(uintptr_t)(memory->address - page_offset(memory)),
		       page_offset(memory) + memory->length);
	if (memory->pin)
		sim_pin_destroy(memory->pin);
	if (memory->process) {
		memory->process->locked_bytes -= memory->locked_bytes;
		sim_process_release(memory->process);
	}
	*memory = (struct sim_memory){ 0 };
}

static void report_unmapped(const struct sim_memory *memory, uint64_t offset)
{
	const struct sim_key *key = memory->registration;
	const struct sim_work *work = sim_current_work;

	if (key && work)
		sim_violation(work->device, "unmapped-memory", work->queue, work->describe(work),
			      "the memory at offset %ju of the registration with key %#x on %s was "
			      "unmapped after it was registered; a NIC goes on using the old pages",
			      (uintmax_t)offset, key->value, key->pd->object.context->device->name);
}

static bool by_address_result(const struct sim_memory *memory, uint64_t offset, int err)
{
	if (err == EFAULT)
		report_unmapped(memory, offset);
	return !err;
}

/*
 * Whether an address now leads to other pages than were pinned. The client may be writing there, so
 * a difference counts only if it lasts while the pinned bytes stay the same.
 */
static bool pin_is_stale(const struct sim_memory *memory, uint64_t offset, const void *pinned,
			 size_t length)
{
	static uint8_t seen[SIM_PIN_CHUNK];

	for (int look = 0; look < LOOKS_TO_BE_SURE; look++) {
		int err = sim_process_read(memory->process, memory->address + offset, seen, length);

		if (err)
			return err == EFAULT;
		if (!memcmp(seen, pinned, length) ||
		    !sim_pin_read(memory->pin, offset, seen, length) ||
		    memcmp(seen, pinned, length) != 0)
			return false;
	}
	return true;
}

static bool through_pin(const struct sim_memory *memory, uint64_t offset, uint8_t *bytes,
			size_t length, bool writing)
{
	bool stale = false;

	for (size_t done = 0, part; done < length; done += part) {
		part = MIN(length - done, SIM_PIN_CHUNK);
		if (!(writing ? sim_pin_write(memory->pin, offset + done, bytes + done, part)
			      : sim_pin_read(memory->pin, offset + done, bytes + done, part)))
			return false;
		stale = stale || pin_is_stale(memory, offset + done, bytes + done, part);
	}
	if (stale)
		report_unmapped(memory, offset);
	return true;
}

static bool is_pinned(const struct sim_memory *memory)
{
	return memory->pin && memory->pin->held && memory->process->pid;
}

bool sim_memory_read(const struct sim_memory *memory, uint64_t offset, void *to, size_t length)
{
	if (!sim_fits(offset, length, memory->length))
		return false;
	if (!length)
		return true;
	if (memory->local)
		return memcpy(to, memory->local + offset, length);
	if (is_pinned(memory))
		return through_pin(memory, offset, to, length, false);
	return by_address_result(
		memory, offset,
		sim_process_read(memory->process, memory->address + offset, to, length));
}

/* A part of a write, counted from its start. */
struct piece {
	size_t start;
	size_t length;
};

enum {
	MAX_PIECES = 3,
};

static bool write_in_order(const struct sim_memory *memory, uint64_t offset, const uint8_t *from,
			   const struct piece *pieces, size_t count)
{
	struct iovec here[MAX_PIECES];
	struct iovec there[MAX_PIECES];

	for (size_t i = 0; i < count; i++) {
		uint8_t *bytes = (uint8_t *)from + pieces[i].start;
		uint64_t at = offset + pieces[i].start;

		here[i] = (struct iovec){ bytes, pieces[i].length };
		there[i] = (struct iovec){ (void *)(uintptr_t)(memory->address + at),
					   pieces[i].length };
		__atomic_thread_fence(__ATOMIC_RELEASE);
		if (memory->local)
			memcpy(memory->local + at, bytes, pieces[i].length);
		else if (is_pinned(memory) &&
			 !through_pin(memory, at, bytes, pieces[i].length, true))
			return false;
	}
	if (memory->local || is_pinned(memory))
		return true;
#ifdef __x86_64__
	return by_address_result(memory, offset,
				 sim_process_write(memory->process, there, here, count));
#else
	/* Where stores can pass each other, only a fence between two calls orders them. */
	if (count > 1 && sim_process_write(memory->process, there, here, count - 1))
		return by_address_result(memory, offset, EFAULT);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return by_address_result(
		memory, offset,
		sim_process_write(memory->process, there + count - 1, here + count - 1, 1));
#endif
}

bool sim_memory_write(const struct sim_memory *memory, uint64_t offset, const void *from,
		      size_t length)
{
	return sim_fits(offset, length, memory->length) &&
	       (!length || write_in_order(memory, offset, from, &(struct piece){ 0, length }, 1));
}

bool sim_memory_publish(const struct sim_memory *memory, uint64_t offset, const void *entry,
			size_t length, size_t flag)
{
	struct piece pieces[] = { { 0, flag }, { flag + 1, length - flag - 1 }, { flag, 1 } };

	return sim_fits(offset, length, memory->length) &&
	       write_in_order(memory, offset, entry, pieces, ARRAY_SIZE(pieces));
}

/* A place in a list of spans. */
struct cursor {
	const struct sim_span *span;
	const struct sim_span *end;
	uint64_t done;
};

/* Moves on by @bytes, and returns how many follow in the same span; 0 at the end of the list. */
static uint64_t advance(struct cursor *cursor, uint64_t bytes)
{
	cursor->done += bytes;
	for (; cursor->span != cursor->end; cursor->span++) {
		if (cursor->done < cursor->span->length)
			return cursor->span->length - cursor->done;
		cursor->done -= cursor->span->length;
	}
	return 0;
}

enum sim_copy_result sim_copy(const struct sim_span *to, size_t to_count, uint64_t skip,
			      const struct sim_span *from, size_t from_count)
{
	static uint8_t staged[256 * 1024];
	struct cursor source = { from, from_count ? from + from_count : from, 0 };
	struct cursor target = { to, to_count ? to + to_count : to, 0 };
	uint64_t left = advance(&source, 0);
	uint64_t room = advance(&target, skip);

	while (left) {
		size_t part = MIN(MIN(left, room), sizeof(staged));

		if (!room)
			return SIM_COPY_BAD_TARGET;
		if (!sim_memory_read(source.span->memory, source.span->offset + source.done, staged,
				     part))
			return SIM_COPY_BAD_SOURCE;
		if (!sim_memory_publish(target.span->memory, target.span->offset + target.done,
					staged, part, part - 1))
			return SIM_COPY_BAD_TARGET;
		left = advance(&source, part);
		room = advance(&target, part);
	}
	return SIM_COPIED;
}
