/* SPDX-License-Identifier: BSD-2-Clause */
/* The mlx5dv calls and the rarer verbs that the model's own tests do not reach. */
#include "suite.h"

#include <sys/mman.h>
#include <unistd.h>

#include <infiniband/mlx5dv_recent.h>
#include <support/late.h>

static int lent, lent_kinds;

static void *lend(size_t size, void *data)
{
	void *memory = aligned_alloc(4096, (size + 4095) & ~(size_t)4095);

	lent++;
	return memory ? memset(memory, 0, size) : NULL;
}

static void take_back(void *memory, void *data)
{
	lent--;
	free(memory);
}

static void *lend_to_domain(struct ibv_pd *pd, void *cookie, size_t size, size_t alignment,
			    uint64_t kind)
{
	ck_assert(cookie == &lent && alignment <= 4096);
	lent_kinds |= 1 << (uint8_t)kind;
	return lend(size, NULL);
}

static void take_from_domain(struct ibv_pd *pd, void *cookie, void *memory, uint64_t kind)
{
	ck_assert(lent_kinds & 1 << (uint8_t)kind && kind >> 32 == RDMA_DRIVER_MLX5);
	take_back(memory, NULL);
}

static void talk_to_self(void)
{
	struct ibv_sge sge = bytes_at(&near, 0, 100);

	near.qp = create_qp(&near);
	bring_up(&near, near.qp, &near, near.qp->qp_num);
	test_fill(near.buffer, 100, 1);
	post_receive(&near, 1, bytes_at(&near, 200, 100));
	post(near.qp, (struct ibv_send_wr){ .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND });
	expect(near.cq, IBV_WC_SUCCESS);
	test_expect_filled(near.buffer + 200, 100, 1);
	ck_assert_int_eq(ibv_destroy_qp(near.qp), 0);
	near.qp = NULL;
}

static void poll_a_send_and_its_receive(struct ibv_cq_ex *cq)
{
	struct ibv_sge sge = bytes_at(&near, 0, 100);
	unsigned int turns = 0;

	near.qp = create_qp(&near);
	bring_up(&near, near.qp, &near, near.qp->qp_num);
	post_receive(&near, 1, bytes_at(&near, 200, 100));
	post(near.qp, (struct ibv_send_wr){ .wr_id = 2,
					    .sg_list = &sge,
					    .num_sge = 1,
					    .opcode = IBV_WR_SEND,
					    .send_flags = IBV_SEND_SIGNALED });
	for (uint64_t seen = 0; seen != 3; ibv_end_poll(cq)) {
		while (ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
			test_pause(&turns, "a completion");
		ck_assert(!cq->status && cq->wr_id && !(seen & cq->wr_id));
		ck_assert_int_eq(ibv_wc_read_opcode(cq),
				 cq->wr_id == 1 ? IBV_WC_RECV : IBV_WC_SEND);
		seen |= cq->wr_id;
	}
	ck_assert_int_eq(ibv_destroy_qp(near.qp), 0);
	near.qp = NULL;
}

START_TEST(rings_come_from_the_parent_domain)
{
	struct ibv_parent_domain_init_attr attr = { .comp_mask =
							    IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
							    IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
						    .alloc = lend_to_domain,
						    .free = take_from_domain,
						    .pd_context = &lent };
	struct ibv_cq_init_attr_ex cq = { .cqe = 7, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD };
	struct ibv_cq *plain_cq;

	open_device(&near, 0, (struct shape){ 0 });
	attr.pd = near.pd;
	plain_cq = near.cq;
	ck_assert((cq.parent_domain = near.pd = ibv_alloc_parent_domain(near.context, &attr)));
	ck_assert((near.cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(near.context, &cq))));
	ck_assert((near.srq = ibv_create_srq(near.pd,
					     &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } })));
	talk_to_self();
	poll_a_send_and_its_receive((struct ibv_cq_ex *)near.cq);
	REFUSED(ibv_dealloc_pd(near.pd), EBUSY, "parent domain");
	ck_assert(!ibv_destroy_srq(near.srq) && !ibv_destroy_cq(near.cq) &&
		  !ibv_dealloc_pd(near.pd));
	ck_assert(!lent && lent_kinds == (1 << 1 | 1 << 3 | 1 << 4 | 1 << 5));
	near.pd = attr.pd;
	near.cq = plain_cq;
	near.srq = NULL;
}
END_TEST

START_TEST(rings_come_from_the_context_allocator)
{
	struct mlx5dv_ctx_allocators allocator = { lend, take_back, NULL };
	struct ibv_qp *qp;

	open_device(&near, 0, (struct shape){ 0 });
	REFUSED(mlx5dv_set_context_attr(near.context, 99, NULL), EOPNOTSUPP, "attribute 99");
	ck_assert(
		!mlx5dv_set_context_attr(near.context, MLX5DV_CTX_ATTR_BUF_ALLOCATORS, &allocator));
	qp = create_qp(&near);
	talk_to_self();
	ck_assert(lent == 1 && !ibv_destroy_qp(qp) && !lent);
}
END_TEST

