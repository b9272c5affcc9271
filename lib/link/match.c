/* SPDX-License-Identifier: BSD-2-Clause */
/* Wildcards, and the messages that wait for a receive. */
#include "match.h"

bool match_init(struct matcher *matcher)
{
	return bins_init(&matcher->posted) && bins_init(&matcher->waiting);
}

struct request *match_loose(struct matcher *matcher, const struct peer *source, uint64_t tag,
			    struct request *exact)
{
	struct request *best = match_exact(matcher, NULL, tag);

	if (!best || (exact && exact->order < best->order))
		best = exact;
	for (struct list *at = matcher->wildcards.next; at != &matcher->wildcards; at = at->next) {
		struct request *receive = request_of(at);

		if (best && best->order < receive->order)
			break;
		if (!((receive->result.tag ^ tag) & ~receive->ignore) &&
		    (!receive->peer || receive->peer == source))
			return receive;
	}
	return best;
}

static struct dvl_message *arrival_of(struct list *link)
{
	return container_of(link, struct dvl_message, arrival);
}

struct dvl_message *match_message(struct matcher *matcher, const struct peer *source, uint64_t tag,
				  uint64_t ignore)
{
	struct list *list = ignore ? &matcher->arrivals : bin_of(&matcher->waiting, hash_of(tag));

	for (struct list *at = list->next; at != list; at = at->next) {
		struct dvl_message *message =
			ignore ? arrival_of(at) : container_of(at, struct dvl_message, entry.link);

		if (!((message->envelope.tag ^ tag) & ~ignore) &&
		    (!source || message->envelope.peer == source))
			return message;
	}
	return NULL;
}

static void account(struct dvl_endpoint *ep, uint64_t change)
{
	ep->counters.unexpected_bytes += change;
	ep->slow_down =
		ep->counters.unexpected_bytes > ep->attr.unexpected_bytes ? HEADER_SLOW_DOWN : 0;
}

bool match_keep(struct dvl_endpoint *ep, const struct envelope *envelope)
{
	struct matcher *matcher = &ep->matchers[envelope->flags & DVL_UNTAGGED];
	const size_t len = envelope->offered ? sizeof(struct wire_offer) : envelope->len;
	struct dvl_message *message = malloc(sizeof(*message) + len);

	if (!message)
		return false;
	message->size = sizeof(*message) + len;
	message->envelope = *envelope;
	message->envelope.bytes = memcpy(message->bytes, envelope->bytes, len);
	envelope->peer->holds++;
	list_append(&matcher->arrivals, &message->arrival);
	bins_add(&matcher->waiting, &message->entry, hash_of(envelope->tag));
	account(ep, message->size);
	ep->news = true;
	return true;
}

void match_claim(struct dvl_endpoint *ep, struct dvl_message *message)
{
	bins_remove(&ep->matchers[message->envelope.flags & DVL_UNTAGGED].waiting, &message->entry);
	list_remove(&message->arrival);
	list_append(&ep->claimed, &message->arrival);
}

void match_free_claimed(struct dvl_endpoint *ep, struct dvl_message *message)
{
	list_remove(&message->arrival);
	message->envelope.peer->holds--;
	account(ep, -message->size);
	free(message);
}

void match_withdraw_offers(struct dvl_endpoint *ep, const struct peer *peer)
{
	struct list *lists[] = { &ep->matchers[0].arrivals, &ep->matchers[1].arrivals,
				 &ep->claimed };

	for (size_t i = 0; peer->holds && i < sizeof(lists) / sizeof(lists[0]); i++)
		for (struct list *at = lists[i]->next; at != lists[i]; at = at->next)
			if (arrival_of(at)->envelope.peer == peer)
				arrival_of(at)->envelope.withdrawn = true;
}

void match_drop(struct dvl_endpoint *ep, const struct peer *peer)
{
	struct list *lists[] = { &ep->matchers[0].arrivals, &ep->matchers[1].arrivals,
				 &ep->claimed };

	for (size_t i = 0; i < (peer ? 2 : 3); i++) {
		for (struct list *at = lists[i]->next, *next; at != lists[i]; at = next) {
			next = at->next;
			if (peer && arrival_of(at)->envelope.peer != peer)
				continue;
			if (lists[i] != &ep->claimed)
				match_claim(ep, arrival_of(at));
			match_free_claimed(ep, arrival_of(at));
		}
	}
}
