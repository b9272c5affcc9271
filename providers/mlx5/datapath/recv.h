/* SPDX-License-Identifier: BSD-2-Clause */
/* What posts to a QP's receive queue and to an SRQ share. */
#ifndef MLX5_RECV_H
#define MLX5_RECV_H

#include "../qp.h"
#include "../verbs.h"

/* A receive's list, in @room units. An empty SGE is dropped, and one that is too long is cut. */
DV_ALWAYS_INLINE void put_receive(struct dv_mlx5_unit *list, uint32_t room,
				  const struct ibv_sge *sges, int count)
{
	uint32_t used = 0;

	for (const struct ibv_sge *sge = sges; count--; sge++) {
		if (dv_likely(is_plain_length(sge->length)))
			put_sge(&list[used++], sge);
		else if (sge->length)
			dv_mlx5_put_data(&list[used++], sge->addr, MAX_SGE_LENGTH, sge->lkey);
	}
	if (used < room)
		dv_mlx5_put_end(&list[used]);
}

DV_ALWAYS_INLINE bool is_lone_receive(const struct ibv_recv_wr *wr)
{
	return wr && !wr->next && wr->num_sge == 1 && is_plain_length(wr->sg_list->length);
}

/* put_receive() for such a receive. @one_unit: that is all the room there is. */
DV_ALWAYS_INLINE void put_one_receive(struct dv_mlx5_unit *list, const struct ibv_sge *sge,
				      bool one_unit)
{
	put_sge(list, sge);
	if (!one_unit)
		dv_mlx5_put_end(list + 1);
}

#define DEFINE_RECEIVE_POST(type, one_unit, locked)                                     \
	static int post_##one_unit##locked(typeof(type) *queue, struct ibv_recv_wr *wr, \
					   struct ibv_recv_wr **bad)                    \
	{                                                                               \
		return post(queue, wr, bad, one_unit, locked);                          \
	}

/* Compiles the file's post() into posts[one_unit][locked]. */
#define DEFINE_RECEIVE_POSTS(type)                                              \
	DEFINE_RECEIVE_POST(type, 0, 0)                                         \
	DEFINE_RECEIVE_POST(type, 0, 1)                                         \
	DEFINE_RECEIVE_POST(type, 1, 0)                                         \
	DEFINE_RECEIVE_POST(type, 1, 1)                                         \
	static __typeof__(post_00) *const posts[2][2] = { { post_00, post_01 }, \
							  { post_10, post_11 } };

#endif
