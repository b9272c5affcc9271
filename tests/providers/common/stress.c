/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Threads post to and poll the same QPs and CQs, while others create and destroy QPs on those CQs.
 * Each of STRESS_OPERATIONS requests must complete exactly once, with the right bytes.
 */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include <support/random.h>

#include <support/fixture.h>

enum {
	WORKERS = 3,
	CHURNERS = 2,
	SHARED_QPS = 4, /* each talks to the one beside it */
	CQS = 2,
	DEPTH = 64,
	SLOTS = 512, /* more than the queues hold, so that they fill up */
	SLOT_BYTES = 256,
	BATCH = 16,
	RECEIVES = SHARED_QPS * DEPTH,
};

enum operation {
	POST_SEND,
	POST_INLINE,
	WR_SEND,
	WR_READ,
	WR_WRITE,
	OPERATIONS
};

/* A receive's wr_id is its buffer's index with this bit; any other's is its serial and slot. */
#define RECEIVE_ID (UINT64_C(1) << 63)

/* The registered memory. A message is its serial number, then a pattern seeded with that. */
struct memory {
	uint8_t from[SLOTS][SLOT_BYTES], to[SLOTS][SLOT_BYTES];
	uint8_t received[RECEIVES][SLOT_BYTES];
};

static struct {
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_ah_attr path;
	struct ibv_ah *ah; /* NULL where QPs are connected */
	struct ibv_cq_ex *cqs[CQS];
	struct ibv_qp *qps[SHARED_QPS];
	struct memory *memory;
} rig;

static uint64_t operations;
static _Atomic uint64_t issued, completed, sent, arrived, churned;
/* The serial of the request in each slot, or one of these. */
enum {
	SLOT_FREE,
	SLOT_FILLING,
	FIRST_SERIAL
};
static _Atomic uint64_t slots[SLOTS];
static _Atomic uint8_t *arrivals; /* by serial */

/* A passing ck_assert costs a system call. */
#define REQUIRE(condition, ...) ((condition) ? (void)0 : ck_abort_msg(__VA_ARGS__))

static enum operation operation_of(uint64_t serial)
{
	return serial % OPERATIONS;
}

static uint32_t length_of(uint64_t serial)
{
	uint32_t most = operation_of(serial) == POST_INLINE ? TEST_INLINE : SLOT_BYTES;

	return sizeof(serial) + serial / OPERATIONS % (most - sizeof(serial) + 1);
}

static uint64_t check_message(const uint8_t *bytes)
{
	uint64_t serial;

	memcpy(&serial, bytes, sizeof(serial));
	REQUIRE(serial - FIRST_SERIAL < operations, "a message has the serial %ju", serial);
	test_expect_filled(bytes + sizeof(serial), length_of(serial) - sizeof(serial), serial);
	return serial;
}

static void post_receive(uint32_t index)
{
	struct ibv_sge sge = { (uintptr_t)rig.memory->received[index], SLOT_BYTES, rig.mr->lkey };
	struct ibv_recv_wr wr = { RECEIVE_ID | index, NULL, &sge, 1 }, *bad;
	int err = ibv_post_recv(rig.qps[index / DEPTH], &wr, &bad);

	REQUIRE(!err, "ibv_post_recv: %d", err);
}

static void take_arrival(uint32_t index, uint32_t length)
{
	uint64_t serial = check_message(rig.memory->received[index]);

	REQUIRE(length == length_of(serial), "message %ju has %u bytes", serial, length);
	REQUIRE(!arrivals[serial]++, "message %ju arrived twice", serial);
	post_receive(index);
	arrived++;
}

static void take_completion(const struct ibv_wc *wc)
{
	uint64_t serial = wc->wr_id / SLOTS, slot = wc->wr_id % SLOTS;

	REQUIRE(!wc->status, "request %#jx: %s", wc->wr_id, ibv_wc_status_str(wc->status));
	if (wc->wr_id & RECEIVE_ID) {
		take_arrival((uint32_t)wc->wr_id, wc->byte_len);
		return;
	}
	REQUIRE(atomic_exchange(&slots[slot], SLOT_FILLING) == serial,
		"request %ju completed twice, or was never posted", serial);
	if (operation_of(serial) >= WR_READ)
		REQUIRE(check_message(rig.memory->to[slot]) == serial, "request %ju moved nothing",
			serial);
	else
		sent++;
	slots[slot] = SLOT_FREE;
	completed++;
}

