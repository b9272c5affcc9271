/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The posted receives. Older ones with the same mask share a hash table, so an arriving message
 * costs a look-up or two for each mask that is in use, however many receives have it.
 */
#include <lib/link/protocol/match.h>

struct posted_kind {
	struct list link;
	uint64_t mask;
	uint32_t count;
	struct index index;
};

/* Visits the recent receives of both queues. The body may remove the current one. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares @receive. */
#define FOR_EACH_RECENT(receive, ep)                                                         \
	for (struct posted *in = ep->posted; in < ep->posted + ARRAY_SIZE(ep->posted); in++) \
		for (struct request *receive = in->oldest, *next;                            \
		     receive != in->vacant && (next = next_in_ring(receive)); receive = next)
/* NOLINTEND(bugprone-macro-parentheses) */

static struct posted *posted_for(struct dvl_endpoint *ep, uint32_t source)
{
	return &ep->posted[!!(source & DVL_CONTROL)];
}

/* NULL if it takes any. */
static struct peer *named_by(const struct dvl_endpoint *ep, const struct request *receive)
{
	return table_get(&ep->indexed, receive->source >> HEADER_INDEX_SHIFT);
}

static struct request *new_vacancy(struct dvl_endpoint *ep, struct posted *posted)
{
	struct request *vacant = request_take(ep);

	vacant->flags = 0;
	posted->ring_size++;
	return vacant;
}

bool posted_start(struct dvl_endpoint *ep)
{
	if (!requests_grow(ep))
		return false;
	for (struct posted *at = ep->posted; at < ep->posted + ARRAY_SIZE(ep->posted); at++) {
		at->oldest = at->vacant = new_vacancy(ep, at);
		list_init(&at->vacant->link);
	}
	return true;
}

void match_init(struct dvl_endpoint *ep)
{
	for (size_t i = 0; i < ARRAY_SIZE(ep->posted); i++)
		list_init(&ep->posted[i].kinds);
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

static void leave_ring(struct dvl_endpoint *ep, struct posted *posted, struct request *receive)
{
	if (receive == posted->oldest)
		posted->oldest = next_in_ring(receive);
	list_remove(&receive->link);
	posted->ring_size--;
	receive->peer = named_by(ep, receive);
}

/* Keeps the ring short, if it has no room. Without memory it just gets longer. */
static void index_oldest(struct dvl_endpoint *ep, struct posted *posted)
{
	struct request *receive = posted->oldest;
	struct posted_kind *kind =
		posted->ring_size > RECENT ? kind_of(posted, receive->mask) : NULL;

	if (!kind)
		return;
	leave_ring(ep, posted, receive);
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

bool posted_make_room(struct dvl_endpoint *ep, struct posted *posted)
{
	if (!requests_have_spare(ep))
		return false;
	index_oldest(ep, posted);
	list_append(posted->vacant->link.next, &new_vacancy(ep, posted)->link);
	return true;
}

/* It takes the place of a vacant request, if there is one to spare. */
void posted_add(struct dvl_endpoint *ep, struct request *receive, struct pattern pattern)
{
	struct posted *posted = posted_for(ep, pattern.source);

	if (posted_has_room(posted)) {
		struct request *unused = next_in_ring(posted->vacant);

		list_remove(&unused->link);
		request_return(ep, unused);
	} else {
		index_oldest(ep, posted);
		posted->ring_size++;
	}
	receive->source = pattern.source;
	receive->result.tag = pattern.tag;
	receive->mask = pattern.mask;
	list_append(&posted->vacant->link, &receive->link);
	if (posted->oldest == posted->vacant)
		posted->oldest = receive;
}

static void unpost(struct dvl_endpoint *ep, struct request *receive)
{
	if (!(receive->flags & REQUEST_CANCELLABLE)) {
		leave_ring(ep, posted_for(ep, receive->source), receive);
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

struct request *posted_take(struct dvl_endpoint *ep, uint32_t source, uint64_t tag)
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
	FOR_EACH_RECENT(receive, ep)
		if (receive->result.context == context)
			return receive;
	return NULL;
}

void posted_await_recent(struct dvl_endpoint *ep)
{
	FOR_EACH_RECENT(receive, ep)
		if (named_by(ep, receive))
			peer_await(ep, named_by(ep, receive));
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
	FOR_EACH_RECENT(receive, ep)
		if (named_by(ep, receive) == peer && !(receive->source & spared))
			posted_withdraw(ep, receive, status);
}
