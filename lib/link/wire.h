/* SPDX-License-Identifier: BSD-2-Clause */
/* All that one endpoint shows another. A change to any of it needs a new WIRE_VERSION. */
#ifndef LINK_WIRE_H
#define LINK_WIRE_H

#include <stdalign.h>
#include <stdatomic.h>

#include <dverbs/hw/base.h>
#include <dverbs/link.h>

enum {
	WIRE_MAGIC = 0x6c64, /* "dl" */
	WIRE_VERSION = 1,
	MAX_RAILS = 8,
	ENTRY_RAILS = 2, /* as many as fit an address. A greeting names the others */
	WINDOW = 128,	 /* packets that may be sent ahead of their credit */
	MIN_PAYLOAD = 256,
	MAX_PAYLOAD = 8192,
	MAX_PREFIX = 288, /* what a body may hold before its payload: a greeting and two words */
	MAX_BODY = MAX_PREFIX + MAX_PAYLOAD,
};

/* What differs between the dv_addresses of one kind. The key follows from the endpoint's id. */
struct __attribute__((packed)) wire_rail {
	uint8_t gid[16];
	uint32_t qpn : 24;
	uint8_t mtu; /* 0: there is no such rail, or it is down */
	dv_le16 lid;
};

struct __attribute__((packed)) wire_address {
	dv_le16 magic;
	uint8_t version;
	uint8_t transports; /* DVL_OVER_* */
	dv_le16 max_eager;
	uint32_t pid : 24; /* its segment is this file of this process */
	uint32_t fd : 24;
	dv_le64 id; /* random: this incarnation */
	struct wire_rail rails[ENTRY_RAILS];
};
static_assert(sizeof(struct wire_address) == sizeof(struct dvl_address), "an address on the wire");

/* Beside the flags of a region. */
enum {
	KEY_ON_NICS = 1 << 6,
	KEY_DEVICE = 1 << 7,
};

struct wire_key {
	uint8_t version;
	uint8_t flags;
	dv_le16 reserved;
	dv_le32 owner;	/* the low half of the endpoint's id */
	dv_le64 handle; /* what packets call it: the id of a region, or of an offered send */
	dv_le64 base;
	dv_le64 len;
	dv_le32 rkey[MAX_RAILS];
};
static_assert(sizeof(struct wire_key) == sizeof(struct dvl_key), "a key on the wire");

/* All but the first are numbered, take a credit, and are handled in order and once. */
enum packet_type {
	PACKET_CREDIT, /* only the header's ack */
	PACKET_EAGER,  /* tag, data; with DVL_DELIVERED the send's id; payload */
	PACKET_OFFER,  /* tag, data; wire_offer */
	PACKET_HELP,   /* tag: a send's id; wire_help */
	PACKET_GET,    /* tag: the id of a get or receive; wire_get */
	PACKET_DATA,   /* tag: that id; its next bytes */
	PACKET_PUT,    /* wire_place; payload */
	PACKET_SEAL,   /* ends a put. tag, data: its signal; wire_seal */
	PACKET_DONE,   /* tag: a request's id; data: its errno */
	PACKET_BYE,    /* may be sent without a credit */
	PACKET_TYPES,
};

/* A header's first word, from its lowest bit. */
enum {
	HEADER_FLAGS = DVL_UNTAGGED | DVL_DATA | DVL_DELIVERED,
	HEADER_SLOW_DOWN = 1 << 3, /* past the budget for unexpected messages: send offers */
	HEADER_TYPE_SHIFT = 4,
	HEADER_INDEX_SHIFT = 8,	  /* the receiver's index for the sender */
	NO_INDEX = (1 << 24) - 1, /* the body starts with a wire_greeting instead */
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

enum peer_state {
	PEER_IDLE,
	PEER_GREETING,
	PEER_HEARD,    /* I have your greeting, and you may read and write on all our rails */
	PEER_READY,    /* and I know that you have mine */
	PEER_REFUSING, /* I take nothing of that session */
	PEER_FAILED,
};

/* Rides on each packet until it is answered, and later serves as the probe. */
struct wire_greeting {
	struct wire_address from;
	dv_le32 index;	   /* what to put in your headers */
	dv_le32 session;   /* an endpoint counts them from 1 */
	dv_le32 echo;	   /* your session, once it is heard */
	dv_le32 first;	   /* the number of my first packet, until I am ready */
	dv_le32 delivered; /* your NICs have acknowledged all my packets before this one */
	dv_le16 max_payload;
	uint8_t state; /* enum peer_state */
	uint8_t caps;  /* DV_CAN_READ, DV_CAN_WRITE */
	dv_le64 to;
	struct wire_rail rails[MAX_RAILS];
};
static_assert(sizeof(struct wire_greeting) == MAX_PREFIX - 16, "a greeting on the wire");

struct wire_offer {
	struct wire_key key; /* of just the message */
	dv_le64 handle_addr; /* where the sender keeps the handle for as long as the offer stands */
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
	dv_le64 handle, addr;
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
	_Atomic uint32_t len;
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
	_Atomic uint32_t refused; /* the receiver takes no more, or has no way to answer */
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
