/* SPDX-License-Identifier: BSD-2-Clause */
/* Bad input gets an error that names its cause, and stages nothing. */
#include "pair.h"

#include <pthread.h>
#include <stdio.h>

static const char *number_text(uint32_t number)
{
	static char text[16];

	snprintf(text, sizeof(text), " %u", number);
	return text;
}

START_TEST(requests_past_a_limit_are_refused)
{
	struct dv_sq *sq = &sender.queues.sq;
	const struct dv_peer *peer = &sender.peer;

	open_pair(usual_attr(_i));
	EXPECT_REFUSED(dv_sq_send(sq, peer, local_at(0, limits.max_send + 1), 1, 0), EMSGSIZE,
		       number_text(limits.max_send));
	EXPECT_REFUSED(dv_sq_send(sq, peer, local_at(0, UINT32_MAX), 1, 0), EMSGSIZE, "4294967295");
	EXPECT_REFUSED(dv_sq_send(sq, peer, local_at(0, limits.max_inline_send + 1), 1, DV_INLINE),
		       EMSGSIZE, "inline send");
	EXPECT_REFUSED(dv_sq_send(sq, peer, local_at(0, 8), 1, 0x40), EINVAL, "0x40");
	if (_i == DV_DATAGRAM) {
		EXPECT_REFUSED(dv_sq_write(sq, peer, local_at(0, 8), remote_at(8), 1, 0),
			       EOPNOTSUPP, "UD QP");
	} else {
		EXPECT_REFUSED(
			dv_sq_read(sq, peer, local_at(0, limits.max_rdma + 1), remote_at(0), 1, 0),
			EMSGSIZE, number_text(limits.max_rdma));
		EXPECT_REFUSED(dv_sq_read(sq, peer, local_at(0, 8), remote_at(8), 1, DV_INLINE),
			       EINVAL, "DV_INLINE");
	}
	expect_message_passes(&sender, &sender.queues.cq, &target, &target.queues.cq);
}
END_TEST

START_TEST(what_a_nic_lacks_is_a_capability_and_a_refusal)
{
	struct dv_sq *sq = &sender.queues.sq;
	const bool efa = device.nic == DV_NIC_EFA;

	open_pair(usual_attr(DV_RELIABLE));
	ck_assert_uint_eq(limits.caps & (DV_CAN_ATOMIC | DV_CAN_ORDER),
			  efa ? 0 : DV_CAN_ATOMIC | DV_CAN_ORDER);
	EXPECT_REFUSED(dv_sq_fetch_add(sq, &sender.peer, local_at(0, 4), remote_at(8), 1, 1, 0),
		       efa ? EOPNOTSUPP : EINVAL, "atomic");
	if (!efa)
		return;
	EXPECT_REFUSED(dv_sq_cmp_swap(sq, &sender.peer, local_at(0, 8), remote_at(8), 0, 1, 1, 0),
		       EOPNOTSUPP, "no atomic");
	EXPECT_REFUSED(dv_sq_send(sq, &sender.peer, local_at(0, 8), 1, DV_FENCE), EOPNOTSUPP,
		       "no order");
	EXPECT_REFUSED(dv_sq_write(sq, &sender.peer, local_at(0, 8), remote_at(8), 1, DV_INLINE),
		       EOPNOTSUPP,
		       device.max_inline_write ? "DV_CREATE_INLINE_WRITE"
					       : "from registered memory");
}
END_TEST

static int create_with(struct dv_queues_attr attr)
{
	return dv_queues_create(&sender.queues, pd, &attr);
}

START_TEST(attributes_past_a_limit_are_refused)
{
	typedef struct dv_queues_attr attr;
	const union ibv_gid unknown = { .raw = { 1, 2, 3 } };

	EXPECT_REFUSED(create_with((attr){ 0 }), EINVAL, "both 0");
	EXPECT_REFUSED(create_with((attr){ .transport = 9, .send_depth = 1 }), EINVAL,
		       "transport 9");
	EXPECT_REFUSED(create_with((attr){ .flags = 1 << 20, .send_depth = 1 }), EOPNOTSUPP,
		       "newer");
	EXPECT_REFUSED(create_with((attr){ .send_depth = 1, .reserved[3] = 1 }), EOPNOTSUPP,
		       "newer");
	EXPECT_REFUSED(create_with((attr){ .send_depth = device.send_depth + 1 }), EINVAL,
		       number_text(device.send_depth));
	EXPECT_REFUSED(create_with((attr){ .recv_depth = device.recv_depth + 1 }), EINVAL,
		       "recv_depth");
	EXPECT_REFUSED(create_with((attr){ .send_depth = 1, .max_inline = 4096 }), EINVAL,
		       "max_inline is 4096");
	EXPECT_REFUSED(create_with((attr){ .send_depth = 1, .rnr_tries = 8 }), EINVAL, "rnr_tries");
	EXPECT_REFUSED(create_with((attr){ .send_depth = 1, .port = 9 }), EINVAL, "port");
	EXPECT_REFUSED(create_with((attr){ .send_depth = 1, .gid = &unknown }), EADDRNOTAVAIL,
		       "GID");
	EXPECT_REFUSED(create_with((attr){ .send_depth = 1, .cq_extra = UINT32_MAX }), EINVAL,
		       "CQ");
	EXPECT_REFUSED(dv_queues_create(&sender.queues, NULL, &(attr){ .send_depth = 1 }), EINVAL,
		       "NULL");
}
END_TEST

