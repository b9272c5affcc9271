/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Requests of every shape at every position in the ring, then random traffic. A receive waits for
 * each request that needs one, so that nothing depends on a timer. The calls on which we differ
 * from stock on purpose are in tests/providers/mlx5.
 */
#include "mlx5.h"

#include <sys/mman.h>
#include <sys/param.h>

/* Payloads are scattered to the address in the WQE, so an iova cannot stand in for it. */
#define MEMORY ((uint8_t *)0x50000000)
#define SOURCE ((uintptr_t)MEMORY)
#define INBOX (SOURCE + AREA)
#define TARGET (INBOX + AREA)

enum {
	MOST_REQUESTS = 4,
	MOST_KEY_ENTRIES = 12,
	RECEIVE_SIZE = 1024,
};

struct payload {
	int sges;
	uint32_t length; /* of each */
	bool inlined;
};

struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sges[MOST_SGES + 1];
};

struct ibv_context *context;
struct ibv_pd *pd;
struct ibv_mr *mr;

static uint64_t next_id, straddled[TRANSPORTS];

static bool is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static bool changes_key(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_BIND_MW || opcode == IBV_WR_LOCAL_INV;
}

static bool takes_receive(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_SEND_WITH_INV || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static bool suits(enum ibv_wr_opcode opcode, struct payload payload)
{
	enum transport transport = current.shape.transport;

	if (transport == UD)
		return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
	if (changes_key(opcode))
		return !payload.sges && transport != DC;
	if (is_atomic(opcode))
		return transport != UC && payload.sges == 1 && payload.length == 8 &&
		       !payload.inlined;
	return opcode != IBV_WR_RDMA_READ || (transport != UC && !payload.inlined);
}

static int post_receive(int sges)
{
	struct ibv_sge list[MOST_SGES * 2];
	struct ibv_recv_wr *bad, wr = { ++next_id, NULL, list, sges };
	int err;

	/* Stock keeps an empty SGE on an SRQ, where we drop it. */
	for (int i = 0; i < sges; i++)
		list[i] = (struct ibv_sge){ INBOX + random_below(AREA - RECEIVE_SIZE),
					    i == sges - 1 ? RECEIVE_SIZE
							  : PICK(!!current.srq, 3, 40, 100),
					    mr->lkey };
	err = current.srq ? ibv_post_srq_recv(current.srq, &wr, &bad)
			  : ibv_post_recv(current.receiver, &wr, &bad);
	log_call("post_recv: %d", err);
	log_receive_ring();
	current.receives += !err;
	return err;
}

static void receive(void)
{
	post_receive(1 + random_below(current.shape.cap.max_recv_sge + one_in(20)));
}

static void describe(struct request *request, enum ibv_wr_opcode opcode, struct payload payload,
		     unsigned int flags)
{
	struct ibv_send_wr *wr = &request->wr;

	*wr = (struct ibv_send_wr){ ++next_id,
				    NULL,
				    request->sges,
				    payload.sges,
				    opcode,
				    flags | (payload.inlined ? IBV_SEND_INLINE : 0),
				    .imm_data = random_bits() };
	for (int i = 0; i < payload.sges; i++)
		request->sges[i] = (struct ibv_sge){ SOURCE + 8 * random_below(AREA / 16),
						     payload.length, mr->lkey };
	wr->qp_type.xrc.remote_srqn = current.srqn;
	wr->wr.rdma.remote_addr = TARGET + 8 * random_below(AREA / 16);
	wr->wr.rdma.rkey = mr->rkey;
	if (is_atomic(opcode)) {
		wr->wr.atomic.compare_add = random_bits();
		wr->wr.atomic.swap = random_bits();
		wr->wr.atomic.rkey = mr->rkey;
	} else if (current.shape.transport == UD) {
		wr->wr.ud.ah = current.ah;
		wr->wr.ud.remote_qpn = current.receiver->qp_num;
		wr->wr.ud.remote_qkey = QKEY;
	} else if (changes_key(opcode) || opcode == IBV_WR_SEND_WITH_INV) {
		wr->invalidate_rkey = current.window->rkey;
		wr->bind_mw.mw = current.window;
		wr->bind_mw.rkey = ibv_inc_rkey(current.window->rkey);
		wr->bind_mw.bind_info =
			(struct ibv_mw_bind_info){ mr, TARGET + 8, 1 + random_below(AREA - 8),
						   random_below(8) * IBV_ACCESS_REMOTE_WRITE };
	}
}

static void build_operation(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	uint64_t addr = wr->wr.rdma.remote_addr;
	uint32_t rkey = is_atomic(wr->opcode) ? wr->wr.atomic.rkey : wr->wr.rdma.rkey;

	switch (wr->opcode) {
	case IBV_WR_RDMA_WRITE:
		return ibv_wr_rdma_write(qp, rkey, addr);
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return ibv_wr_rdma_write_imm(qp, rkey, addr, wr->imm_data);
	case IBV_WR_SEND_WITH_IMM:
		return ibv_wr_send_imm(qp, wr->imm_data);
	case IBV_WR_SEND_WITH_INV:
		return ibv_wr_send_inv(qp, wr->invalidate_rkey);
	case IBV_WR_RDMA_READ:
		return ibv_wr_rdma_read(qp, rkey, addr);
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return ibv_wr_atomic_cmp_swp(qp, rkey, addr, wr->wr.atomic.compare_add,
					     wr->wr.atomic.swap);
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return ibv_wr_atomic_fetch_add(qp, rkey, addr, wr->wr.atomic.compare_add);
	case IBV_WR_LOCAL_INV:
		return ibv_wr_local_inv(qp, wr->invalidate_rkey);
	case IBV_WR_BIND_MW:
		return ibv_wr_bind_mw(qp, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
	default:
		return ibv_wr_send(qp);
	}
}

static void build_payload(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	bool single = wr->num_sge == 1 && !one_in(4);
	struct ibv_data_buf bufs[MOST_SGES + 1];

	for (int i = 0; i < wr->num_sge; i++)
		bufs[i] =
			(struct ibv_data_buf){ (void *)wr->sg_list[i].addr, wr->sg_list[i].length };
	if (wr->send_flags & IBV_SEND_INLINE && single)
		ibv_wr_set_inline_data(qp, bufs[0].addr, bufs[0].length);
	else if (wr->send_flags & IBV_SEND_INLINE)
		ibv_wr_set_inline_data_list(qp, wr->num_sge, bufs);
	else if (single)
		ibv_wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
	else
		ibv_wr_set_sge_list(qp, wr->num_sge, wr->sg_list);
}

static void build_destination(struct ibv_qp_ex *qp)
{
	if (current.shape.transport == UD)
		ibv_wr_set_ud_addr(qp, current.ah, current.receiver->qp_num, QKEY);
	else if (current.shape.transport == XRC)
		ibv_wr_set_xrc_srqn(qp, current.srqn);
	else if (current.shape.transport == DC)
		mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(qp), current.ah,
				      current.receiver->qp_num, DC_KEY);
}

static int build_batch(const struct ibv_send_wr *wr, bool aborts)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(current.sender);

	ibv_wr_start(qp);
	for (; wr; wr = wr->next) {
		bool address_first = one_in(2);

		qp->wr_id = wr->wr_id;
		qp->wr_flags = wr->send_flags;
		build_operation(qp, wr);
		if (changes_key(wr->opcode))
			continue;
		if (address_first)
			build_destination(qp);
		build_payload(qp, wr);
		if (!address_first)
			build_destination(qp);
	}
	if (!aborts)
		return ibv_wr_complete(qp);
	ibv_wr_abort(qp);
	return ECANCELED;
}

