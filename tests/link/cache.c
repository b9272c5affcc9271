/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Registers a buffer by sending it, replaces its pages, and sends it again. Under --strict the
 * simulator keeps the old pages as a NIC does, so a stale registration delivers the old bytes.
 */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "world.h"

enum {
	SIZE = 1 << 16,
	ACCESS = PROT_READ | PROT_WRITE,
	PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS,
};

static const struct dvl_attr cached = { .cache_regions = 256 };
static int file;
static uint8_t in_data[2 * SIZE] __attribute__((aligned(SIZE))) = { 1 };

static uint8_t *map_at(void *addr, int flags, int fd)
{
	void *bytes = mmap(addr, SIZE, ACCESS, flags | (addr ? MAP_FIXED : 0), fd, 0);

	expect(bytes != MAP_FAILED);
	return bytes;
}

static uint8_t *anonymous(void)
{
	return map_at(NULL, PRIVATE, -1);
}

static uint8_t *on_heap(void)
{
	const uintptr_t start = (uintptr_t)sbrk(0), aligned = (start + SIZE - 1) & -SIZE;

	expect(sbrk(aligned - start + SIZE) != (void *)-1);
	return (uint8_t *)aligned;
}

static uint8_t *in_file(void)
{
	file = memfd_create("cache", MFD_CLOEXEC);
	ok(ftruncate(file, SIZE));
	return map_at(NULL, MAP_SHARED, file);
}

static uint8_t *attach(void *addr)
{
	const int id = shmget(IPC_PRIVATE, SIZE, 0600);
	void *bytes = shmat(id, addr, addr ? SHM_REMAP : 0);

	ok(shmctl(id, IPC_RMID, NULL));
	expect(bytes != (void *)-1);
	return bytes;
}

static uint8_t *system_v(void)
{
	return attach(NULL);
}

static uint8_t *program_data(void)
{
	return in_data;
}

/* As another library would, if the system lets it. */
static uint8_t *watched_by_another(void)
{
	uint8_t *bytes = anonymous();
	int watcher = syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
	struct uffdio_register watch = { .range = { (uintptr_t)bytes, SIZE },
					 .mode = UFFDIO_REGISTER_MODE_WP };

	if (watcher < 0) /* before Linux 5.11 */
		watcher = syscall(SYS_userfaultfd, O_CLOEXEC);
	if (watcher >= 0)
		expect(!ioctl(watcher, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) &&
		       !ioctl(watcher, UFFDIO_REGISTER, &watch));
	return bytes;
}

static void *unmap(void *bytes)
{
	ok(munmap(bytes, SIZE));
	return NULL;
}

/* The address is free for others while the unmapper still waits for its event to be read. */
static void unmap_in_another_thread(uint8_t *bytes)
{
	pthread_t thread;

	ok(pthread_create(&thread, NULL, unmap, bytes));
	ok(pthread_detach(thread));
	while (mmap(bytes, SIZE, ACCESS, PRIVATE | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED)
		sched_yield();
}

static void raw_unmap(uint8_t *bytes)
{
	ok(syscall(SYS_munmap, bytes, SIZE));
	map_at(bytes, PRIVATE, -1);
}

static void map_over(uint8_t *bytes)
{
	map_at(bytes, PRIVATE, -1);
}

static void map_over_last_page(uint8_t *bytes)
{
	const size_t page = getpagesize();

	expect(mmap(bytes + SIZE - page, page, ACCESS, PRIVATE | MAP_FIXED, -1, 0) != MAP_FAILED);
}

static void move_away(uint8_t *bytes)
{
	expect(mremap(bytes, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, anonymous()) != MAP_FAILED);
	map_at(bytes, PRIVATE, -1);
}

static void drop_pages(uint8_t *bytes)
{
	ok(madvise(bytes, SIZE, MADV_DONTNEED));
}

static void free_pages(uint8_t *bytes)
{
	ok(madvise(bytes, SIZE, MADV_FREE));
	madvise(bytes, SIZE, MADV_PAGEOUT);
}

/* The allocator may have moved the break since, and then keeps what lies above. */
static void shrink_heap(uint8_t *bytes)
{
	if (sbrk(0) != bytes + SIZE) {
		drop_pages(bytes);
		return;
	}
	ok(brk(bytes));
	ok(brk(bytes + SIZE));
}

static void punch_hole(uint8_t *bytes)
{
	ok(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, SIZE));
}

