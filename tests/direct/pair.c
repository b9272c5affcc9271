/* SPDX-License-Identifier: BSD-2-Clause */
#include "pair.h"

struct ibv_context *context;
struct ibv_pd *pd;
struct ibv_mr *mr;
struct dv_limits device, limits;
struct end sender, target;

void expect_refused(int result, int err, const char *words, int line)
{
	ck_assert_msg(result == -err, "line %d: got %d, not %d: %s", line, result, -err,
		      dv_last_error());
	ck_assert_msg(strstr(dv_last_error(), words), "line %d: '%s' lacks '%s'", line,
		      dv_last_error(), words);
}

static void open_device(void)
{
	context = test_open_device(NULL);
	pd = test_alloc_pd(context);
	EXPECT_OK(dv_query_device(context, &device));
	mr = test_register(pd, REGION,
			   TEST_ALL_ACCESS |
				   (device.caps & DV_CAN_ATOMIC ? IBV_ACCESS_REMOTE_ATOMIC : 0));
}

static void close_device(void)
{
	close_end(&sender);
	close_end(&target);
	test_deregister(mr);
	ck_assert_int_eq(ibv_dealloc_pd(pd), 0);
	ibv_close_device(context);
}

TCase *add_case(Suite *suite, const char *name)
{
	return test_add_case(suite, name, open_device, close_device);
}

struct dv_queues_attr usual_attr(enum dv_transport transport)
{
	return (struct dv_queues_attr){ .transport = transport,
					.send_depth = DEPTH,
					.recv_depth = DEPTH,
					.max_inline = INLINE_BYTES,
					.key = 0x1234 };
}

void open_ends(struct end *one, struct end *other, const struct dv_queues_attr *attr)
{
	EXPECT_OK(dv_queues_create(&one->queues, pd, attr));
	EXPECT_OK(dv_queues_create(&other->queues, pd, attr));
	EXPECT_OK(dv_peer_open(&one->peer, &one->queues, &other->queues.address));
	EXPECT_OK(dv_peer_open(&other->peer, &other->queues, &one->queues.address));
}

void open_pair(struct dv_queues_attr attr)
{
	open_ends(&sender, &target, &attr);
	dv_query_queues(&sender.queues.sq, &sender.queues.rq, &limits);
}

void close_end(struct end *end)
{
	EXPECT_OK(dv_queues_destroy(&end->queues));
	dv_peer_close(&end->peer);
}

uint8_t *bytes_at(size_t offset)
{
	return (uint8_t *)mr->addr + offset;
}

struct dv_buf local_at(size_t offset, uint32_t len)
{
	return (struct dv_buf){ (uintptr_t)bytes_at(offset), len, mr->lkey };
}

struct dv_remote remote_at(size_t offset)
{
	return (struct dv_remote){ (uintptr_t)bytes_at(offset), mr->rkey };
}

struct dv_completion wait_for(struct dv_cq *cq)
{
	struct dv_completion done;
	unsigned int turns = 0;
	int count;

	while (!(count = dv_cq_poll(cq, &done, 1)))
		test_pause(&turns, "a completion");
	ck_assert_int_eq(count, 1);
	return done;
}

struct dv_completion expect_success(struct dv_cq *cq, enum dv_completion_kind kind, uint64_t id)
{
	const struct dv_completion done = wait_for(cq);

	ck_assert_msg(!done.status, "%s", dv_explain(device.nic, done.status, done.vendor));
	ck_assert_int_eq(done.kind, kind);
	ck_assert_uint_eq(done.id, id);
	return done;
}

void expect_message_passes(struct end *from, struct dv_cq *from_cq, struct end *to,
			   struct dv_cq *to_cq)
{
	enum {
		LEN = 100,
		FROM = REGION - 1024,
		TO = REGION - 512
	};
	static uint32_t seed;
	struct dv_completion done;
	struct dv_limits own;

	dv_query_queues(NULL, &to->queues.rq, &own);
	test_fill(bytes_at(FROM), LEN, ++seed);
	EXPECT_OK(dv_rq_recv(&to->queues.rq, local_at(TO, own.recv_prefix + LEN), 1000 + seed));
	dv_rq_ring(&to->queues.rq);
	EXPECT_OK(dv_sq_send(&from->queues.sq, &from->peer, local_at(FROM, LEN), 2000 + seed, 0));
	dv_sq_ring(&from->queues.sq);
	expect_success(from_cq, DV_SENT, 2000 + seed);
	done = expect_success(to_cq, DV_RECEIVED, 1000 + seed);
	ck_assert_uint_eq(done.len, own.recv_prefix + LEN);
	ck_assert_uint_eq(done.qpn, to->queues.address.qpn);
	test_expect_filled(bytes_at(TO + own.recv_prefix), LEN, seed);
}

void wait_until_pending(struct dv_cq *cq)
{
	struct dv_completion none;
	unsigned int turns = 0;

	/* A poll for nothing takes nothing, so only the inline test can tell. */
	while ((dv_load_summary(cq->ring.next) ^ cq->ring.phase) & cq->phase_bit)
		test_pause(&turns, "a pending completion");
	ck_assert_int_eq(dv_cq_poll(cq, &none, 0), 0);
}

struct ibv_qp *create_plain_qp(struct ibv_cq *cq, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr_ex attr = usual_qp_attr(pd, cq, DEPTH, INLINE_BYTES, 0);
	struct ibv_qp *qp;

	attr.srq = srq;
	attr.cap.max_recv_wr = srq ? 0 : DEPTH;
	attr.cap.max_recv_sge = srq ? 0 : 2;
	attr.sq_sig_all = true; /* without which mlx5 scatters no read */
	ck_assert_msg((qp = create_reliable_qp(&attr)), "%s", dv_last_error());
	return qp;
}

void connect_plain_qp(struct ibv_qp *qp, const struct ibv_qp *to)
{
	struct ibv_ah_attr path;

	EXPECT_OK(path_to_self(context, &path));
	EXPECT_OK(connect_qp(qp, &path, to->qp_num));
}