/* Returns the blocks that were rung. */
static uint32_t post(struct ibv_send_wr *first, bool builders, bool aborts)
{
	struct ibv_send_wr *bad = NULL;
	int err =
		builders ? build_batch(first, aborts) : ibv_post_send(current.sender, first, &bad);

	log_call("post: %d, bad %" PRIu64, err, bad ? bad->wr_id : 0);
	for (const struct ibv_send_wr *wr = first; wr != bad && !(builders && err); wr = wr->next) {
		current.receives -= takes_receive(wr->opcode);
		if (wr->opcode == IBV_WR_BIND_MW)
			current.window->rkey = wr->bind_mw.rkey;
		if (changes_key(wr->opcode))
			current.bound = wr->opcode == IBV_WR_BIND_MW;
	}
	return log_new_wqes();
}

static void drain(void)
{
	while (poll_and_log(16, one_in(2)))
		;
	log_digest("memory", MEMORY, 3 * AREA);
}

/* Only the sender can be given a window, so a remote invalidation fails, and the link with it. */
static uint32_t perform(enum ibv_wr_opcode opcode, struct payload payload)
{
	struct request request;
	uint32_t blocks;

	if (takes_receive(opcode) && !current.receives)
		REQUIRE(!post_receive(1));
	describe(&request, opcode, payload, IBV_SEND_SIGNALED);
	blocks = post(&request.wr, current.shape.builders, false);
	REQUIRE(blocks);
	poll_and_log(4, one_in(2));
	return blocks;
}

