/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * All that one endpoint shows another: addresses, keys, packets and the shared segment.
 * docs/dvlink-protocol.md says how they are used. A change to any of it needs a new WIRE_VERSION.
 */
#ifndef LINK_WIRE_H
#define LINK_WIRE_H

#include <stdalign.h>
#include <stdatomic.h>
#include <sys/uio.h>

#include <dverbs/hw/base.h>
#include <dverbs/link.h>

enum {
	WIRE_MAGIC = 0x6c64, /* "dl" */
	WIRE_VERSION = 3,
	MAX_RAILS = 8,
	ALL_RAILS = (1 << MAX_RAILS) - 1,
	WINDOW = 128, /* packets that may be sent ahead of their credit */
	MIN_PAYLOAD = 256,
	MAX_PAYLOAD = 8192,
	MAX_PREFIX = 360, /* what a body may hold before its payload: a greeting and two words */
	MAX_BODY = MAX_PREFIX + MAX_PAYLOAD,
	STATUS_WORDS = 512,
};

/* What differs between the dv_addresses of one kind. Their key follows from the endpoint's id. */
struct __attribute__((packed)) wire_rail {
	uint8_t gid[16];
	uint32_t qpn : 24;
	uint32_t mtu : 4; /* 0: there is no such rail */
	uint32_t flags : 4;
	dv_le16 lid;
};

struct __attribute__((packed)) wire_address {
	dv_le16 magic;
	uint8_t version;
	uint8_t transports : 5; /* DVL_OVER_* */
	uint8_t last_rail : 3;
	dv_le16 max_eager;
	uint32_t pid : 24; /* its segment is this file of this process */
	uint32_t fd : 24;
	dv_le64 id; /* random. Endpoints that share regions have the same low half */
	dv_le16 network;
	/* As many wire_rails as fit, with the bytes that they have in common stored once. */
	uint32_t rails : 8;
	uint32_t common : 24;  /* one bit for each byte that is the same in all, and not 0 */
	uint32_t varying : 24; /* one for each that differs */
	uint8_t packed[35];    /* the common bytes, then each rail's varying ones */
};
static_assert(sizeof(struct wire_address) == sizeof(struct dvl_address), "an address on the wire");

enum {
	IO_ADDRESS_BITS = 47,
	NO_SLOT = (1 << (64 - IO_ADDRESS_BITS)) - 1,
};

struct wire_key {
	uint8_t version;
	uint8_t flags; /* those of a region */
	uint8_t rails; /* on which it is registered */
	uint8_t reserved;
	dv_le32 owner;	/* the low half of the endpoint's id */
	dv_le64 handle; /* its slot in the segment, above the random address that NICs call @base */
	dv_le64 base;
	dv_le64 len;
	dv_le32 rkey[MAX_RAILS];
};
static_assert(sizeof(struct wire_key) == sizeof(struct dvl_key), "a key on the wire");

static inline uint32_t slot_of(const struct wire_key *key)
{
	return key->handle >> IO_ADDRESS_BITS;
}

/* What to add to an address in the region to get the one that NICs know. */
static inline uint64_t io_offset(const struct wire_key *key)
{
	return key->handle % (UINT64_C(1) << IO_ADDRESS_BITS) - key->base;
}

/* All but the notice are numbered, take a credit, and are handled in order and once. */
enum packet_type {
	PACKET_EAGER,	/* tag, data; with DVL_DELIVERED or DVL_ARRIVED the send's id; payload */
	PACKET_NOTICE,	/* only the header's credit, and perhaps a greeting */
	PACKET_OFFER,	/* tag, data; wire_offer; a wire_key for each part of the message */
	PACKET_HELP,	/* tag: a send's id; wire_help */
	PACKET_FETCH,	/* tag: a receive's id; wire_get, whose handle is the id of a send */
	PACKET_GET,	/* tag: a get's id; wire_get */
	PACKET_DATA,	/* tag: the id of either; its next bytes */
	PACKET_PUT,	/* wire_place; payload */
	PACKET_PULL,	/* tag: a put's id; wire_pull */
	PACKET_PUT_END, /* tag, data: its signal; its length; with DVL_DELIVERED its id */
	PACKET_DONE,	/* tag: a request's id; data: its errno */
	PACKET_PARTING, /* we drop what you send from now on. Fetch our injected offers */
	PACKET_EMPTY,
	PACKET_TYPES,
};

