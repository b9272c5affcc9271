/* SPDX-License-Identifier: BSD-2-Clause */
/* Fetches receives, from a QP's ring or an SRQ's list. Posting one rings no doorbell. */
#include "queues.h"

static void report_overrun(struct mlx5_device *device, const struct mlx5_rq *rq, uint16_t posted)
{
	sim_violation(&device->base, "ring-overrun",
		      SIM_TEXT(rq->shared ? "SRQ %u" : "receive queue of QP %u", rq->owner), NULL,
		      "the doorbell record shows %u receives waiting, but the ring has %u slots",
		      (uint16_t)(posted - rq->taken), rq->slots);
}

/* A count that the ring cannot hold is not believed, so no slot is used twice. */
bool mlx5_rq_refresh(struct mlx5_device *device, struct mlx5_rq *rq)
{
	uint32_t posted;

	if (!mlx5_record_read(rq->record, DV_MLX5_RECORD_RECV, &posted))
		return false;
	if ((uint16_t)(posted - rq->taken) <= rq->slots)
		rq->posted = posted;
	else
		report_overrun(device, rq, posted);
	return true;
}

int mlx5_rq_peek(struct mlx5_device *device, struct mlx5_rq *rq, struct mlx5_receive *receive)
{
	uint8_t bytes[MLX5_MAX_RECV_SIZE];
	struct dv_mlx5_srq_link link;

	if (rq->slots && rq->posted == rq->taken && !mlx5_rq_refresh(device, rq))
		return DV_MLX5_ERR_RETRIES;
	if (!rq->slots || rq->posted == rq->taken)
		return DV_MLX5_ERR_RNR_RETRIES;
	receive->counter = rq->linked ? rq->head : rq->taken;
	if (!sim_memory_read(&rq->ring, (uint64_t)(receive->counter % rq->slots) * rq->slot_size,
			     bytes, rq->slot_size))
		return DV_MLX5_ERR_RETRIES;
	memcpy(&link, bytes, sizeof(link));
	receive->next = dv_swap16(link.next) % rq->slots;
	mlx5_decode_receive(&receive->list, bytes + rq->header_size,
			    rq->slot_size - rq->header_size);
	return 0;
}

void mlx5_rq_take(struct mlx5_device *device, struct mlx5_rq *rq,
		  const struct mlx5_receive *receive)
{
	sim_trace(&device->base, "descriptor", "{s:s, s:i, s:i, s:o}", "queue",
		  rq->shared ? "srq" : "rq", rq->shared ? "srqn" : "qpn", rq->owner, "index",
		  receive->counter, "local", mlx5_describe_list(device, &receive->list));
	rq->taken++;
	rq->head = receive->next;
}
