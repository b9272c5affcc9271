/* SPDX-License-Identifier: BSD-2-Clause */
/* The verbs for memory regions that are the same on both NICs. */
#ifndef PROVIDERS_MR_H
#define PROVIDERS_MR_H

#include <providers/common/cmd.h>

struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access);
struct ibv_mr *reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
			     int fd, int access);
struct ibv_mr *reg_mr_ex(struct ibv_pd *pd, struct recent_mr_init_attr *attr);
int dereg_mr(struct ibv_mr *mr);

/* For other kinds of region. The first allocates one. The second frees it if err is not 0. */
struct provider_mr *new_mr(void);
struct ibv_mr *keep_mr_unless(int err, struct provider_mr *mr);

#endif
