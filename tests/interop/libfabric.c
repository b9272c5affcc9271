/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Two libfabric endpoints, on efa_0 and efa_1, exchange checked data. CK_RUN_CASE picks the fabric,
 * and FI_EFA_USE_DATA_PATH_DIRECT whether libfabric or the provider writes the descriptors.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include <infiniband/efadv.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <support/fixture.h>

enum {
	MAX_SIZE = 3 << 20,
	QUEUE_DEPTH = 64,
	WINDOW = 48, /* three times the device's batch limit */
	LAPS = 6,
	SLOT = 1000,
	SLEEP_MS = 60000,
};

/* Inline, one packet, several packets, credit-based, and read by the receiver. */
static const size_t sizes[] = { 0, 1, 32, 33, 4096, 8928, 8929, 60000, 300000, MAX_SIZE };

static struct side {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_mr *mr;
	void *key;
	fi_addr_t other;
	struct fi_context2 context[WINDOW];
	struct fi_cq_data_entry done[WINDOW];
	size_t done_count;
	uint8_t bytes[MAX_SIZE];
} sides[2];

static struct side *const origin = &sides[0], *const target = &sides[1];
static int rings_taken;

/* libfabric calls this only to write descriptors by itself, which it reports in no other way. */
int efadv_query_qp_wqs(struct ibv_qp *qp, struct efadv_wq_attr *sq, struct efadv_wq_attr *rq,
		       uint32_t inlen)
{
	typeof(efadv_query_qp_wqs) *real = dlsym(RTLD_NEXT, __func__);
	int err = real(qp, sq, rq, inlen);

	rings_taken += !err;
	return err;
}

static void check(ssize_t result)
{
	if (result < 0)
		ck_abort_msg("libfabric says: %s", fi_strerror(-result));
}

static void keep_completions(struct side *side, ssize_t found)
{
	struct fi_cq_err_entry error = { 0 };

	if (found == -FI_EAVAIL && fi_cq_readerr(side->cq, &error, 0) == 1)
		ck_abort_msg("%s",
			     fi_cq_strerror(side->cq, error.prov_errno, error.err_data, NULL, 0));
	if (found == -FI_EAGAIN)
		return;
	check(found);
	side->done_count += found;
}

static void progress(unsigned int *turns)
{
	for (struct side *side = sides; side < sides + 2; side++)
		keep_completions(side, fi_cq_read(side->cq, side->done + side->done_count,
						  WINDOW - side->done_count));
	test_pause(turns, "libfabric");
}

#define POST(call)                                      \
	do {                                            \
		unsigned int turns = 0;                 \
		ssize_t result;                         \
                                                        \
		while ((result = (call)) == -FI_EAGAIN) \
			progress(&turns);               \
		check(result);                          \
	} while (0)

/* The completions stay in done[] until the next call that makes progress. */
static void complete(size_t at_origin, size_t at_target)
{
	unsigned int turns = 0;

	while (origin->done_count < at_origin || target->done_count < at_target)
		progress(&turns);
	ck_assert_uint_eq(origin->done_count, at_origin);
	ck_assert_uint_eq(target->done_count, at_target);
	origin->done_count = target->done_count = 0;
}

static bool is_direct(const char *fabric)
{
	return !strcmp(fabric, "efa-direct");
}

static struct fi_info *find_fabric(const char *fabric, const char *domain)
{
	struct fi_info *hints = fi_allocinfo(), *info;

