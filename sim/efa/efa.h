/* SPDX-License-Identifier: BSD-2-Clause */
/* The model of an EFA device and its kernel driver. */
#ifndef SIM_EFA_EFA_H
#define SIM_EFA_EFA_H

#include <dverbs/hw/efa_format.h>
#include <uapi/efa.h>

#include <core/model.h>

enum {
	EFA_MAX_RECV_SGE = 16,
	EFA_MAX_SUB_CQS = 16,
	EFA_RETRY_FOREVER = 7,
	EFA_COUNTED_OPS = 6,
	EFA_FIRST_GENERATION = 0xefa0,
	EFA_UNSET = 2, /* a switch whose default depends on other things */
};

struct efa_settings {
	uint64_t part_id, gbps;
	uint64_t max_qp, max_cq, max_cqe, max_pd, max_ah, max_mr, max_mr_size;
	uint64_t max_sq_wr, max_rq_wr, min_sq_wr, max_llq_size, max_tx_batch;
	uint64_t max_sq_sge, max_rq_sge, max_sge_rd;
	uint64_t max_msg_sz, max_rdma_size, inline_buf_size, inline_buf_size_ex;
	uint64_t sub_cqs, cq_doorbell, qpn_generations;
	uint64_t read, write, rnr_retry, cq_events, polling_128, unsolicited, cq_ext_mem, req_id_64;
	uint64_t counters, counter_ops;
	uint64_t gpu_pointers, empty_needs_key, late_rdma, hang, port_events;
};

struct efa_device {
	struct sim_device base;
	struct efa_settings set;
	struct sim_ids qps;
	struct sim_ids cqs;
	struct sim_ids dests;
	uint32_t qps_made;
	uint32_t counter_count;
	uint64_t requests_started;
	bool hung;
};

static inline struct efa_device *efa_device_of(const struct sim_object *object)
{
	return (struct efa_device *)object->context->device;
}

/* device.c */

/* A doorbell in one of its context's doorbell pages. */
struct efa_doorbell {
	struct sim_doorbell watch;
	uint32_t slot;
};

int efa_doorbell_open(struct efa_doorbell *doorbell, struct sim_context *context,
		      void (*rung)(struct sim_doorbell *doorbell, uint64_t value));
void efa_doorbell_close(struct efa_doorbell *doorbell);
/* For commands that take no driver data. */
int efa_refuse_udata(struct sim_call *call);

/* domain.c */

/* What an AH number stands for. A PD has one for each GID, however many AHs name it. */
struct efa_dest {
	struct efa_pd *pd;
	union ibv_gid gid;
	struct sim_device *peer; /* NULL if no device has the GID */
	uint32_t number;
	uint32_t handles;
	bool answered;
	struct list requests;
	struct list in_pd;
};

struct efa_pd {
	struct sim_pd base;
	struct list dests;
};

struct efa_ah {
	struct sim_ah base;
	struct efa_dest *dest;
};

int efa_create_pd(struct sim_call *call, struct sim_pd *pd);
int efa_create_mr(struct sim_call *call, struct sim_mr *mr);
int efa_create_ah(struct sim_call *call, struct sim_ah *ah);
void efa_destroy_ah(struct sim_ah *ah);
struct efa_dest *efa_find_dest(const struct sim_pd *pd, const uint8_t gid[16]);
extern const struct sim_command efa_mr_commands[];

/* gpu_memory.c */

int efa_take_gpu_memory(struct sim_call *call, struct sim_mr *mr, uint64_t start);

/* cq.c */

struct efa_cq {
	struct sim_cq base;
	uint32_t number;
	uint32_t entry_size;
	bool wants_gid;
	struct sim_region *region; /* NULL on external memory */
	struct sim_memory ring;
	uint32_t produced[EFA_MAX_SUB_CQS];
	uint32_t next_sub_cq;
	struct efa_doorbell doorbell;
	/* Over all sub-CQs. Only the doorbell tells what has been polled. */
	uint32_t total;
	uint32_t polled;
	uint64_t demand;     /* how many completions its queues can leave unpolled */
	uint32_t since_post; /* completions since one of its queues was last rung */
	bool overrun;
	uint32_t events_raised;
	bool armed;
};

int efa_create_cq(struct sim_call *call, struct sim_cq *cq);
void efa_destroy_cq(struct sim_cq *cq);
/* For a queue that can leave @demand completions unpolled. Returns its sub-CQ. */
uint16_t efa_cq_add_queue(struct efa_cq *cq, uint32_t demand);
/* Sets the phase. @gid is the sender's, for a receive from a peer without an AH. */
void efa_cq_push(struct efa_cq *cq, uint16_t sub_cq, struct dv_efa_cqe *entry, const uint8_t *gid);

/* qp.c */

struct efa_queue {
	struct sim_region *region; /* NULL if the queue has no entries */
	const uint8_t *ring;
	uint32_t entries;
	uint32_t entry_size;
	/* Both run free. The doorbell carries the low 16 bits of @produced. */
	uint32_t produced;
	uint32_t consumed;
	uint16_t sub_cq;
	struct efa_doorbell doorbell;
	char name[32];
};

