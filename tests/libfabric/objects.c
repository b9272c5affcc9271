/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening, binding and closing; address vectors; the EQ; and wrong arguments. */
#include "world.h"

START_TEST(an_endpoint_needs_its_bindings_first)
{
	size_t len = 0;
	char byte = 0;

	prepare_node(alice, (struct style){ 0 });
	expect_code(fi_tinject(alice->ep, &byte, 1, 0, 0), FI_EOPBADSTATE);
	expect_code(fi_trecv(alice->ep, &byte, 1, NULL, FI_ADDR_UNSPEC, 0, 0, NULL),
		    FI_EOPBADSTATE);
	expect_code(fi_enable(alice->ep), FI_ENOAV);
	expect_ok(fi_ep_bind(alice->ep, &alice->av->fid, 0));
	expect_code(fi_ep_bind(alice->ep, &alice->av->fid, 0), FI_EINVAL);
	expect_code(fi_ep_bind(alice->ep, &alice->cq->fid, 0), FI_EBADFLAGS);
	expect_ok(fi_ep_bind(alice->ep, &alice->cq->fid, FI_TRANSMIT));
	expect_code(fi_enable(alice->ep), FI_ENOCQ);
	expect_ok(fi_ep_bind(alice->ep, &alice->cq->fid, FI_RECV));
	expect_code(fi_cq_read(alice->cq, &(struct fi_cq_tagged_entry){ 0 }, 1), FI_EAGAIN);

	/* Its name holds from before fi_enable(), and so do the addresses in its AV. */
	expect_code(fi_getname(&alice->ep->fid, NULL, &len), FI_ETOOSMALL);
	expect_ok(fi_getname(&alice->ep->fid, alice->name, &len));
	ck_assert_uint_eq(insert(alice, alice->name), 0);
	expect_ok(fi_enable(alice->ep));
	catch_up(alice, alice);

	expect_code(fi_ep_bind(alice->ep, &alice->cq->fid, FI_RECV), FI_EOPBADSTATE);
	expect_code(fi_close(&alice->cq->fid), FI_EBUSY);
	expect_code(fi_close(&alice->av->fid), FI_EBUSY);
	expect_code(fi_close(&alice->domain->fid), FI_EBUSY);
	expect_code(fi_close(&alice->fabric->fid), FI_EBUSY);
}

START_TEST(wrong_arguments_get_their_codes)
{
	static char bytes[INJECT_SIZE + 1];
	struct iovec iov[17] = { 0 };
	struct fi_msg_tagged message = { .msg_iov = iov, .iov_count = 1 };
	struct fid_ep *ep;

	open_world(1, (struct style){ .caps = FI_TAGGED | FI_DIRECTED_RECV });
	ep = alice->ep;
	expect_code(fi_tinject(ep, bytes, sizeof(bytes), 0, 0), FI_EMSGSIZE);
	expect_code(fi_tinject(ep, NULL, 1, 0, 0), FI_EINVAL);
	expect_code(fi_trecv(ep, NULL, 1, NULL, 0, 0, 0, NULL), FI_EINVAL);
	for (fi_addr_t address = 1; address < 5; address++) {
		expect_code(fi_tsend(ep, bytes, 1, NULL, address, 0, NULL), FI_EINVAL);
		expect_code(fi_trecv(ep, bytes, 1, NULL, address, 0, 0, NULL), FI_EINVAL);
	}
	expect_code(fi_tsend(ep, bytes, 1, NULL, FI_ADDR_UNSPEC, 0, NULL), FI_EINVAL);
	expect_code(fi_tsendv(ep, iov, NULL, 17, 0, 0, NULL), FI_EINVAL);
	expect_code(fi_tsendmsg(ep, &message, FI_FENCE), FI_EBADFLAGS);
	expect_code(fi_trecvmsg(ep, &message, FI_DISCARD), FI_EBADFLAGS);
	expect_code(fi_trecvmsg(ep, &message, FI_PEEK | FI_CLAIM), FI_EINVAL);
	message.context = &(struct fi_context){ 0 };
	expect_code(fi_trecvmsg(ep, &message, FI_CLAIM), FI_EINVAL);
	expect_code(fi_send(ep, bytes, 1, NULL, 0, NULL), FI_EOPNOTSUPP);
	expect_code(fi_write(ep, bytes, 1, NULL, 0, 0, 0, NULL), FI_EOPNOTSUPP);
	expect_code(fi_cancel(&ep->fid, bytes), FI_ENOENT);
	expect_code(fi_connect(ep, bytes, NULL, 0), FI_ENOSYS);
	expect_code(fi_scalable_ep(alice->domain, alice->info, &ep, NULL), FI_ENOSYS);
	expect_code(fi_setopt(&ep->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, bytes, 8),
		    FI_ENOPROTOOPT);
	expect_code(fi_cq_sread(alice->cq, bytes, 1, NULL, 0), FI_EINVAL);
	expect_silence(alice);
}

