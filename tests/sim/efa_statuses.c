/* SPDX-License-Identifier: BSD-2-Clause */
/* Each way for a request to fail. A QP stays usable after every one. */
#include "raw.h"

#include <sys/mman.h>
#include <unistd.h>

static void expect_failed_send(struct ibv_sge sge, unsigned int status, enum ibv_wc_status as_verbs)
{
	post_send(&near, 1, sge);
	ck_assert_int_eq(expect_efa(&near, status).status, as_verbs);
}

static struct ibv_sge few_bytes(void)
{
	return bytes_at(&near, 0, 8);
}

START_TEST(a_local_key_opens_only_its_range_and_pd)
{
	struct ibv_pd *other_pd = test_alloc_pd(near.context);
	struct ibv_mr *other = ibv_reg_mr(other_pd, near.buffer, 8, 0);
	const struct ibv_sge bad[] = {
		bytes_at(&near, EFA_BUFFER_SIZE - 7, 8),
		bytes_at(&near, -1, 8),
		{ UINT64_MAX - 3, 8, near.mr->lkey },
		{ (uintptr_t)near.buffer, 8, near.mr->lkey ^ 1 },
		{ (uintptr_t)near.buffer, 8, other->lkey },
	};

	for (size_t i = 0; i < TEST_COUNT(bad); i++)
		expect_failed_send(bad[i], DV_EFA_BAD_LKEY, IBV_WC_LOC_PROT_ERR);
	exchange(&near, &far, 8);
	ibv_dereg_mr(other);
	ibv_dealloc_pd(other_pd);
}
END_TEST

START_TEST(a_key_does_not_return_with_the_next_registration)
{
	struct ibv_mr *mr = ibv_reg_mr(near.pd, near.buffer, 8, 0);
	struct ibv_sge stale = { (uintptr_t)near.buffer, 8, mr->lkey };

	ibv_dereg_mr(mr);
	mr = ibv_reg_mr(near.pd, near.buffer, 8, 0);
	expect_failed_send(stale, DV_EFA_BAD_LKEY, IBV_WC_LOC_PROT_ERR);
	ibv_dereg_mr(mr);
}
END_TEST

START_TEST(a_send_is_limited_by_max_msg_sz)
{
	exchange(&near, &far, 8928);
	expect_failed_send(bytes_at(&near, 0, 8929), DV_EFA_TOO_LONG, IBV_WC_LOC_LEN_ERR);
}
END_TEST

START_TEST(an_ah_serves_only_its_pd)
{
	struct end stranger = { .pd = test_alloc_pd(near.context), .address = near.address };
	struct ibv_ah *own = near.ah;

	aim(&stranger, far.address.grh.dgid, 0);
	near.ah = stranger.ah;
	expect_failed_send(few_bytes(), DV_EFA_BAD_AH, IBV_WC_LOC_QP_OP_ERR);
	near.ah = own;
	ibv_destroy_ah(stranger.ah);
	ibv_dealloc_pd(stranger.pd);
}
END_TEST

START_TEST(the_destination_must_exist_and_know_the_qkey)
{
	near.qkey++;
	expect_failed_send(few_bytes(), DV_EFA_BAD_DEST_QP, IBV_WC_REM_INV_RD_REQ_ERR);
	near.qkey--;
	ibv_destroy_qp(far.qp);
	far.qp = NULL;
	expect_failed_send(few_bytes(), DV_EFA_BAD_DEST_QP, IBV_WC_REM_INV_RD_REQ_ERR);
}
END_TEST

START_TEST(nobody_answers_at_an_unused_address)
{
	union ibv_gid gid = far.address.grh.dgid;

	gid.raw[14] = 0x77;
	aim(&near, gid, 0);
	post_send(&near, 1, few_bytes());
	expect_efa(&near, DV_EFA_PEER_UNREACHABLE);
}
END_TEST

START_TEST(a_short_receive_fails_at_both_ends)
{
	post_receive(&far, 2, bytes_at(&far, 0, 7));
	test_fill(near.buffer, 8, 1);
	expect_failed_send(few_bytes(), DV_EFA_RECV_TOO_SHORT, IBV_WC_REM_INV_REQ_ERR);
	ck_assert_uint_eq(expect_efa(&far, DV_EFA_TOO_LONG).wr_id, 2);
	ck_assert_uint_eq(far.buffer[7], 0);
}
END_TEST

START_TEST(a_receive_needs_local_write)
{
	struct ibv_mr *mr = ibv_reg_mr(far.pd, far.buffer, 8, 0);

	post_receive(&far, 2, (struct ibv_sge){ (uintptr_t)far.buffer, 8, mr->lkey });
	expect_failed_send(few_bytes(), DV_EFA_BAD_RESPONSE, IBV_WC_BAD_RESP_ERR);
	expect_efa(&far, DV_EFA_BAD_LKEY);
	ibv_dereg_mr(mr);
}
END_TEST

START_TEST(limited_retries_run_out)
{
	reopen_ends((struct shape){ .limited_retries = true, .rnr_retry = 6 * _i });
	expect_failed_send(few_bytes(), DV_EFA_RNR, IBV_WC_RNR_RETRY_EXC_ERR);
	exchange(&near, &far, 8);
}
END_TEST

