/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * EFA gives all address handles of one PD and GID the same number, and destroying any of them
 * aborts the requests of the others. So the peers on one remote NIC share a counted handle.
 */
#include "queues.h"

#include <pthread.h>
#include <search.h>

struct dv_shared_ah {
	struct {
		struct ibv_pd *pd;
		union ibv_gid gid;
	} key;
	struct ibv_ah *ah;
	size_t users; /* 0 on mlx5, where each peer has its own */
};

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
	const struct dv_shared_ah *left = a, *right = b;

	return left->key.pd != right->key.pd
		       ? ((uintptr_t)left->key.pd < (uintptr_t)right->key.pd ? -1 : 1)
		       : memcmp(left->key.gid.raw, right->key.gid.raw, sizeof(left->key.gid));
}

static int create(struct dv_shared_ah *handle, struct ibv_ah_attr *path)
{
	return try_create(handle->ah = ibv_create_ah(handle->key.pd, path),
			  "create an address handle for the peer");
}

static int find_or_add(struct dv_shared_ah *fresh, struct ibv_ah_attr *path,
		       struct dv_shared_ah **found)
{
	struct dv_shared_ah **node = tsearch(fresh, &tree, compare);
	int err;

	if (!node)
		return refuse(-ENOMEM, "no memory for the table of address handles");
	err = *node == fresh ? create(fresh, path) : 0;
	if (err) {
		tdelete(fresh, &tree, compare);
		return err;
	}
	*found = *node;
	(*node)->users++;
	return 0;
}

int get_ah(struct ibv_pd *pd, struct ibv_ah_attr *path, bool efa, struct dv_shared_ah **handle)
{
	struct dv_shared_ah *fresh = allocate(sizeof(*fresh), "an address handle");
	int err;

	if (!fresh)
		return -ENOMEM;
	fresh->key.pd = pd;
	fresh->key.gid = path->grh.dgid;
	*handle = fresh;
	if (efa) {
		lock();
		err = find_or_add(fresh, path, handle);
		unlock();
	} else {
		err = create(fresh, path);
	}
	if (err || *handle != fresh)
		free(fresh);
	return err;
}

struct ibv_ah *verbs_ah(const struct dv_shared_ah *handle)
{
	return handle->ah;
}

void put_ah(struct dv_shared_ah *handle)
{
	lock();
	if (handle->users > 1) {
		handle->users--;
	} else {
		if (handle->users)
			tdelete(handle, &tree, compare);
		ibv_destroy_ah(handle->ah);
		free(handle);
	}
	unlock();
}