START_TEST(both_versions_of_init_obj_find_the_uar)
{
	__typeof__(&mlx5dv_init_obj) first = dlvsym(RTLD_DEFAULT, "mlx5dv_init_obj", "MLX5_1.0");
	struct mlx5dv_cq old, latest;
	struct mlx5dv_obj objects = { .cq.out = &latest };

	open_device(&near, 0, (struct shape){ 0 });
	objects.cq.in = near.cq;
	ck_assert(mlx5dv_is_supported(near.context->device) &&
		  !mlx5dv_init_obj(&objects, MLX5DV_OBJ_CQ));
	objects.cq.out = &old;
	ck_assert(first && !first(&objects, MLX5DV_OBJ_CQ));
	ck_assert_ptr_eq(*(void **)old.cq_uar, latest.cq_uar);
	REFUSED(mlx5dv_init_obj(&objects, 0), EINVAL, "names no object");
}
END_TEST

START_TEST(another_owner_imports_the_objects)
{
	struct mlx5dv_alloc_dm_attr memic = { .type = MLX5DV_DM_TYPE_MEMIC };
	struct ibv_context *context;
	struct ibv_dm *dm, *shared_dm;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	char text[8];

	open_device(&near, 0, (struct shape){ 0 });
	ck_assert((dm = mlx5dv_alloc_dm(near.context, &(struct ibv_alloc_dm_attr){ .length = 64 },
					&memic)));
	ck_assert_int_eq(ibv_memcpy_to_dm(dm, 8, "imported", 8), 0);
	REFUSED(ibv_memcpy_to_dm(dm, 60, "too long", 8), EFAULT, "has 64");
	REFUSED(ibv_memcpy_to_dm(dm, 1, "askew", 4), EINVAL, "multiples of 4");

	ck_assert((context = ibv_import_device(dup(near.context->cmd_fd))));
	ck_assert((pd = ibv_import_pd(context, near.pd->handle)) &&
		  (mr = ibv_import_mr(pd, near.mr->handle)));
	ck_assert(mr->rkey == near.mr->rkey && mr->length == BUFFER_SIZE);
	ck_assert((shared_dm = ibv_import_dm(context, dm->handle)) &&
		  !ibv_memcpy_from_dm(text, shared_dm, 8, 8));
	ck_assert_mem_eq(text, "imported", 8);
	ibv_unimport_dm(shared_dm);
	ibv_unimport_mr(mr);
	ibv_unimport_pd(pd);
	ck_assert(!ibv_close_device(context) && !ibv_free_dm(dm));
}
END_TEST

START_TEST(data_direct_calls_reach_the_kernel)
{
	int fd = memfd_create("dma-buf", MFD_CLOEXEC);
	struct mlx5dv_port port;
	struct ibv_mr *mr;
	char path[256] = "";

	open_device(&near, 0, (struct shape){ 0 });
	ck_assert_int_eq(mlx5dv_query_port(near.context, 1, &port), 0);
	REFUSED(mlx5dv_query_port(near.context, 9, &port), EINVAL, "port 9");
	ck_assert(!LATE(mlx5dv_get_data_direct_sysfs_path)(near.context, path, sizeof(path)) &&
		  *path);
	ck_assert(fd >= 0 && !ftruncate(fd, 4096));
	ck_assert((mr = LATE(mlx5dv_reg_dmabuf_mr)(near.pd, 0, 4096, 0, fd, IBV_ACCESS_LOCAL_WRITE,
						   1)));
	ck_assert(mr->length == 4096 && !ibv_dereg_mr(mr) && !close(fd));
}
END_TEST

/* A kernel without DEVX refuses before it looks at the command. */
START_TEST(a_null_command_is_refused)
{
	uint8_t reply[16];

	open_device(&near, 0, (struct shape){ 0 });
	ck_assert_int_ne(mlx5dv_devx_general_cmd(near.context, NULL, 16, reply, sizeof(reply)), 0);
}
END_TEST

/* Our library is loaded, but stock serves the device: each call must end up there. */
START_TEST(calls_for_a_stock_device_are_forwarded)
{
	struct mlx5dv_dr_action *drop;
	Dl_info exporter;

	open_reliable();
	ck_assert(dladdr(LATE(mlx5dv_query_device), &exporter) &&
		  !provider_extension(near.context));
	ck_assert_str_ne(exporter.dli_fname, provider_file(near.context));
	ck_assert(LATE(dverbs_provider_ext));
	ck_assert((drop = mlx5dv_dr_action_create_drop()));
	ck_assert_int_eq(mlx5dv_dr_action_destroy(drop), 0);
	ck_assert_int_eq(mlx5dv_devx_query_eqn(near.context, 0, &(uint32_t){ 0 }), 0);
}
END_TEST

void add_dv_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "dv"), *recent = add_case(suite, "dv_since_54");

	tcase_add_test(tests, rings_come_from_the_parent_domain);
	tcase_add_test(tests, rings_come_from_the_context_allocator);
	tcase_add_test(tests, both_versions_of_init_obj_find_the_uar);
	tcase_add_test(tests, another_owner_imports_the_objects);
	tcase_add_test(tests, a_null_command_is_refused);
	test_add_if(getenv("MLX5_TEST_FORWARDED"), tests, calls_for_a_stock_device_are_forwarded);
	tcase_set_tags(recent, "recent");
	tcase_add_test(recent, data_direct_calls_reach_the_kernel);
}
