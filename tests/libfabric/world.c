/* SPDX-License-Identifier: BSD-2-Clause */
#include "world.h"

#include <common/util.h>

enum {
	OPTION_SHARED_MEMORY_PERMITTED = 11,
	CATCH_UP_TAG = 0x7777,
};

struct node nodes[NODES];
fi_addr_t last_error_source;

struct fi_info *new_hints(uint64_t caps)
{
	struct fi_info *hints = fi_allocinfo();

	hints->caps = caps;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("dvlink");
	return hints;
}

static void open_domain(struct node *node, struct style style)
{
	const bool safe = style.thread_safe || is_switched_on("FABRIC_SAFE");
	struct fi_info *hints = new_hints(style.caps
						  ?: FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC |
							     FI_DIRECTED_RECV | FI_SOURCE);

	hints->domain_attr->threading = safe ? FI_THREAD_SAFE : FI_THREAD_DOMAIN;
	hints->tx_attr->op_flags = style.tx_flags;
	expect_ok(fi_getinfo(fi_version() < FI_VERSION(2, 0) ? FI_VERSION(1, 17) : FI_VERSION(2, 0),
			     NULL, NULL, 0, hints, &node->info));
	fi_freeinfo(hints);
	ck_assert_str_eq(node->info->fabric_attr->prov_name, "dvlink");
	node->borrows_domain = style.in_domain_of;
	if (style.in_domain_of) {
		node->fabric = style.in_domain_of->fabric;
		node->domain = style.in_domain_of->domain;
		return;
	}
	expect_ok(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	expect_ok(fi_domain(node->fabric, node->info, &node->domain, NULL));
}

void prepare_node(struct node *node, struct style style)
{
	struct fi_cq_attr cq_attr = { .format = style.format ?: FI_CQ_FORMAT_TAGGED,
				      .wait_obj = style.wait_obj,
				      .wait_cond = style.wait_cond };
	const bool shm = false;

	*node = (struct node){ 0 };
	open_domain(node, style);
	expect_ok(fi_av_open(node->domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &node->av,
			     NULL));
	expect_ok(fi_cq_open(node->domain, &cq_attr, &node->cq, NULL));
	node->rx_cq = node->cq;
	if (style.separate_cqs)
		expect_ok(fi_cq_open(node->domain, &cq_attr, &node->rx_cq, NULL));
	expect_ok(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	if (node == bob && is_switched_on("FABRIC_LINKED"))
		expect_ok(fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, OPTION_SHARED_MEMORY_PERMITTED,
				    &shm, sizeof(shm)));
}

static struct fid_cntr *bind_counter(struct node *node, uint64_t flags, enum fi_wait_obj wait_obj)
{
	struct fi_cntr_attr attr = { .wait_obj = wait_obj ?: FI_WAIT_UNSPEC };
	struct fid_cntr *counter;

	expect_ok(fi_cntr_open(node->domain, &attr, &counter, NULL));
	expect_ok(fi_ep_bind(node->ep, &counter->fid, flags));
	return counter;
}

void open_node(struct node *node, struct style style)
{
	const uint64_t selective = style.selective ? FI_SELECTIVE_COMPLETION : 0;
	size_t len = sizeof(node->name);

	prepare_node(node, style);
	expect_ok(fi_ep_bind(node->ep, &node->av->fid, 0));
	expect_ok(fi_ep_bind(node->ep, &node->cq->fid, FI_TRANSMIT | selective));
	expect_ok(fi_ep_bind(node->ep, &node->rx_cq->fid, FI_RECV | selective));
	if (style.counted) {
		node->sends = bind_counter(node, FI_SEND, style.wait_obj);
		node->receives = bind_counter(node, FI_RECV, style.wait_obj);
		node->reads = bind_counter(node, FI_READ, style.wait_obj);
		node->writes = bind_counter(node, FI_WRITE, style.wait_obj);
	}
	expect_ok(fi_enable(node->ep));
	expect_ok(fi_getname(&node->ep->fid, node->name, &len));
	ck_assert_uint_eq(len, NAME_SIZE);
}

void close_node(struct node *node)
{
	void *const objects[] = { node->ep,
				  node->sends,
				  node->receives,
				  node->reads,
				  node->writes,
				  node->rx_cq == node->cq ? NULL : node->rx_cq,
				  node->cq,
				  node->av,
				  node->borrows_domain ? NULL : node->domain,
				  node->borrows_domain ? NULL : node->fabric };

	for (size_t i = 0; i < TEST_COUNT(objects); i++)
		if (objects[i])
			expect_ok(fi_close(objects[i]));
	fi_freeinfo(node->info);
	*node = (struct node){ 0 };
}

fi_addr_t insert(struct node *node, const char *name)
{
	fi_addr_t address;

	ck_assert_int_eq(fi_av_insert(node->av, name, 1, &address, 0, NULL), 1);
	return address;
}

void open_world(int count, struct style style)
{
	for (int i = 0; i < count; i++)
		open_node(&nodes[i], style);
	for (int i = 0; i < count * count; i++)
		ck_assert_uint_eq(insert(&nodes[i / count], nodes[i % count].name), i % count);
}

void open_pair(void)
{
	open_world(2, (struct style){ 0 });
}

void close_world(void)
{
	for (int i = NODES; i--;)
		close_node(&nodes[i]);
}

void turn_world(const struct node *except)
{
	for (int i = 0; i < NODES; i++)
		if (nodes[i].ep && &nodes[i] != except)
			fi_cq_read(nodes[i].cq, NULL, 0);
}

struct fi_cq_err_entry next_entry(struct fid_cq *cq)
{
	const struct node *reader = NULL;
	struct fi_cq_err_entry entry = { 0 };
	unsigned int turns = 0;
	ssize_t result;

	for (int i = 0; i < NODES; i++)
		reader = nodes[i].cq == cq ? &nodes[i] : reader;
	while ((result = fi_cq_read(cq, &entry, 1)) == -FI_EAGAIN) {
		turn_world(reader);
		test_pause(&turns, "an entry of a CQ");
	}
	if (result == -FI_EAVAIL) {
		union long_error error = { .words = { 0 } };

		result = fi_cq_readerr(cq, &error.entry, 0);
		entry = error.entry;
		last_error_source = error.words[ERROR_SOURCE_WORD];
		ck_assert_int_gt(entry.err, 0);
	}
	ck_assert_int_eq(result, 1);
	return entry;
}

static struct fi_cq_err_entry next_success(struct fid_cq *cq)
{
	const struct fi_cq_err_entry entry = next_entry(cq);

	ck_assert_msg(!entry.err, "%s: %s", fi_strerror(entry.err),
		      fi_cq_strerror(cq, entry.prov_errno, entry.err_data, NULL, 0));
	return entry;
}

struct fi_cq_err_entry expect_entry(struct node *node, void *context, uint64_t flags)
{
	const struct fi_cq_err_entry entry =
		next_success(flags & (FI_RECV | FI_REMOTE_WRITE) ? node->rx_cq : node->cq);

	ck_assert_ptr_eq(entry.op_context, context);
	ck_assert_uint_eq(entry.flags, flags);
	return entry;
}

struct fi_cq_err_entry expect_error(struct node *node, void *context, int err)
{
	const struct fi_cq_err_entry entry = next_entry(node->cq);

	ck_assert_int_eq(entry.err, err);
	ck_assert_ptr_eq(entry.op_context, context);
	return entry;
}

void expect_entries(struct node *node, int count)
{
	while (count--)
		next_success(node->cq);
}

static void pass_token(struct node *from, struct node *to)
{
	const struct fi_msg_tagged message = { .addr = FI_ADDR_UNSPEC,
					       .tag = CATCH_UP_TAG,
					       .context = CONTEXT(CATCH_UP_TAG) };

	expect_ok(fi_trecvmsg(to->ep, &message, FI_COMPLETION));
	expect_injected(from, fi_tinject(from->ep, NULL, 0, to - nodes, CATCH_UP_TAG));
	expect_entry(to, message.context, FI_TAGGED | FI_RECV);
}

void catch_up(struct node *from, struct node *to)
{
	pass_token(from, to);
	pass_token(to, from);
}

void expect_silence(struct node *node)
{
	struct fi_cq_tagged_entry entry;

	for (int i = 0; i < 20; i++)
		turn_world(NULL);
	expect_code(fi_cq_read(node->cq, &entry, 1), FI_EAGAIN);
}

struct window open_window(struct node *node, size_t len, uint64_t access)
{
	struct window window = { .bytes = calloc(1, len) };

	expect_ok(fi_mr_reg(node->domain, window.bytes, len, access, 0, 0, 0, &window.mr, NULL));
	window.address = (uintptr_t)window.bytes;
	window.key = fi_mr_key(window.mr);
	return window;
}

void close_window(struct window *window)
{
	expect_ok(fi_close(&window->mr->fid));
	free(window->bytes);
}

uint8_t *new_filled(size_t len, uint32_t seed)
{
	uint8_t *bytes = malloc(len + 1);

	test_fill(bytes, len, seed);
	return bytes;
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("libfabric");

	add_info_tests(suite);
	add_object_tests(suite);
	add_message_tests(suite);
	add_multi_receive_tests(suite);
	add_completion_tests(suite);
	add_waiting_tests(suite);
	add_rma_tests(suite);
	add_atomic_tests(suite);
	add_failure_tests(suite);
	return suite;
}
