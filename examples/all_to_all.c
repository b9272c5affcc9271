/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An all-to-all dispatch, as in a mixture of experts: each rank writes its tokens to their peers,
 * and then tells each peer with one signal how many came. It runs unchanged on EFA and on mlx5.
 *
 * A DC initiator works in order, so one peer that is slow to post receives would hold up all that
 * is queued behind its signal. Each peer therefore has a send queue of its own, all on one CQ. The
 * last rank here is such a peer: it starts only when the others have heard from each other.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <dverbs/direct.h>

enum {
	RANKS = 4, /* threads here, and processes on many hosts in earnest */
	TOKENS = 100,
	TOKEN_SIZE = 512,
	DEPTH = 16,
	SIGNAL_ID = RANKS, /* a token's id is its peer */
};

/* What is under way to one peer. */
struct lane {
	struct dv_queues queues;
	struct dv_peer peer;
	struct dv_page pages[TOKENS];
	uint32_t count, staged, completed;
	bool signalled;
};

static struct rank {
	struct {
		char tokens[TOKENS][TOKEN_SIZE];
		char arrived[RANKS][TOKENS][TOKEN_SIZE];
	} memory;
	struct ibv_mr *mr;
	struct dv_queues inbox; /* takes the signals, and owns the CQ */
	struct lane lanes[RANKS];
	bool ordered;
	uint32_t counts[RANKS], signals_heard, signals_sent;
} ranks[RANKS];

static struct ibv_device *device;
static pthread_barrier_t barrier;

static void must(bool holds, const char *problem)
{
	if (holds)
		return;
	fprintf(stderr, "%s\n", problem);
	exit(1);
}

static void must_succeed(int err)
{
	must(!err, dv_last_error());
}

/* Stands for the model's choice of an expert. */
static uint32_t peer_for(uint32_t rank, uint32_t token)
{
	return (token * token / 7 + rank) % RANKS;
}

static void open_rank(struct rank *self)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	const struct dv_queues_attr inbox = { .recv_depth = RANKS, .cq_extra = RANKS * DEPTH };
	const struct dv_queues_attr lane = { .send_depth = DEPTH, .shared_cq = &self->inbox.cq };
	struct dv_limits limits;

	must(pd, "cannot open the device");
	self->mr = ibv_reg_mr(pd, &self->memory, sizeof(self->memory),
			      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	must(self->mr, "cannot register the tokens");
	must_succeed(dv_queues_create(&self->inbox, pd, &inbox));
	for (int to = 0; to < RANKS; to++)
		must_succeed(dv_queues_create(&self->lanes[to].queues, pd, &lane));
	dv_query_queues(&self->lanes[0].queues.sq, NULL, &limits);
	self->ordered = limits.caps & DV_CAN_ORDER;
}

static void sort_tokens(struct rank *self, uint32_t me)
{
	for (uint32_t token = 0; token < TOKENS; token++) {
		const uint32_t to = peer_for(me, token);
		struct lane *lane = &self->lanes[to];

		snprintf(self->memory.tokens[token], TOKEN_SIZE, "token %u of rank %u", token, me);
		lane->pages[lane->count] =
			(struct dv_page){ (uintptr_t)self->memory.tokens[token],
					  (uintptr_t)ranks[to].memory.arrived[me][lane->count] };
		lane->count++;
	}
}