START_TEST(a_table_reuses_its_lowest_free_index)
{
	char names[3][NAME_SIZE] = { 0 }, text[200];
	fi_addr_t addresses[3];
	size_t len = NAME_SIZE;
	int errors[3];

	open_pair();
	memcpy(names[0], bob->name, NAME_SIZE);
	memcpy(names[2], bob->name, NAME_SIZE);
	ck_assert_int_eq(fi_av_insert(alice->av, names, 3, addresses, FI_SYNC_ERR, errors), 2);
	ck_assert(addresses[0] == 2 && addresses[1] == FI_ADDR_NOTAVAIL && addresses[2] == 3);
	ck_assert(!errors[0] && errors[1] == FI_EINVAL && !errors[2]);

	/* The peer stays for as long as one of its indexes does. */
	addresses[1] = 1;
	expect_ok(fi_av_remove(alice->av, addresses, 2, 0));
	expect_code(fi_av_remove(alice->av, addresses, 1, 0), FI_EINVAL);
	expect_code(fi_tinject(alice->ep, NULL, 0, 1, 0), FI_EINVAL);
	expect_code(fi_av_lookup(alice->av, 1, names[1], &len), FI_EINVAL);
	expect_ok(fi_trecv(bob->ep, NULL, 0, NULL, 0, 0, 0, bob));
	expect_injected(alice, fi_tinject(alice->ep, NULL, 0, 3, 0));
	expect_entry(bob, bob, FI_TAGGED | FI_RECV);

	ck_assert_uint_eq(insert(alice, bob->name), 1);
	expect_ok(fi_av_lookup(alice->av, 1, names[1], &len));
	ck_assert_mem_eq(names[1], bob->name, NAME_SIZE);
	len = sizeof(text);
	ck_assert_mem_eq(fi_av_straddr(alice->av, bob->name, text, &len), "dvlink://", 9);
	ck_assert_uint_eq(len, strlen(text) + 1);
}

START_TEST(endpoints_share_an_av_and_a_cq)
{
	char name[NAME_SIZE];
	size_t len = sizeof(name);
	struct fid_ep *second;

	open_world(1, (struct style){ 0 });
	expect_ok(fi_endpoint(alice->domain, alice->info, &second, NULL));
	expect_ok(fi_ep_bind(second, &alice->av->fid, 0));
	expect_ok(fi_ep_bind(second, &alice->cq->fid, FI_TRANSMIT | FI_RECV));
	expect_ok(fi_enable(second));
	expect_ok(fi_getname(&second->fid, name, &len));
	expect_ok(fi_trecv(second, NULL, 0, NULL, 0, 0, 0, second));
	expect_ok(fi_tinject(alice->ep, NULL, 0, insert(alice, name), 0));
	expect_entry(alice, second, FI_TAGGED | FI_RECV);
	expect_ok(fi_close(&second->fid));
	catch_up(alice, alice);
}

START_TEST(an_eq_holds_what_the_program_writes)
{
	struct fi_eq_attr attr = { .flags = FI_WRITE, .wait_obj = FI_WAIT_FD };
	struct fi_eq_entry entry = { .data = 7 }, got;
	struct fid_eq *eq;
	uint32_t kind;
	int fd;

	prepare_node(alice, (struct style){ 0 });
	expect_ok(fi_eq_open(alice->fabric, &attr, &eq, NULL));
	expect_ok(fi_ep_bind(alice->ep, &eq->fid, 0));
	expect_ok(fi_control(&eq->fid, FI_GETWAIT, &fd));
	expect_code(fi_eq_sread(eq, &kind, &got, sizeof(got), 1, 0), FI_EAGAIN);
	expect_ok(fi_trywait(alice->fabric, (struct fid *[]){ &eq->fid }, 1));
	ck_assert_int_eq(fi_eq_write(eq, FI_NOTIFY, &entry, sizeof(entry), 0), sizeof(entry));
	ck_assert(test_is_readable(fd));
	expect_code(fi_eq_read(eq, &kind, &got, 1, 0), FI_ETOOSMALL);
	ck_assert_int_eq(fi_eq_read(eq, &kind, &got, sizeof(got), FI_PEEK), sizeof(got));
	ck_assert_int_eq(fi_eq_sread(eq, &kind, &got, sizeof(got), -1, 0), sizeof(got));
	ck_assert(kind == FI_NOTIFY && got.data == 7 && !test_is_readable(fd));
	expect_code(fi_eq_readerr(eq, &(struct fi_eq_err_entry){ 0 }, 0), FI_EAGAIN);
	expect_ok(fi_close(&eq->fid));
}

void add_object_tests(Suite *suite)
{
	TCase *tests = test_add_case(suite, "objects", NULL, close_world);

	tcase_set_tags(tests, "local");
	tcase_add_test(tests, an_endpoint_needs_its_bindings_first);
	tcase_add_test(tests, wrong_arguments_get_their_codes);
	tcase_add_test(tests, a_table_reuses_its_lowest_free_index);
	tcase_add_test(tests, endpoints_share_an_av_and_a_cq);
	tcase_add_test(tests, an_eq_holds_what_the_program_writes);
}
