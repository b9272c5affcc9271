/* SPDX-License-Identifier: BSD-2-Clause */
/* What the kernel's part refuses. */
#include "raw.h"

#include <errno.h>
#include <infiniband/efadv.h>
#include <sys/mman.h>
#include <unistd.h>

static int refusal(const void *object)
{
	return object ? 0 : errno;
}

START_TEST(registration_checks_memory_and_rights)
{
	size_t page = sysconf(_SC_PAGESIZE);
	uint8_t *pages = mmap(NULL, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr = ibv_reg_mr(near.pd, pages, 3 * page, IBV_ACCESS_RELAXED_ORDERING);

	ck_assert(mr && !ibv_dereg_mr(mr));
	ck_assert_int_eq(refusal(ibv_reg_mr(near.pd, pages, 1, IBV_ACCESS_LOCAL_WRITE)), EFAULT);
	ck_assert_int_eq(refusal(ibv_reg_mr(near.pd, near.buffer, 1, IBV_ACCESS_REMOTE_WRITE)),
			 EINVAL);
	ck_assert_int_eq(refusal(ibv_reg_mr(near.pd, near.buffer, 1, IBV_ACCESS_MW_BIND)),
			 EOPNOTSUPP);
	ck_assert_int_eq(refusal(ibv_reg_mr_iova(near.pd, near.buffer, 1, 1, 0)), EINVAL);
	munmap(pages + page, page);
	ck_assert_int_eq(refusal(ibv_reg_mr(near.pd, pages, 3 * page, 0)), EFAULT);
}
END_TEST

START_TEST(objects_in_use_stay)
{
	struct ib_uverbs_destroy_cq_resp response;
	struct ib_uverbs_destroy_cq request = { (uintptr_t)&response, near.cq->handle, 0 };

	ck_assert_int_eq(ibv_dealloc_pd(near.pd), EBUSY);
	/* By hand, since rdma-core 44 unmaps the ring before it asks. */
	ck_assert_int_eq(raw_command(near.context, IB_USER_VERBS_CMD_DESTROY_CQ, &request,
				     sizeof(request), sizeof(response)),
			 EBUSY);
	exchange(&near, &far, 8);
}
END_TEST

START_TEST(modify_follows_the_drivers_order_of_checks)
{
	static const struct {
		enum ibv_qp_state to;
		int mask;
		int error;
	} changes[] = {
		{ IBV_QPS_INIT, IBV_QP_ACCESS_FLAGS, EOPNOTSUPP },
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, EINVAL },
		{ IBV_QPS_RTS, IBV_QP_RNR_RETRY, EINVAL },
		{ IBV_QPS_SQD, 0, 0 },
		{ IBV_QPS_SQD, IBV_QP_PKEY_INDEX, EOPNOTSUPP },
		{ IBV_QPS_RESET, 0, 0 },
		{ IBV_QPS_ERR, 0, EINVAL },
		{ IBV_QPS_INIT, IBV_QP_PORT | IBV_QP_QKEY, EINVAL },
	};

	for (size_t i = 0; i < TEST_COUNT(changes); i++) {
		struct ibv_qp_attr attr = { .qp_state = changes[i].to,
					    .port_num = 1,
					    .pkey_index = 1 };

		ck_assert_int_eq(ibv_modify_qp(near.qp, &attr, IBV_QP_STATE | changes[i].mask),
				 changes[i].error);
	}
}
END_TEST

START_TEST(query_reports_what_was_set)
{
	struct ibv_qp_init_attr creation;
	struct ibv_qp_attr attr;

	ck_assert_int_eq(ibv_query_qp(near.qp, &attr, IBV_QP_AV, &creation), EOPNOTSUPP);
	ck_assert_int_eq(ibv_query_qp(near.qp, &attr, IBV_QP_STATE | IBV_QP_CAP, &creation), 0);
	ck_assert_int_eq(attr.qp_state, IBV_QPS_RTS);
	ck_assert_uint_eq(attr.qkey, QKEY);
	ck_assert_uint_eq(attr.rnr_retry, RETRY_FOR_EVER);
	ck_assert_uint_eq(attr.cap.max_send_wr, DEPTH);
}
END_TEST

START_TEST(equal_ahs_share_a_number_and_the_table_fills)
{
	static struct ibv_ah *ahs[1024];
	struct ibv_ah_attr attr = { .is_global = true, .port_num = 1 };
	struct efadv_ah_attr first, second;

	ck_assert_int_eq(refusal(ibv_create_ah(near.pd, &attr)), EINVAL);
	attr.grh.dgid = far.address.grh.dgid;
	for (size_t i = 0; i < TEST_COUNT(ahs); i++, attr.grh.dgid.global.interface_id++)
		ahs[i] = ibv_create_ah(near.pd, &attr);
	ck_assert_int_eq(refusal(ibv_create_ah(near.pd, &attr)), ENOMEM);
	ck_assert(!efadv_query_ah(near.ah, &first, sizeof(first)) &&
		  !efadv_query_ah(ahs[0], &second, sizeof(second)));
	ck_assert_uint_eq(first.ahn, second.ahn);
	for (size_t i = 0; i < TEST_COUNT(ahs); i++)
		ck_assert(ahs[i] && !ibv_destroy_ah(ahs[i]));
	exchange(&near, &far, 8);
}
END_TEST

START_TEST(malformed_commands_and_mappings_are_refused)
{
	const uint64_t unwritable = 8;
	uint32_t handle = near.mr->handle;
	struct ibv_context *context = near.context;

	ck_assert_int_eq(raw_command(context, 99, &handle, sizeof(handle), 0), EOPNOTSUPP);
	ck_assert_int_eq(raw_command(context, IB_USER_VERBS_CMD_DEALLOC_PD, &handle, 4, 0), EINVAL);
	ck_assert_int_eq(raw_command(context, IB_USER_VERBS_CMD_ALLOC_PD, &handle, 4, 4), ENOSPC);
	ck_assert_int_eq(raw_command(context, IB_USER_VERBS_CMD_ALLOC_PD, &unwritable, 8, 4),
			 EFAULT);
	ck_assert_int_eq(raw_command(context, IB_USER_VERBS_CMD_GET_CONTEXT, &unwritable, 8, 8),
			 EINVAL);
	ck_assert_ptr_eq(mmap(NULL, 1, PROT_READ, MAP_SHARED, context->cmd_fd, 0), MAP_FAILED);
	ck_assert_int_eq(errno, EINVAL);
}
END_TEST

void add_command_tests(Suite *suite)
{
	TCase *tests = pair_case(suite, "commands");

	tcase_add_test(tests, registration_checks_memory_and_rights);
	tcase_add_test(tests, objects_in_use_stay);
	tcase_add_test(tests, modify_follows_the_drivers_order_of_checks);
	tcase_add_test(tests, query_reports_what_was_set);
	tcase_add_test(tests, equal_ahs_share_a_number_and_the_table_fills);
	tcase_add_test(tests, malformed_commands_and_mappings_are_refused);
}