/* A header's first word, from its lowest bit. The flags of operations keep their places. */
enum {
	HEADER_QUEUE = DVL_UNTAGGED | DVL_CONTROL,
	HEADER_SHOWN = HEADER_QUEUE | DVL_DATA, /* the receiver's completion has them */
	HEADER_ANSWER = DVL_DELIVERED | DVL_ARRIVED,
	/* Too many of your messages wait here: send offers. DVL_QUIET, never sent, has this bit. */
	HEADER_SLOW_DOWN = 1 << 3,
	HEADER_TYPE_SHIFT = 8,
	HEADER_INDEX_SHIFT = 12,  /* the receiver's index for the sender */
	NO_INDEX = (1 << 20) - 1, /* the body starts with a wire_greeting instead */
};

/* With 8 bytes of payload it fits an EFA descriptor. */
struct wire_header {
	dv_le32 word;
	dv_le32 data;
	dv_le32 seq;	/* starts at random, so that a stray packet is outside the window */
	dv_le32 credit; /* the next that the sender of this packet expects */
	dv_le64 tag;
};
static_assert(sizeof(struct wire_header) == 24, "a header on the wire");

static inline enum packet_type type_of(const struct wire_header *header)
{
	return (enum packet_type)(header->word % (1 << HEADER_INDEX_SHIFT) >> HEADER_TYPE_SHIFT);
}

enum {
	GREETING_CONFIRMED = 1 << 0, /* you have answered, so the packets come bare */
	GREETING_GOODBYE = 1 << 1,   /* the session is over, and we no longer listen to @echo */
	GREETING_CLOSED = 1 << 2,    /* and so is the endpoint */
	GREETING_FIRST_EFA = 1 << 3, /* 0xefa0, which has no RDMA with later devices */
	GREETING_DROPPED = 1 << 4,   /* with a goodbye: we have thrown away messages of @echo */
};

/* Rides on each packet until it is answered. Later it serves as the probe, and as the goodbye. */
struct wire_greeting {
	struct wire_address from;
	dv_le64 to;
	dv_le32 index;	   /* what to put in your headers */
	dv_le32 session;   /* an endpoint counts them from 1 */
	dv_le32 echo;	   /* the session of yours that we listen to, or 0 */
	dv_le32 first;	   /* the oldest packet that has no credit yet */
	dv_le32 delivered; /* your NICs have acknowledged all packets before this one */
	dv_le16 max_payload;
	uint8_t flags;
	uint8_t caps;	 /* DV_CAN_READ, DV_CAN_WRITE */
	uint8_t working; /* our rails that are up */
	uint8_t opened;	 /* those on which we know you, as EFA needs for your reads and writes */
	uint8_t reserved[6];
	struct wire_key status; /* of STATUS_WORDS counters, which you may read */
	struct wire_rail rails[MAX_RAILS];
};
static_assert(sizeof(struct wire_greeting) == MAX_PREFIX - 16, "a greeting on the wire");

enum {
	OFFER_LOCAL = 1 << 0,	/* the receiver may read the sender's process */
	OFFER_LASTING = 1 << 1, /* a key outlives the send, so a read of it proves nothing */
	MAX_PARTS = 64,
};

struct wire_offer {
	dv_le64 id;
	dv_le64 len;
	dv_le64 status; /* what the sender's counter holds while the offer stands */
	dv_le32 status_index;
	dv_le32 flags;
};

/* Asks a local sender to write a part of its message itself. */
struct wire_help {
	dv_le64 offset, len;
	dv_le64 addr;
	dv_le64 serial; /* not 0. The help word of the asker's lane holds it while help is wanted */
};

struct wire_place {
	dv_le64 handle, addr;
};

struct wire_get {
	struct wire_place place;
	dv_le64 len;
};

/* Asks the target of a put to read the bytes, for NICs that cannot write. */
struct wire_pull {
	struct wire_place to;
	struct wire_key from; /* of just those bytes */
};

