/* SPDX-License-Identifier: BSD-2-Clause */
/* All that one endpoint shows another. A change to any of it needs a new WIRE_VERSION. */
#ifndef LINK_WIRE_H
#define LINK_WIRE_H

#include <stdalign.h>
#include <stdatomic.h>

#include <dverbs/direct_types.h>
#include <dverbs/link.h>

enum {
	WIRE_MAGIC = 0x6c64, /* "dl" */
	WIRE_VERSION = 1,
	MAX_RAILS = 8,
	MAX_PEERS = 1 << 24,
	WINDOW = 128, /* packets that may be sent ahead of their credit */
	MAX_PAYLOAD = 8192,
	MAX_PREFIX = 16, /* what a body may hold before its payload */
	MAX_BODY = MAX_PREFIX + MAX_PAYLOAD,
};

/* The start of a dvl_address; the rest is zero. */
struct wire_address {
	dv_le16 magic;
	uint8_t version;
	uint8_t transports; /* DVL_OVER_* */
	dv_le16 max_eager;
	dv_le16 max_payload; /* of a packet on its NICs */
	dv_le64 id;	     /* random: this incarnation */
	dv_le32 pid;	     /* its segment is this file of this process */
	dv_le32 fd;
	struct dv_address first_rail;
};
static_assert(sizeof(struct wire_address) == 56, "an address on the wire");

enum {
	KEY_DEVICE = 1 << 7 /* beside the flags of a region */
};

struct wire_key {
	uint8_t version;
	uint8_t flags;
	uint8_t rails;
	uint8_t reserved;
	dv_le32 owner; /* the low half of the endpoint's id */
	dv_le32 index;
	dv_le32 serial;
	dv_le64 base;
	dv_le64 len;
	dv_le32 rkey[MAX_RAILS];
};
static_assert(sizeof(struct wire_key) == sizeof(struct dvl_key), "a key on the wire");

/* All but the first two are numbered, take a credit, and are handled in order and once. */
enum packet_type {
	PACKET_HELLO,  /* wire_hello */
	PACKET_CREDIT, /* only the header's ack */
	PACKET_EAGER,  /* tag, data; with DVL_DELIVERED the send's id; payload */
	PACKET_OFFER,  /* tag, data; wire_offer */
	PACKET_PULL,   /* tag: the send's id; wire_pull */
	PACKET_DATA,   /* tag: the id of a receive or get; its next bytes */
	PACKET_DONE,   /* tag: a request's id; data: its errno */
	PACKET_PUT,    /* wire_place; payload */
	PACKET_SEAL,   /* ends a put. tag, data: its signal; wire_seal */
	PACKET_GET,    /* tag: the get's id; wire_get */
	PACKET_HELP,   /* tag: the send's id; wire_help */
	PACKET_BYE,    /* may be sent without a credit */
	PACKET_TYPES,
};

/* The low byte of a header's first word: DVL_UNTAGGED, DVL_DATA, DVL_DELIVERED, and these. */
enum {
	HEADER_FLAGS = DVL_UNTAGGED | DVL_DATA | DVL_DELIVERED,
	HEADER_SLOW_DOWN = 1 << 3, /* past the budget for unexpected messages: send offers */
	HEADER_TYPE_SHIFT = 4,
	HEADER_PEER_SHIFT = 8, /* the receiver's index for the sender */
};

/* With 8 bytes of payload it fits an EFA descriptor. */
struct wire_header {
	dv_le32 word;
	dv_le32 seq; /* starts at random, so that a stray packet is outside the window */
	dv_le32 ack; /* the next that the sender of this packet expects */
	dv_le32 data;
	dv_le64 tag;
};
static_assert(sizeof(struct wire_header) == 24, "a header on the wire");

static inline enum packet_type type_of(const struct wire_header *header)
{
	return (enum packet_type)((uint8_t)header->word >> HEADER_TYPE_SHIFT);
}

