/* SPDX-License-Identifier: BSD-2-Clause */
/* The provider's limits, and the objects that all its parts use: fabric, domain and region. */
#ifndef LIB_LIBFABRIC_PROVIDER_H
#define LIB_LIBFABRIC_PROVIDER_H

#include <pthread.h>
#include <stdatomic.h>

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>

#include <common/error.h>
#include <common/list.h>
#include <dverbs/link.h>

/* Of the provider, and of its one fabric and domain. */
#define PROVIDER_NAME "dvlink"

enum {
	INJECT_SIZE = 8192,
	IOV_LIMIT = 16,
	RMA_IOV_LIMIT = 4,
	QUEUE_SIZE = 16384,
	/* Unmatched sends to one peer. MPI posts any number, and retries for ever. */
	MAX_PENDING = 1 << 20,
	MAX_REGIONS = 1 << 20,
	ATOMIC_SIZE = 3968, /* two such operands and a header still go in one packet */
	ERROR_DATA_SIZE = 256,
};

#define MAX_MESSAGE_SIZE ((size_t)PTRDIFF_MAX)

#define MESSAGE_CAPS (FI_MSG | FI_TAGGED)
#define MEMORY_CAPS (FI_RMA | FI_ATOMIC)
#define MEMORY_MODIFIERS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define COMPLETION_LEVELS \
	(FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define TX_OP_FLAGS (FI_COMPLETION | FI_INJECT | COMPLETION_LEVELS)
#define RX_OP_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

/* An fid is the first member of each object, so a pointer to either is one to both. */
struct fabric {
	struct fid_fabric fid;
	atomic_uint users;
};

struct region {
	struct fid_mr fid;
	struct domain *domain;
	uint8_t *start;
	size_t len;
	uint64_t access;
	struct dvl_region *registered; /* NULL if it is empty, or no endpoint is open */
};

struct domain {
	struct fid_domain fid;
	struct fabric *fabric;
	unsigned int users;
	bool thread_safe;
	pthread_mutex_t lock;  /* with thread_safe: guards the domain and all that is in it */
	struct list sleepers;  /* see wait.c */
	bool has_news;	       /* a CQ or counter has changed since they were last woken */
	struct list endpoints; /* those that are open in dvlink, where they share all regions */

	struct region **regions; /* by key_index() */
	size_t region_slots, first_free_slot;
	uint64_t key_serial;
};

/* provider.c */

/* As refuse(), and the text also goes to libfabric's log. */
#define reject(code, ...) (leave_error(code, __VA_ARGS__), log_error(__func__, __LINE__), (code))
/* For the failure of a call to dvlink. */
#define reject_as_link(code) reject(code, "%s", dvl_last_error())
#define reject_memory() reject(-FI_ENOMEM, "out of memory")
#define reject_flags(flags, known) \
	reject(-FI_EBADFLAGS, "the flags %#llx are not supported here", (flags) & ~(known) & ~0ULL)

__attribute__((cold)) void log_error(const char *function, int line);
COLD_PRINTF(1) void log_info(const char *format, ...);

/* libfabric calls most slots of a table unchecked, so those that we lack hold this. */
ssize_t not_supported(void);
#define UNSUPPORTED ((void *)not_supported)

#define FID_OPS(close_function, bind_function, control_function)                                   \
	{                                                                                          \
		.size = sizeof(struct fi_ops), .close = (close_function), .bind = (bind_function), \
		.control = (control_function), .ops_open = UNSUPPORTED                             \
	}

/* Opens a dvlink endpoint with @attr and the user's settings. */
int open_link(struct dvl_endpoint **link, struct dvl_attr attr);
/* Makes the array at @array_address hold @wanted items or more. New ones are zero. */
bool grow_array(void *array_address, size_t *capacity, size_t wanted, size_t item_size);

/* info.c */

int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **info);
/* Whether an endpoint or domain can be what is asked. If not, they leave a text. */
bool info_fits_domain(const struct fi_domain_attr *asked);
bool info_fits_endpoint(const struct fi_info *info);
/* Fills in what a program means by leaving capabilities or their modifiers out. */
uint64_t implied_caps(uint64_t caps);
bool is_our_fabric(const struct fid_fabric *fabric);

/* domain.c */

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
		void *context);
bool is_our_domain(const struct fid_domain *domain);
/* Counts an object that is opened or closed in the domain. */
void domain_count_user(struct domain *domain, int change);
/* Ends that count, unless something is still bound to the object: then it is -FI_EBUSY. */
int domain_release(struct domain *domain, const size_t *bound_count, const char *what);
void wake_sleepers(struct domain *domain);

static inline void domain_lock(struct domain *domain)
{
	if (domain->thread_safe)
		pthread_mutex_lock(&domain->lock);
}

/* Any call may have made work that no file announces, so it wakes the threads that sleep. */
static inline void domain_unlock(struct domain *domain)
{
	if (!list_empty(&domain->sleepers))
		wake_sleepers(domain);
	if (domain->thread_safe)
		pthread_mutex_unlock(&domain->lock);
}

/* mr.c */

extern struct fi_ops_mr mr_ops;

/* A key is a serial number above the region's index, so none is given out twice. */
static inline size_t key_index(uint64_t key)
{
	return key % MAX_REGIONS;
}

struct region *region_find(const struct domain *domain, uint64_t key);
bool region_holds(const struct region *region, uint64_t address, size_t len);
/* Registers all regions through a domain's first endpoint, or forgets that as its last closes. */
int regions_register(struct domain *domain, struct dvl_endpoint *link);
void regions_forget(struct domain *domain);

/* A program's list of buffers, in dvlink's terms. */
struct buffers {
	size_t count, len;
	struct dvl_local at[IOV_LIMIT];
};

int buffers_from_iov(struct buffers *buffers, const struct domain *domain, const struct iovec *iov,
		     void *const *descriptors, size_t count, bool written);
/* Copies all their bytes to @to. */
void buffers_gather(const struct buffers *buffers, uint8_t *to);

/* eq.c */

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **out, void *context);
bool is_our_eq(const struct fid *fid);
/* Returns -FI_EAGAIN if it has an event. */
int eq_try_wait(struct fid *eq);

#endif
