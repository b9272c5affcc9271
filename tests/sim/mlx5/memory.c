/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory windows, device memory, and the less common kinds of registration. */
#include <sys/mman.h>

#include "model.h"

enum {
	WINDOW_START = 4096,
	WINDOW_SIZE = 100,
};

static void write_through(uint32_t rkey, uint64_t address, uint32_t length,
			  enum ibv_wc_status status)
{
	struct ibv_sge sge = bytes_at(&near, 0, length);
	struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, &sge);

	test_fill(near.buffer, length, rkey);
	wr.wr.rdma.rkey = rkey;
	wr.wr.rdma.remote_addr = address;
	perform(wr, status);
}

static struct ibv_mw_bind_info window_range(unsigned int access)
{
	return (struct ibv_mw_bind_info){ far.mr, (uintptr_t)far.buffer + WINDOW_START, WINDOW_SIZE,
					  access };
}

static void bind_type_1(struct ibv_mw *mw, struct ibv_mw_bind_info range, enum ibv_wc_status status)
{
	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED, .bind_info = range };

	ck_assert_int_eq(ibv_bind_mw(far.qp, mw, &bind), 0);
	expect(far.cq, status);
}

enum window_misuse {
	PAST_THE_END,
	OLD_KEY,
	READ_ONLY,
	UNBOUND,
	WINDOW_MISUSES
};

START_TEST(a_window_opens_only_what_it_is_bound_to)
{
	struct ibv_mw_bind_info range;
	struct ibv_mw *mw;
	uint32_t first_key;

	open_reliable();
	ck_assert((mw = ibv_alloc_mw(far.pd, IBV_MW_TYPE_1)));
	range = window_range(IBV_ACCESS_REMOTE_WRITE);
	bind_type_1(mw, range, IBV_WC_SUCCESS);
	first_key = mw->rkey;
	write_through(first_key, range.addr, WINDOW_SIZE, IBV_WC_SUCCESS);
	ck_assert_mem_eq(far.buffer + WINDOW_START, near.buffer, WINDOW_SIZE);

	range.mw_access_flags = _i == READ_ONLY ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
	range.length = _i == UNBOUND ? 0 : WINDOW_SIZE;
	bind_type_1(mw, range, IBV_WC_SUCCESS);
	write_through(_i == OLD_KEY ? first_key : mw->rkey, range.addr + (_i == PAST_THE_END),
		      WINDOW_SIZE, IBV_WC_REM_ACCESS_ERR);
	ck_assert_int_eq(ibv_dealloc_mw(mw), 0);
}

START_TEST(a_window_cannot_reach_past_its_registration)
{
	struct ibv_mw_bind_info range;
	struct ibv_mw *mw;

	open_reliable();
	ck_assert((mw = ibv_alloc_mw(far.pd, IBV_MW_TYPE_1)));
	range = window_range(IBV_ACCESS_REMOTE_WRITE);
	range.length = BUFFER_SIZE;
	bind_type_1(mw, range, IBV_WC_MW_BIND_ERR);
	ck_assert_int_eq(ibv_dealloc_mw(mw), 0);
}

static uint32_t bind_type_2(struct ibv_mw *mw, uint32_t old_key, enum ibv_wc_status status)
{
	struct ibv_send_wr wr = request(IBV_WR_BIND_MW, NULL);

	wr.bind_mw.mw = mw;
	wr.bind_mw.rkey = ibv_inc_rkey(old_key);
	wr.bind_mw.bind_info = window_range(IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_ZERO_BASED);
	post(far.qp, wr);
	expect(far.cq, status);
	return wr.bind_mw.rkey;
}

static void invalidate(uint32_t key, bool remotely)
{
	struct ibv_send_wr wr = request(remotely ? IBV_WR_SEND_WITH_INV : IBV_WR_LOCAL_INV, NULL);
	struct ibv_wc wc;

	wr.invalidate_rkey = key;
	if (remotely) {
		post_receive(&far, 0, bytes_at(&far, 0, 8));
		perform(wr, IBV_WC_SUCCESS);
	} else {
		post(far.qp, wr);
	}
	wc = expect(far.cq, IBV_WC_SUCCESS);
	ck_assert(!remotely || (wc.wc_flags & IBV_WC_WITH_INV && wc.invalidated_rkey == key));
}

START_TEST(a_type_2_window_is_bound_until_it_is_invalidated)
{
	struct ibv_mw *mw;
	uint32_t key;

	open_reliable();
	ck_assert((mw = ibv_alloc_mw(far.pd, IBV_MW_TYPE_2)));
	key = mw->rkey;
	for (int round = 0; round < 2; round++) {
		key = bind_type_2(mw, key, IBV_WC_SUCCESS);
		write_through(key, 10, 20, IBV_WC_SUCCESS);
		ck_assert_mem_eq(far.buffer + WINDOW_START + 10, near.buffer, 20);
		invalidate(key, _i);
	}
	write_through(key, 10, 20, IBV_WC_REM_ACCESS_ERR);
	ck_assert_int_eq(ibv_dealloc_mw(mw), 0);
}

