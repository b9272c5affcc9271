/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Peers: their addresses (address.c), how they are found (peer.c), how a session starts and ends
 * (session.c), how we learn of a death (probe.c), and how we take leave (parting.c).
 */
#ifndef LINK_PEER_H
#define LINK_PEER_H

#include <lib/link/endpoint.h>

/* A packet that has arrived. Its body, which a local sender can change, lasts for one call. */
struct packet {
	struct wire_header header;
	const uint8_t *body;
	size_t len;
	uint32_t lane; /* that it came through, or NO_LANE */
};

enum {
	NO_LANE = MAX_LANES,
};

/* Copies the start of the body to @to, and skips it. Returns false if the body is shorter. */
static inline bool packet_take(struct packet *packet, void *to, size_t size)
{
	if (packet->len < size)
		return false;
	memcpy(to, packet->body, size);
	packet->body += size;
	packet->len -= size;
	return true;
}

/* An address that was inserted, or has greeted us. It is all that an unused peer costs. */
struct contact {
	struct keyed by_id;
	struct peer *peer;
	dvl_peer number;
	struct wire_address address;
};

/* Of our own direction. Whether we take the peer's packets is a matter of its own. */
enum session_state {
	SESSION_NONE,
	SESSION_OPEN,
	SESSION_ENDING, /* our goodbye is on its way */
	SESSION_ENDED,
};

enum {
	OWES_GREETING = 1 << 0,
	OWES_CREDIT = 1 << 1,
};

/* Requests wait for their turn in one of these, so that none waits for what another kind lacks. */
enum queue {
	QUEUE_MESSAGES,
	QUEUE_PACKETS,	 /* answers, and the bytes of transfers that go in packets */
	QUEUE_ZERO_COPY, /* RDMA and copies between processes, which need no credit */
	QUEUES,
};

struct peer {
	/* What a short message needs comes first. */
	uint32_t sent, expected; /* the numbers of our next packet and of theirs */
	uint32_t credited;	 /* our packets before this one have their credit back */
	uint32_t word;		 /* how our headers start */
	uint32_t quick_word;	 /* how the header of a message starts that can be taken at once */
	uint32_t told;		 /* @expected, as our latest packet gave it */
	int32_t in_flight;	 /* requests on NICs */
	dvl_peer number;
	bool busy;  /* something waits to be sent, or for an older packet's acknowledgement */
	bool clear; /* nothing waits, so a message, put or get can leave at once */
	uint8_t clear_caps; /* @caps while @clear, unless it is local; else 0 */
	/* While @clear, a message shorter than one of these takes that short way. Else 0. */
	size_t lane_below, nic_below;
	uint64_t id;
	struct shm_link *shm; /* our packets take this if there is one */
	struct path *path;    /* else the short ones take this */
	struct list unacked;  /* packets that its NICs do not have yet, and all later ones */

	struct contact *contact;
	struct list attention;
	struct list queues[QUEUES];
	struct list requests; /* all that are under way in the session */
	struct list later;    /* those made since it was inserted again, for the next session */
	struct list receives; /* the older of those that are posted for it */
	uint32_t index;
	uint32_t source;  /* @index, shifted as a header has it */
	uint32_t pending; /* its requests with REQUEST_PENDING */
	uint32_t holds;	  /* messages and requests that point here though the session may be over */
	uint16_t max_eager, max_payload;

	enum session_state state;
	uint32_t session, their_session;
	uint32_t heard; /* counts the sessions of theirs that we have listened to */
	int failure;	/* why the next progress must end the session */
	int status;	/* why it ended, as callers are told */
	int flush_status;
	uint8_t owes;
	bool confirmed;	    /* it has answered our greeting */
	bool listening;	    /* we take the packets of @their_session */
	bool serving;	    /* and carry out its puts and gets, which we do only until ours ends */
	bool ended_by_peer; /* it has said that it serves our session no more */
	bool dismissed;	    /* it has ended its session before it heard of ours */
	bool parting;	    /* it was removed, and the session only finishes what was promised */
	bool said_parting;
	bool removed; /* and not inserted since */
	bool gone;    /* it has closed or died */
	bool slowed;  /* it wants offers at every length */
	bool dropped; /* we have dropped a message or signal of its, which our goodbye tells it */
	bool lost_sends;     /* it has dropped ours, and the caller has yet to be told */
	bool holds_receives; /* some may be waiting for their answer to leave */
	bool put_refused;
	bool answers_first; /* it takes turns with messages for credit */
	struct held_packet *early;

	/* Flow control. */
	uint64_t unexpected_bytes;
	struct list in_slowed;

	/* Probes. */
	bool awaited;
	uint8_t doubts;		  /* probes through which a promised packet has stayed away */
	uint32_t promised;	  /* its NICs have acknowledged its packets before this one */
	uint32_t checked;	  /* the same of ours, as our latest greeting told it */
	uint32_t credited_before; /* @credited at the last round of probes */
	uint64_t forget_ns;
	uint64_t connect_by_ns; /* 0 unless its session has no transport yet */

	/* Shared memory and NICs. */
	struct inbox *inbox;
	struct path *paths;   /* one for each rail */
	uint8_t rails;	      /* whose paths work */
	uint8_t rdma_rails;   /* on which it takes our reads and writes */
	uint8_t rails_to_try; /* whose paths have failed, and are due for a probe */
	uint8_t last_rail, their_rail_count;
	uint8_t caps;
	uint8_t pause_level, burst_bits;
	int32_t rdma_in_flight, probes_in_flight, long_buffers;
	uint32_t bounced, acked_early; /* among @unacked */
	uint64_t resume_ns;	       /* 0 unless it is paused */
	uint64_t failing_since_ns;
	struct list in_paused, in_waiters;
	struct wire_key status_key;
};

