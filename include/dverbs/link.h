/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * dvlink: messages, puts and gets over shared memory, EFA and mlx5. Link with -ldvlink.
 *
 * Errors    Calls return 0 or a negative errno. dvl_last_error() then names the cause, except for
 *           -EAGAIN, -ENOMSG and -ETIMEDOUT, which are ordinary. A failed call starts nothing.
 * Ends      Once a send, put or get has completed, with any status, none of its bytes is read or
 *           written any more. The one exception is a put that ends with -ETIMEDOUT.
 * Progress  Work advances only inside calls, chiefly dvl_poll() and dvl_wait(), and both ends must
 *           make them. No call runs a callback.
 * Threads   One thread at a time uses an endpoint. A child of fork() opens its own.
 * Growth    A struct with a size field may grow at its end. The others gain a field only together
 *           with a flag that announces it. Unknown flags are refused.
 */
#ifndef DVERBS_LINK_H
#define DVERBS_LINK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct dvl_endpoint;
struct dvl_message;
struct dvl_region;

/* Peers are numbered from 0 in the order of their insertion. No number is given out twice. */
typedef uint32_t dvl_peer;
#define DVL_ANY_PEER UINT32_C(0xffffffff)
#define DVL_UNKNOWN_PEER UINT32_C(0xfffffffe) /* a sender that was not inserted at the time */

/* Plain values, the same on every host. Hand them to peers by any means. */
struct dvl_address {
	uint8_t bytes[64];
};

struct dvl_key {
	uint8_t bytes[64];
};

/* Flags of an endpoint. */
enum {
	DVL_NO_SHM = 1 << 0,
	DVL_NO_NIC = 1 << 1,
	DVL_NO_CACHE = 1 << 2,		/* cache_regions counts as 0 */
	DVL_NO_WAIT = 1 << 3,		/* it will only poll, and needs no files to sleep on */
	DVL_SHARED_INITIATORS = 1 << 4, /* mlx5: spread peers over the pool; none has its own */
	DVL_SET_SERVICE_LEVEL = 1 << 5, /* attr->service_level counts, even if it is 0 */
	DVL_SET_TRAFFIC_CLASS = 1 << 6, /* the same for attr->traffic_class */
};

/* Zero is the default of every field but @size. */
struct dvl_attr {
	uint32_t size; /* sizeof(struct dvl_attr) */
	uint32_t flags;
	const char *nics;	   /* up to 8, as "efa_0,efa_1"; those nearest to this CPU */
	uint64_t unexpected_bytes; /* held for later receives before senders are slowed; 64 MiB */
	uint32_t max_inline;	   /* lowers the longest message that travels in a descriptor */
	uint32_t max_eager;	   /* lowers the longest that is sent before its receive is known */
	uint32_t max_pending;	   /* for each peer: puts, gets, and sends that wait; 16,384 */
	uint32_t send_depth;	   /* requests on all NICs together; 256 */
	uint32_t recv_depth;	   /* packet buffers on each NIC; 256 */
	uint32_t max_initiators;   /* mlx5: on each NIC; 8, and more while dead peers hold some */
	uint32_t cache_regions;	   /* registrations to keep, see dvl_invalidate(); none */
	uint32_t probe_ms;	   /* how often peers that we wait for are checked; 1,000 */
	uint32_t linger_ms;	   /* the longest that dvl_close() waits; while the peer lives */
	uint32_t timeout_ms;	   /* at least how long a silent peer or NIC is tried; 8,000 */
	/*
	 * An open endpoint of this process. The new one uses its NICs, and every region of either
	 * serves both, with one key, until it is deregistered or the last of them closes.
	 */
	struct dvl_endpoint *share_with;
	/* What is not set below comes from the environment, or is chosen. */
	const char *near_pci;  /* prefer the NICs nearest to this device, as "0000:53:00.0" */
	const char *gid;       /* the source GID: its index, or its address */
	uint16_t pkey;	       /* the InfiniBand partition */
	uint8_t port;	       /* counted from 1 */
	uint8_t service_level; /* counts if it is not 0, or with DVL_SET_SERVICE_LEVEL */
	uint8_t traffic_class; /* counts if it is not 0, or with DVL_SET_TRAFFIC_CLASS */
	uint8_t reserved[3];
};