static int poll_extended(struct ibv_cq_ex *cq, struct ibv_wc *wc)
{
	int found = 0, err = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 });

	if (err)
		return err == ENOENT ? 0 : -err;
	do
		wc[found++] = (struct ibv_wc){ .wr_id = cq->wr_id,
					       .status = cq->status,
					       .byte_len = ibv_wc_read_byte_len(cq) };
	while (found < BATCH && !(err = ibv_next_poll(cq)));
	ibv_end_poll(cq);
	return !err || err == ENOENT ? found : -err;
}

static int poll_all(uint64_t *random)
{
	struct ibv_wc wc[BATCH] = { 0 };
	int total = 0;

	for (size_t i = 0; i < CQS; i++) {
		int found = test_random(random) % 2
				    ? poll_extended(rig.cqs[i], wc)
				    : ibv_poll_cq(ibv_cq_ex_to_cq(rig.cqs[i]), BATCH, wc);

		REQUIRE(found >= 0, "a poll returned %d", found);
		for (int j = 0; j < found; j++)
			take_completion(&wc[j]);
		total += found;
	}
	return total;
}

static int post_classic(struct ibv_qp *qp, uint32_t peer, uint64_t serial, uint32_t slot)
{
	struct ibv_sge sge = { (uintptr_t)rig.memory->from[slot], length_of(serial), rig.mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.wr_id = serial * SLOTS + slot,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED |
			      (operation_of(serial) == POST_INLINE ? IBV_SEND_INLINE : 0),
		.sg_list = &sge,
		.num_sge = 1,
		.wr.ud = { rig.ah, peer, SETUP_QKEY },
	};

	return ibv_post_send(qp, &wr, &bad);
}

static int post_session(struct ibv_qp *qp, uint32_t peer, uint64_t serial, uint32_t slot)
{
	uintptr_t from = (uintptr_t)rig.memory->from[slot], to = (uintptr_t)rig.memory->to[slot];
	struct ibv_qp_ex *session = ibv_qp_to_qp_ex(qp);

	ibv_wr_start(session);
	session->wr_id = serial * SLOTS + slot;
	session->wr_flags = IBV_SEND_SIGNALED;
	if (operation_of(serial) == WR_READ)
		ibv_wr_rdma_read(session, rig.mr->rkey, from);
	else if (operation_of(serial) == WR_WRITE)
		ibv_wr_rdma_write(session, rig.mr->rkey, to);
	else
		ibv_wr_send(session);
	if (rig.ah)
		ibv_wr_set_ud_addr(session, rig.ah, peer, SETUP_QKEY);
	ibv_wr_set_sge(session, rig.mr->lkey, operation_of(serial) == WR_READ ? to : from,
		       length_of(serial));
	return ibv_wr_complete(session);
}

static void make_progress(uint64_t *random, unsigned int *idle_turns)
{
	if (poll_all(random))
		*idle_turns = 0;
	else
		test_pause(idle_turns, "a completion");
}

static uint32_t fill_a_slot(uint64_t serial, uint64_t *random)
{
	unsigned int idle_turns = 0;

	for (unsigned int tries = 1;; tries++) {
		uint32_t slot = test_random(random) % SLOTS;

		if (atomic_compare_exchange_strong(&slots[slot], &(uint64_t){ SLOT_FREE },
						   SLOT_FILLING)) {
			memcpy(rig.memory->from[slot], &serial, sizeof(serial));
			test_fill(rig.memory->from[slot] + sizeof(serial),
				  length_of(serial) - sizeof(serial), serial);
			slots[slot] = serial;
			return slot;
		}
		if (tries % 8 == 0)
			make_progress(random, &idle_turns);
	}
}

/* Returns the slot. A full queue is polled until it has room. */
static uint32_t issue(struct ibv_qp *qp, uint32_t peer, uint64_t serial, uint64_t *random)
{
	uint32_t slot = fill_a_slot(serial, random);
	unsigned int idle_turns = 0;
	int err;

	while ((err = (operation_of(serial) <= POST_INLINE ? post_classic : post_session)(
			qp, peer, serial, slot)) == ENOMEM)
		make_progress(random, &idle_turns);
	REQUIRE(!err, "request %ju was refused with %d", serial, err);
	return slot;
}

static void issue_shared(uint64_t serial, uint64_t *random)
{
	size_t from = test_random(random) % SHARED_QPS;

	issue(rig.qps[from], rig.qps[from ^ 1]->qp_num, serial, random);
}

