/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posts and polls make no system call and no allocation. They run in a new thread that the kernel
 * ends at its first system call, which a thread's first allocation needs too.
 */
#include "pair.h"

#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	ROUNDS = 5 * DEPTH, /* laps of every ring */
};

static struct {
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_ah *ah;
} verbs;

static uint32_t completed;

static bool exchange_directly(void)
{
	struct dv_completion done;

	if (dv_rq_recv(&target.queues.rq, local_at(64, 64), 1))
		return false;
	dv_rq_ring(&target.queues.rq);
	if (dv_sq_send(&sender.queues.sq, &sender.peer, local_at(0, completed % 32), 2, DV_INLINE))
		return false;
	dv_sq_ring_blueflame(&sender.queues.sq);
	while (!dv_cq_poll(&sender.queues.cq, &done, 1))
		;
	while (!done.status && !dv_cq_poll(&target.queues.cq, &done, 1))
		;
	return !done.status;
}

static bool exchange_through_verbs(void)
{
	struct ibv_sge sge = { (uintptr_t)bytes_at(0), 8, mr->lkey };
	struct ibv_recv_wr *bad_receive, receive = { .sg_list = &sge, .num_sge = 1 };
	struct ibv_send_wr *bad_send,
		send = { .sg_list = &sge,
			 .num_sge = 1,
			 .opcode = IBV_WR_SEND,
			 .send_flags = IBV_SEND_SIGNALED,
			 .wr.ud = { verbs.ah, verbs.qp->qp_num, SETUP_QKEY } };
	struct ibv_wc wc[2];

	if (ibv_post_recv(verbs.qp, &receive, &bad_receive) ||
	    ibv_post_send(verbs.qp, &send, &bad_send))
		return false;
	for (int found = 0; found < 2;)
		found += ibv_poll_cq(verbs.cq, 2 - found, wc + found);
	return !wc[0].status && !wc[1].status;
}

static void *exchange_confined(void *exchange)
{
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT))
		return NULL;
	while (completed < ROUNDS && ((bool (*)(void))exchange)())
		completed++;
	syscall(SYS_exit, 0);
	return NULL;
}

static void expect_confined_exchanges(bool (*exchange)(void))
{
	pthread_t thread;

	/* With one arena for each thread, this one would have to map its own. */
	mallopt(M_ARENA_MAX, 64);
	EXPECT_OK(pthread_create(&thread, NULL, exchange_confined, exchange));
	EXPECT_OK(pthread_join(thread, NULL));
	ck_assert_uint_eq(completed, ROUNDS);
}

START_TEST(the_direct_path_stays_in_user_space)
{
	open_pair(usual_attr(DV_RELIABLE));
	expect_confined_exchanges(exchange_directly);
}
END_TEST

START_TEST(our_verbs_stay_in_user_space)
{
	struct ibv_ah_attr path;

	verbs.cq = ibv_create_cq(context, DEPTH, NULL, NULL, 0);
	verbs.qp = create_plain_qp(verbs.cq, NULL);
	connect_plain_qp(verbs.qp, verbs.qp);
	EXPECT_OK(path_to_self(context, &path));
	verbs.ah = ibv_create_ah(pd, &path);
	expect_confined_exchanges(exchange_through_verbs);
	EXPECT_OK(ibv_destroy_qp(verbs.qp));
	EXPECT_OK(ibv_destroy_cq(verbs.cq));
	EXPECT_OK(ibv_destroy_ah(verbs.ah));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("no system calls");
	TCase *tcase = add_case(suite, "confined");

	tcase_add_test(tcase, the_direct_path_stays_in_user_space);
	tcase_add_test(tcase, our_verbs_stay_in_user_space);
	return suite;
}
