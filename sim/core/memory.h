/* SPDX-License-Identifier: BSD-2-Clause */
/* Clients' memory as the device reaches it, and the keys that guard it. */
#ifndef SIM_CORE_MEMORY_H
#define SIM_CORE_MEMORY_H

#include <core/util.h>

struct sim_device;
struct sim_key;
struct sim_pd;
struct sim_pin;
struct sim_process;

/* A range that a client handed over: a registration, a ring, a doorbell record. Zeroes: none. */
struct sim_memory {
	struct sim_process *process; /* reached by address, or */
	uint8_t *local;		     /* in this process: device memory, inline data */
	uint64_t address;
	uint64_t length;
	uint64_t locked_bytes;
	bool owns_mapping;
	struct sim_pin *pin;
	const struct sim_key *registration; /* for reports; NULL unless it is an MR's */
};

enum {
	SIM_MEMORY_WRITE = 1 << 0,
	SIM_MEMORY_REGISTERED = 1 << 1, /* check every page now, and under --strict pin them */
	SIM_MEMORY_ON_DEMAND = 1 << 2,	/* check nothing now */
};

/* What one process may hand to all devices together, as `ulimit -l` in bytes. 0: no limit. */
extern uint64_t sim_memlock_limit;

/* These return 0 or the errno that the kernel would: EFAULT, EINVAL, EBADF, ENOMEM. */
int sim_memory_from_address(struct sim_memory *memory, struct sim_process *process,
			    uint64_t address, uint64_t length, unsigned int flags);
/* A memfd stands in for a dma-buf. */
int sim_memory_from_fd(struct sim_memory *memory, struct sim_process *process, int fd,
		       uint64_t offset, uint64_t length);
void sim_memory_from_local(struct sim_memory *memory, void *bytes, uint64_t length);
void sim_memory_release(struct sim_memory *memory);

/*
 * These return false if the range is out of bounds or no longer mapped, or its process is gone.
 * Each costs a system call. Writes land in the order of the calls, but in no order within one.
 */
bool sim_memory_read(const struct sim_memory *memory, uint64_t offset, void *to, size_t length);
bool sim_memory_write(const struct sim_memory *memory, uint64_t offset, const void *from,
		      size_t length);
/* Writes an entry so that its byte at @flag lands after all others, as a completion must. */
bool sim_memory_publish(const struct sim_memory *memory, uint64_t offset, const void *entry,
			size_t length, size_t flag);

/* A piece of a scatter or gather list. */
struct sim_span {
	const struct sim_memory *memory;
	uint64_t offset;
	uint64_t length;
};

enum sim_copy_result {
	SIM_COPIED,
	SIM_COPY_BAD_SOURCE,
	SIM_COPY_BAD_TARGET,
};

/*
 * Copies all of @from into @to, starting @skip bytes into @to; the caller has checked that it fits.
 * The last byte lands last, since programs poll on it. For inline data use sim_memory_from_local().
 */
enum sim_copy_result sim_copy(const struct sim_span *to, size_t to_count, uint64_t skip,
			      const struct sim_span *from, size_t from_count);

/* What an lkey or rkey opens. Each MR has one; a model may add its own, such as windows. */
struct sim_key {
	uint32_t value;	 /* index << key_tag_bits | tag; a model may change the tag */
	uint32_t access; /* IB_UVERBS_ACCESS_* */
	struct sim_pd *pd;
	uint64_t iova;
	uint64_t length;
	const struct sim_memory *memory; /* NULL: opens nothing at present */
	uint64_t offset;		 /* of @iova in @memory */
	unsigned int kind;		 /* 0 for an MR; other values are the model's */
};

/* Sets key->value, whose index is never 0 or 1. Returns 0 or ENOMEM. */
int sim_key_add(struct sim_device *device, struct sim_key *key);
void sim_key_remove(struct sim_device *device, struct sim_key *key);
struct sim_key *sim_key_find(struct sim_device *device, uint32_t value);
/* As sim_key_find(), whatever the tag. */
struct sim_key *sim_key_find_index(struct sim_device *device, uint32_t value);

/* Checks key, PD, rights (0 for a local read) and bounds, then fills @span. */
bool sim_key_resolve(const struct sim_pd *pd, uint32_t value, uint32_t access, uint64_t address,
		     uint64_t length, struct sim_span *span);

/* @address as the trace shows it: counted from the key's start, or 0 if there is no such key. */
uint64_t sim_key_relative(struct sim_device *device, uint32_t value, uint64_t address);

#endif
