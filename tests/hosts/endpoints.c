/* SPDX-License-Identifier: BSD-2-Clause */
/* dvlink's endpoints and the NICs that they take. CMakeLists.txt gives each case its host. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <dverbs/link.h>
#include <support/fixture.h>

#define ATTR(...) \
	((struct dvl_attr){ .size = sizeof(struct dvl_attr), .flags = DVL_NO_SHM, __VA_ARGS__ })

enum {
	MOST_NICS = 32,
	RAILS = 8,
};

static struct dvl_nic nics[MOST_NICS];

/* A bit for each NIC that the next endpoint would take. */
static uint32_t next_choice(struct dvl_attr attr)
{
	const int count = dvl_list_nics(&attr, nics, MOST_NICS);
	uint32_t chosen = 0;

	ck_assert_msg(count > 0, "%s", dvl_last_error());
	for (int i = 0; i < count; i++)
		chosen |= (uint32_t)(nics[i].rail >= 0) << i;
	return chosen;
}

static struct dvl_endpoint *open_endpoint(struct dvl_attr attr)
{
	struct dvl_endpoint *endpoint;

	ck_assert_msg(!dvl_open(&endpoint, &attr), "%s", dvl_last_error());
	return endpoint;
}

static void send_across(struct dvl_endpoint *from, struct dvl_endpoint *to)
{
	static uint8_t sent[1100000], received[sizeof(sent)];
	struct dvl_completion done[2];
	struct dvl_address address;
	unsigned int turns = 0;
	dvl_peer peer;

	test_fill(sent, sizeof(sent), 1);
	memset(received, 0, sizeof(received));
	dvl_get_address(to, &address);
	ck_assert_msg(!dvl_insert(from, &address, &peer), "%s", dvl_last_error());
	ck_assert_int_eq(dvl_recv(to, DVL_ANY_PEER, received, sizeof(received), 0, NULL, NULL), 0);
	ck_assert_int_eq(dvl_send(from, peer, sent, sizeof(sent), 0, NULL, NULL), 0);
	for (int count = 0; count < 2; test_pause(&turns, "a message")) {
		count += dvl_poll(from, done + count, 1);
		count += dvl_poll(to, done + count, count < 2);
	}
	ck_assert(!done[0].status && !done[1].status);
	test_expect_filled(received, sizeof(received), 1);
}

static void talk_and_close(struct dvl_endpoint *one, struct dvl_endpoint *other)
{
	send_across(one, other);
	send_across(other, one);
	dvl_close(one);
	dvl_close(other);
}

START_TEST(ranks_take_turns_with_the_nics_of_their_node)
{
	const uint32_t first = next_choice(ATTR());
	struct dvl_endpoint *one = open_endpoint(ATTR());
	const uint32_t second = next_choice(ATTR());
	int status;

	ck_assert(__builtin_popcount(first) == RAILS && __builtin_popcount(second) == RAILS);
	ck_assert_uint_eq(first & second, 0);
	if (!fork())
		_exit(next_choice(ATTR()) != second);
	ck_assert(wait(&status) > 0 && !status);
	talk_and_close(one, open_endpoint(ATTR()));
	ck_assert_uint_eq(next_choice(ATTR()), first);
}
END_TEST

#define PLAIN "mlx5_0"
#define VIRTUAL_FUNCTION "mlx5_1"
#define WITHOUT_DC "mlx5_2"
#define ROCE "mlx5_5"

START_TEST(a_virtual_function_talks_to_a_physical_one)
{
	talk_and_close(open_endpoint(ATTR(.nics = PLAIN)),
		       open_endpoint(ATTR(.nics = VIRTUAL_FUNCTION)));
}
END_TEST

START_TEST(a_nic_without_dc_fails_only_if_it_is_named)
{
	struct dvl_endpoint *endpoint;

	talk_and_close(open_endpoint(ATTR()), open_endpoint(ATTR()));
	ck_assert_int_eq(dvl_open(&endpoint, &ATTR(.nics = PLAIN "," WITHOUT_DC)), -EOPNOTSUPP);
	ck_assert_ptr_nonnull(strstr(dvl_last_error(), WITHOUT_DC));
}
END_TEST

static const char *const strangers[][2] = {
	{ "mlx5_3", "another InfiniBand subnet" },
	{ "mlx5_4", "partition" },
	{ ROCE, "on Ethernet" },
};

START_TEST(an_address_from_another_network_is_refused)
{
	struct dvl_endpoint *ours = open_endpoint(ATTR(.nics = PLAIN));
	struct dvl_endpoint *theirs = open_endpoint(ATTR(.nics = strangers[_i][0]));
	struct dvl_address address;
	dvl_peer peer;

	dvl_get_address(theirs, &address);
	ck_assert_int_eq(dvl_insert(ours, &address, &peer), -EHOSTUNREACH);
	ck_assert_msg(strstr(dvl_last_error(), strangers[_i][1]), "%s", dvl_last_error());
	dvl_close(ours);
	dvl_close(theirs);
}
END_TEST

