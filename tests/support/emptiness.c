/* SPDX-License-Identifier: BSD-2-Clause */
/* test_expect_empty() must notice a completion that the device has yet to write. */
#include <support/rig.h>

START_TEST(a_request_just_posted_has_completed_after_the_check)
{
	struct ibv_wc done;

	open_ends((struct shape){ .type = IBV_QPT_UD }, (struct shape){ .type = IBV_QPT_UD });
	aim(&near, far.address.grh.dgid, far.qp->qp_num);
	for (int round = 0; round < 10; round++) {
		struct ibv_send_wr wr = request(IBV_WR_SEND, NULL);

		wr.wr.ud = (typeof(wr.wr.ud)){ near.ah, near.peer_qpn, QKEY };
		post(near.qp, wr);
		test_expect_empty(far.cq);
		ck_assert_int_eq(ibv_poll_cq(near.cq, 1, &done), 1);
	}
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("support");

	tcase_add_test(add_case(suite, "emptiness"),
		       a_request_just_posted_has_completed_after_the_check);
	return suite;
}
