/* SPDX-License-Identifier: BSD-2-Clause */
/* The values that the direct API takes and returns. Include <dverbs/direct.h>. */
#ifndef DVERBS_DIRECT_TYPES_H
#define DVERBS_DIRECT_TYPES_H

#include <infiniband/verbs.h>

#include <dverbs/hw/base.h>

enum dv_nic {
	DV_NIC_ANY = 0,
	DV_NIC_EFA = 1,
	DV_NIC_MLX5 = 2,
};

/* Registered local memory. With DV_INLINE, any memory that the CPU can read; lkey is ignored. */
struct dv_buf {
	uint64_t addr;
	uint32_t len;
	uint32_t lkey;
};

/* The far end of a read, write or atomic. It is as long as the local buffer. */
struct dv_remote {
	uint64_t addr;
	uint32_t rkey;
};

/* A page of a list: where it is here, and where it goes at the peer. */
struct dv_page {
	uint64_t local;
	uint64_t remote;
};

/* Pages of one length, within one local and one remote region. */
struct dv_page_list {
	const struct dv_page *pages;
	uint32_t count;
	uint32_t len;
	uint32_t lkey;
	uint32_t rkey;
};

/* Flags of a request. */
enum {
	DV_INLINE = 1 << 0,	/* copy the bytes into the descriptor; the buffer is free at once */
	DV_UNSIGNALED = 1 << 1, /* report a completion only if the request fails */
	DV_FENCE = 1 << 2,	/* start after earlier reads and atomics; needs DV_CAN_ORDER */
};

enum dv_completion_kind {
	DV_SENT = 0,	 /* any request of a send queue */
	DV_RECEIVED = 1, /* a message, now in the receive's buffer */
	DV_WRITTEN = 2,	 /* a peer's write with immediate; the receive's buffer is untouched */
};

/* Flags of a completion. */
enum {
	DV_HAS_IMM = 1 << 0,
	DV_NO_RECEIVE = 1 << 1, /* an unsolicited EFA write: it took no receive, and id is 0 */
};

struct dv_completion {
	uint64_t id;
	uint32_t qpn;	/* the local QP */
	uint8_t kind;	/* enum dv_completion_kind */
	uint8_t flags;	/* DV_HAS_IMM, DV_NO_RECEIVE */
	uint8_t status; /* enum ibv_wc_status; 0 is success */
	uint8_t vendor; /* the NIC's own code, for dv_explain() */
	/* The rest is set only for a receive that succeeded. */
	uint32_t len;
	uint32_t imm;	  /* host order, with DV_HAS_IMM */
	uint32_t src_qpn; /* UD and SRD */
	uint32_t src;	  /* mlx5 UD: the sender's LID. EFA: our AH number for it, or 0xffff */
};

enum {
	DV_CAN_WRITE = 1 << 0,
	DV_CAN_READ = 1 << 1,
	DV_CAN_ATOMIC = 1 << 2,
	DV_CAN_ORDER = 1 << 3,	     /* requests complete, and take a peer's receives, in order */
	DV_CAN_BLUEFLAME = 1 << 4,   /* of a queue: its register is known to be private */
	DV_CAN_UNSOLICITED = 1 << 5, /* DV_CREATE_UNSOLICITED */
};

/* Limits are the lesser of what the device reports and what its descriptors hold. */
struct dv_limits {
	uint32_t nic;  /* enum dv_nic */
	uint32_t caps; /* DV_CAN_* */
	uint32_t max_send;
	uint32_t max_rdma;
	uint32_t max_inline_send;
	uint32_t max_inline_write;
	uint32_t max_recv; /* a longer receive buffer is accepted, and used this far */
	uint32_t send_depth;
	uint32_t recv_depth;
	uint32_t recv_prefix; /* bytes before each message in its buffer, counted in its len */
	uint32_t reserved[6];
};

enum dv_transport {
	DV_RELIABLE = 0,  /* to any number of peers: SRD on EFA, DC on mlx5 */
	DV_CONNECTED = 1, /* reliable, to one peer: SRD on EFA, RC on mlx5 */
	DV_DATAGRAM = 2,  /* UD: sends only, which may be lost */
};

enum {
	DV_ADDRESS_NEEDS_GRH = 1 << 0, /* a virtual function gets only packets that carry one */
};

/* What a peer needs to reach a set of queues. Send it as it is: both ends are little-endian. */
struct dv_address {
	uint8_t version;
	uint8_t nic;	   /* enum dv_nic */
	uint8_t transport; /* enum dv_transport */
	uint8_t mtu;	   /* enum ibv_mtu */
	dv_le16 lid;
	uint8_t max_reads; /* reads and atomics that it serves at once */
	uint8_t flags;	   /* DV_ADDRESS_* */
	dv_le32 qpn;
	dv_le32 key;
	uint8_t gid[16];
};
static_assert(sizeof(struct dv_address) == 32, "an address on the wire");

/* Flags of dv_queues_create(). */
enum {
	DV_CREATE_CHANNEL = 1 << 0,	 /* a completion channel, for dv_cq_wait() */
	DV_CREATE_BLUEFLAME = 1 << 1,	 /* mlx5: fail if no register of its own is left */
	DV_CREATE_INLINE_WRITE = 1 << 2, /* max_inline must cover writes too */
	/*
	 * With DV_CAN_UNSOLICITED, and at both ends: a write with immediate takes no receive.
	 * Nothing then holds writers back, so recv_depth must cover all that may be unpolled at
	 * once.
	 */
	DV_CREATE_UNSOLICITED = 1 << 3,
	/* The attribute of that name counts, even if it is 0. */
	DV_CREATE_GID_INDEX = 1 << 4,
	DV_CREATE_SERVICE_LEVEL = 1 << 5,
	DV_CREATE_TRAFFIC_CLASS = 1 << 6,
};

struct dv_cq;

/*
 * Zero is a sound default for all but the depths. A port, GID, P_Key, service level or traffic
 * class that is not set comes from the environment, as DVERBS_GID, or else is chosen.
 */
struct dv_queues_attr {
	uint32_t transport;  /* enum dv_transport */
	uint32_t flags;	     /* DV_CREATE_* */
	uint32_t send_depth; /* at least this many requests fit; 0 leaves the queue out */
	uint32_t recv_depth;
	uint32_t max_inline;
	uint32_t cq_extra;	  /* CQ entries to add for queues that will share it */
	struct dv_cq *shared_cq;  /* complete to this, and create no CQ */
	const union ibv_gid *gid; /* the source; on RoCE, a routable one is chosen */
	uint32_t key;		  /* the Q_Key or DC key that peers must present */
	uint8_t port;		  /* counted from 1; the first that is active is chosen */
	uint8_t rnr_tries;	  /* tries, 1 to 7, at a peer with no receive; 0 is for ever */
	uint8_t service_level;
	uint8_t traffic_class;
	uint8_t ack_timeout; /* mlx5: each of 8 tries waits 4.096 us << this; 0 is 18, about 1 s */
	uint8_t gid_index;   /* with DV_CREATE_GID_INDEX */
	uint16_t pkey;	     /* the InfiniBand partition; one with full membership */
	uint8_t reserved[28];
};

#endif