static void perform_at(uint32_t blocks_before_end, enum ibv_wr_opcode opcode,
		       struct payload payload)
{
	if (changes_key(opcode) && current.bound == (opcode == IBV_WR_BIND_MW))
		perform(current.bound ? IBV_WR_LOCAL_INV : IBV_WR_BIND_MW, payload);
	while ((current.blocks_logged + blocks_before_end) % current.rings.sq.wqe_cnt)
		perform(IBV_WR_SEND, (struct payload){ 0 });
	perform(opcode, payload);
}

static void sweep_shape(enum ibv_wr_opcode opcode, struct payload payload)
{
	for (uint32_t before_end = 1;; before_end++) {
		uint32_t beyond;

		perform_at(before_end, opcode, payload);
		beyond = current.blocks_logged % current.rings.sq.wqe_cnt;
		straddled[current.shape.transport] += beyond != 0;
		if (opcode == IBV_WR_SEND_WITH_INV) {
			struct link_shape shape = current.shape;

			close_link();
			open_link(shape);
		}
		if (!beyond)
			return;
	}
}

static void sweep(enum transport transport, bool builders)
{
	static const struct payload payloads[] = {
		{ 0 },
		{ 1, 8, false },
		{ 1, 0, false },
		{ 3, 30, false },
		{ MOST_SGES, 7, false },
		{ 1, 12, true },
		{ 1, 29, true },
		{ 2, 61, true },
	};
	struct link_shape shape = { transport,
				    { 1 + (transport == UD), 2, MOST_SGES, 1, 122 },
				    .builders = builders };

	open_link(shape);
	for (int opcode = 0; opcode <= IBV_WR_SEND_WITH_INV; opcode++) {
		for (size_t i = 0; i < TEST_COUNT(payloads); i++)
			if (suits(opcode, payloads[i]))
				sweep_shape(opcode, payloads[i]);
		drain();
	}
	close_link();
}

static void new_link(void)
{
	struct link_shape shape = {
		.transport = PICK(RC, RC, RC, UC, UD, XRC, DC),
		.cap = { PICK(1, 3, 8, 20), PICK(2, 7, 8, 20), PICK(1, 1, 2, MOST_SGES),
			 PICK(1, 1, 2, 4), PICK(0, 28, 200) },
		.srq = one_in(3),
		.signal_all = one_in(2),
		.thread_domain = one_in(4),
		/* Before rdma-core 64, reads with these entries return the wrong bytes. */
		.wide_cqes = one_in(3) && stock_release >= 64,
	};

	shape.builders = shape.transport == DC || one_in(2);
	shape.srq &= shape.transport != UC;
	if (current.cq)
		close_link();
	open_link(shape);
}