enum hello_stage {
	HELLO_FIRST,
	HELLO_HEARD,   /* I have yours, and can be read and written on all our rails */
	HELLO_READY,   /* and I know that you have mine. Repeated, it asks if you still live */
	HELLO_REFUSED, /* I do not know that session, or am not whom you want */
};

struct wire_hello {
	struct wire_address from;
	dv_le64 to;
	dv_le32 index;	 /* what to put in your headers */
	dv_le32 session; /* the number to give your first packet */
	dv_le32 echo;	 /* your session, past HELLO_FIRST */
	uint8_t stage;
	uint8_t caps; /* DV_CAN_READ, DV_CAN_WRITE */
	uint8_t rails;
	uint8_t reserved;
	struct dv_address rail[MAX_RAILS];
};
static_assert(sizeof(struct wire_hello) == 336, "a greeting on the wire");

struct wire_offer {
	dv_le64 id;
	dv_le64 id_addr; /* where the sender keeps the id for as long as the offer stands */
	dv_le64 addr;
	dv_le64 len;
	struct wire_key key; /* with no rails if the buffer is not registered */
};

struct wire_pull {
	dv_le64 id;
	dv_le64 len;
};

/* Asks a local sender to write a part of its message itself. */
struct wire_help {
	dv_le64 offset, len;
	dv_le64 addr;
	dv_le64 ticket; /* a multiple of HELP_STATES */
	dv_le64 lane;	/* of the sender's segment: its help word holds the ticket and a state */
};

enum {
	HELP_WANTED = 1,
	HELP_STARTED,
	HELP_DONE,
	HELP_STATES,
};

struct wire_place {
	dv_le32 index;
	dv_le32 serial;
	dv_le64 addr;
};

struct wire_get {
	struct wire_place place;
	dv_le64 len;
};

struct wire_seal {
	dv_le64 id; /* to answer with PACKET_DONE, or 0 */
	dv_le64 len;
	dv_le64 signals;
};

/*
 * A shared segment belongs to one receiver, and has a lane for each sender. Nothing in it is
 * trusted. Its alignment is a constant of the format, whatever the cache line is.
 */
enum {
	SEGMENT_ALIGN = 128,
	SEGMENT_LANES = 512,
	LANE_SLOTS = 2 * WINDOW,
	LANE_BYTES = 128 * 1024,
	SLOT_BODY = 32,
	BODY_ALIGN = 64,
};

struct lane_slot {
	_Atomic uint32_t stamp; /* written last: how many slots were filled, with this one */
	dv_le32 len;
	struct wire_header header;
	uint8_t body[SLOT_BODY]; /* a longer one is next in the lane's bytes, never wrapped */
};

struct lane {
	alignas(SEGMENT_ALIGN) _Atomic uint32_t taken_slots;
	_Atomic uint32_t taken_bytes;
	alignas(SEGMENT_ALIGN) _Atomic uint32_t pid; /* with @fd, the sender's own segment */
	dv_le32 fd;
	_Atomic uint32_t stalled; /* the sender wants waking when there is room */
	_Atomic uint32_t left;
	_Atomic uint32_t refused; /* the receiver has no way to answer */
	_Atomic uint64_t help;
	alignas(SEGMENT_ALIGN) struct lane_slot slots[LANE_SLOTS];
	uint8_t bytes[LANE_BYTES];
};

struct segment_header {
	dv_le16 magic;
	dv_le16 version;
	int32_t wake_fd; /* a pipe, or -1 if the receiver never sleeps */
	dv_le64 size;
	dv_le64 id;
};

struct segment {
	struct segment_header header;
	alignas(SEGMENT_ALIGN) _Atomic uint32_t sleeping;
	_Atomic uint32_t claims;
	alignas(SEGMENT_ALIGN) _Atomic uint64_t senders[SEGMENT_LANES]; /* ids; 0 is free */
	struct lane lanes[SEGMENT_LANES];
};
static_assert(sizeof(struct lane_slot) == 64, "a small message is one line on any host");
static_assert(sizeof(struct lane) == 147712, "a lane in a segment");
static_assert(offsetof(struct segment, lanes) == 4352, "the start of a segment");

#endif