/* Flags of an operation. */
enum {
	DVL_UNTAGGED = 1 << 0,	/* send, receive, probe: a queue of their own, without tags */
	DVL_DATA = 1 << 1,	/* send, signal: options->data goes along */
	DVL_DELIVERED = 1 << 2, /* send, put: complete once the target's buffer has the bytes */
	DVL_QUIET = 1 << 3,	/* send, put, get: report a completion only for a failure */
	DVL_INJECT = 1 << 4,	/* send: the buffer is free when the call returns */
	DVL_SIGNAL = 1 << 5,	/* put: the target gets a completion after the data */
	DVL_ARRIVED = 1 << 6,	/* send: complete once the peer has matched or buffered it */
	DVL_CONTROL = 1 << 7,	/* send, receive, probe: a second queue with tags, for libraries */
	DVL_AT_ONCE = 1 << 8,	/* send: -EAGAIN if it could leave only in a later call */
};

/* What most operations do without. NULL stands for all zeroes. */
struct dvl_options {
	uint32_t flags;
	uint32_t data;
	uint64_t ignore;	   /* receive, probe: tag bits that need not match */
	uint64_t signal;	   /* with DVL_SIGNAL: the tag of the target's completion */
	struct dvl_region *region; /* send, receive: holds the buffer; needed for device memory */
};

enum dvl_kind {
	DVL_SENT = 0,
	DVL_RECEIVED = 1,
	DVL_PUT = 2,
	DVL_GOT = 3,
	DVL_SIGNALED = 4, /* a peer's put with DVL_SIGNAL is in place; there is no context */
};

/*
 * A status is 0 or:
 *   -EMSGSIZE    the message was longer than the buffer, which holds its start
 *   -ECANCELED   by dvl_cancel() or dvl_remove()
 *   -ECONNRESET  the peer closed, died, removed us or cannot be reached
 *   -EPROTO      the peer sent something malformed, and is given up
 *   -ETIMEDOUT   a put lost its rail; any part of it may have landed, or may still land
 *   -EACCES      the target refused the key or the range
 *   -EFAULT, -ENOMEM, -EOPNOTSUPP   a buffer could not be reached by any means
 *
 * Whatever the status, @context, @kind and @peer are set. So are DVL_UNTAGGED and DVL_CONTROL in
 * the @flags of a receive, and of a send that failed.
 */
struct dvl_completion {
	void *context;
	uint64_t tag;
	uint64_t len;	   /* the bytes moved, if the status is 0 or -EMSGSIZE */
	uint64_t sent_len; /* receive, probe: the length of the whole message */
	dvl_peer peer;
	uint32_t data;
	int32_t status;
	uint16_t kind;	 /* enum dvl_kind */
	uint16_t flags;	 /* receive, probe, signal: DVL_UNTAGGED and DVL_DATA as they were sent */
	uint64_t sender; /* for dvl_get_sender() */
	uint64_t reserved;
};

/* Flags of a region. Without the first two, no peer can reach it. */
enum {
	DVL_ALLOW_PUT = 1 << 0,
	DVL_ALLOW_GET = 1 << 1,	    /* also lets the receiver of a long message read it in place */
	DVL_READ_ONLY = 1 << 2,	    /* nothing will be received into it */
	DVL_DEVICE_MEMORY = 1 << 3, /* only NICs may touch it, as with dvl_register_dmabuf() */
};

struct dvl_local {
	void *addr;
	size_t len;
	struct dvl_region *region; /* may be NULL for host memory */
};

struct dvl_remote {
	uint64_t addr; /* as the target sees it */
	uint64_t len;
	const struct dvl_key *key;
};

/* The two lists are equally long in bytes, and may be cut anywhere. The call copies them. */
struct dvl_transfer {
	const struct dvl_local *local;
	size_t local_count;
	const struct dvl_remote *remote;
	size_t remote_count;
};

enum {
	DVL_OVER_SHM = 1 << 0,
	DVL_OVER_EFA = 1 << 1,
	DVL_OVER_MLX5 = 1 << 2,
};

