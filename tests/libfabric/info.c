/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_getinfo(): whom it answers, and how it meets hints. */
#include "world.h"

#define VERSION FI_VERSION(1, 17)
#define MODIFIERS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | REMOTE_ACCESS)
#define PRIMARY_CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | MODIFIERS)

/* Frees the hints. NULL if there is no answer. */
static struct fi_info *ask(struct fi_info *hints)
{
	struct fi_info *info = NULL;
	const int err = fi_getinfo(VERSION, NULL, NULL, 0, hints, &info);

	ck_assert(!err || err == -FI_ENODATA);
	ck_assert(err || !info->next);
	fi_freeinfo(hints);
	return err ? NULL : info;
}

static void expect_caps(struct fi_info *hints, uint64_t caps)
{
	struct fi_info *info = ask(hints);

	ck_assert_ptr_nonnull(info);
	ck_assert_uint_eq(info->caps & PRIMARY_CAPS, caps);
	ck_assert_uint_eq((info->tx_attr->caps | info->rx_attr->caps) & PRIMARY_CAPS, caps);
	fi_freeinfo(info);
}

START_TEST(only_primary_capabilities_that_were_asked_for_are_given)
{
	struct fi_info *hints = new_hints(0);

	expect_caps(new_hints(0), PRIMARY_CAPS);
	expect_caps(new_hints(FI_TAGGED), FI_TAGGED | FI_SEND | FI_RECV);
	expect_caps(new_hints(FI_MSG | FI_SEND), FI_MSG | FI_SEND);
	expect_caps(new_hints(FI_RMA), FI_RMA | FI_READ | FI_WRITE | REMOTE_ACCESS);
	expect_caps(new_hints(FI_ATOMIC | FI_REMOTE_READ), FI_ATOMIC | FI_REMOTE_READ);
	hints->domain_attr->mr_mode = 0;
	expect_caps(hints, FI_MSG | FI_TAGGED | FI_DIRECTED_RECV | FI_SEND | FI_RECV);
}

START_TEST(hints_are_echoed_or_exceeded)
{
	struct fi_info *hints = new_hints(FI_TAGGED | FI_RMA), *info;

	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->domain_attr->mr_mode |= FI_MR_LOCAL | FI_MR_ENDPOINT;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->av_type = FI_AV_MAP;
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	hints->tx_attr->inject_size = 64;
	hints->tx_attr->msg_order = FI_ORDER_SAS | FI_ORDER_ATOMIC_WAW;
	hints->ep_attr->mem_tag_format = 0xff00ff;
	info = ask(hints);
	ck_assert_uint_eq(info->mode, 0);
	ck_assert_int_eq(info->domain_attr->mr_mode,
			 FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY);
	ck_assert_int_eq(info->domain_attr->threading, FI_THREAD_DOMAIN);
	ck_assert_int_eq(info->domain_attr->av_type, FI_AV_MAP);
	ck_assert_uint_eq(info->domain_attr->mr_key_size, 8);
	ck_assert_uint_eq(info->tx_attr->op_flags, FI_DELIVERY_COMPLETE);
	ck_assert_uint_eq(info->tx_attr->inject_size, INJECT_SIZE);
	ck_assert(info->ep_attr->mem_tag_format >> 63);
	ck_assert_int_eq(!!(info->caps & FI_REMOTE_COMM), !!getenv("DVERBS_SIM_DIR"));
	/* An answer is a hint that it meets itself. */
	info = ask(info);
	ck_assert_ptr_nonnull(info);
	fi_freeinfo(info);
}

#define EXPECT_DECLINED(field, value)                       \
	do {                                                \
		struct fi_info *hints = new_hints(FI_RMA);  \
                                                            \
		hints->field = (value);                     \
		ck_assert_msg(!ask(hints), "took " #field); \
	} while (0)

START_TEST(what_does_not_work_is_declined)
{
	static const uint64_t lacking[] = {
		FI_HMEM,      FI_FENCE,	    FI_TRIGGER,	   FI_RMA_EVENT,
		FI_MULTICAST, FI_SHARED_AV, FI_SOURCE_ERR, FI_COLLECTIVE
	};

	for (size_t i = 0; i < TEST_COUNT(lacking); i++)
		EXPECT_DECLINED(caps, FI_MSG | lacking[i]);
	EXPECT_DECLINED(addr_format, FI_SOCKADDR_IN);
	EXPECT_DECLINED(ep_attr->type, FI_EP_MSG);
	EXPECT_DECLINED(ep_attr->type, FI_EP_DGRAM);
	EXPECT_DECLINED(ep_attr->protocol, FI_PROTO_SOCK_TCP);
	EXPECT_DECLINED(ep_attr->tx_ctx_cnt, 2);
	EXPECT_DECLINED(ep_attr->rx_ctx_cnt, FI_SHARED_CONTEXT);
	EXPECT_DECLINED(tx_attr->inject_size, INJECT_SIZE + 1);
	EXPECT_DECLINED(tx_attr->iov_limit, 17);
	EXPECT_DECLINED(tx_attr->msg_order, FI_ORDER_RMA_WAW);
	EXPECT_DECLINED(tx_attr->op_flags, FI_COMMIT_COMPLETE);
	EXPECT_DECLINED(rx_attr->msg_order, FI_ORDER_SAW);
	EXPECT_DECLINED(domain_attr->data_progress, FI_PROGRESS_AUTO);
	EXPECT_DECLINED(domain_attr->cq_data_size, 8);
	EXPECT_DECLINED(domain_attr->mr_mode, FI_MR_VIRT_ADDR);
	EXPECT_DECLINED(domain_attr->name, strdup("eth0"));
	EXPECT_DECLINED(fabric_attr->name, strdup("efa"));
}

START_TEST(a_node_or_service_is_declined)
{
	struct fi_info *hints = new_hints(FI_MSG), *info;

	expect_code(fi_getinfo(VERSION, NULL, "4711", FI_SOURCE, hints, &info), FI_ENODATA);
	fi_freeinfo(hints);
}

START_TEST(an_old_program_gets_basic_registration)
{
	struct fi_info *hints = new_hints(FI_RMA), *info;

	hints->domain_attr->mr_mode = 0;
	expect_ok(fi_getinfo(FI_VERSION(1, 4), NULL, NULL, 0, hints, &info));
	ck_assert_int_eq(info->domain_attr->mr_mode, 1);
	fi_freeinfo(info);
	hints->domain_attr->mr_mode = 1;
	expect_ok(fi_getinfo(FI_VERSION(1, 5), NULL, NULL, 0, hints, &info));
	ck_assert_int_eq(info->domain_attr->mr_mode,
			 1 | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY);
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

void add_info_tests(Suite *suite)
{
	TCase *tests = test_add_case(suite, "info", NULL, NULL);

	tcase_set_tags(tests, "local");
	tcase_add_test(tests, only_primary_capabilities_that_were_asked_for_are_given);
	tcase_add_test(tests, hints_are_echoed_or_exceeded);
	tcase_add_test(tests, what_does_not_work_is_declined);
	tcase_add_test(tests, a_node_or_service_is_declined);
	tcase_add_test(tests, an_old_program_gets_basic_registration);
}