START_TEST(the_limits_of_the_device_can_be_had)
{
	EXPECT_OK(create_with((struct dv_queues_attr){ .transport = _i,
						       .send_depth = device.send_depth / 2,
						       .max_inline = device.max_inline_send }));
	EXPECT_OK(dv_queues_destroy(&sender.queues));
	EXPECT_OK(create_with(
		(struct dv_queues_attr){ .transport = _i, .send_depth = device.send_depth }));
	EXPECT_OK(dv_queues_destroy(&sender.queues));
	EXPECT_OK(create_with(
		(struct dv_queues_attr){ .transport = _i, .recv_depth = device.recv_depth }));
	dv_query_queues(&sender.queues.sq, &sender.queues.rq, &limits);
	ck_assert_uint_eq(limits.recv_depth, device.recv_depth);
	ck_assert_uint_eq(limits.send_depth, 0);
}
END_TEST

START_TEST(a_foreign_address_is_refused_by_name)
{
	struct dv_address address;
	struct dv_peer peer;

	open_pair(usual_attr(DV_CONNECTED));
	address = target.queues.address;
	EXPECT_REFUSED(dv_peer_open(&peer, &sender.queues, &address), EISCONN, "already");
	address.transport = DV_DATAGRAM;
	EXPECT_REFUSED(dv_peer_open(&peer, &sender.queues, &address), EPROTO, "DV_CONNECTED");
	address.nic ^= DV_NIC_EFA | DV_NIC_MLX5;
	EXPECT_REFUSED(dv_peer_open(&peer, &sender.queues, &address), EPROTO, "device");
	address.version = 9;
	EXPECT_REFUSED(dv_peer_open(&peer, &sender.queues, &address), EPROTO, "version 9");
}
END_TEST

START_TEST(another_layout_or_nic_is_refused)
{
	const struct dv_queues_attr attr = usual_attr(DV_RELIABLE);
	const uint32_t other_nic = (device.nic ^ (DV_NIC_EFA | DV_NIC_MLX5)) << 16;

	EXPECT_REFUSED(dv_internal_queues_create(&sender.queues, pd, &attr, DV_LAYOUT + 1),
		       EOPNOTSUPP, "the program has layout");
	EXPECT_REFUSED(dv_internal_queues_create(&sender.queues, pd, &attr, DV_LAYOUT | other_nic),
		       EOPNOTSUPP, "DV_NIC");
}
END_TEST

START_TEST(a_copied_or_unattached_queue_is_refused)
{
	struct dv_queues copy, unattached = { 0 };

	open_pair(usual_attr(DV_RELIABLE));
	copy = sender.queues;
	EXPECT_REFUSED(dv_sq_send(&copy.sq, &sender.peer, local_at(0, 8), 1, 0), EINVAL, "copied");
	EXPECT_REFUSED(dv_rq_recv(&copy.rq, local_at(0, 8), 1), EINVAL, "copied");
	EXPECT_REFUSED(dv_queues_destroy(&copy), EINVAL, "copied");
	EXPECT_REFUSED(dv_sq_send(&unattached.sq, &sender.peer, local_at(0, 8), 1, 0), EINVAL,
		       "not attached");
	EXPECT_REFUSED(dv_rq_recv(&unattached.rq, local_at(0, 8), 1), EINVAL, "not attached");
	/* With nothing staged a ring does nothing, so these touch no register. */
	dv_sq_ring(&unattached.sq);
	dv_sq_ring_blueflame(&unattached.sq);
	expect_message_passes(&sender, &sender.queues.cq, &target, &target.queues.cq);
}
END_TEST

static void *last_error_is_empty(void *unused)
{
	return *dv_last_error() ? NULL : &sender;
}

START_TEST(the_last_error_is_the_threads_newest)
{
	pthread_t other;
	void *empty;

	EXPECT_REFUSED(create_with((struct dv_queues_attr){ 0 }), EINVAL, "both 0");
	ck_assert_int_eq(pthread_create(&other, NULL, last_error_is_empty, NULL), 0);
	pthread_join(other, &empty);
	ck_assert_ptr_nonnull(empty);
	ck_assert_ptr_null(ibv_create_cq(context, 1 << 30, NULL, NULL, 0));
	ck_assert_int_eq(!!strstr(dv_last_error(), "both 0"), test_on_stock());
}
END_TEST

START_TEST(every_status_has_an_explanation)
{
	for (int status = IBV_WC_SUCCESS; status <= IBV_WC_GENERAL_ERR; status++)
		ck_assert(!strstr(dv_explain(DV_NIC_ANY, status, 0), "no completion status"));
	ck_assert(strstr(dv_explain(DV_NIC_MLX5, -1, 0), "no completion status"));
	ck_assert(strstr(dv_explain(DV_NIC_EFA, IBV_WC_REM_OP_ERR, 14), "Create an AH"));
	ck_assert(!strstr(dv_explain(DV_NIC_MLX5, IBV_WC_REM_OP_ERR, 14), "AH"));
	ck_assert(strstr(dv_explain(DV_NIC_EFA, IBV_WC_GENERAL_ERR, 200), "no verbs status"));
}
END_TEST

void add_refusal_cases(Suite *suite)
{
	TCase *tcase = add_case(suite, "refusals");

	tcase_add_loop_test(tcase, requests_past_a_limit_are_refused, 0, TRANSPORTS);
	tcase_add_test(tcase, what_a_nic_lacks_is_a_capability_and_a_refusal);
	tcase_add_test(tcase, attributes_past_a_limit_are_refused);
	tcase_add_loop_test(tcase, the_limits_of_the_device_can_be_had, 0, TRANSPORTS);
	tcase_add_test(tcase, a_foreign_address_is_refused_by_name);
	tcase_add_test(tcase, another_layout_or_nic_is_refused);
	tcase_add_test(tcase, a_copied_or_unattached_queue_is_refused);
	tcase_add_test(tcase, the_last_error_is_the_threads_newest);
	tcase_add_test(tcase, every_status_has_an_explanation);
}
