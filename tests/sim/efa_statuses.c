/* SPDX-License-Identifier: BSD-2-Clause */
/* Each way for a request to fail. A QP stays usable after every one. */
#include "pair.h"

#include <sys/mman.h>
#include <unistd.h>

static void expect_failed_send(struct ibv_sge sge, unsigned int status, enum ibv_wc_status as_verbs)
{
	endpoint_send(&alice, 1, sge);
	ck_assert_int_eq(endpoint_expect(&alice, status).status, as_verbs);
}

static struct ibv_sge few_bytes(void)
{
	return endpoint_sge(&alice, 0, 8);
}

START_TEST(a_local_key_opens_only_its_range_and_pd)
{
	struct ibv_pd *other_pd = test_alloc_pd(alice.context);
	struct ibv_mr *other = ibv_reg_mr(other_pd, alice.bytes, 8, 0);
	const struct ibv_sge bad[] = {
		endpoint_sge(&alice, BUFFER_SIZE - 7, 8),
		endpoint_sge(&alice, -1, 8),
		{ UINT64_MAX - 3, 8, alice.mr->lkey },
		{ (uintptr_t)alice.bytes, 8, alice.mr->lkey ^ 1 },
		{ (uintptr_t)alice.bytes, 8, other->lkey },
	};

	for (size_t i = 0; i < TEST_COUNT(bad); i++)
		expect_failed_send(bad[i], DV_EFA_BAD_LKEY, IBV_WC_LOC_PROT_ERR);
	endpoint_exchange(&alice, &bob, 8);
	ibv_dereg_mr(other);
	ibv_dealloc_pd(other_pd);
}
END_TEST

START_TEST(a_key_does_not_return_with_the_next_registration)
{
	struct ibv_mr *mr = ibv_reg_mr(alice.pd, alice.bytes, 8, 0);
	struct ibv_sge stale = { (uintptr_t)alice.bytes, 8, mr->lkey };

	ibv_dereg_mr(mr);
	mr = ibv_reg_mr(alice.pd, alice.bytes, 8, 0);
	expect_failed_send(stale, DV_EFA_BAD_LKEY, IBV_WC_LOC_PROT_ERR);
	ibv_dereg_mr(mr);
}
END_TEST

START_TEST(a_send_is_limited_by_max_msg_sz)
{
	endpoint_exchange(&alice, &bob, 8928);
	expect_failed_send(endpoint_sge(&alice, 0, 8929), DV_EFA_TOO_LONG, IBV_WC_LOC_LEN_ERR);
}
END_TEST

START_TEST(an_ah_serves_only_its_pd)
{
	struct endpoint stranger = { .pd = test_alloc_pd(alice.context) };
	struct ibv_ah *own = alice.ah;

	endpoint_aim(&stranger, endpoint_gid(&bob), 0);
	alice.ah = stranger.ah;
	expect_failed_send(few_bytes(), DV_EFA_BAD_AH, IBV_WC_LOC_QP_OP_ERR);
	alice.ah = own;
	ibv_destroy_ah(stranger.ah);
	ibv_dealloc_pd(stranger.pd);
}
END_TEST

START_TEST(the_destination_must_exist_and_know_the_qkey)
{
	alice.qkey++;
	expect_failed_send(few_bytes(), DV_EFA_BAD_DEST_QP, IBV_WC_REM_INV_RD_REQ_ERR);
	alice.qkey--;
	ibv_destroy_qp(bob.qp);
	bob.qp = NULL;
	expect_failed_send(few_bytes(), DV_EFA_BAD_DEST_QP, IBV_WC_REM_INV_RD_REQ_ERR);
}
END_TEST

START_TEST(nobody_answers_at_an_unused_address)
{
	union ibv_gid gid = endpoint_gid(&bob);

	gid.raw[14] = 0x77;
	endpoint_aim(&alice, gid, 0);
	endpoint_send(&alice, 1, few_bytes());
	endpoint_expect(&alice, DV_EFA_PEER_UNREACHABLE);
}
END_TEST

START_TEST(a_short_receive_fails_at_both_ends)
{
	endpoint_receive(&bob, 2, endpoint_sge(&bob, 0, 7));
	test_fill(alice.bytes, 8, 1);
	expect_failed_send(few_bytes(), DV_EFA_RECV_TOO_SHORT, IBV_WC_REM_INV_REQ_ERR);
	ck_assert_uint_eq(endpoint_expect(&bob, DV_EFA_TOO_LONG).wr_id, 2);
	ck_assert_uint_eq(bob.bytes[7], 0);
}
END_TEST

