/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Carries out one WQE, on both ends at once, so a QP's requests are ordered and fences hold by
 * themselves. A result is 0 or the syndrome that the requester sees; for the two that stand for
 * exhausted retries, the requester first tries again.
 */
#ifndef SIM_MLX5_TRANSFER_H
#define SIM_MLX5_TRANSFER_H

#include "queues.h"

struct mlx5_spans {
	unsigned int count;
	struct sim_span at[DV_MLX5_MAX_UNITS];
};

struct mlx5_message {
	struct mlx5_qp *sender;
	const struct mlx5_wqe *wqe;
	struct ib_uverbs_qp_dest path;
	uint32_t len;
	uint32_t qkey;
	struct mlx5_spans local; /* where the payload comes from, or the response goes */
	uint8_t rnr_timer;	 /* set by a responder that has no receive */
};

/* requester.c. Returns false if the WQE must be tried again at qp->sq.resume_ns. */
bool mlx5_request(struct mlx5_qp *qp, const struct mlx5_wqe *wqe);
/* Ends the WQE with an error completion. */
void mlx5_request_fail(struct mlx5_qp *qp, const struct mlx5_wqe *wqe, int syndrome);

/* responder.c */
int mlx5_respond(struct mlx5_qp *qp, struct mlx5_message *message);
void mlx5_flush_receives(struct mlx5_qp *qp);

/* multicast.c */
extern const struct sim_command mlx5_multicast_commands[];
int mlx5_multicast(struct mlx5_message *message);

/* keys.c. @access is IBV_ACCESS_*, or 0 for a local read. */
extern const struct sim_command mlx5_window_commands[];
bool mlx5_resolve(const struct mlx5_qp *qp, const struct sim_pd *pd, uint32_t key, uint32_t access,
		  uint64_t address, uint64_t len, struct sim_span *span);
/* Resolves the first @len bytes of a local list. @wqe backs its inline segments, if any. */
bool mlx5_resolve_list(const struct mlx5_qp *qp, const struct sim_pd *pd,
		       const struct mlx5_list *list, uint64_t len, uint32_t access,
		       const struct sim_memory *wqe, struct mlx5_spans *spans);
enum sim_copy_result mlx5_copy(const struct mlx5_spans *to, uint64_t skip,
			       const struct mlx5_spans *from);
/* Points @spans at bytes of our own, through @memory. */
void mlx5_spans_of(struct mlx5_spans *spans, struct sim_memory *memory, void *bytes, size_t len);
int mlx5_run_umr(const struct mlx5_qp *qp, const struct mlx5_wqe *wqe);
bool mlx5_invalidate_remotely(const struct mlx5_qp *qp, const struct sim_pd *pd, uint32_t key);

#endif