struct dvl_info {
	uint32_t size; /* set it to sizeof(struct dvl_info) */
	/* Of the peer, or with DVL_ANY_PEER of the endpoint. */
	uint32_t transports; /* DVL_OVER_*; of a peer, the one that carries its messages */
	uint32_t rails;	     /* NICs that work; of a peer, all are known once it has answered */
	uint32_t max_inline;
	uint32_t max_eager;
	int32_t status; /* why the peer was given up, or 0 */
	/* Always of the endpoint. */
	uint32_t initiators;
	uint32_t cache_regions;	   /* how many it may keep: also 0 if it cannot notice unmapping */
	uint64_t unexpected_bytes; /* held now */
	uint64_t copied_bytes;	   /* of rendezvous, puts and gets: sent in packets */
	uint64_t direct_bytes;	   /* the same: moved from buffer to buffer at our request */
	uint64_t registrations;
	uint64_t resent_packets;
	uint64_t rejected_packets;
};

/**
 * dvl_open() - Create an endpoint. @attr may be NULL.
 *
 * On a host without a NIC it has shared memory alone, unless @attr names NICs or forbids that.
 *
 * Return: 0, -EINVAL, -ENODEV, -E2BIG if @attr sets a field that this library lacks, or what the
 * system refused.
 */
int dvl_open(struct dvl_endpoint **endpoint, const struct dvl_attr *attr);

/**
 * dvl_close() - Tell the peers, and free the endpoint with its regions and claimed messages.
 *
 * It waits until injected messages, and quiet eager ones, have reached each peer that lives. Other
 * operations end without a completion. NULL is ignored.
 */
void dvl_close(struct dvl_endpoint *endpoint);

/**
 * dvl_get_address() - Give what a peer needs for dvl_insert(). No two endpoints have the same.
 */
void dvl_get_address(const struct dvl_endpoint *endpoint, struct dvl_address *address);

/**
 * dvl_insert() - Give @address a number, or find the one it has. Nothing is sent until first use.
 *
 * Return: 0, -EPROTO for another version, -EHOSTUNREACH with no transport in common, or -ENOMEM.
 */
int dvl_insert(struct dvl_endpoint *endpoint, const struct dvl_address *address, dvl_peer *peer);

/**
 * dvl_remove() - Part from @peer, and drop its unreceived messages.
 *
 * Its operations complete with -ECANCELED, but for those that are too far along: they end as they
 * would have. What dvl_close() would wait for goes on in later calls. Inserting its address again
 * starts afresh.
 *
 * Return: 0, or -EINVAL for no such peer.
 */
int dvl_remove(struct dvl_endpoint *endpoint, dvl_peer peer);

/**
 * dvl_forget() - Give up the number of @peer, but go on as with a sender that was never inserted.
 *
 * The peer notices nothing, and no message is dropped. Receives that name it end with -ECANCELED,
 * except those with DVL_CONTROL. All else goes on. Its memory is freed once it has closed or died.
 *
 * Return: 0, or -EINVAL for no such peer.
 */
int dvl_forget(struct dvl_endpoint *endpoint, dvl_peer peer);

/**
 * dvl_get_sender() - Give the address of the sender of a message, a probe's find or a signal.
 *
 * That tells who DVL_UNKNOWN_PEER is. Ask before the next call that makes progress: after it, a
 * sender that has left may be forgotten.
 *
 * Return: 0, or -ENOENT.
 */
int dvl_get_sender(struct dvl_endpoint *endpoint, const struct dvl_completion *completion,
		   struct dvl_address *address);

/**
 * dvl_query() - Tell limits and counters. It counts as a use of @peer, which fixes its limits.
 *
 * Return: 0 or -EINVAL.
 */
int dvl_query(struct dvl_endpoint *endpoint, dvl_peer peer, struct dvl_info *info);

/**
 * dvl_send() - Send a message. Those to one peer are matched in the order of these calls.
 *
 * The completion, which carries @context, says that @buf may be reused. With status 0 the message
 * is in the peer's memory, and can be received whatever becomes of this process. One that failed
 * may be received too, but never with other bytes than were sent.
 *
 * A send that finds no credit or room leaves in a later dvl_poll(). A caller who may make none,
 * since it wants no completion, should set DVL_AT_ONCE, and after -EAGAIN poll rather than sleep.
 *
 * Return: 0, -EAGAIN with max_pending under way for @peer (poll, then retry), -EINVAL, -ENOMEM, or
 * the status of a peer that was given up. Also -ECONNRESET, once, if @peer has removed us, dropped
 * messages that had completed, and started afresh.
 */