START_TEST(a_receive_needs_local_write)
{
	struct ibv_mr *mr = ibv_reg_mr(bob.pd, bob.bytes, 8, 0);

	endpoint_receive(&bob, 2, (struct ibv_sge){ (uintptr_t)bob.bytes, 8, mr->lkey });
	expect_failed_send(few_bytes(), DV_EFA_BAD_RESPONSE, IBV_WC_BAD_RESP_ERR);
	endpoint_expect(&bob, DV_EFA_BAD_LKEY);
	ibv_dereg_mr(mr);
}
END_TEST

START_TEST(limited_retries_run_out)
{
	reopen_pair((struct endpoint_options){ .limited_retries = true, .rnr_retry = 6 * _i });
	expect_failed_send(few_bytes(), DV_EFA_RNR, IBV_WC_RNR_RETRY_EXC_ERR);
	endpoint_exchange(&alice, &bob, 8);
}
END_TEST

/* Once a later request has completed, the device has surely tried this one. */
static void stall_a_send(void)
{
	endpoint_send(&alice, 7, few_bytes());
	expect_failed_send(endpoint_sge(&alice, BUFFER_SIZE, 8), DV_EFA_BAD_LKEY,
			   IBV_WC_LOC_PROT_ERR);
}

START_TEST(a_send_waits_for_its_receive_and_holds_up_nothing)
{
	test_fill(alice.bytes, 8, 3);
	stall_a_send();
	endpoint_receive(&bob, 2, endpoint_sge(&bob, 0, 8));
	ck_assert_uint_eq(endpoint_expect(&alice, DV_EFA_OK).wr_id, 7);
	endpoint_expect(&bob, DV_EFA_OK);
	test_expect_filled(bob.bytes, 8, 3);
}
END_TEST

START_TEST(a_waiting_send_ends_with_its_ah)
{
	stall_a_send();
	ibv_destroy_ah(alice.ah);
	alice.ah = NULL;
	ck_assert_uint_eq(endpoint_expect(&alice, DV_EFA_FLUSHED).wr_id, 7);
}
END_TEST

START_TEST(the_error_state_flushes_both_queues)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	stall_a_send();
	endpoint_receive(&alice, 8, few_bytes());
	ck_assert_int_eq(ibv_modify_qp(alice.qp, &attr, IBV_QP_STATE), 0);
	ck_assert_uint_eq(endpoint_expect(&alice, DV_EFA_FLUSHED).wr_id, 7);
	ck_assert_uint_eq(endpoint_expect(&alice, DV_EFA_FLUSHED).wr_id, 8);
	endpoint_send(&bob, 1, endpoint_sge(&bob, 0, 8));
	endpoint_expect(&bob, DV_EFA_BAD_DEST_QP);
}
END_TEST

static void expect_read(struct ibv_sge local, struct ibv_sge remote, unsigned int status)
{
	endpoint_read(&alice, 1, local, remote);
	endpoint_expect(&alice, status);
}

START_TEST(a_read_is_checked_at_both_ends)
{
	struct ibv_mr *open = ibv_reg_mr(bob.pd, bob.bytes, 64, IBV_ACCESS_REMOTE_READ);
	struct ibv_mr *unwritable = ibv_reg_mr(alice.pd, alice.bytes, 8, 0);
	struct ibv_sge remote = { (uintptr_t)bob.bytes + 56, 8, open->rkey };

	expect_read(few_bytes(), remote, DV_EFA_OK);
	expect_read(endpoint_sge(&alice, 0, 9), remote, DV_EFA_BAD_RKEY);
	expect_read(few_bytes(), endpoint_sge(&bob, 0, 8), DV_EFA_BAD_RKEY);
	expect_read((struct ibv_sge){ (uintptr_t)alice.bytes, 8, unwritable->lkey }, remote,
		    DV_EFA_BAD_LKEY);
	ibv_destroy_ah(bob.ah);
	bob.ah = NULL;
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
	mr = ibv_reg_dmabuf_mr(bob.pd, 0, 8, 0, fd, IBV_ACCESS_REMOTE_READ);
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