static bool pick_request(struct request *request, uint32_t *receives, bool alone)
{
	const struct ibv_qp_cap *cap = &current.shape.cap;
	enum ibv_wr_opcode opcode = random_below(IBV_WR_SEND_WITH_INV);
	struct payload payload = { one_in(2) ? 1 : random_below(cap->max_send_sge + 1 + one_in(10)),
				   PICK(0, 1, 8, 8, 8, 13, 28, 32, 33, 44, 64, 65, 100),
				   one_in(3) };

	if (changes_key(opcode)) {
		opcode = current.bound ? IBV_WR_LOCAL_INV : IBV_WR_BIND_MW;
		payload.sges = 0;
	}
	/* When inline data is refused, stock loses a pending fence and rings for the wrong WQE. */
	if (payload.inlined && payload.sges * payload.length > cap->max_inline_data)
		return false;
	if (!suits(opcode, payload) || (changes_key(opcode) && !alone) ||
	    (takes_receive(opcode) && !*receives))
		return false;
	*receives -= takes_receive(opcode);
	describe(request, opcode, payload, random_below(8) | IBV_SEND_SIGNALED * !one_in(3));
	return true;
}

/* Stock's ibv_wr_* calls write into a live WQE if the queue is full, so it never is for them. */
static void send_list(void)
{
	bool builders = current.shape.builders && (current.shape.transport == DC || !one_in(4));
	uint32_t count = one_in(2) ? 1 : 1 + random_below(MOST_REQUESTS), receives;
	struct request requests[MOST_REQUESTS];

	if (builders) {
		drain();
		count = MIN(count, current.shape.cap.max_send_wr);
	}
	receives = current.receives;
	REQUIRE(count);
	for (uint32_t i = 0; i < count; i++) {
		while (!pick_request(&requests[i], &receives, count == 1))
			;
		/* A list may be refused halfway, and what went out must not stay in the queue. */
		if (current.shape.builders && !builders)
			requests[i].wr.send_flags |= IBV_SEND_SIGNALED;
		if (i)
			requests[i - 1].wr.next = &requests[i].wr;
		if (current.shape.transport == UD && !receives)
			count = i + 1;
	}
	requests[count - 1].wr.send_flags |= current.shape.builders * IBV_SEND_SIGNALED;
	post(&requests[0].wr, builders, one_in(20));
}

static void send_some(void)
{
	if (current.receives || current.shape.transport != UD)
		send_list();
}

static void poll_some(void)
{
	poll_and_log(PICK(0, 1, 1, 2, 16, 64), one_in(2));
}

static void fail_and_recover(void)
{
	struct request request;

	drain();
	if (current.shape.transport == UD ||
	    current.shape.builders != (current.shape.transport == DC))
		return;
	describe(&request, IBV_WR_RDMA_WRITE, (struct payload){ 1, 8, false }, 0);
	request.sges[0].lkey ^= 1;
	post(&request.wr, current.shape.builders, false);
	poll_some();
	reconnect();
}

/* Gives @key a layout of up to @room entries in the target area. Returns the bytes that it maps. */
static uint32_t build_layout(struct ibv_qp_ex *qp, struct mlx5dv_mkey *key, uint32_t room)
{
	const uint32_t rounds = room > 1 ? random_below(4) : 0; /* 0 for a plain list */
	const uint16_t count = 1 + random_below(room - !!rounds);
	struct mlx5dv_qp_ex *dv = mlx5dv_qp_ex_from_ibv_qp_ex(qp);
	const uint32_t access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
				random_below(4) * IBV_ACCESS_REMOTE_READ;
	struct mlx5dv_mr_interleaved strides[MOST_KEY_ENTRIES];
	struct ibv_sge list[MOST_KEY_ENTRIES];
	uint32_t length = 0;

	for (uint32_t i = 0; i < count; i++) {
		list[i] = (struct ibv_sge){ TARGET + i * 256, 1 + random_below(40), mr->lkey };
		strides[i] = (struct mlx5dv_mr_interleaved){ list[i].addr, list[i].length,
							     random_below(40), mr->lkey };
		length += list[i].length;
	}
	if (one_in(2)) {
		mlx5dv_wr_mkey_configure(dv, key, 2, &(struct mlx5dv_mkey_conf_attr){ 0 });
		if (rounds)
			mlx5dv_wr_set_mkey_layout_interleaved(dv, rounds, count, strides);
		else
			mlx5dv_wr_set_mkey_layout_list(dv, count, list);
		mlx5dv_wr_set_mkey_access_flags(dv, access);
	} else if (rounds) {
		mlx5dv_wr_mr_interleaved(dv, key, access, rounds, count, strides);
	} else {
		mlx5dv_wr_mr_list(dv, key, access, count, list);
	}
	return length * MAX(rounds, 1);
}