START_TEST(attributes_come_before_the_environment)
{
	struct dvl_attr attr = ATTR(.nics = ROCE, .gid = " 192.0.2.6 ", .service_level = 2);
	const struct dvl_nic *nic = &nics[5];

	setenv("DVERBS_NICS", PLAIN, true);
	setenv("DVERBS_GID", "0", true);
	setenv("DVERBS_SERVICE_LEVEL", "7", true);
	setenv("DVERBS_TRAFFIC_CLASS", "40", true);
	ck_assert_uint_eq(next_choice(attr), 1 << 5);
	ck_assert(nic->gid_index == 3 && nic->service_level == 2 && nic->traffic_class == 40);
	attr.flags |= DVL_SET_TRAFFIC_CLASS;
	next_choice(attr);
	ck_assert_uint_eq(nic->traffic_class, 0);
	talk_and_close(open_endpoint(attr), open_endpoint(attr));
}
END_TEST

/* Reads between them fail, so a long message must be copied. */
START_TEST(the_first_efa_talks_to_a_later_one)
{
	talk_and_close(open_endpoint(ATTR(.nics = "efa_0")), open_endpoint(ATTR(.nics = "efa_1")));
}
END_TEST

START_TEST(the_cpu_leaves_a_gpu_pointer_alone)
{
	static uint8_t landed[8];
	const int file = memfd_create("gpu", 0), size = getpagesize();
	struct dvl_endpoint *ep = open_endpoint(ATTR());
	struct dvl_options on_gpu = { 0 };
	struct dvl_completion done[2];
	struct dvl_address address;
	unsigned int turns = 0;
	void *pointer;
	dvl_peer self;

	ck_assert(write(file, "on a GPU", 8) == 8 && !ftruncate(file, size));
	pointer = mmap(NULL, size, PROT_NONE, MAP_SHARED, file, 0);
	dvl_get_address(ep, &address);
	ck_assert_msg(!dvl_register(ep, pointer, size, DVL_DEVICE_MEMORY | DVL_ALLOW_GET,
				    &on_gpu.region) &&
			      !dvl_insert(ep, &address, &self) &&
			      !dvl_recv(ep, self, landed, 8, 0, NULL, NULL) &&
			      !dvl_send(ep, self, pointer, 8, 0, NULL, &on_gpu),
		      "%s", dvl_last_error());
	for (int count = 0; count < 2; test_pause(&turns, "a message"))
		count += dvl_poll(ep, done + count, 1);
	ck_assert(!done[0].status && !done[1].status);
	ck_assert_mem_eq(landed, "on a GPU", 8);
	dvl_close(ep);
}
END_TEST

/* The limit is 1 GiB, which is too high to make it take smaller buffers. */
START_TEST(eight_rails_pin_at_most_5_mib_each)
{
	const size_t rest = (1024 - 5 * RAILS) << 20;
	struct dvl_endpoint *ep = open_endpoint(ATTR());
	struct ibv_context *context = test_open_device(NULL);
	struct ibv_pd *pd = test_alloc_pd(context);
	struct dvl_info info = { .size = sizeof(info) };
	void *memory = malloc(rest);
	struct ibv_mr *mr = ibv_reg_mr(pd, memory, rest, 0);

	ck_assert(!dvl_query(ep, DVL_ANY_PEER, &info) && info.rails == RAILS);
	ck_assert_ptr_nonnull(mr);
	ck_assert(!ibv_dereg_mr(mr) && !ibv_dealloc_pd(pd) && !ibv_close_device(context));
	free(memory);
	dvl_close(ep);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("endpoints");
	TCase *tests = test_add_case(suite, "ports", NULL, NULL);

	tcase_add_test(tests, a_virtual_function_talks_to_a_physical_one);
	tcase_add_test(tests, a_nic_without_dc_fails_only_if_it_is_named);
	tcase_add_loop_test(tests, an_address_from_another_network_is_refused, 0,
			    TEST_COUNT(strangers));
	tcase_add_test(tests, attributes_come_before_the_environment);
	tcase_add_test(test_add_case(suite, "turns", NULL, NULL),
		       ranks_take_turns_with_the_nics_of_their_node);
	tcase_add_test(test_add_case(suite, "generations", NULL, NULL),
		       the_first_efa_talks_to_a_later_one);
	tcase_add_test(test_add_case(suite, "pointers", NULL, NULL),
		       the_cpu_leaves_a_gpu_pointer_alone);
	tcase_add_test(test_add_case(suite, "pinning", NULL, NULL),
		       eight_rails_pin_at_most_5_mib_each);
	return suite;
}
