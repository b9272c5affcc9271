/* SPDX-License-Identifier: BSD-2-Clause */
/* A circular list whose links lie inside its items, so an item leaves it in constant time. */
#ifndef COMMON_LIST_H
#define COMMON_LIST_H

#include <common/util.h>

/* Both a list's head and an item's link. */
struct list {
	struct list *next, *prev;
};

#define LIST_INITIALIZER(head)   \
	{                        \
		&(head), &(head) \
	}

/* Visits each item, a @type whose link is @member. The body may remove the current item. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares @item. */
#define LIST_FOR_EACH(item, head, type, member)                                                \
	for (type *item = list_item(head, (head)->next, offsetof(type, member)), *item##_next; \
	     item &&                                                                           \
	     (item##_next = list_item(head, item->member.next, offsetof(type, member)), true); \
	     item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

/* What holds @link at @offset, or NULL at the end of the list. */
static inline void *list_item(const struct list *head, struct list *link, size_t offset)
{
	return link == head ? NULL : (char *)link - offset;
}

static inline void list_init(struct list *list)
{
	list->next = list->prev = list;
}

static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

static inline void list_append(struct list *list, struct list *item)
{
	struct list *last = list->prev;

	item->next = list;
	item->prev = last;
	last->next = item;
	list->prev = item;
}

static inline void list_remove(struct list *item)
{
	struct list *next = item->next, *prev = item->prev;

	prev->next = next;
	next->prev = prev;
}

static inline void list_move(struct list *to, struct list *item)
{
	list_remove(item);
	list_append(to, item);
}

#endif