/* Stages what fits, and never waits for room. */
static void advance(struct rank *self, uint32_t me, uint32_t to)
{
	struct lane *lane = &self->lanes[to];
	struct dv_sq *sq = &lane->queues.sq;
	const struct dv_page_list rest = { lane->pages + lane->staged, lane->count - lane->staged,
					   TOKEN_SIZE, self->mr->lkey, ranks[to].mr->rkey };
	const struct dv_remote anywhere = { (uintptr_t)&ranks[to].memory, rest.rkey };
	const int staged = dv_sq_write_list(sq, &lane->peer, &rest, to, 0);

	must(staged >= 0 || staged == -EAGAIN, dv_last_error());
	lane->staged += staged > 0 ? staged : 0;
	/* Without order, only their completions show that the signal cannot overtake the tokens. */
	if (!lane->signalled && (self->ordered ? lane->staged : lane->completed) == lane->count &&
	    dv_sq_room(sq)) {
		must_succeed(dv_sq_write_imm(sq, &lane->peer, (struct dv_buf){ 0 }, anywhere,
					     lane->count * RANKS + me, SIGNAL_ID, 0));
		lane->signalled = true;
	}
	dv_sq_ring(sq);
}

static void make_progress(struct rank *self, uint32_t me)
{
	struct dv_completion done[DEPTH];
	const int count = dv_cq_poll(&self->inbox.cq, done, DEPTH);

	must(count >= 0, dv_last_error());
	for (int i = 0; i < count; i++) {
		must(!done[i].status, dv_explain(DV_NIC_ANY, done[i].status, done[i].vendor));
		if (done[i].kind == DV_WRITTEN) {
			self->counts[done[i].imm % RANKS] = done[i].imm / RANKS;
			self->signals_heard++;
		} else if (done[i].id == SIGNAL_ID) {
			self->signals_sent++;
		} else {
			self->lanes[done[i].id].completed++;
		}
	}
	for (uint32_t to = 0; to < RANKS; to++)
		advance(self, me, to);
	if (!count)
		sched_yield(); /* these ranks may outnumber the CPUs */
}

static void check_tokens(const struct rank *self, uint32_t me, uint32_t from)
{
	uint32_t count = 0;

	for (uint32_t token = 0; token < TOKENS; token++)
		if (peer_for(from, token) == me)
			must(!strcmp(self->memory.arrived[from][count++],
				     ranks[from].memory.tokens[token]),
			     "a signal came before its tokens");
	must(count == self->counts[from], "a signal has the wrong count");
}

static void *run_rank(void *argument)
{
	struct rank *self = argument;
	const uint32_t me = self - ranks;
	const bool slow = me == RANKS - 1;

	open_rank(self);
	sort_tokens(self, me);
	pthread_barrier_wait(&barrier); /* all addresses and keys are known */
	for (int to = 0; to < RANKS; to++)
		must_succeed(dv_peer_open(&self->lanes[to].peer, &self->lanes[to].queues,
					  &ranks[to].inbox.address));
	pthread_barrier_wait(&barrier); /* on EFA a target must have opened its initiators */
	if (slow)
		pthread_barrier_wait(&barrier);
	for (int from = 0; from < RANKS; from++)
		must_succeed(dv_rq_recv(&self->inbox.rq, (struct dv_buf){ 0 }, 0));
	dv_rq_ring(&self->inbox.rq);
	while (!slow && (self->signals_heard < RANKS - 1 || self->signals_sent < RANKS - 1))
		make_progress(self, me);
	if (!slow)
		pthread_barrier_wait(&barrier);
	while (self->signals_heard < RANKS || self->signals_sent < RANKS)
		make_progress(self, me);
	for (uint32_t from = 0; from < RANKS; from++)
		check_tokens(self, me, from);
	return NULL;
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	pthread_t threads[RANKS];

	must(devices && devices[0], "no RDMA device; try: dverbs run --sim efa -- PROGRAM");
	device = devices[0];
	pthread_barrier_init(&barrier, NULL, RANKS);
	for (int i = 0; i < RANKS; i++)
		must(!pthread_create(&threads[i], NULL, run_rank, &ranks[i]), "no thread");
	for (int i = 0; i < RANKS; i++)
		pthread_join(threads[i], NULL);
	printf("%s: %d ranks dispatched %d tokens each\n", ibv_get_device_name(device), RANKS,
	       TOKENS);
	ibv_free_device_list(devices);
	return 0;
}
