/* SPDX-License-Identifier: BSD-2-Clause */
#include <support/fixture.h>

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum {
	SHORT_NAPS = 1000,
	LONG_NAPS = 60000,
};

TCase *test_add_case(Suite *suite, const char *name, SFun setup, SFun teardown)
{
	TCase *tests = tcase_create(name);

	tcase_add_checked_fixture(tests, setup, teardown);
	suite_add_tcase(suite, tests);
	return tests;
}

bool test_on_stock(void)
{
	const char *provider = getenv("DVERBS_PROVIDER");

	ck_assert_msg(provider, "this test has to run under `dverbs run`");
	return !strcmp(provider, "stock");
}

const char *test_provider_file(struct ibv_context *context)
{
	Dl_info place;

	ck_assert(dladdr((void *)context->ops.post_recv, &place));
	return place.dli_fname;
}

bool test_provider_is_ours(struct ibv_context *context)
{
	void *provider = dlopen(test_provider_file(context), RTLD_LAZY | RTLD_NOLOAD);
	bool ours;

	ck_assert_ptr_nonnull(provider);
	ours = dlsym(provider, "dverbs_provider_ext");
	dlclose(provider);
	return ours;
}

struct ibv_context *test_open_device(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_device **device = devices;
	struct ibv_context *context;

	ck_assert_msg(devices, "cannot list devices: %s", strerror(errno));
	while (name && *device && strcmp(ibv_get_device_name(*device), name) != 0)
		device++;
	ck_assert_msg(*device, "there is no device %s", name ? name : "at all");
	context = ibv_open_device(*device);
	ck_assert_msg(context, "cannot open %s: %s", ibv_get_device_name(*device), strerror(errno));
	ibv_free_device_list(devices);
	ck_assert_msg(test_provider_is_ours(context) != test_on_stock(),
		      "the wrong provider serves: %s", test_provider_file(context));
	return context;
}

struct ibv_pd *test_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = ibv_alloc_pd(context);

	ck_assert_msg(pd, "ibv_alloc_pd: %s", strerror(errno));
	return pd;
}

struct ibv_mr *test_register(struct ibv_pd *pd, size_t size, unsigned int access)
{
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr;

	ck_assert_ptr_ne(bytes, MAP_FAILED);
	mr = ibv_reg_mr(pd, bytes, size, access);
	ck_assert_msg(mr, "ibv_reg_mr: %s", strerror(errno));
	return mr;
}

void test_deregister(struct ibv_mr *mr)
{
	void *bytes = mr->addr;
	size_t size = mr->length;

	ck_assert_int_eq(ibv_dereg_mr(mr), 0);
	munmap(bytes, size);
}

static uint8_t pattern(size_t offset, uint32_t seed)
{
	return (uint32_t)((offset + 1) * (2 * seed + 1) * 0x9e3779b1U) >> 24;
}

void test_fill(void *bytes, size_t length, uint32_t seed)
{
	for (size_t i = 0; i < length; i++)
		((uint8_t *)bytes)[i] = pattern(i, seed);
}

/* A passing ck_assert costs a system call, so loops test for themselves. */
void test_expect_filled(const void *bytes, size_t length, uint32_t seed)
{
	for (size_t i = 0; i < length; i++)
		if (((const uint8_t *)bytes)[i] != pattern(i, seed))
			ck_abort_msg("byte %zu of %zu is %#x, not %#x", i, length,
				     ((const uint8_t *)bytes)[i], pattern(i, seed));
}

void test_pause(unsigned int *turns, const char *waiting_for)
{
	struct timespec nap = { .tv_nsec = *turns < SHORT_NAPS ? 1000 : 1000000 };

	if (++*turns > SHORT_NAPS + LONG_NAPS)
		ck_abort_msg("gave up waiting for %s", waiting_for);
	nanosleep(&nap, NULL);
}

void test_wait(struct ibv_cq *cq, struct ibv_wc *completions, int count)
{
	unsigned int turns = 0;

	for (int done = 0, polled; done < count; done += polled) {
		polled = ibv_poll_cq(cq, count - done, completions + done);
		if (polled < 0)
			ck_abort_msg("ibv_poll_cq returned %d", polled);
		if (!polled)
			test_pause(&turns, "a completion");
	}
}

struct ibv_wc test_wait_for_status(struct ibv_cq *cq, enum ibv_wc_status status)
{
	struct ibv_wc completion;

	test_wait(cq, &completion, 1);
	if (completion.status != status)
		ck_abort_msg("request %ju ended with '%s' (vendor code %u), not '%s'",
			     (uintmax_t)completion.wr_id, ibv_wc_status_str(completion.status),
			     completion.vendor_err, ibv_wc_status_str(status));
	return completion;
}

void test_expect_empty(struct ibv_cq *cq)
{
	struct ibv_wc completion;

	ck_assert_int_eq(ibv_poll_cq(cq, 1, &completion), 0);
}

bool test_is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) > 0;
}

void test_expect_cq_event(struct ibv_cq *cq)
{
	struct ibv_cq *woken;
	void *unused;

	ck_assert_int_eq(ibv_get_cq_event(cq->channel, &woken, &unused), 0);
	ibv_ack_cq_events(woken, 1);
	ck_assert_ptr_eq(woken, cq);
}

void test_expect_event(struct ibv_context *context, enum ibv_event_type type)
{
	struct ibv_async_event event;

	ck_assert_int_eq(ibv_get_async_event(context, &event), 0);
	ibv_ack_async_event(&event);
	ck_assert_str_eq(ibv_event_type_str(event.event_type), ibv_event_type_str(type));
}
