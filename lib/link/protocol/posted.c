/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The older posted receives. Those with the same mask share a hash table, so an arriving message
 * costs a look-up or two for each mask that is in use, however many receives have it.
 */
#include <lib/link/protocol/match.h>

struct posted_kind {
	struct list link;
	uint64_t mask;
	uint32_t count;
	struct index index;
};

void match_init(struct dvl_endpoint *ep)
{
	for (size_t i = 0; i < ARRAY_SIZE(ep->posted); i++) {
		ep->posted[i].room = RECENT;
		list_init(&ep->posted[i].recent);
		list_init(&ep->posted[i].kinds);
	}
	list_init(&ep->unexpected.recent);
	list_init(&ep->unexpected.older);
	list_init(&ep->unexpected.claimed);
	list_init(&ep->unexpected.slowed);
}

static void kind_free(struct posted_kind *kind)
{
	list_remove(&kind->link);
	free(kind->index.bins);
	free(kind);
}

void match_free_all(struct dvl_endpoint *ep)
{
	for (size_t i = 0; i < ARRAY_SIZE(ep->posted); i++)
		LIST_FOR_EACH(kind, &ep->posted[i].kinds, struct posted_kind, link)
			kind_free(kind);
	unexpected_free_all(ep);
}

static struct posted_kind *kind_of(struct posted *posted, uint64_t mask)
{
	struct posted_kind *fresh;

	LIST_FOR_EACH(kind, &posted->kinds, struct posted_kind, link)
		if (kind->mask == mask)
			return kind;
	fresh = calloc(1, sizeof(*fresh));
	if (!fresh || !index_init(&fresh->index)) {
		free(fresh);
		return NULL;
	}
	fresh->mask = mask;
	list_append(&posted->kinds, &fresh->link);
	return fresh;
}

/* Without memory the plain list just gets longer. */
void posted_index_oldest(struct dvl_endpoint *ep, struct posted *posted)
{
	struct request *receive = request_of(posted->recent.next);
	struct posted_kind *kind = kind_of(posted, receive->mask);

	if (!kind)
		return;
	posted_remove_recent(posted, receive);
	posted->older++;
	kind->count++;
	receive->kind = kind;
	receive->order = posted->indexed++;
	index_add(&kind->index, &receive->by_match, receive->result.tag & kind->mask,
		  receive->source);
	request_make_cancellable(ep, receive);
	if (receive->peer)
		list_append(&receive->peer->receives, &receive->more.sibling);
}

static void unpost(struct dvl_endpoint *ep, struct request *receive)
{
	if (!(receive->flags & REQUEST_CANCELLABLE)) {
		posted_remove_recent(posted_for(ep, receive->source), receive);
		return;
	}
	request_make_final(ep, receive);
	posted_for(ep, receive->source)->older--;
	index_remove(&receive->kind->index, &receive->by_match);
	if (!--receive->kind->count)
		kind_free(receive->kind);
	if (receive->peer)
		list_remove(&receive->more.sibling);
	receive->more.sibling.next = NULL;
}

static struct request *older_of(struct request *best, struct keyed *found)
{
	struct request *other = found ? CONTAINER_OF(found, struct request, by_match) : NULL;

	return !best || (other && other->order < best->order) ? other : best;
}

struct request *posted_take(struct dvl_endpoint *ep, uint64_t source, uint64_t tag)
{
	struct posted *posted = posted_for(ep, source);
	struct request *best = NULL;

	LIST_FOR_EACH(kind, &posted->kinds, struct posted_kind, link) {
		best = older_of(best, index_find(&kind->index, tag & kind->mask, source));
		best = older_of(best,
				index_find(&kind->index, tag & kind->mask, any_source(source)));
	}
	best = best ?: posted_match_recent(posted, source, tag);
	if (best)
		unpost(ep, best);
	return best;
}

struct request *posted_find_recent(struct dvl_endpoint *ep, const void *context)
{
	for (size_t i = 0; i < ARRAY_SIZE(ep->posted); i++)
		LIST_FOR_EACH(receive, &ep->posted[i].recent, struct request, link)
			if (receive->result.context == context)
				return receive;
	return NULL;
}

void posted_withdraw(struct dvl_endpoint *ep, struct request *receive, int status)
{
	unpost(ep, receive);
	receive->step = STEP_NONE;
	receive->result = (struct dvl_completion){
		.context = receive->result.context,
		.tag = receive->result.tag,
		.peer = receive->peer ? receive->peer->number : DVL_ANY_PEER,
		.kind = DVL_RECEIVED,
		.flags = receive->source & HEADER_QUEUE,
	};
	request_finish(ep, receive, status);
}

void posted_end(struct dvl_endpoint *ep, struct peer *peer, int status, uint32_t spared)
{
	LIST_FOR_EACH(receive, &peer->receives, struct request, more.sibling)
		if (!(receive->source & spared))
			posted_withdraw(ep, receive, status);
	for (size_t i = 0; i < ARRAY_SIZE(ep->posted); i++)
		LIST_FOR_EACH(receive, &ep->posted[i].recent, struct request, link)
			if (receive->peer == peer && !(receive->source & spared))
				posted_withdraw(ep, receive, status);
}