static void truncate_file(uint8_t *bytes)
{
	ok(ftruncate(file, 0));
	ok(ftruncate(file, SIZE));
}

static void attach_again(uint8_t *bytes)
{
	ok(shmdt(bytes));
	attach(bytes);
}

static void attach_over(uint8_t *bytes)
{
	attach(bytes);
}

static void attach_over_second_half(uint8_t *bytes)
{
	const int id = shmget(IPC_PRIVATE, SIZE / 2, 0600);

	expect(shmat(id, bytes + SIZE / 2, SHM_REMAP) != (void *)-1);
	ok(shmctl(id, IPC_RMID, NULL));
}

/* Older kernels copy the page that the parent stores to next, and the NIC keeps the child's. */
static void fork_a_child(uint8_t *bytes)
{
	if (fork())
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	pause();
}

static const struct row {
	uint8_t *(*make)(void);
	void (*replace)(uint8_t *bytes);
	bool cached;
} rows[] = {
	{ anonymous, drop_pages, true },
	{ anonymous, raw_unmap, true },
	{ anonymous, map_over, true },
	{ anonymous, map_over_last_page, true },
	{ anonymous, move_away, true },
	{ anonymous, free_pages, true },
	{ anonymous, attach_over, true },
	{ anonymous, attach_over_second_half, true },
	{ anonymous, fork_a_child, true },
	{ on_heap, shrink_heap, true },
	{ in_file, punch_hole, false },
	{ system_v, attach_again, false },
	{ program_data, drop_pages, false },
	{ in_file, truncate_file, false },
	{ watched_by_another, drop_pages, false },
	{ anonymous, unmap_in_another_thread, true },
};

/* The buffer is the source at node 1, and then the target there. */
static void use(uint8_t *bytes)
{
	static struct dvl_region *region;
	static uint8_t *other;

	if (!other) {
		other = zeroed(SIZE);
		ok(dvl_register(EP(0), other, SIZE, DVL_ALLOW_GET, &region));
	}
	for (int from = 1; from >= 0; from--) {
		const uint32_t seed = random();
		struct op sent = { 0 }, received = { 0 };

		test_fill(from ? bytes : other, SIZE, seed);
		ok(dvl_send(EP(from), !from, from ? bytes : other, SIZE, 0, &sent,
			    OPTIONS(.region = from ? NULL : region)));
		ok(dvl_recv(EP(!from), from, from ? other : bytes, SIZE, 0, &received,
			    OPTIONS(.region = from ? region : NULL)));
		await_status(&sent, 0);
		await_status(&received, 0);
		ck_assert_msg(!memcmp(bytes, other, SIZE), "a stale registration was used");
	}
}

static uint64_t registrations(void)
{
	return info_of(1, DVL_ANY_PEER).registrations;
}

static void check_row(const struct row *row, struct dvl_attr attr)
{
	uint8_t *bytes;
	bool kept;

	world_open(2, attr);
	use(anonymous());
	kept = row->cached && info_of(1, DVL_ANY_PEER).cache_regions;
	bytes = row->make();
	for (int i = 0; i < 3; i++)
		use(bytes);
	if (row->make != on_heap)
		ck_assert_uint_eq(registrations(), kept + !!info_of(1, 0).cache_regions);
	row->replace(bytes);
	use(bytes);
}

START_TEST(replaced_pages_are_noticed)
{
	check_row(&rows[_i], cached);
	ck_assert(info_of(1, DVL_ANY_PEER).cache_regions || !getenv("LINK_MUST_CACHE"));
}
END_TEST

START_TEST(it_is_off_unless_asked_for)
{
	check_row(&rows[_i],
		  (struct dvl_attr){ .flags = _i % 2 ? DVL_NO_CACHE : 0, .cache_regions = _i % 2 });
	ck_assert_uint_eq(info_of(1, DVL_ANY_PEER).cache_regions, 0);
}
END_TEST

START_TEST(it_runs_uncached_when_denied)
{
	deny_system_call(SYS_userfaultfd);
	check_row(&rows[_i], cached);
	ck_assert_uint_eq(info_of(1, DVL_ANY_PEER).cache_regions, 0);
}
END_TEST

static atomic_bool stop;

static void *churn(void *bytes)
{
	while (!stop) {
		drop_pages(bytes);
		free(memset(malloc(1 << 20), 1, 1));
		usleep(10);
	}
	return NULL;
}