/* Once a later request has completed, the device has surely tried this one. */
static void stall_a_send(void)
{
	post_send(&near, 7, few_bytes());
	expect_failed_send(bytes_at(&near, EFA_BUFFER_SIZE, 8), DV_EFA_BAD_LKEY,
			   IBV_WC_LOC_PROT_ERR);
}

START_TEST(a_send_waits_for_its_receive_and_holds_up_nothing)
{
	test_fill(near.buffer, 8, 3);
	stall_a_send();
	post_receive(&far, 2, bytes_at(&far, 0, 8));
	ck_assert_uint_eq(expect_efa(&near, DV_EFA_OK).wr_id, 7);
	expect_efa(&far, DV_EFA_OK);
	test_expect_filled(far.buffer, 8, 3);
}
END_TEST

START_TEST(a_waiting_send_ends_with_its_ah)
{
	stall_a_send();
	ibv_destroy_ah(near.ah);
	near.ah = NULL;
	ck_assert_uint_eq(expect_efa(&near, DV_EFA_FLUSHED).wr_id, 7);
}
END_TEST

START_TEST(the_error_state_flushes_both_queues)
{
	stall_a_send();
	post_receive(&near, 8, few_bytes());
	move_to(near.qp, IBV_QPS_ERR);
	ck_assert_uint_eq(expect_efa(&near, DV_EFA_FLUSHED).wr_id, 7);
	ck_assert_uint_eq(expect_efa(&near, DV_EFA_FLUSHED).wr_id, 8);
	post_send(&far, 1, bytes_at(&far, 0, 8));
	expect_efa(&far, DV_EFA_BAD_DEST_QP);
}
END_TEST

static void expect_read(struct ibv_sge local, struct ibv_sge remote, unsigned int status)
{
	post_read(&near, 1, local, remote);
	expect_efa(&near, status);
}

START_TEST(a_read_is_checked_at_both_ends)
{
	struct ibv_mr *open = ibv_reg_mr(far.pd, far.buffer, 64, IBV_ACCESS_REMOTE_READ);
	struct ibv_mr *unwritable = ibv_reg_mr(near.pd, near.buffer, 8, 0);
	struct ibv_sge remote = { (uintptr_t)far.buffer + 56, 8, open->rkey };

	expect_read(few_bytes(), remote, DV_EFA_OK);
	expect_read(bytes_at(&near, 0, 9), remote, DV_EFA_BAD_RKEY);
	expect_read(few_bytes(), bytes_at(&far, 0, 8), DV_EFA_BAD_RKEY);
	expect_read((struct ibv_sge){ (uintptr_t)near.buffer, 8, unwritable->lkey }, remote,
		    DV_EFA_BAD_LKEY);
	ibv_destroy_ah(far.ah);
	far.ah = NULL;
	expect_read(few_bytes(), remote, DV_EFA_UNKNOWN_TO_PEER);
	ibv_dereg_mr(open);
	ibv_dereg_mr(unwritable);
}
END_TEST

START_TEST(a_target_that_loses_its_memory_aborts)
{
	int fd = memfd_create("shrinking", 0);
	struct ibv_mr *mr;

	ck_assert_int_eq(ftruncate(fd, 8), 0);
	mr = ibv_reg_dmabuf_mr(far.pd, 0, 8, 0, fd, IBV_ACCESS_REMOTE_READ);
	ck_assert_ptr_nonnull(mr);
	ck_assert_int_eq(ftruncate(fd, 0), 0);
	expect_read(few_bytes(), (struct ibv_sge){ 0, 8, mr->rkey }, DV_EFA_REMOTE_ABORT);
	ibv_dereg_mr(mr);
}
END_TEST

void add_status_tests(Suite *suite)
{
	TCase *tests = pair_case(suite, "statuses");

	tcase_add_test(tests, a_local_key_opens_only_its_range_and_pd);
	tcase_add_test(tests, a_key_does_not_return_with_the_next_registration);
	tcase_add_test(tests, a_send_is_limited_by_max_msg_sz);
	tcase_add_test(tests, an_ah_serves_only_its_pd);
	tcase_add_test(tests, the_destination_must_exist_and_know_the_qkey);
	tcase_add_test(tests, nobody_answers_at_an_unused_address);
	tcase_add_test(tests, a_short_receive_fails_at_both_ends);
	tcase_add_test(tests, a_receive_needs_local_write);
	tcase_add_loop_test(tests, limited_retries_run_out, 0, 2);
	tcase_add_test(tests, a_send_waits_for_its_receive_and_holds_up_nothing);
	tcase_add_test(tests, a_waiting_send_ends_with_its_ah);
	tcase_add_test(tests, the_error_state_flushes_both_queues);
	tcase_add_test(tests, a_read_is_checked_at_both_ends);

	tests = pair_case(suite, "dma-buf statuses");
	tcase_set_tags(tests, "ioctl");
	tcase_add_test(tests, a_target_that_loses_its_memory_aborts);
}
