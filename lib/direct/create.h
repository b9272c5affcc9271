/* SPDX-License-Identifier: BSD-2-Clause */
/* What differs between the NICs before there is a queue: their limits, and how to create a QP. */
#ifndef DIRECT_CREATE_H
#define DIRECT_CREATE_H

#include "internal.h"

enum {
	/* Control, address vector, remote address and atomic operands: the most before the data. */
	MLX5_LONGEST_HEAD_UNITS = 6,
	MLX5_MOST_INLINE = (DV_MLX5_MAX_UNITS - MLX5_LONGEST_HEAD_UNITS) * DV_MLX5_UNIT_SIZE -
			   DV_MLX5_INLINE_HEADER,
};

struct nic_setup {
	/* Sets the NIC's own limits, beside those of the port. Returns 0 or a negative errno. */
	int (*query)(const struct provider *provider, struct ibv_context *context,
		     struct dv_limits *limits);
	/* Ring slots that one request may take. */
	uint32_t (*request_slots)(enum qp_kind kind, uint32_t max_inline);
	/* NULL with errno, like the verb. */
	struct ibv_qp *(*create_qp)(const struct provider *provider, enum qp_kind kind,
				    struct ibv_qp_init_attr_ex *init,
				    const struct dv_queues_attr *attr);
};

extern const struct nic_setup efa_setup, mlx5_setup;

static inline const struct nic_setup *setup_of(const struct provider *provider)
{
	return provider->nic->id == DV_NIC_EFA ? &efa_setup : &mlx5_setup;
}

#endif