int dvl_send(struct dvl_endpoint *endpoint, dvl_peer peer, const void *buf, size_t len,
	     uint64_t tag, void *context, const struct dvl_options *options);

/**
 * dvl_recv() - Receive the oldest message that matches, from @peer or DVL_ANY_PEER.
 *
 * A message takes the oldest receive that it matches.
 *
 * Return: 0, -EINVAL, -ENOMEM, or the status of a peer that was given up and left no such message.
 */
int dvl_recv(struct dvl_endpoint *endpoint, dvl_peer peer, void *buf, size_t len, uint64_t tag,
	     void *context, const struct dvl_options *options);

/**
 * dvl_sendv() - As dvl_send(), of @count buffers one after another. The call copies the list.
 *
 * Each buffer names its own region, and options->region is ignored.
 */
int dvl_sendv(struct dvl_endpoint *endpoint, dvl_peer peer, const struct dvl_local *buffers,
	      size_t count, uint64_t tag, void *context, const struct dvl_options *options);

/**
 * dvl_recvv() - As dvl_recv(), into a list such as dvl_sendv() takes. It may be cut differently.
 */
int dvl_recvv(struct dvl_endpoint *endpoint, dvl_peer peer, const struct dvl_local *buffers,
	      size_t count, uint64_t tag, void *context, const struct dvl_options *options);

/**
 * dvl_probe() - Describe in @found the message that dvl_recv() would take now.
 *
 * With @claim not NULL, the message is set aside for dvl_recv_claimed().
 *
 * Return: 0, -ENOMSG, or as dvl_recv().
 */
int dvl_probe(struct dvl_endpoint *endpoint, dvl_peer peer, uint64_t tag,
	      struct dvl_completion *found, struct dvl_message **claim,
	      const struct dvl_options *options);

/**
 * dvl_recv_claimed() - Receive a claimed message, which ends @message. A @len of 0 discards it.
 *
 * Return: 0, -EINVAL or -ENOMEM.
 */
int dvl_recv_claimed(struct dvl_endpoint *endpoint, struct dvl_message *message, void *buf,
		     size_t len, void *context, const struct dvl_options *options);

/**
 * dvl_recvv_claimed() - As dvl_recv_claimed(), into a list of buffers.
 */
int dvl_recvv_claimed(struct dvl_endpoint *endpoint, struct dvl_message *message,
		      const struct dvl_local *buffers, size_t count, void *context,
		      const struct dvl_options *options);

/**
 * dvl_cancel() - End one unmatched receive, or one send that has not left, that has @context.
 *
 * Return: 0, and it completes with -ECANCELED; or -ENOENT if it is too late.
 */
int dvl_cancel(struct dvl_endpoint *endpoint, void *context);

/**
 * dvl_register() - Register memory with the NICs of the endpoint.
 *
 * Return: 0, -EINVAL, or what the system refused.
 */
int dvl_register(struct dvl_endpoint *endpoint, void *addr, size_t len, uint32_t flags,
		 struct dvl_region **region);

/**
 * dvl_register_dmabuf() - Register device memory, which only NICs will touch.
 *
 * Operations call the byte at @offset of @fd by the address @addr, which need not be mapped and
 * has the same offset in its page. @fd may be closed afterwards. Sends from it need DVL_ALLOW_GET.
 *
 * Return: as dvl_register(), or -EOPNOTSUPP without a NIC that can read.
 */
int dvl_register_dmabuf(struct dvl_endpoint *endpoint, int fd, uint64_t offset, void *addr,
			size_t len, uint32_t flags, struct dvl_region **region);

/**
 * dvl_deregister() - Free @region. Its key opens nothing from now on.
 *
 * Return: 0, -EBUSY while an operation of ours uses it, or -EINVAL for a region of another
 * endpoint.
 */
