/* SPDX-License-Identifier: BSD-2-Clause */
/* The verbs objects that the verbs and direct paths share. */
#ifndef BENCH_DEVICE_H
#define BENCH_DEVICE_H

#include <verbs_setup.h>

#include "path.h"

enum {
	INLINE_BYTES = 8
};

struct device {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	bool can_write;
};

/* Also settles @setup->senders. False after a message. */
bool open_device(struct device *device, struct setup *setup);
void close_device(struct device *device);

extern const struct path verbs_path, direct_efa_path, direct_mlx5_path;

#endif