/*
 * A shared segment is a file that belongs to one receiver: a struct segment, and then a lane for
 * each sender. Its alignments are constants of the format, whatever the cache line and page are.
 */
enum {
	SEGMENT_ALIGN = 128,
	MAPPING_ALIGN = 65536,
	MAX_LANES = 65536,
	LANE_SLOTS = 2 * WINDOW,
	LANE_BYTES = 128 * 1024,
	SLOT_BODY = 96,
	BODY_ALIGN = 64,
	COPY_SLOTS = 256,
	COPY_RANGES = 64,
};

struct lane_slot {
	_Atomic uint32_t stamp; /* written last: how many slots were filled, with this one */
	_Atomic uint32_t len;
	struct wire_header header;
	uint8_t body[SLOT_BODY]; /* a longer one is next in the lane's bytes, never wrapped */
};

struct lane {
	/* The receiver writes these. */
	alignas(SEGMENT_ALIGN) _Atomic uint32_t taken_slots;
	_Atomic uint32_t taken_bytes;
	_Atomic uint32_t stalled; /* set by the sender, which then gets a notice of room */
	alignas(SEGMENT_ALIGN) _Atomic uint32_t polled; /* else the sender must ring the bell */
	_Atomic uint32_t refused;			/* the receiver has ended the session */
	/* The sender writes these. */
	alignas(SEGMENT_ALIGN) _Atomic uint32_t left; /* its goodbye, as flags of a greeting */
	dv_le32 session, echo, credit;		      /* the rest of that goodbye */
	_Atomic uint64_t withdrawn[2]; /* its offers are void: ordinary ones, injected ones */
	_Atomic uint64_t help;
	_Atomic uint64_t
		helped; /* but this the receiver, with the serial of the help that it gave */
	alignas(SEGMENT_ALIGN) struct lane_slot slots[LANE_SLOTS];
	uint8_t bytes[LANE_BYTES];
};

struct segment_header {
	dv_le16 magic;
	dv_le16 version;
	int32_t wake_fd; /* a pipe, or -1 if the receiver never sleeps */
	dv_le64 size;	 /* of the struct segment */
	dv_le64 id;
	dv_le64 guard; /* where the owner has its guard word */
};

/* A region that local peers may copy to or from. */
struct shared_region {
	_Atomic uint64_t handle; /* 0 once it is deregistered */
	dv_le64 base, len, flags;
};

/* The fields of a word in @copiers, from its lowest bit. */
enum {
	COPIER_THREAD_BITS = 22,
	COPIER_LANE_BITS = 16,
	COPIER_SERIAL_SHIFT = COPIER_THREAD_BITS + COPIER_LANE_BITS,
};

struct segment {
	struct segment_header header;
	_Atomic uint32_t lanes_used; /* no lane from this one on was ever claimed */
	_Atomic uint32_t closed;
	alignas(SEGMENT_ALIGN) _Atomic uint32_t sleeping;
	_Atomic uint64_t bell; /* bit N: a word of @rung whose number is N modulo 64 has news */
	alignas(SEGMENT_ALIGN) _Atomic uint64_t rung[MAX_LANES / 64];
	alignas(SEGMENT_ALIGN) uint64_t guard;
	/* Copies between processes that are under way, and their ranges. shm/copy.c says why. */
	alignas(SEGMENT_ALIGN) _Atomic uint64_t copiers[COPY_SLOTS];
	struct iovec ranges[COPY_SLOTS][COPY_RANGES];
	_Atomic uint64_t senders[MAX_LANES]; /* ids; 0 is free */
	struct shared_region regions[NO_SLOT];
};
static_assert(sizeof(struct lane_slot) == 128, "up to 32 bytes, a message is one line on any host");
static_assert(sizeof(struct lane) == 164224, "a lane in a segment");
static_assert(offsetof(struct segment, regions) == 797056, "the start of a segment");

/* Where a lane lies in the file. */
static inline uint64_t lane_offset(uint32_t lane)
{
	return ((sizeof(struct segment) + MAPPING_ALIGN - 1) & -MAPPING_ALIGN) +
	       lane * ((sizeof(struct lane) + MAPPING_ALIGN - 1) & -MAPPING_ALIGN);
}

#endif