int dvl_deregister(struct dvl_endpoint *endpoint, struct dvl_region *region);

/**
 * dvl_get_key() - Give what a peer needs to get from @region, or put to it.
 */
void dvl_get_key(const struct dvl_region *region, struct dvl_key *key);

/**
 * dvl_invalidate() - Make the cache forget a range.
 *
 * Only programs that set cache_regions need this, after madvise() with MADV_GUARD_INSTALL: the
 * kernel reports that to nobody.
 */
void dvl_invalidate(struct dvl_endpoint *endpoint, const void *addr, size_t len);

/**
 * dvl_put() - Write to a peer's memory, and complete once for the whole transfer.
 *
 * Puts and gets are not ordered with one another or with messages. A signal follows all the data of
 * its own put, and is not given if any of that fails. The first over a NIC waits until the peer has
 * polled; after that the target need not. But a signal, or a failure over a NIC, counts among the
 * 128 packets that a peer may be behind.
 *
 * Return: as dvl_send(), or -EACCES for a range that its key does not open.
 */
int dvl_put(struct dvl_endpoint *endpoint, dvl_peer peer, const struct dvl_transfer *transfer,
	    void *context, const struct dvl_options *options);

/**
 * dvl_get() - Read a peer's memory, and complete once for the whole transfer.
 *
 * Return: as dvl_put().
 */
int dvl_get(struct dvl_endpoint *endpoint, dvl_peer peer, const struct dvl_transfer *transfer,
	    void *context, const struct dvl_options *options);

/**
 * dvl_poll() - Make progress, and move up to @max completions to @done. With 0 it only progresses.
 *
 * Return: their number.
 */
int dvl_poll(struct dvl_endpoint *endpoint, struct dvl_completion *done, int max);

/**
 * dvl_flush() - Make progress until every send, put and get for @peer has ended.
 *
 * That includes injected and quiet ones, and a long message ends only once it is received.
 * DVL_ANY_PEER stands for all peers. Completions stay for dvl_poll(). A negative @timeout_ms never
 * ends, and 0 makes progress once.
 *
 * Return: 0; the status of a peer that, since the last flush, was given up with some of them under
 * way or has dropped some; -ETIMEDOUT; or -EINVAL for no such peer.
 */
int dvl_flush(struct dvl_endpoint *endpoint, dvl_peer peer, int timeout_ms);

/**
 * dvl_wait() - Make progress, sleeping between, until there is something to poll or to probe.
 *
 * Return: 0, -ETIMEDOUT (never with a negative @timeout_ms), -EINTR, or -EINVAL with DVL_NO_WAIT.
 */
int dvl_wait(struct dvl_endpoint *endpoint, int timeout_ms);

/**
 * dvl_arm() - Prepare to sleep in poll() or epoll. Make it the last call before each sleep.
 *
 * Return: a file descriptor, always the same, that is readable once dvl_poll() may have work;
 * -EAGAIN if it has some now; or -EINVAL with DVL_NO_WAIT.
 */
int dvl_arm(struct dvl_endpoint *endpoint);

/* An RDMA device of this host, and what dvl_open() makes of it. */
struct dvl_nic {
	char name[64];
	char why[240];	   /* a clause on why it is taken, or passed over */
	int32_t rail;	   /* its place among the endpoint's NICs, or -1 */
	int32_t numa_node; /* or -1 */
	/* The rest holds if it is taken. */
	char gid[48]; /* as dvl_attr takes it */
	uint32_t gbps;
	uint16_t pkey;
	uint8_t port, gid_index, service_level, traffic_class;
	uint8_t reserved[14];
};

/**
 * dvl_list_nics() - Tell which NICs dvl_open() would take now with @attr, which may be NULL.
 *
 * It fills up to @room entries of @nics, in the order of their names.
 *
 * Return: the number of RDMA devices, or the error of dvl_open() for a setting it cannot follow.
 */
int dvl_list_nics(const struct dvl_attr *attr, struct dvl_nic *nics, size_t room);

/**
 * dvl_last_error() - Say why this thread's latest call failed, or it gave up a peer or a rail.
 *
 * Return: text that holds until the thread's next call; never NULL.
 */
const char *dvl_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
