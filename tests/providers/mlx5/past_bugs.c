/* SPDX-License-Identifier: BSD-2-Clause */
/* Faults that rdma-core once had, and entries that only a forged completion can provoke. */
#include "suite.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <uapi/mlx5.h>

static struct ibv_poll_cq_attr no_attr;

static struct ibv_cq_ex *replace_near_cq(struct ibv_cq_init_attr_ex attr)
{
	struct ibv_cq_ex *cq;

	open_device(&near, 0, (struct shape){ 0 });
	attr.cqe = 63;
	ck_assert_int_eq(ibv_destroy_cq(near.cq), 0);
	ck_assert((cq = ibv_create_cq_ex(near.context, &attr)));
	near.cq = ibv_cq_ex_to_cq(cq);
	return cq;
}

/* A QP whose one receive has been flushed to near's CQ. */
static struct ibv_qp *flush_receive(uint64_t id)
{
	near.qp = create_qp(&near);
	bring_up(&near, near.qp, &near, near.qp->qp_num);
	post_receive(&near, id, bytes_at(&near, 0, 8));
	move_to(near.qp, IBV_QPS_ERR);
	return near.qp;
}

/* Puts a private page in the place of the provider's read-only mapping of the clock. */
static struct uapi_mlx5_clock_page *take_over_clock(void)
{
	struct mlx5dv_context device = { .comp_mask = MLX5DV_CONTEXT_MASK_CLOCK_INFO_UPDATE };
	FILE *maps = fopen("/proc/self/maps", "re");
	struct uapi_mlx5_clock_page *clock = NULL;