/* Configures a key, writes through it and invalidates it. Old releases set fewer fields. */
static void use_indirect_key(void)
{
	const uint32_t room = MIN((current.shape.cap.max_inline_data + 4) / 16, MOST_KEY_ENTRIES);
	struct mlx5dv_mkey_init_attr attr = { pd, MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT, room };
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(current.sender);
	struct mlx5dv_mkey *key;
	struct request request;
	uint32_t length;

	if (current.shape.transport != RC || !qp || !room || stock_release < 65)
		return;
	drain();
	key = log_created("create_mkey", mlx5dv_create_mkey(&attr));
	if (!key)
		return;
	ibv_wr_start(qp);
	qp->wr_id = ++next_id;
	qp->wr_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED | one_in(3) * IBV_SEND_FENCE;
	length = build_layout(qp, key, room);
	REQUIRE(!ibv_wr_complete(qp) && log_new_wqes());
	drain();
	describe(&request, IBV_WR_RDMA_WRITE, (struct payload){ 1, length, false },
		 IBV_SEND_SIGNALED);
	request.wr.wr.rdma.rkey = key->rkey;
	request.wr.wr.rdma.remote_addr = 0;
	post(&request.wr, true, false);
	drain();
	ibv_wr_start(qp);
	ibv_wr_local_inv(qp, key->lkey);
	REQUIRE(!ibv_wr_complete(qp) && log_new_wqes());
	drain();
	REQUIRE(!mlx5dv_destroy_mkey(key));
}

static void resize_or_arm(void)
{
	struct ibv_cq *cq = ibv_cq_ex_to_cq(current.cq);

	if (one_in(2))
		log_call("resize_cq: %d", ibv_resize_cq(cq, PICK(127, 255, 511)));
	else
		log_call("req_notify_cq: %d", ibv_req_notify_cq(cq, one_in(2)));
}

const struct step nic_steps[] = {
	{ send_some, 120 },	  { receive, 80 },
	{ poll_some, 60 },	  { drain, 5 },
	{ reconnect, 1 },	  { fail_and_recover, 1 },
	{ resize_or_arm, 3 },	  { new_link, 2 },
	{ attempt_qp, 4 },	  { attempt_cq, 3 },
	{ attempt_srq, 1 },	  { attempt_ah, 2 },
	{ use_indirect_key, 10 }, { NULL, 0 },
};

/* A short run leaves the sweep out. */
static bool sweeps(void)
{
	return calls_wanted >= 30000;
}

void nic_start(struct ibv_context *opened)
{
	context = opened;
	pd = test_alloc_pd(context);
	REQUIRE(mmap(MEMORY, 3 * AREA, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MEMORY);
	test_fill(MEMORY, 3 * AREA, 1);
	REQUIRE((mr = ibv_reg_mr(pd, MEMORY, 3 * AREA,
				 TEST_ALL_ACCESS | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND)));
	for (int transport = 0; sweeps() && transport < TRANSPORTS; transport++) {
		sweep(transport, true);
		if (transport != DC)
			sweep(transport, false);
	}
	new_link();
}

void nic_finish(void)
{
	drain();
	close_link();
	destroy_kept_qps();
	REQUIRE(!ibv_dereg_mr(mr) && !ibv_dealloc_pd(pd));
	for (int transport = 0; sweeps() && transport < TRANSPORTS; transport++)
		REQUIRE(straddled[transport]);
}