/* On a QP that lives for this one read or write. */
static void issue_alone(uint64_t serial, uint64_t *random)
{
	struct ibv_cq *cq = ibv_cq_ex_to_cq(rig.cqs[test_random(random) % CQS]);
	struct ibv_qp *qp = test_create_reliable_qp(rig.pd, cq, 1 + test_random(random) % DEPTH);
	unsigned int idle_turns = 0;
	uint32_t slot;

	REQUIRE(qp, "cannot create a QP: %d", errno);
	REQUIRE(!connect_qp(qp, &rig.path, qp->qp_num), "cannot connect a QP");
	slot = issue(qp, qp->qp_num, serial, random);
	while (slots[slot] == serial)
		make_progress(random, &idle_turns);
	REQUIRE(!ibv_destroy_qp(qp), "cannot destroy a QP");
	churned++;
}

static void *run_thread(void *number)
{
	bool churns = (uintptr_t)number >= WORKERS;
	uint64_t random = (uintptr_t)number, taken;
	unsigned int idle_turns = 0;

	while ((taken = issued++) < operations) {
		uint64_t serial = FIRST_SERIAL + taken;

		(churns && operation_of(serial) >= WR_READ ? issue_alone : issue_shared)(serial,
											 &random);
		if (serial % BATCH == 0)
			poll_all(&random);
	}
	while (completed < operations || arrived < sent)
		make_progress(&random, &idle_turns);
	return NULL;
}

static void set_up(struct ibv_context *context)
{
	struct ibv_cq_init_attr_ex cq_attr = { .cqe = SLOTS + RECEIVES,
					       .wc_flags = IBV_WC_EX_WITH_BYTE_LEN };

	ck_assert_int_eq(path_to_self(context, &rig.path), 0);
	rig.pd = test_alloc_pd(context);
	rig.mr = test_register(rig.pd, sizeof(struct memory), TEST_ALL_ACCESS);
	rig.memory = rig.mr->addr;
	if (is_efa(context))
		ck_assert_ptr_nonnull(rig.ah = ibv_create_ah(rig.pd, &rig.path));
	for (size_t i = 0; i < CQS; i++)
		ck_assert_ptr_nonnull(rig.cqs[i] = ibv_create_cq_ex(context, &cq_attr));
	for (size_t i = 0; i < SHARED_QPS; i++) {
		rig.qps[i] =
			test_create_reliable_qp(rig.pd, ibv_cq_ex_to_cq(rig.cqs[i % CQS]), DEPTH);
		ck_assert_ptr_nonnull(rig.qps[i]);
	}
	for (size_t i = 0; i < SHARED_QPS; i++)
		ck_assert_int_eq(connect_qp(rig.qps[i], &rig.path, rig.qps[i ^ 1]->qp_num), 0);
	for (uint32_t i = 0; i < RECEIVES; i++)
		post_receive(i);
}

static void tear_down(struct ibv_context *context)
{
	for (size_t i = 0; i < CQS; i++)
		test_expect_empty(ibv_cq_ex_to_cq(rig.cqs[i]));
	for (size_t i = 0; i < SHARED_QPS; i++)
		ck_assert_int_eq(ibv_destroy_qp(rig.qps[i]), 0);
	for (size_t i = 0; i < CQS; i++)
		ck_assert_int_eq(ibv_destroy_cq(ibv_cq_ex_to_cq(rig.cqs[i])), 0);
	test_deregister(rig.mr);
	ck_assert(!(rig.ah && ibv_destroy_ah(rig.ah)) && !ibv_dealloc_pd(rig.pd));
	ck_assert_int_eq(ibv_close_device(context), 0);
}

START_TEST(each_request_completes_once)
{
	struct ibv_context *context = test_open_device(NULL);
	pthread_t threads[WORKERS + CHURNERS];

	operations = strtoull(getenv("STRESS_OPERATIONS") ?: "10000", NULL, 0);
	arrivals = calloc(FIRST_SERIAL + operations, sizeof(*arrivals));
	ck_assert_ptr_nonnull(arrivals);
	set_up(context);
	for (uintptr_t i = 0; i < TEST_COUNT(threads); i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, run_thread, (void *)i), 0);
	for (size_t i = 0; i < TEST_COUNT(threads); i++)
		ck_assert_int_eq(pthread_join(threads[i], NULL), 0);

	printf("%ju requests, %ju messages, %ju QPs created and destroyed\n", (uintmax_t)completed,
	       (uintmax_t)arrived, (uintmax_t)churned);
	ck_assert(completed == operations && arrived == sent);
	tear_down(context);
	free(arrivals);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("stress");
	TCase *tests = tcase_create("threads");

	tcase_set_timeout(tests, 0);
	tcase_add_test(tests, each_request_completes_once);
	suite_add_tcase(suite, tests);
	return suite;
}
