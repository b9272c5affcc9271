/* SPDX-License-Identifier: BSD-2-Clause */
/* The messages that wait for a receive. */
#include <lib/link/protocol/match.h>

void match_withdraw(struct dvl_endpoint *ep, struct request *receive)
{
	match_unpost(ep, receive);
	receive->result = (struct dvl_completion){
		.context = receive->result.context,
		.tag = receive->result.tag,
		.peer = receive->peer ? receive->peer->number : DVL_ANY_PEER,
		.kind = DVL_RECEIVED,
		.flags = receive->source & DVL_UNTAGGED,
	};
}

struct dvl_message *match_message(struct dvl_endpoint *ep, uint64_t source, uint64_t tag,
				  uint64_t ignore)
{
	struct list *list = ignore ? &ep->arrivals : bin_of(&ep->waiting, hash_of(tag));

	for (struct list *at = list->next; at != list; at = at->next) {
		struct dvl_message *message =
			ignore ? CONTAINER_OF(at, struct dvl_message, arrival)
			       : CONTAINER_OF(at, struct dvl_message, entry.link);
		const struct envelope *envelope = &message->envelope;

		if (!((envelope->tag ^ tag) & ~ignore) && !message->claimed &&
		    (source == source_of(envelope->peer, envelope->flags) ||
		     source == source_of(NULL, envelope->flags)))
			return message;
	}
	return NULL;
}

static void account(struct dvl_endpoint *ep, int64_t change)
{
	ep->counters.unexpected_bytes += change;
	ep->slow_down =
		ep->counters.unexpected_bytes > ep->attr.unexpected_bytes ? HEADER_SLOW_DOWN : 0;
}

bool match_keep(struct dvl_endpoint *ep, const struct envelope *envelope)
{
	const size_t len = envelope->offered ? sizeof(struct wire_offer) : envelope->len;
	struct dvl_message *message = malloc(sizeof(*message) + len);

	if (!message)
		return false;
	*message = (struct dvl_message){ .envelope = *envelope, .size = sizeof(*message) + len };
	message->envelope.bytes = memcpy(message->bytes, envelope->bytes, len);
	envelope->peer->holds++;
	list_append(&ep->arrivals, &message->arrival);
	bins_add(&ep->waiting, &message->entry, hash_of(envelope->tag));
	account(ep, message->size);
	ep->news = true;
	return true;
}

void match_claim(struct dvl_endpoint *ep, struct dvl_message *message)
{
	message->claimed = true;
	list_remove(&message->entry.link);
	ep->waiting.room++;
}

void match_free(struct dvl_endpoint *ep, struct dvl_message *message)
{
	if (!message->claimed)
		match_claim(ep, message);
	list_remove(&message->arrival);
	message->envelope.peer->holds--;
	account(ep, -(int64_t)message->size);
	free(message);
}

void match_drop(struct dvl_endpoint *ep, const struct peer *peer)
{
	for (struct list *at = ep->arrivals.next, *next; at != &ep->arrivals; at = next) {
		struct dvl_message *message = CONTAINER_OF(at, struct dvl_message, arrival);

		next = at->next;
		if (!peer || (message->envelope.peer == peer && !message->claimed))
			match_free(ep, message);
	}
}
