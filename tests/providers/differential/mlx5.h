/* SPDX-License-Identifier: BSD-2-Clause */
/* The mlx5 half of the differential test: one link at a time, between two QPs of one device. */
#ifndef DIFFERENTIAL_MLX5_H
#define DIFFERENTIAL_MLX5_H

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include <infiniband/mlx5dv.h>

#include "driver.h"

enum transport {
	RC,
	UC,
	UD,
	XRC,
	DC,
	TRANSPORTS
};

enum {
	AREA = 1 << 13, /* each of: what is sent, what is received, and the remote target */
	QKEY = 0x1234,
	DC_KEY = 0x5eed,
	MOST_SGES = 9,
};

struct link_shape {
	enum transport transport;
	struct ibv_qp_cap cap;
	bool builders, srq, signal_all, thread_domain, wide_cqes;
};

struct link {
	struct link_shape shape; /* with the caps that were granted */
	struct ibv_cq_ex *cq;
	struct ibv_td *td;
	struct ibv_pd *parent;
	struct ibv_xrcd *xrcd;
	struct ibv_srq *srq;
	struct ibv_qp *sender, *receiver;
	struct ibv_ah *ah;
	struct ibv_mw *window;
	struct mlx5dv_qp rings;
	uint32_t srqn;
	uint16_t blocks_logged;
	uint32_t receives; /* posted and not yet taken by a request */
	bool bound;
};

extern struct ibv_context *context;
extern struct ibv_pd *pd;
extern struct ibv_mr *mr;
extern struct link current;

/* mlx5_objects.c */
void open_link(struct link_shape shape);
void reconnect(void);
void close_link(void);
void attempt_qp(void);
void destroy_kept_qps(void);
void attempt_cq(void);
void attempt_srq(void);
void attempt_ah(void);

/* mlx5_log.c */
/* Logs the WQEs that were rung since the last call. Returns their blocks. */
uint32_t log_new_wqes(void);
void log_receive_ring(void);
/* Returns how many it took. */
int poll_and_log(int max, bool extended);

#endif
