/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Messages that wait for a receive, and slowing their senders when there are too many.
 *
 * Each older message is in several views: hash tables by some bits of the tag, with the sender or
 * without. A search takes the view that is nearest to its own mask. It tries each value of the few
 * bits that it ignores and the view does not, and skips what differs in bits that the view ignores.
 * The first views suit MPI's masks. A search that skips too much gets a view of its own.
 */
#include <lib/link/protocol/channel.h>

enum {
	FIXED_VIEWS = 6,
	ALL_OF_A_SENDER = 5, /* the view that ignores the whole tag */
	MAX_TRIED_BITS = 4,
	/* A sender that uses less of the budget is not slowed for what others did. */
	SMALL_SHARE = 1024,
};

struct view_entry {
	struct keyed keyed;
	struct dvl_message *message;
};

bool unexpected_start(struct unexpected *all)
{
	static const uint64_t masks[FIXED_VIEWS / 2] = { UINT64_MAX, UINT64_MAX << 32, 0 };

	for (; all->view_count < FIXED_VIEWS; all->view_count++) {
		struct view *view = &all->views[all->view_count];

		view->mask = masks[all->view_count / 2];
		view->by_source = all->view_count % 2;
		if (!index_init(&view->index))
			return false;
	}
	return true;
}

static struct dvl_message *message_of(struct keyed *keyed)
{
	return CONTAINER_OF(keyed, struct view_entry, keyed)->message;
}

static void enter_views(struct unexpected *all, struct dvl_message *message)
{
	for (uint32_t i = 0; i < all->view_count; i++) {
		struct view *view = &all->views[i];

		message->entries[i].message = message;
		index_add(&view->index, &message->entries[i].keyed,
			  message->envelope.tag & view->mask,
			  view->by_source ? message->source : any_source(message->source));
	}
}

static void leave_views(struct unexpected *all, struct dvl_message *message)
{
	for (uint32_t i = 0; i < all->view_count; i++)
		index_remove(&all->views[i].index, &message->entries[i].keyed);
}

/* Without memory the plain list just gets longer. */
static void index_oldest(struct unexpected *all)
{
	struct dvl_message *message = CONTAINER_OF(all->recent.next, struct dvl_message, link);

	message->entries = malloc(all->view_count * sizeof(*message->entries));
	if (!message->entries)
		return;
	message->order = all->indexed++;
	list_move(&all->older, &message->link);
	all->recent_count--;
	enter_views(all, message);
}

static bool make_room_for_view(struct unexpected *all)
{
	LIST_FOR_EACH(message, &all->older, struct dvl_message, link) {
		struct view_entry *entries =
			realloc(message->entries, (all->view_count + 1) * sizeof(*entries));

		if (!entries)
			return false;
		message->entries = entries;
	}
	return index_init(&all->views[all->view_count].index);
}

/* This costs about as much as the searches that it follows have wasted. */
static void add_view(struct unexpected *all, struct pattern pattern)
{
	struct view *view = NULL;

	LIST_FOR_EACH(message, &all->older, struct dvl_message, link)
		leave_views(all, message);
	if (all->view_count == MAX_VIEWS)
		view = &all->views[FIXED_VIEWS + all->next_view++ % (MAX_VIEWS - FIXED_VIEWS)];
	else if (make_room_for_view(all))
		view = &all->views[all->view_count++];
	if (view) {
		view->mask = pattern.mask;
		view->by_source = pattern.source != any_source(pattern.source);
	}
	LIST_FOR_EACH(message, &all->older, struct dvl_message, link)
		enter_views(all, message);
	all->wasted = 0;
}

static const struct view *nearest_view(const struct unexpected *all, struct pattern pattern)
{
	const bool by_source = pattern.source != any_source(pattern.source);
	const struct view *best = &all->views[ALL_OF_A_SENDER - !by_source];
	int least_missing = __builtin_popcountll(pattern.mask);

	for (const struct view *view = all->views;
	     least_missing && view < all->views + all->view_count; view++) {
		int missing;

		if (view->by_source != by_source ||
		    __builtin_popcountll(view->mask & ~pattern.mask) > MAX_TRIED_BITS)
			continue;
		missing = __builtin_popcountll(pattern.mask & ~view->mask);
		if (missing < least_missing) {
			least_missing = missing;
			best = view;
		}
	}
	return best;
}

static struct dvl_message *find_older(struct unexpected *all, struct pattern pattern)
{
	const struct view *view = nearest_view(all, pattern);
	const uint64_t open_bits = view->mask & ~pattern.mask;
	struct dvl_message *best = NULL;
	uint64_t bits = 0;

	do {
		struct keyed *at =
			index_find(&view->index, (pattern.tag & pattern.mask & view->mask) | bits,
				   pattern.source);

		for (; at && (message_of(at)->envelope.tag ^ pattern.tag) & pattern.mask;
		     all->wasted++)
			at = index_next(at);
		if (at && (!best || message_of(at)->order < best->order))
			best = message_of(at);
		bits = (bits - open_bits) & open_bits; /* their next value */
	} while (bits);
	if (all->wasted > (uint64_t)MAX_VIEWS * all->count)
		add_view(all, pattern);
	return best;
}

struct dvl_message *unexpected_find(struct dvl_endpoint *ep, struct pattern pattern)
{
	struct unexpected *all = &ep->unexpected;
	struct dvl_message *older = list_empty(&all->older) ? NULL : find_older(all, pattern);