	ck_assert(maps && !mlx5dv_query_device(near.context, &device));
	for (char line[512]; !clock && fgets(line, sizeof(line), maps);) {
		struct uapi_mlx5_clock_page *page = (void *)strtoul(line, NULL, 16);

		if (strstr(line, " r--s ") &&
		    page->overflow_period == device.max_clock_info_update_nsec)
			clock = page;
	}
	ck_assert(!fclose(maps) && clock);
	ck_assert(mmap(clock, sizeof(*clock), PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == clock);
	return clock;
}

START_TEST(a_busy_clock_leaves_the_completion)
{
	struct ibv_cq_ex *cq = replace_near_cq((struct ibv_cq_init_attr_ex){
		.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
			    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK });
	struct uapi_mlx5_clock_page *clock = take_over_clock();

	*clock = (struct uapi_mlx5_clock_page){ .sequence = 1, .nsec = 1234 };
	flush_receive(7);
	REFUSED(ibv_start_poll(cq, &no_attr), EBUSY, "clock");
	clock->sequence++;
	ck_assert_int_eq(ibv_start_poll(cq, &no_attr), 0);
	ck_assert_uint_eq(cq->wr_id, 7);
	ck_assert_uint_eq(ibv_wc_read_completion_wallclock_ns(cq), 1234);
	ibv_end_poll(cq);
}
END_TEST

START_TEST(a_qp_can_be_destroyed_inside_a_batch)
{
	struct ibv_cq_ex *cq;
	struct ibv_qp *doomed;

	cq = replace_near_cq(
		(struct ibv_cq_init_attr_ex){ .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
					      .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED });
	doomed = flush_receive(1);
	post(doomed, (struct ibv_send_wr){ .wr_id = 2 });
	flush_receive(3);
	post(doomed, (struct ibv_send_wr){ .wr_id = 4 });
	ck_assert(!ibv_start_poll(cq, &no_attr) && cq->wr_id == 1);
	ck_assert_int_eq(ibv_destroy_qp(doomed), 0);
	ck_assert(!ibv_next_poll(cq) && cq->wr_id == 3);
	ck_assert_int_eq(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
}
END_TEST

START_TEST(a_receive_takes_its_slot_from_the_entry)
{
	struct ibv_wc wc[2];

	open_reliable();
	post_receive(&near, 10, bytes_at(&near, 0, 8));
	post_receive(&near, 11, bytes_at(&near, 8, 8));
	for (int i = 0; i < 2; i++)
		forge_completion(near.cq, i, DV_MLX5_CQE_RECV,
				 (struct dv_mlx5_cqe){ .payload = { 'a' + i },
						       .len = dv_swap32(1),
						       .counter = dv_swap16(1 - i),
						       .op_own = DV_MLX5_CQE_SCATTER_32 });
	test_wait(near.cq, wc, 2);
	ck_assert(wc[0].wr_id == 11 && wc[1].wr_id == 10);
	ck_assert(near.buffer[8] == 'a' && near.buffer[0] == 'b');
}
END_TEST

START_TEST(a_failed_start_releases_the_lock)
{
	struct ibv_cq_ex *cq = replace_near_cq((struct ibv_cq_init_attr_ex){ 0 });

	forge_completion(near.cq, 0, DV_MLX5_CQE_SENT,
			 (struct dv_mlx5_cqe){ .user_index = dv_swap32(5) });
	REFUSED(ibv_start_poll(cq, &no_attr), -2, "user index 5");
	ck_assert_int_eq(ibv_resize_cq(near.cq, near.cq->cqe), 0);
	test_expect_empty(near.cq);
}
END_TEST

static uint16_t next_slot(const struct mlx5dv_srq *ring, uint16_t slot)
{
	return dv_swap16(
		((struct dv_mlx5_srq_link *)((char *)ring->buf + slot * ring->stride))->next);
}

START_TEST(srq_slots_stay_neighbours)
{
	static const uint16_t completed[] = { 3, 1, 4, 0, 2 };
	struct mlx5dv_srq ring;

	open_ends((struct shape){ .srq = true }, (struct shape){ 0 });
	ring = ring_of_srq(near.srq);
	for (uint32_t i = 0; i < ring.tail; i++)
		post_receive(&near, i, bytes_at(&near, 0, 8));
	for (int i = 0; i < COUNT(completed); i++) {
		forge_completion(near.cq, i, DV_MLX5_CQE_RECV,
				 (struct dv_mlx5_cqe){ .counter = dv_swap16(completed[i]) });
		ck_assert_uint_eq(expect(near.cq, IBV_WC_SUCCESS).wr_id, completed[i]);
	}
	for (int i = 0; i < COUNT(completed); i++)
		post_receive(&near, i, bytes_at(&near, 0, 8));
	for (int i = 0; i < COUNT(completed); i++)
		ck_assert_uint_eq(next_slot(&ring, (ring.tail + i) & ring.tail), i);
}
END_TEST

/* _i chooses the poller. */
START_TEST(a_page_fault_posts_the_receive_again)
{
	const struct dv_mlx5_cqe fault = { .syndrome = DV_MLX5_ERR_ABORTED,
					   .vendor_syndrome = DV_MLX5_VENDOR_PAGE_FAULT };
	struct mlx5dv_srq ring;

	open_ends((struct shape){ .srq = true }, (struct shape){ 0 });
	ring = ring_of_srq(near.srq);
	post_receive(&near, 42, bytes_at(&near, 8, 8));
	forge_completion(near.cq, 0, DV_MLX5_CQE_RECV_ERROR, fault);
	if (_i)
		ck_assert_int_eq(ibv_start_poll((struct ibv_cq_ex *)near.cq, &no_attr), ENOENT);
	else
		test_expect_empty(near.cq);
	ck_assert_uint_eq(dv_swap32(*ring.dbrec), 2);
	ck_assert_uint_eq(next_slot(&ring, ring.tail), ring.tail + 1);
	forge_completion(near.cq, 1, DV_MLX5_CQE_RECV,
			 (struct dv_mlx5_cqe){ .payload = { 'x' },
					       .len = dv_swap32(1),
					       .counter = dv_swap16(1),
					       .op_own = DV_MLX5_CQE_SCATTER_32 });
	ck_assert_uint_eq(expect(near.cq, IBV_WC_SUCCESS).wr_id, 42);
	ck_assert_int_eq(near.buffer[8], 'x');
}
END_TEST

START_TEST(a_window_length_is_not_truncated)
{
	struct ibv_mw_bind bind = { .bind_info = { .length = (UINT64_C(1) << 32) + 8 } };
	struct ibv_mw *window;

	open_reliable();
	bind.bind_info.mr = near.mr;
	ck_assert((window = ibv_alloc_mw(near.pd, IBV_MW_TYPE_1)));
	REFUSED(ibv_bind_mw(near.qp, window, &bind), EOPNOTSUPP, "4294967304 bytes");
	ck_assert_int_eq(ibv_dealloc_mw(window), 0);
}
END_TEST

/* More than the first table of user indices holds, with a completion waiting while it grows. */
START_TEST(each_of_many_qps_gets_its_own_completion)
{
	struct ibv_qp *qps[140];

	open_device(&near, 0, (struct shape){ .depth = 1, .cq_entries = 255 });
	for (int i = 0; i < COUNT(qps); i++)
		qps[i] = flush_receive(i);
	near.qp = NULL;
	for (int i = 0; i < COUNT(qps); i += 2)
		ck_assert_int_eq(ibv_destroy_qp(qps[i]), 0);
	for (int i = 1; i < COUNT(qps); i += 2) {
		struct ibv_wc wc = expect(near.cq, IBV_WC_WR_FLUSH_ERR);

		ck_assert(wc.wr_id == (uint64_t)i && wc.qp_num == qps[i]->qp_num);
		ck_assert_int_eq(ibv_destroy_qp(qps[i]), 0);
	}
	test_expect_empty(near.cq);
}
END_TEST

void add_past_bug_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "past_bugs");

	tcase_set_tags(tests, "recent");
	tcase_set_timeout(tests, 60);
	tcase_add_test(tests, a_busy_clock_leaves_the_completion);
	tcase_add_test(tests, a_qp_can_be_destroyed_inside_a_batch);
	tcase_add_test(tests, a_receive_takes_its_slot_from_the_entry);
	tcase_add_test(tests, a_failed_start_releases_the_lock);
	tcase_add_test(tests, srq_slots_stay_neighbours);
	tcase_add_loop_test(tests, a_page_fault_posts_the_receive_again, 0, 2);
	tcase_add_test(tests, a_window_length_is_not_truncated);
	tcase_add_test(tests, each_of_many_qps_gets_its_own_completion);
}