	hints->caps = FI_MSG | FI_RMA | (is_direct(fabric) ? 0 : FI_TAGGED);
	hints->mode = FI_CONTEXT2 | (is_direct(fabric) ? FI_RX_CQ_DATA : 0);
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->size = QUEUE_DEPTH;
	hints->rx_attr->size = QUEUE_DEPTH;
	hints->domain_attr->name = strdup(domain);
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->name = strdup(fabric);
	check(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
	ck_assert_str_eq(info->fabric_attr->prov_name, "efa");
	ck_assert_str_eq(info->fabric_attr->name, fabric);
	ck_assert_str_eq(info->domain_attr->name, domain);
	return info;
}

static void open_side(struct side *side, struct fi_info *info, enum fi_wait_obj wait)
{
	struct fi_cq_attr cq = { .size = 256, .format = FI_CQ_FORMAT_DATA, .wait_obj = wait };
	struct fi_av_attr av = { .type = FI_AV_TABLE };

	side->info = info;
	check(fi_fabric(info->fabric_attr, &side->fabric, NULL));
	check(fi_domain(side->fabric, info, &side->domain, NULL));
	check(fi_av_open(side->domain, &av, &side->av, NULL));
	check(fi_cq_open(side->domain, &cq, &side->cq, NULL));
	check(fi_endpoint(side->domain, info, &side->ep, NULL));
	check(fi_ep_bind(side->ep, &side->av->fid, 0));
	check(fi_ep_bind(side->ep, &side->cq->fid, FI_SEND | FI_RECV));
	check(fi_enable(side->ep));
	check(fi_mr_reg(side->domain, side->bytes, MAX_SIZE,
			FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE,
			0, 0, 0, &side->mr, NULL));
	side->key = fi_mr_desc(side->mr);
}

static void introduce(struct side *side, const struct side *other)
{
	char name[FI_NAME_MAX];
	size_t length = sizeof(name);

	check(fi_getname(&other->ep->fid, name, &length));
	ck_assert_int_eq(fi_av_insert(side->av, name, 1, &side->other, 0, NULL), 1);
}

static void open_sides(enum fi_wait_obj wait)
{
	const char *own_path = getenv("FI_EFA_USE_DATA_PATH_DIRECT");
	const char *fabric = getenv("CK_RUN_CASE");

	ck_assert(own_path && fabric);
	ck_assert_uint_eq(fi_version(), FI_VERSION(2, 6));
	open_side(origin, find_fabric(fabric, "efa_0-rdm"), wait);
	open_side(target, find_fabric(fabric, "efa_1-rdm"), wait);
	introduce(origin, target);
	introduce(target, origin);
	ck_assert_int_eq(rings_taken > 0, *own_path == '1');
}

static void close_sides(void)
{
	for (struct side *side = sides; side < sides + 2; side++) {
		struct fid *objects[] = { &side->ep->fid, &side->mr->fid,     &side->cq->fid,
					  &side->av->fid, &side->domain->fid, &side->fabric->fid };

		for (size_t i = 0; i < TEST_COUNT(objects); i++)
			check(fi_close(objects[i]));
		fi_freeinfo(side->info);
	}
}

static void post_receive(size_t slot, size_t size)
{
	POST(fi_recv(target->ep, target->bytes + slot * SLOT, size, target->key, FI_ADDR_UNSPEC,
		     &target->context[slot]));
}

static void post_message(size_t size, uint32_t seed)
{
	test_fill(origin->bytes, size, seed);
	POST(fi_senddata(origin->ep, origin->bytes, size, origin->key, seed, origin->other,
			 origin->context));
}

static void expect_message(size_t size, uint32_t seed)
{
	complete(1, 1);
	ck_assert_uint_eq(target->done->len, size);
	ck_assert_uint_eq(target->done->data, seed);
	test_expect_filled(target->bytes, size, seed);
}

/* Each size comes once after its receive was posted, and once before. */
static void messages_of_each_size(size_t most)
{
	for (size_t i = 0; i < TEST_COUNT(sizes) && sizes[i] <= most; i++) {
		unsigned int turns = 0;

		post_receive(0, most);
		post_message(sizes[i], i);
		expect_message(sizes[i], i);

		post_message(sizes[i], i + 100);
		while (turns < 5)
			progress(&turns);
		post_receive(0, most);
		expect_message(sizes[i], i + 100);
	}
}

/* They may arrive in any order, so each names its own contents. */
static void burst_of_messages(uint32_t lap)
{
	uint64_t seen = 0;

	for (size_t i = 0; i < WINDOW; i++)
		post_receive(i, SLOT);
	for (size_t i = 0; i < WINDOW; i++) {
		const struct iovec data = { origin->bytes + i * SLOT, SLOT };
		const struct fi_msg message = {
			&data, &origin->key, 1, origin->other, &origin->context[i], lap * WINDOW + i
		};

		test_fill(data.iov_base, SLOT, message.data);
		POST(fi_sendmsg(origin->ep, &message,
				FI_REMOTE_CQ_DATA | (i + 1 < WINDOW ? FI_MORE : 0)));
	}
	complete(WINDOW, WINDOW);
	for (const struct fi_cq_data_entry *at = target->done; at < target->done + WINDOW; at++) {
		const size_t slot = (struct fi_context2 *)at->op_context - target->context;

		test_expect_filled(target->bytes + slot * SLOT, SLOT, at->data);
		seen |= UINT64_C(1) << at->data % WINDOW;
	}
	ck_assert_uint_eq(seen, (UINT64_C(1) << WINDOW) - 1);
}

START_TEST(messages)
{
	open_sides(FI_WAIT_NONE);
	/* efa-direct sends one packet at most. */
	messages_of_each_size(is_direct(origin->info->fabric_attr->name) ? 8928 : MAX_SIZE);
	for (uint32_t lap = 0; lap < LAPS; lap++)
		burst_of_messages(lap);
	close_sides();
}
END_TEST

START_TEST(tagged_messages_find_their_receives)
{
	open_sides(FI_WAIT_NONE);
	for (size_t i = 0; i < TEST_COUNT(sizes); i++) {
		const size_t half = sizes[i] / 2;

		for (size_t tag = 0; tag < 2; tag++) {
			test_fill(origin->bytes + tag * half, half, i + tag * 100);
			POST(fi_tsend(origin->ep, origin->bytes + tag * half, half, origin->key,
				      origin->other, tag, &origin->context[tag]));
		}
		for (size_t tag = 2; tag--;)
			POST(fi_trecv(target->ep, target->bytes + tag * half, half, target->key,
				      FI_ADDR_UNSPEC, tag, 0, &target->context[tag]));
		complete(2, 2);
		test_expect_filled(target->bytes, half, i);
		test_expect_filled(target->bytes + half, half, i + 100);
	}
	close_sides();
}
END_TEST

START_TEST(writes_and_reads)
{
	const uint64_t remote = (uintptr_t)target->bytes;

	open_sides(FI_WAIT_NONE);
	for (size_t i = 0; i < TEST_COUNT(sizes); i++) {
		test_fill(origin->bytes, sizes[i], i);
		if (is_direct(origin->info->fabric_attr->name))
			post_receive(0, 1);
		POST(fi_writedata(origin->ep, origin->bytes, sizes[i], origin->key, i,
				  origin->other, remote, fi_mr_key(target->mr), origin->context));
		complete(1, 1);
		ck_assert_uint_eq(target->done->data, i);
		test_expect_filled(target->bytes, sizes[i], i);

		test_fill(origin->bytes, sizes[i], i + 100);
		POST(fi_write(origin->ep, origin->bytes, sizes[i], origin->key, origin->other,
			      remote, fi_mr_key(target->mr), origin->context));
		complete(1, 0);
		memset(origin->bytes, 0, sizes[i]);
		POST(fi_read(origin->ep, origin->bytes, sizes[i], origin->key, origin->other,
			     remote, fi_mr_key(target->mr), origin->context));
		complete(1, 0);
		test_expect_filled(origin->bytes, sizes[i], i + 100);
	}
	close_sides();
}
END_TEST

START_TEST(a_message_wakes_a_sleeper)
{
	open_sides(FI_WAIT_FD);
	for (uint32_t i = 0; i < WINDOW; i++) {
		post_receive(0, SLOT);
		post_message(SLOT, i);
		keep_completions(target, fi_cq_sread(target->cq, target->done, 1, NULL, SLEEP_MS));
		ck_assert_uint_eq(target->done_count, 1);
		expect_message(SLOT, i);
	}
	close_sides();
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("libfabric");
	TCase *fabrics[] = { tcase_create("efa"), tcase_create("efa-direct") };

	for (size_t i = 0; i < TEST_COUNT(fabrics); i++) {
		tcase_add_test(fabrics[i], messages);
		tcase_add_test(fabrics[i], writes_and_reads);
		suite_add_tcase(suite, fabrics[i]);
	}
	tcase_add_test(fabrics[0], tagged_messages_find_their_receives);
	tcase_add_test(fabrics[1], a_message_wakes_a_sleeper);
	return suite;
}
