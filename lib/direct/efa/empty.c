/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libfabric gives an empty read or write a valid local key, so we do too, whatever the program
 * passed. The queues of one PD share a registered page for that.
 */
#include "efa.h"

#include <pthread.h>
#include <sys/mman.h>

struct empty_buffer {
	struct list link;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	size_t users;
};

static struct list buffers = LIST_INITIALIZER(buffers);
static pthread_mutex_t buffers_lock = PTHREAD_MUTEX_INITIALIZER;

/* A page of its own, since after ibv_fork_init() a child has none of a registered page. */
static int register_page(struct empty_buffer *buffer)
{
	void *page =
		mmap(NULL, page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int err;

	if (page == MAP_FAILED)
		return refuse_errno("map a page for empty reads and writes");
	err = try_create(buffer->mr =
				 ibv_reg_mr(buffer->pd, page, page_size(), IBV_ACCESS_LOCAL_WRITE),
			 "register a page for empty reads and writes");
	if (err)
		munmap(page, page_size());
	return err;
}

static int find_or_add(struct ibv_pd *pd, struct empty_buffer **found)
{
	struct empty_buffer *added;
	int err;

	LIST_FOR_EACH(buffer, &buffers, struct empty_buffer, link) {
		if (buffer->pd == pd) {
			*found = buffer;
			return 0;
		}
	}
	added = allocate(sizeof(*added), "the buffer of empty reads and writes");
	if (!added)
		return -ENOMEM;
	added->pd = pd;
	err = register_page(added);
	if (err) {
		free(added);
		return err;
	}
	list_append(&buffers, &added->link);
	*found = added;
	return 0;
}

int efa_get_empty_buffer(struct dv_queue_state *queue)
{
	int err;

	pthread_mutex_lock(&buffers_lock);
	err = find_or_add(queue->qp->pd, &queue->empty);
	if (!err) {
		const struct ibv_mr *mr = queue->empty->mr;

		queue->empty->users++;
		queue->sq->empty_addr = (uintptr_t)mr->addr;
		queue->sq->empty_len_key = dv_len_key(0, mr->lkey & DV_EFA_LKEY_MASK);
	}
	pthread_mutex_unlock(&buffers_lock);
	return err;
}

void efa_put_empty_buffer(struct dv_queue_state *queue)
{
	struct empty_buffer *buffer = queue->empty;

	pthread_mutex_lock(&buffers_lock);
	if (buffer && !--buffer->users) {
		void *page = buffer->mr->addr;

		list_remove(&buffer->link);
		ibv_dereg_mr(buffer->mr);
		munmap(page, page_size());
		free(buffer);
	}
	pthread_mutex_unlock(&buffers_lock);
}