START_TEST(other_threads_may_unmap_meanwhile)
{
	uint8_t *both = mmap(NULL, 2 * (size_t)SIZE, ACCESS, PRIVATE, -1, 0);
	pthread_t thread;

	ok(pthread_create(&thread, NULL, churn, both + SIZE));
	world_open(2, cached);
	for (int i = 0; i < 20; i++) {
		use(both);
		drop_pages(both);
	}
	stop = true;
	ok(pthread_join(thread, NULL));
}
END_TEST

static void *idle(void *unused)
{
	pause();
	return NULL;
}

START_TEST(threads_may_be_running_already)
{
	pthread_t thread;

	ok(pthread_create(&thread, NULL, idle, NULL));
	ok(pthread_detach(thread));
	check_row(&rows[_i], cached);
}
END_TEST

START_TEST(events_that_overflow_the_log_still_count)
{
	uint8_t *bytes = anonymous(), *noise = anonymous();

	world_open(2, cached);
	use(bytes);
	use(noise);
	drop_pages(bytes);
	for (int i = 0; i < 1100; i++)
		drop_pages(noise);
	use(bytes);
}
END_TEST

START_TEST(a_child_of_fork_watches_for_itself)
{
	int status;
	pid_t child;

	world_open(1, cached);
	world_close();
	child = fork();
	if (!child) {
		check_row(&rows[_i], cached);
		_exit(0);
	}
	expect(waitpid(child, &status, 0) == child && !status);
	check_row(&rows[0], cached);
}
END_TEST

START_TEST(the_least_recently_used_makes_room)
{
	uint8_t *bytes[] = { anonymous(), anonymous(), anonymous() };
	static const int order[] = { 0, 1, 0, 2, 0, 1 };

	world_open(2, (struct dvl_attr){ .cache_regions = 2 });
	for (size_t i = 0; i < TEST_COUNT(order); i++)
		use(bytes[order[i]]);
	ck_assert_uint_eq(registrations(), info_of(1, 0).cache_regions ? 4 : 0);
}
END_TEST

START_TEST(watched_memory_behaves_as_before)
{
	uint8_t *bytes = mmap(NULL, 3 * (size_t)SIZE, ACCESS, PRIVATE, -1, 0);
	int ends[2];

	world_open(2, cached);
	use(bytes + SIZE);
	drop_pages(bytes + SIZE);
	ok(pipe(ends));
	expect(write(ends[1], "x", 1) == 1 && read(ends[0], bytes + SIZE, 1) == 1);
	expect(mremap(bytes, 3 * (size_t)SIZE, 64 * (size_t)SIZE, MREMAP_MAYMOVE) != MAP_FAILED);
}
END_TEST

/* The profile allows few registrations. */
START_TEST(a_refused_registration_falls_back_to_copying)
{
	uint8_t *bytes = zeroed(SIZE);
	struct dvl_region *region;

	world_open(2, cached);
	while (!dvl_register(EP(0), bytes, 1, 0, &region))
		continue;
	ck_assert_ptr_nonnull(strstr(dvl_last_error(), "cannot register 1 bytes"));
	exchange(1, 0, SIZE);
	ck_assert_uint_eq(info_of(1, 0).copied_bytes, SIZE);
	ok(dvl_deregister(EP(0), region)); /* now the sender can, and the receiver cannot */
	exchange(1, 0, HUGE);
	ck_assert_uint_eq(info_of(1, 0).copied_bytes, SIZE);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("registration cache");
	TCase *pages = world_case(suite, "pages"), *tests = world_case(suite, "cache");
	TCase *threads = world_case(suite, "threads");
	const int repeated = getenv("LINK_ALL_ROWS") ? TEST_COUNT(rows) : 1;

	tcase_add_loop_test(pages, replaced_pages_are_noticed, 0, TEST_COUNT(rows));
	tcase_add_loop_test(tests, it_runs_uncached_when_denied, 0, repeated);
	tcase_add_loop_test(threads, threads_may_be_running_already, 0, repeated);
	tcase_add_loop_test(tests, a_child_of_fork_watches_for_itself, 0, repeated);
	tcase_add_loop_test(tests, it_is_off_unless_asked_for, 0, TEST_COUNT(rows));
	tcase_add_test(threads, other_threads_may_unmap_meanwhile);
	tcase_add_test(tests, events_that_overflow_the_log_still_count);
	tcase_add_test(tests, the_least_recently_used_makes_room);
	tcase_add_test(tests, watched_memory_behaves_as_before);
	tcase_add_test(tests, a_refused_registration_falls_back_to_copying);
	return suite;
}
