/* SPDX-License-Identifier: BSD-2-Clause */
/* Every kind of object that a provider makes, behind one interface. */
#ifndef TESTS_OBJECTS_H
#define TESTS_OBJECTS_H

#include <support/fixture.h>

/* What an object may be built on. Each is new, so a provider's pools start out empty. */
struct surroundings {
	struct ibv_context *context;
	struct ibv_pd *pd, *threaded_pd;
	struct ibv_td *td;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_xrcd *xrcd; /* NULL on EFA */
	struct ibv_ah_attr address;
	int dmabuf;
};

struct object_kind {
	const char *name;
	const char *group;
	void *(*create)(struct surroundings *around); /* NULL with errno on failure */
	int (*destroy)(void *object);		      /* 0 or an errno */
	bool by_libibverbs;			      /* in part, so a failure may leave no text */
};

/* Ends with an entry that has no name. */
extern const struct object_kind object_kinds[];

struct surroundings open_surroundings(void);
void close_surroundings(struct surroundings *around);

#endif
