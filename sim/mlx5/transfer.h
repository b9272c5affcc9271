/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Carries out one WQE, on both ends at once; only late.c lets bytes land afterwards. A result is 0
 * or the syndrome that the requester sees; for the two that stand for exhausted retries, the
 * requester first tries again.
 */
#ifndef SIM_MLX5_TRANSFER_H
#define SIM_MLX5_TRANSFER_H

#include "keys.h"

struct mlx5_message {
	struct mlx5_qp *sender;
	const struct mlx5_wqe *wqe;
	struct ib_uverbs_qp_dest path;
	uint32_t len;
	uint32_t qkey;
	struct mlx5_spans local; /* where the payload comes from, or the response goes */
	bool big_endian_result;
	uint8_t rnr_timer; /* set by a responder that has no receive */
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

/* late.c */
/* Lands the writes that @device has acknowledged. */
void mlx5_push_writes(struct mlx5_device *device);
/* Delivers the bytes of @qp that are still in the network, and the completions behind them. */
void mlx5_catch_up(struct mlx5_qp *qp);
void mlx5_complete_in_turn(struct mlx5_qp *qp, struct mlx5_completion *completion);
bool mlx5_places_out_of_order(const struct mlx5_qp *qp);
/* Takes the payload of a plain write to @device. */
enum sim_copy_result mlx5_place_write(struct mlx5_device *device, struct mlx5_message *message,
				      const struct mlx5_spans *remote);
/* Draws whether the response to a read or an atomic has to go through mlx5_delay_response(). */
bool mlx5_response_is_late(struct mlx5_qp *qp, uint32_t len);
void mlx5_delay_response(struct mlx5_qp *qp, const struct mlx5_list *list, const uint8_t *bytes);

#endif
