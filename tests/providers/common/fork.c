/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * After ibv_fork_init(), a child must get no page that the NIC reads or writes: on kernels before
 * 5.12, the parent's next store to it would go to a copy that the NIC does not see.
 */
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <infiniband/mlx5dv.h>
#include <support/late.h>

#include <support/fixture.h>

/* How many of the addresses a child finds mapped. */
static int inherited(void *const *addresses, size_t count)
{
	pid_t child = fork();
	int status, mapped = 0;

	if (!child) {
		for (size_t i = 0; i < count; i++)
			mapped += !msync((char *)addresses[i] -
						 (uintptr_t)addresses[i] % getpagesize(),
					 1, MS_ASYNC);
		_exit(mapped);
	}
	ck_assert(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
	return WEXITSTATUS(status);
}

static void expect_new_queues_to_stay(struct ibv_pd *pd, const struct ibv_mr *mr)
{
	struct mlx5dv_srq srq = { 0 };
	struct mlx5dv_qp qp = { 0 };
	struct mlx5dv_cq cq;
	struct mlx5dv_obj objects = { .qp.out = &qp, .cq.out = &cq, .srq.out = &srq };

	ck_assert((objects.cq.in = ibv_create_cq(pd->context, 1, NULL, NULL, 0)));
	ck_assert((objects.qp.in = test_create_reliable_qp(pd, objects.cq.in, 1)));
	ck_assert((objects.srq.in =
			   ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } })));
	ck_assert(!LATE(mlx5dv_init_obj)(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ | MLX5DV_OBJ_SRQ));

	void *const pinned[] = { mr->addr,  cq.buf,   cq.dbrec, qp.sq.buf,
				 qp.rq.buf, qp.dbrec, srq.buf,	srq.dbrec };

	ck_assert_int_eq(inherited(pinned, TEST_COUNT(pinned)), 0);
	ck_assert(!ibv_destroy_qp(objects.qp.in) && !ibv_destroy_srq(objects.srq.in) &&
		  !ibv_destroy_cq(objects.cq.in));
}

/* Loading a provider tries a registration, which must not make ibv_fork_init() too late. */
START_TEST(a_child_gets_no_ring_record_or_region)
{
	struct ibv_context *context = test_open_device(NULL);
	struct ibv_pd *pd = test_alloc_pd(context);
	struct ibv_mr *mr;

	ck_assert_int_eq(ibv_fork_init(), 0);
	mr = test_register(pd, 1, 0);
	expect_new_queues_to_stay(pd, mr);
	/* These get the same addresses, which libibverbs must not take for still protected. */
	expect_new_queues_to_stay(pd, mr);
	test_deregister(mr);
	ck_assert(!ibv_dealloc_pd(pd) && !ibv_close_device(context));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("fork");
	TCase *tests = tcase_create("mlx5");

	tcase_add_test(tests, a_child_gets_no_ring_record_or_region);
	suite_add_tcase(suite, tests);
	return suite;
}
