/* SPDX-License-Identifier: BSD-2-Clause */
/* The device's side of CQs, SRQs and QPs. Their rings are in the client's memory. */
#ifndef SIM_MLX5_QUEUES_H
#define SIM_MLX5_QUEUES_H

#include "doorbell.h"

enum mlx5_arming {
	MLX5_DISARMED,
	MLX5_ARMED_SOLICITED,
	MLX5_ARMED,
};

struct mlx5_cq {
	struct sim_cq base;
	uint32_t number;
	uint32_t uar;
	struct sim_memory ring;
	struct mlx5_record record;
	uint32_t slots;
	uint32_t slot_size;
	uint32_t produced;
	uint32_t consumed;    /* as last read */
	uint64_t unsolicited; /* entries since the last solicited one */
	bool overrun;
	bool collapsed; /* every entry goes to the first slot */
	uint32_t eqn;

	enum mlx5_arming arming;
	int armed_sequence;
	int fired_sequence; /* -1 before the first event */
};

/* A slot of 128 bytes. A CQ of 64-byte entries takes the second half. */
struct mlx5_completion {
	uint8_t wide_payload[DV_MLX5_CQE_SIZE];
	struct dv_mlx5_cqe cqe;
};

/* A QP's own receive ring, or the ring or linked list of an SRQ. */
struct mlx5_rq {
	struct sim_memory ring;
	const struct mlx5_record *record;
	uint32_t owner; /* the number of the QP or SRQ */
	uint32_t slots;
	uint32_t slot_size;
	uint32_t header_size;
	bool shared;
	bool linked;
	uint16_t posted; /* as last read */
	uint16_t taken;
	uint16_t head; /* the next slot of a linked list */
};

struct mlx5_receive {
	struct mlx5_list list;
	uint16_t counter; /* names it in its completion */
	uint16_t next;
};

struct mlx5_srq {
	struct sim_object object;
	uint32_t user_index;
	struct sim_pd *pd;
	struct mlx5_cq *cq;	    /* XRC only */
	struct mlx5_domain *domain; /* XRC only */
	struct mlx5_record record;
	struct mlx5_rq rq;
	uint32_t limit;
};

/* Indices count blocks. */
struct mlx5_sq {
	struct sim_memory ring;
	uint32_t blocks;
	uint16_t posted;
	uint16_t next;
	uint16_t reported; /* completions have told the client that all before this is free */

	uint64_t failed_streams; /* of a DCI: a bit for each */

	/* The fate of the WQE at @next so far. */
	bool started;
	bool unreachable;
	uint8_t timeouts;
	uint8_t rnr_naks;
	uint64_t resume_ns;
	uint64_t hint_ns; /* when to say that it still finds no receive */

	/* For --strict. */
	uint16_t unrung_record;
	uint64_t unrung_since_ns;
	uint16_t announced;    /* by a doorbell that came before its record */
	uint64_t announced_ns; /* 0 once the record has caught up */
	uint32_t blueflame_offset;
	uint32_t blueflame_ring;
};

/* Which atomics a responder takes. */
enum {
	MLX5_ATOMICS_NONE,
	MLX5_ATOMICS_PLAIN,
	MLX5_ATOMICS_8_BYTES,
	MLX5_ATOMICS_UP_TO_8_BYTES,
};

struct mlx5_qp {
	struct sim_qp base;
	enum mlx5_transport transport;
	uint32_t flags; /* MLX5_QP_FLAG_* */
	uint32_t user_index;
	uint32_t uar;
	uint32_t *register_users;
	uint32_t ece;
	uint64_t dc_key;
	bool established;

	/* What the kernel chooses for a verbs QP, and the program for a DEVX one. */
	uint8_t log_max_message;
	uint8_t atomic_mode;
	uint8_t max_scattered_response; /* bytes that a completion may carry */
	uint8_t max_scattered_receive;
	uint8_t log_streams;
	uint8_t log_failed_streams; /* so many failed streams fail the DCI */
	bool unordered;		    /* its data may be placed in any order */
	bool may_wait;
	bool connected_by_devx;
	/* Only kept for queries. */
	uint16_t udp_port;
	uint8_t lag_port;
	uint8_t counter_set;
	/* DEVX commands move a verbs QP without the kernel's notice. */
	bool kernel_is_behind;
	enum ibv_qp_state kernel_state;

	struct mlx5_record record;
	struct mlx5_sq sq;
	char sq_name[48];
	struct mlx5_rq rq;
	struct sim_task task;
	struct sim_random random;
	/* See late.c. */
	struct list in_flight;
	bool writes_in_flight;
	struct sim_task landing;
	struct sim_random route_random;
	/*
	 * An XRC receive QP has a handle for each opener, in a ring. One is in the device's
	 * table.
	 */
	struct mlx5_qp *next_handle;
};

static inline struct mlx5_cq *mlx5_cq(struct sim_cq *cq)
{
	return (struct mlx5_cq *)cq;
}