START_TEST(a_bound_type_2_window_cannot_be_bound_again)
{
	struct ibv_mw *mw;

	open_reliable();
	ck_assert((mw = ibv_alloc_mw(far.pd, IBV_MW_TYPE_2)));
	bind_type_2(mw, bind_type_2(mw, mw->rkey, IBV_WC_SUCCESS), IBV_WC_MW_BIND_ERR);
	ck_assert_int_eq(ibv_dealloc_mw(mw), 0);
}

START_TEST(reregistering_moves_a_key_or_leaves_it_be)
{
	const int change = IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_ACCESS;
	struct ibv_mr *mr;

	open_reliable();
	ck_assert((mr = ibv_reg_mr(far.pd, far.buffer, 100, 0)));
	ck_assert_int_eq(ibv_rereg_mr(mr, change, NULL, far.buffer + 500, 50, FULL_ACCESS), 0);
	ck_assert_int_ne(ibv_rereg_mr(mr, change, NULL, (void *)4096, 50, FULL_ACCESS), 0);
	write_through(mr->rkey, (uintptr_t)far.buffer + 500, 50, IBV_WC_SUCCESS);
	ck_assert_mem_eq(far.buffer + 500, near.buffer, 50);
	write_through(mr->rkey, (uintptr_t)far.buffer, 50, IBV_WC_REM_ACCESS_ERR);
	ck_assert_int_eq(ibv_dereg_mr(mr), 0);
}

START_TEST(the_null_key_swallows_and_reads_as_zeros)
{
	static const uint8_t zeros[100];
	struct ibv_sge sge = { .length = sizeof(zeros) };
	struct ibv_mr *null;

	open_reliable();
	ck_assert((null = ibv_alloc_null_mr(near.pd)));
	sge.lkey = null->lkey;
	test_fill(far.buffer, sizeof(zeros), 1);
	perform(request(IBV_WR_RDMA_READ, &sge), IBV_WC_SUCCESS);
	perform(request(IBV_WR_RDMA_WRITE, &sge), IBV_WC_SUCCESS);
	ck_assert_mem_eq(far.buffer, zeros, sizeof(zeros));
	ck_assert_int_eq(ibv_dereg_mr(null), 0);
}

START_TEST(on_demand_memory_follows_the_address_space)
{
	const int access = IBV_ACCESS_ON_DEMAND | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
	struct ibv_sge range = { .length = BUFFER_SIZE };
	struct ibv_mr *all;
	uint8_t *later;

	open_reliable();
	ck_assert((all = ibv_reg_mr(far.pd, NULL, SIZE_MAX, access)));
	later = mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	range.addr = (uintptr_t)later;
	range.lkey = far.mr->lkey;
	ck_assert_int_eq(ibv_advise_mr(far.pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &range, 1),
			 EINVAL);
	range.lkey = all->lkey;
	ck_assert_int_eq(ibv_advise_mr(far.pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &range, 1), 0);
	write_through(all->rkey, range.addr, 100, IBV_WC_SUCCESS);
	ck_assert_mem_eq(later, near.buffer, 100);
	ck_assert_int_eq(mprotect(later, BUFFER_SIZE, PROT_NONE), 0);
	write_through(all->rkey, range.addr, 100, IBV_WC_REM_ACCESS_ERR);
	ck_assert_int_eq(ibv_dereg_mr(all), 0);
}

START_TEST(device_memory_is_reached_from_both_sides)
{
	const int access = IBV_ACCESS_ZERO_BASED | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
	struct ibv_alloc_dm_attr attr = { .length = 100 << 10 };
	uint8_t seen[64];
	struct ibv_dm *dm;
	struct ibv_mr *mr;

	open_reliable();
	ck_assert((dm = ibv_alloc_dm(far.context, &attr)));
	ck_assert(!ibv_alloc_dm(far.context, &attr));
	ck_assert(!ibv_reg_dm_mr(far.pd, dm, 1, attr.length, access));
	ck_assert((mr = ibv_reg_dm_mr(far.pd, dm, 8192, 1000, access)));
	write_through(mr->rkey, 64, sizeof(seen), IBV_WC_SUCCESS);
	ck_assert_int_eq(ibv_memcpy_from_dm(seen, dm, 8192 + 64, sizeof(seen)), 0);
	ck_assert_mem_eq(seen, near.buffer, sizeof(seen));
	ck_assert_int_eq(ibv_free_dm(dm), EBUSY);
	ck_assert(!ibv_dereg_mr(mr) && !ibv_free_dm(dm));
	ck_assert((dm = ibv_alloc_dm(far.context, &attr)) && !ibv_free_dm(dm));
}

void add_memory_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "memory");

	tcase_add_loop_test(tests, a_window_opens_only_what_it_is_bound_to, 0, WINDOW_MISUSES);
	tcase_add_test(tests, a_window_cannot_reach_past_its_registration);
	tcase_add_loop_test(tests, a_type_2_window_is_bound_until_it_is_invalidated, 0, 2);
	tcase_add_test(tests, a_bound_type_2_window_cannot_be_bound_again);
	tcase_add_test(tests, reregistering_moves_a_key_or_leaves_it_be);
	tcase_add_test(tests, the_null_key_swallows_and_reads_as_zeros);

	tests = add_case(suite, "memory by ioctl");
	tcase_set_tags(tests, "ioctl");
	tcase_add_test(tests, on_demand_memory_follows_the_address_space);
	tcase_add_test(tests, device_memory_is_reached_from_both_sides);
}