/* address.c */
/* Returns why no endpoint at @address could be reached from @ep. */
int address_check(const struct dvl_endpoint *ep, const struct wire_address *address);
/* Stores as many of the @rails as fit, those in the mask @preferred first. */
void address_pack(struct wire_address *address, const struct wire_rail rails[MAX_RAILS],
		  uint8_t preferred);
void address_unpack(const struct wire_address *address, struct wire_rail rails[MAX_RAILS]);

/* peer.c */
struct contact *contact_find(const struct dvl_endpoint *ep, uint64_t id);
struct peer *peer_find(const struct dvl_endpoint *ep, uint64_t id);
/* Finds the peer with this address, or adds one without a number. NULL without memory. */
struct peer *peer_find_or_add(struct dvl_endpoint *ep, const struct wire_address *address);
/* A record that no look-up finds, to say goodbye with. */
struct peer *peer_add_hidden(struct dvl_endpoint *ep, const struct wire_address *address);
/* The peer that callers know as @number. Returns why there is none. */
int peer_of(struct dvl_endpoint *ep, dvl_peer number, struct peer **peer);
/* Takes the number from a contact, which goes too unless it has a peer. */
int contact_remove(struct dvl_endpoint *ep, dvl_peer number, struct peer **peer);
/* Whether no number, message or request leads to it any more. */
bool peer_is_unused(const struct peer *peer);
void peer_free(struct dvl_endpoint *ep, struct peer *peer);
void peers_free(struct dvl_endpoint *ep);
__attribute__((cold)) int peer_refusal(const struct peer *peer);

/* Why it takes no new send, put or get; or 0. */
static inline int peer_status(const struct peer *peer)
{
	if (peer->status || peer->parting)
		return peer->status;
	return peer->dismissed ? -ECONNRESET : peer->failure;
}

/* Probes do not count, as one for a path that has failed is under way most of the time. */
static inline bool has_packets_in_flight(const struct peer *peer)
{
	return peer->in_flight != peer->rdma_in_flight + peer->probes_in_flight;
}

/* Has the next progress serve @peer. */
static inline void peer_attend(struct dvl_endpoint *ep, struct peer *peer)
{
	peer->busy = true;
	peer->clear = false;
	peer->clear_caps = 0;
	peer->lane_below = peer->nic_below = 0;
	ep->polls_to_clock |= WANTS_ATTENTION;
	if (list_empty(&peer->attention))
		list_append(&ep->attention, &peer->attention);
}

static inline void peer_owe(struct dvl_endpoint *ep, struct peer *peer, uint8_t notice)
{
	peer->owes |= notice;
	peer_attend(ep, peer);
}

/* session.c */
/* At first use: chooses the transports, and greets. A failure shows in peer_status(). */
void session_start(struct dvl_endpoint *ep, struct peer *peer);
/* Another try, while @connect_by_ns is set. */
void session_reconnect(struct dvl_endpoint *ep, struct peer *peer);
/* Safe anywhere, as it only marks the peer. Progress takes what has arrived, then ends it. */
void session_fail(struct dvl_endpoint *ep, struct peer *peer, int status, const char *why);
/* The same once the peer has said that it has ended the session. */
void session_refused(struct dvl_endpoint *ep, struct peer *peer, const char *why);
/* Fails it once no put can still land. Until then @dismissed has each flush call this again. */
void session_fail_when_quiet(struct dvl_endpoint *ep, struct peer *peer);
/* The same on proof that the peer has closed or died. */
void session_lose(struct dvl_endpoint *ep, struct peer *peer, const char *why);
/* The peer has dropped, or may have, what completed here. A flush or the next operation tells. */
void session_note_loss(struct dvl_endpoint *ep, struct peer *peer);
/* Ends the session of a peer that has a failure. */
void session_end(struct dvl_endpoint *ep, struct peer *peer);
/* Our goodbye has arrived, or cannot. */
void session_ended(struct dvl_endpoint *ep, struct peer *peer);
void session_stop_listening(struct peer *peer);

/* greeting.c */
uint8_t goodbye_flags(const struct dvl_endpoint *ep, const struct peer *peer);
void greeting_fill(const struct dvl_endpoint *ep, const struct peer *peer,
		   struct wire_greeting *greeting);
/* Takes the greeting off @packet. Returns whose the rest is, or NULL if it is not to be handled. */
struct peer *greeting_take(struct dvl_endpoint *ep, struct packet *packet);
/* A local sender has left its lane, or has died. */
void greeting_defer_goodbye(struct dvl_endpoint *ep, const struct wire_greeting *goodbye,
			    uint32_t credit);
/* Takes all that has arrived, and then the greetings that had to wait for that. */
void greetings_settle(struct dvl_endpoint *ep);

/* probe.c */
/* Has the next round of probes check that @peer lives. */
void peer_await(struct dvl_endpoint *ep, struct peer *peer);
void peers_probe(struct dvl_endpoint *ep);
void probe_note_promise(struct peer *peer, uint32_t delivered);

/* parting.c */
/* Takes the session of a removed peer a step nearer to its end. */
void parting_go_on(struct dvl_endpoint *ep, struct peer *peer);
/* Ends the sends that wait for a peer without buffers. Their packets go on. */
void parting_cancel_packets(struct dvl_endpoint *ep, struct peer *peer);
void peers_part(struct dvl_endpoint *ep);

#endif