static inline struct mlx5_qp *mlx5_qp(struct sim_qp *qp)
{
	return (struct mlx5_qp *)qp;
}

/* cq.c */
extern const struct sim_command mlx5_cq_commands[];
int mlx5_create_cq(struct sim_call *call, struct sim_cq *base);
void mlx5_destroy_cq(struct sim_cq *base);
int mlx5_cq_take_number(struct mlx5_cq *cq);
/* Once it has its ring and its record. */
void mlx5_cq_start(struct mlx5_cq *cq);
struct mlx5_cq *mlx5_cq_find(const struct mlx5_context *context, uint32_t number);
void mlx5_cq_arm(struct mlx5_cq *cq, uint32_t word);
/* Adds the owner bit and the timestamp. If the CQ has overrun, @qp fails. */
void mlx5_complete(struct mlx5_cq *cq, struct mlx5_qp *qp, struct mlx5_completion *completion);
/* Marks @completion as holding @len bytes, and returns their place in it. */
uint8_t *mlx5_completion_payload(struct mlx5_completion *completion, size_t len, bool keep_source);

/* rq.c. Peeking gives 0, DV_MLX5_ERR_RNR_RETRIES if it is empty, or DV_MLX5_ERR_RETRIES. */
int mlx5_rq_peek(struct mlx5_device *device, struct mlx5_rq *rq, struct mlx5_receive *receive);
void mlx5_rq_take(struct mlx5_device *device, struct mlx5_rq *rq,
		  const struct mlx5_receive *receive);
bool mlx5_rq_refresh(struct mlx5_device *device, struct mlx5_rq *rq);

/* srq.c */
extern const struct sim_command mlx5_srq_commands[];
struct mlx5_srq *mlx5_srq_find(const struct mlx5_device *device, uint32_t number);
/* Makes a new object an SRQ, which has yet to get its ring. Returns 0 or ENOMEM. */
int mlx5_srq_init(struct mlx5_srq *srq);
void mlx5_srq_check_limit(struct mlx5_srq *srq);

/* xrc.c */
extern const struct sim_command mlx5_xrc_commands[];
struct mlx5_domain *mlx5_domain_of(const struct sim_object *xrcd);

/* qp.c */
int mlx5_create_qp(struct sim_call *call, struct sim_qp *base);
void mlx5_destroy_qp(struct sim_qp *base);
int mlx5_query_qp(struct sim_call *call, struct sim_qp *base, uint32_t mask);
void mlx5_qp_init(struct mlx5_qp *qp);
int mlx5_qp_take_number(struct mlx5_qp *qp);
struct mlx5_qp *mlx5_qp_find(const struct mlx5_device *device, uint32_t number);
/* The handle that the device works on: @qp itself, unless it is one of several. */
struct mlx5_qp *mlx5_qp_working(struct mlx5_qp *qp);
void mlx5_qp_event(struct mlx5_qp *qp, enum ibv_event_type event);

/* qp_state.c */
int mlx5_modify_qp(struct sim_call *call, struct sim_qp *base,
		   const struct ib_uverbs_ex_modify_qp *change);
/* Acts on a change of state that has been checked. */
void mlx5_qp_enter(struct mlx5_qp *qp, enum ibv_qp_state state);
/* Keeps of @options, unless it is 0, those that the device has. */
void mlx5_qp_set_ece(struct mlx5_qp *qp, uint32_t options);
/* Moves @qp to the error state; its queues are flushed from its task. */
void mlx5_qp_fail(struct mlx5_qp *qp);
void mlx5_qp_fail_with_event(struct mlx5_qp *qp, enum ibv_event_type event);
void mlx5_fail_device(struct sim_device *base);

/* sq.c */
void mlx5_sq_init(struct mlx5_qp *qp);
/* Reads the doorbell record, and has the QP's task do what it shows. */
void mlx5_sq_ring(struct mlx5_qp *qp);
bool mlx5_sq_read(const struct mlx5_sq *sq, uint16_t index, unsigned int blocks, uint8_t *to);
/* The bit in failed_streams. A DCI wraps stream numbers that it does not have. */
uint64_t mlx5_stream_bit(const struct mlx5_qp *qp, uint16_t stream);
/* For a QP that is being reset or destroyed. */
void mlx5_sq_stop(struct mlx5_qp *qp);

/* describe.c */
json_t *mlx5_describe_wqe(struct mlx5_qp *qp, const struct mlx5_wqe *wqe);
json_t *mlx5_describe_list(struct mlx5_device *device, const struct mlx5_list *list);
json_t *mlx5_describe_completion(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe);

/* Reports that @wqe breaks @rule. */
#define MLX5_WQE_VIOLATION(qp, wqe, rule, ...)                                \
	sim_violation((qp)->base.object.context->device, rule, (qp)->sq_name, \
		      mlx5_describe_wqe(qp, wqe), __VA_ARGS__)
#define MLX5_SQ_VIOLATION(qp, rule, ...) \
	sim_violation((qp)->base.object.context->device, rule, (qp)->sq_name, NULL, __VA_ARGS__)

#endif