struct efa_qp {
	struct sim_qp base;
	uint32_t id;
	bool is_srd;
	bool unsolicited;
	bool wide_ids;
	struct efa_queue sq;
	struct efa_queue rq;
	struct list requests;
	uint32_t request_count;
	struct list waiters; /* other queues' sends, for want of a receive here */
	struct list late;    /* its reads and writes that later requests may overtake */
	struct sim_task release_late;
	struct sim_task wake;
	struct sim_task starved;
	struct sim_random random;
	struct efa_counter *counters[EFA_COUNTED_OPS];
	/* --strict: each send slot as it was last fetched, and the search for unrung ones. */
	uint8_t *fetched;
	struct sim_task reminder;
	uint32_t reminder_turns;
};

int efa_create_qp(struct sim_call *call, struct sim_qp *qp);
int efa_modify_qp(struct sim_call *call, struct sim_qp *qp,
		  const struct ib_uverbs_ex_modify_qp *change);
int efa_query_qp(struct sim_call *call, struct sim_qp *qp, uint32_t mask);
void efa_destroy_qp(struct sim_qp *qp);
struct efa_qp *efa_find_qp(struct sim_device *device, uint16_t number);
/* Moves the QP to the error state, and flushes it. */
void efa_qp_fail(struct efa_qp *qp);
/* Takes a doorbell's count; false if that overruns the ring while @busy entries are in use. */
bool efa_queue_advance(struct efa_qp *qp, struct efa_queue *queue, uint32_t value, uint32_t busy);

static inline const void *efa_queue_slot(const struct efa_queue *queue, uint32_t count)
{
	return queue->ring + (size_t)(count & (queue->entries - 1)) * queue->entry_size;
}

/* send.c */

/* A send descriptor from its fetch to its completion. */
struct efa_request {
	struct efa_qp *qp;
	struct dv_efa_wqe wqe;
	uint32_t index;
	enum dv_efa_status verdict; /* on the descriptor itself */
	struct efa_dest *dest;
	struct sim_random random;
	uint64_t order;
	uint32_t retries;
	uint32_t doorbells_to_wait; /* while it is late */
	uint32_t tail_landed;	    /* bytes at its end that arrived ahead of the rest */
	struct sim_task task;
	struct sim_work report;
	struct list in_qp;
	struct list in_dest;
	struct list in_wait; /* in a target's waiters, in its own QP's late list, or in none */
};

#define EFA_FIRST_REQUEST(head, member) \
	(list_empty(head) ? NULL : CONTAINER_OF((head)->next, struct efa_request, member))

static inline enum dv_efa_op efa_op(const struct dv_efa_wqe *wqe)
{
	return (enum dv_efa_op)(wqe->ctrl1 & DV_EFA_CTRL1_OP_MASK);
}

void efa_sq_rung(struct sim_doorbell *doorbell, uint64_t value);
/* Takes up what has been rung, if the state allows. */
void efa_sq_fetch(struct efa_qp *qp);
/* Both end the request's life. */
void efa_request_complete(struct efa_request *request, enum dv_efa_status status);
void efa_request_discard(struct efa_request *request);
void efa_request_stop_waiting(struct efa_request *request);

/* recv.c */

struct efa_receive {
	uint16_t req_id;
	enum dv_efa_status status;
	struct sim_span spans[EFA_MAX_RECV_SGE];
	size_t count;
	uint64_t room;
};

void efa_rq_rung(struct sim_doorbell *doorbell, uint64_t value);
bool efa_rq_has_receive(const struct efa_qp *qp);
void efa_rq_take(struct efa_qp *qp, struct efa_receive *receive);
void efa_rq_flush(struct efa_qp *qp);
/* Fills in the QP number and queue type. */
void efa_rq_complete(struct efa_qp *qp, struct dv_efa_cqe *entry, const uint8_t *gid);

/* transport.c */

/* One attempt, after which the request is complete, scheduled again, or among a QP's waiters. */
void efa_request_execute(struct efa_request *request);
void efa_wake_waiters(struct sim_task *task);
/* Places the end of a read or write, from a block boundary on, unless the request will fail. */
void efa_land_tail(struct efa_request *request);

/* order.c */

/* Starts the requests of one doorbell: with a seed, in another order and some of them late. */
void efa_launch(struct efa_qp *qp, struct efa_request **batch, uint32_t count);
void efa_release_late(struct sim_task *task);
/* Ends a request's wait, and has it run. */
void efa_request_release(struct efa_request *request);

/* check.c */

/* Returns the status that the descriptor has earned by its form; --strict reports why. */
enum dv_efa_status efa_check_wqe(struct efa_request *request);
void efa_check_batch(struct efa_qp *qp, uint32_t count);
void efa_check_receives(struct efa_qp *qp, uint32_t first);
void efa_remind_of_receive(struct sim_task *task);
void efa_remind_of_doorbell(struct sim_task *task);
void efa_check_all_rung(struct efa_qp *qp);

/* describe.c */

/* With @wqe NULL, the one that is in the ring now. */
json_t *efa_describe_wqe(const struct efa_qp *qp, const struct dv_efa_wqe *wqe, uint32_t index);
json_t *efa_describe_recv(const struct efa_qp *qp, uint32_t index);
json_t *efa_describe_cqe(const struct efa_cq *cq, uint16_t sub_cq, const struct dv_efa_cqe *entry);

/* counter.c */

/* @op is one UAPI_CNTR_OP_* bit. */
void efa_count(struct efa_qp *qp, uint32_t op, enum dv_efa_status status);
void efa_detach_counters(struct efa_qp *qp);
extern const struct sim_command efa_counter_commands[];

/* profiles.c */

extern const struct sim_setting efa_setting_table[];
extern const struct sim_profile efa_profiles[];

#endif
