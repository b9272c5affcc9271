/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Verbs objects that the users of one PD share on EFA, and count.
 *
 * All address handles of one GID get the same number, and destroying any of them aborts the
 * requests of the others. So the peers on one remote NIC share a handle. And libfabric gives an
 * empty read or write a valid local key, so we do too, from a page that all send queues share.
 */
#include "internal.h"

#include <pthread.h>
#include <search.h>
#include <sys/mman.h>

static void *tree;
/* It is held across the verbs, so that no handle is created while its twin is destroyed. */
static pthread_mutex_t tree_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
	pthread_mutex_lock(&tree_lock);
}

static void unlock(void)
{
	pthread_mutex_unlock(&tree_lock);
}

static __attribute__((constructor)) void survive_fork(void)
{
	pthread_atfork(lock, unlock, unlock);
}

static int compare(const void *a, const void *b)
{
	return memcmp(a, b, offsetof(struct dv_shared, users));
}

static int create(struct dv_shared *shared, struct ibv_ah_attr *path)
{
	void *page;
	int err;

	if (path)
		return try_create(shared->ah = ibv_create_ah(shared->pd, path),
				  "create an address handle for the peer");
	/* A page of its own, since after ibv_fork_init() a child has none of a registered page. */
	page = mmap(NULL, page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED)
		return refuse_errno("map a page for empty reads and writes");
	err = try_create(shared->mr =
				 ibv_reg_mr(shared->pd, page, page_size(), IBV_ACCESS_LOCAL_WRITE),
			 "register a page for empty reads and writes");
	if (err)
		munmap(page, page_size());
	return err;
}

static int find_or_add(struct dv_shared **shared, struct ibv_ah_attr *path)
{
	struct dv_shared **node = tsearch(*shared, &tree, compare);
	int err;

	if (!node)
		return refuse(-ENOMEM, "no memory for the table of %s",
			      path ? "address handles" : "pages for empty reads and writes");
	err = *node == *shared ? create(*shared, path) : 0;
	if (err) {
		tdelete(*shared, &tree, compare);
		return err;
	}
	*shared = *node;
	(*node)->users++;
	return 0;
}

int get_shared(struct ibv_pd *pd, struct ibv_ah_attr *path, bool efa, struct dv_shared **found)
{
	struct dv_shared *fresh =
		allocate(sizeof(*fresh),
			 path ? "an address handle" : "the buffer of empty reads and writes");
	struct dv_shared *shared = fresh;
	int err;

	if (!fresh)
		return -ENOMEM;
	fresh->pd = pd;
	fresh->is_page = !path;
	if (path)
		fresh->gid = path->grh.dgid;
	if (efa) {
		lock();
		err = find_or_add(&shared, path);
		unlock();
	} else {
		err = create(fresh, path);
	}
	if (err || shared != fresh)
		free(fresh);
	*found = err ? NULL : shared;
	return err;
}

static void destroy(struct dv_shared *shared)
{
	if (shared->is_page) {
		void *page = shared->mr->addr;

		ibv_dereg_mr(shared->mr);
		munmap(page, page_size());
	} else {
		ibv_destroy_ah(shared->ah);
	}
	free(shared);
}

void put_shared(struct dv_shared *shared)
{
	if (!shared)
		return;
	lock();
	if (shared->users == 1)
		tdelete(shared, &tree, compare);
	if (shared->users > 1)
		shared->users--;
	else
		destroy(shared);
	unlock();
}
