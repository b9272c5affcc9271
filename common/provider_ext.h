/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The contract between libdverbs and our providers: what the public efadv and mlx5dv calls hide.
 * Programs have no use for it, but the two sides may come from different releases, so it is
 * versioned like a public interface.
 */
#ifndef COMMON_PROVIDER_EXT_H
#define COMMON_PROVIDER_EXT_H

#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DV_PROVIDER_EXT_VERSION 1

/* A thread's latest error in one library. The newest among the libraries is the last error. */
struct dv_error {
	uint64_t when_ns; /* CLOCK_MONOTONIC; 0 if there was none */
	char text[312];
};

struct dv_cq_details {
	uint32_t rings; /* EFA: sub-CQs, back to back in the buffer */
};

struct dv_sq_details {
	/*
	 * mlx5: the offset of the BlueFlame half to write next, which a writer toggles. NULL if the
	 * register is shared under a lock; QPs of one thread domain point to the same word.
	 */
	uint32_t *blueflame_offset;
};

/* A limit as the device reports it, as the descriptor format holds it, and as we enforce it. */
struct dv_limit {
	const char *name;
	uint64_t device;
	uint64_t format; /* 0 if the format sets none */
	uint64_t effective;
};

/*
 * A claim hands a queue to the direct API for the rest of its life. It returns 0, or EBUSY with a
 * text if the queue has been used or claimed before.
 */
struct dv_provider_ext {
	const struct dv_error *(*last_error)(void);
	/* Fills up to @max rows and returns their number, or a negative errno. */
	int (*list_limits)(struct ibv_context *context, struct dv_limit *rows, int max);
	/*
	 * Verbs polls of the CQ fail from now on, and so do posts to any queue that completes to
	 * it. EOPNOTSUPP if its ring is in external memory or holds compressed entries.
	 */
	int (*claim_cq)(struct ibv_cq *cq, struct dv_cq_details *details);
	int (*claim_sq)(struct ibv_qp *qp, struct dv_sq_details *details);
	int (*claim_rq)(struct ibv_qp *qp);
	int (*claim_srq)(struct ibv_srq *srq); /* NULL on EFA */
};

/* Exported by each provider at symbol version DVERBS_1.0. NULL if it cannot serve that version. */
const struct dv_provider_ext *dverbs_provider_ext(uint32_t version);

#ifdef __cplusplus
}
#endif

#endif