	if (older)
		return older;
	LIST_FOR_EACH(message, &all->recent, struct dvl_message, link)
		if (matches(pattern, message->source, message->envelope.tag))
			return message;
	return NULL;
}

/* Every packet to the peer carries the flag from now on, so it comes with the next credit. */
static void slow_down(struct dvl_endpoint *ep, struct peer *peer)
{
	if (peer->word & HEADER_SLOW_DOWN ||
	    peer->unexpected_bytes < ep->attr.unexpected_bytes / SMALL_SHARE)
		return;
	peer->word |= HEADER_SLOW_DOWN;
	list_append(&ep->unexpected.slowed, &peer->in_slowed);
}

/* By a numbered packet, which no older word of ours can overtake. */
static void let_go(struct dvl_endpoint *ep, struct peer *peer)
{
	if (peer->state == SESSION_OPEN && !ep->closing && answer(ep, peer, 0, 0))
		return;
	peer->word &= ~HEADER_SLOW_DOWN;
	list_leave(&peer->in_slowed);
}

static size_t size_of(const struct dvl_message *message)
{
	return sizeof(*message) + message->envelope.size;
}

bool unexpected_keep(struct dvl_endpoint *ep, const struct envelope *envelope)
{
	struct dvl_message *message = malloc(sizeof(*message) + envelope->size);
	struct unexpected *all = &ep->unexpected;
	struct peer *peer = envelope->peer;

	if (!message)
		return false;
	*message = (struct dvl_message){ .envelope = *envelope,
					 .source = source_of(peer, envelope->flags) };
	message->envelope.bytes = memcpy(message->bytes, envelope->bytes, envelope->size);
	message->envelope.waited = true;
	list_append(&all->recent, &message->link);
	all->count++;
	if (++all->recent_count > RECENT)
		index_oldest(all);
	peer->holds++;
	peer->unexpected_bytes += size_of(message);
	ep->counters.unexpected_bytes += size_of(message);
	if (ep->counters.unexpected_bytes > ep->attr.unexpected_bytes)
		slow_down(ep, peer);
	ep->news = true;
	return true;
}

void unexpected_claim(struct dvl_endpoint *ep, struct dvl_message *message)
{
	struct unexpected *all = &ep->unexpected;

	if (message->entries) {
		leave_views(all, message);
		free(message->entries);
		message->entries = NULL;
	} else {
		all->recent_count--;
	}
	all->count--;
	message->claimed = true;
	list_move(&all->claimed, &message->link);
}

void unexpected_free(struct dvl_endpoint *ep, struct dvl_message *message)
{
	struct peer *peer = message->envelope.peer;

	if (!message->claimed)
		unexpected_claim(ep, message);
	list_remove(&message->link);
	peer->holds--;
	peer->unexpected_bytes -= size_of(message);
	ep->counters.unexpected_bytes -= size_of(message);
	if (message->rescue)
		message->rescue->rescued = NULL;
	free(message->rescued);
	free(message);
	if (list_empty(&ep->unexpected.slowed))
		return;
	if (ep->counters.unexpected_bytes <= ep->attr.unexpected_bytes / 4 * 3) {
		LIST_FOR_EACH(slowed, &ep->unexpected.slowed, struct peer, in_slowed)
			let_go(ep, slowed);
	} else if (!peer->unexpected_bytes && peer->word & HEADER_SLOW_DOWN) {
		let_go(ep, peer);
	}
}

static void visit_list(struct dvl_endpoint *ep, struct list *list, const struct peer *peer,
		       void (*visit)(struct dvl_endpoint *ep, struct dvl_message *message))
{
	LIST_FOR_EACH(message, list, struct dvl_message, link)
		if (!peer || message->envelope.peer == peer)
			visit(ep, message);
}

static void visit_unclaimed(struct dvl_endpoint *ep, const struct peer *peer,
			    void (*visit)(struct dvl_endpoint *ep, struct dvl_message *message))
{
	static const uint8_t queues[] = { 0, DVL_UNTAGGED, DVL_CONTROL, HEADER_QUEUE };
	const struct index *index = &ep->unexpected.views[ALL_OF_A_SENDER].index;

	for (size_t i = 0; peer->holds && i < ARRAY_SIZE(queues); i++) {
		for (struct keyed *at = index_find(index, 0, source_of(peer, queues[i])), *next; at;
		     at = next) {
			next = index_next(at);
			visit(ep, message_of(at));
		}
	}
	if (peer->holds)
		visit_list(ep, &ep->unexpected.recent, peer, visit);
}

void unexpected_visit(struct dvl_endpoint *ep, const struct peer *peer,
		      void (*visit)(struct dvl_endpoint *ep, struct dvl_message *message))
{
	visit_unclaimed(ep, peer, visit);
	if (peer->holds)
		visit_list(ep, &ep->unexpected.claimed, peer, visit);
}

void unexpected_drop(struct dvl_endpoint *ep, const struct peer *peer)
{
	visit_unclaimed(ep, peer, unexpected_free);
}

void unexpected_free_all(struct dvl_endpoint *ep)
{
	struct unexpected *all = &ep->unexpected;

	visit_list(ep, &all->recent, NULL, unexpected_free);
	visit_list(ep, &all->older, NULL, unexpected_free);
	visit_list(ep, &all->claimed, NULL, unexpected_free);
	for (uint32_t i = 0; i < all->view_count; i++)
		free(all->views[i].index.bins);
}
