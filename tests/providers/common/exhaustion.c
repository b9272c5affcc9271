/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Fails each allocation, mapping and kernel command in turn while an object is made and destroyed.
 * The call must report ENOMEM and say why, a failed destroy must work when repeated, and nothing
 * may be left: no memory, mapping, file or kernel object.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <support/late.h>

#include "objects.h"
#include "scarcity.h"

enum {
	PROBES = 8
};

static const struct dv_provider_ext *provider;
static const struct object_kind *kinds[64];

/* The kernel hands out the lowest free handles, so this grows with each object that it holds. */
static uint32_t kernel_objects(struct ibv_context *context)
{
	struct ibv_pd *probes[PROBES];
	uint32_t highest;

	for (size_t i = 0; i < PROBES; i++)
		probes[i] = test_alloc_pd(context);
	highest = probes[PROBES - 1]->handle;
	for (size_t i = 0; i < PROBES; i++)
		ck_assert_int_eq(ibv_dealloc_pd(probes[i]), 0);
	return highest;
}

struct trial {
	const char *failed; /* the function, or NULL if the turn to fail never came */
	int err;
	bool explained;
	uint32_t kernel_objects;
};

static struct trial run_trial(const struct object_kind *kind, int nth)
{
	struct surroundings around = open_surroundings();
	uint64_t latest_text = provider->last_error()->when_ns;
	struct trial trial = { 0 };
	void *object;

	scarcity_arm(nth);
	errno = 0;
	object = kind->create(&around);
	trial.err = object ? kind->destroy(object) : errno;
	trial.failed = scarcity_disarm();
	trial.explained = provider->last_error()->when_ns != latest_text;
	ck_assert_msg(object || trial.err, "%s: no object and no errno", kind->name);
	if (object && trial.err)
		ck_assert_msg(!kind->destroy(object), "%s: a second destroy failed too",
			      kind->name);
	trial.kernel_objects = kernel_objects(around.context);
	close_surroundings(&around);
	return trial;
}

static void check_trial(const struct object_kind *kind, int nth, const struct trial *trial,
			const struct trial *undisturbed)
{
	const char *failed = trial->failed ?: "nothing";

	ck_assert_msg(!trial->err || (trial->failed && trial->err == ENOMEM),
		      "%s, request %d (%s): errno %d", kind->name, nth, failed, trial->err);
	ck_assert_msg(!trial->err || trial->explained || kind->by_libibverbs,
		      "%s, request %d (%s): no text", kind->name, nth, failed);
	ck_assert_msg(trial->kernel_objects <= undisturbed->kernel_objects,
		      "%s, request %d (%s): a kernel object is left", kind->name, nth, failed);
}

START_TEST(each_failure_is_clean)
{
	const struct object_kind *kind = kinds[_i];
	struct ibv_context *context = test_open_device(NULL);
	struct trial undisturbed, trial;
	struct holdings before, after;
	int nth = 0, refusals = 0;

	provider = provider_extension(context);
	scarcity_watch(context->ops.post_send);
	scarcity_watch(
		dlsym(dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD), "ibv_open_device"));
	undisturbed = run_trial(kind, 0);
	check_trial(kind, 0, &undisturbed, &undisturbed);
	before = scarcity_holdings();
	do {
		trial = run_trial(kind, ++nth);
		check_trial(kind, nth, &trial, &undisturbed);
		refusals += !!trial.err;
		after = scarcity_holdings();
		ck_assert_msg(!memcmp(&before, &after, sizeof(before)),
			      "%s, request %d (%s): %ld blocks, %ld pages and %ld files are left",
			      kind->name, nth, trial.failed, after.blocks - before.blocks,
			      after.mapped_pages - before.mapped_pages, after.files - before.files);
	} while (trial.failed);
	ck_assert_msg(refusals, "%s: nothing could be made to fail", kind->name);
	printf("%s: %d failures, %d of them reported\n", kind->name, nth - 1, refusals);
	ck_assert_int_eq(ibv_close_device(context), 0);
}
END_TEST

/* TEST_GROUPS names the groups of objects that the device of this run has. */
Suite *test_suite(void)
{
	Suite *suite = suite_create("exhaustion");
	TCase *tests = tcase_create("objects");
	const char *groups = getenv("TEST_GROUPS") ?: "";
	int count = 0;

	for (const struct object_kind *kind = object_kinds; kind->name; kind++)
		if (test_runs_if(strstr(groups, kind->group), kind->name, "a device that has it"))
			kinds[count++] = kind;
	tcase_add_loop_test(tests, each_failure_is_clean, 0, count);
	suite_add_tcase(suite, tests);
	return suite;
}
