/* SPDX-License-Identifier: BSD-2-Clause */
/* --strict and --trace. */
#include "shell.h"

#include <jansson.h>
#include <stdio.h>

static const struct {
	const char *scenario;
	const char *rule;
	const char *queue;
	const char *detail;
} breaches[] = {
	{ "doorbell_ahead", "[doorbell-ahead]", "send queue of QP 2", "entry 64" },
	{ "missing_doorbell", "[missing-doorbell]", "send queue of QP 2", "\"op\": \"send\"" },
	{ "wrong_phase", "[wrong-phase]", "send queue of QP 2", "\"phase\": 0" },
	{ "long_batch", "[batch-too-long]", "send queue of QP 2", "17 descriptors" },
	{ "reserved_bits", "[reserved-bits]", "send queue of QP 2", "the reserved bytes" },
	{ "many_sges", "[too-many-sges]", "send queue of QP 2", "\"op\": \"read\"" },
	{ "long_inline", "[inline-too-long]", "send queue of QP 2", "33 inline bytes" },
	{ "send_overrun", "[ring-overrun]", "send queue of QP 2", "from 64 to 65" },
	{ "receive_overrun", "[ring-overrun]", "receive queue of QP 2", "from 0 to 65" },
	{ "many_receive_sges", "[too-many-sges]", "receive queue of QP 2", "the limit is 3" },
	{ "reserved_receive_bits", "[reserved-bits]", "receive queue of QP 2",
	  "\"queue\": \"rq\"" },
	{ "receive_doorbell_ahead", "[doorbell-ahead]", "receive queue of QP 2", "entry 0" },
	{ "stray_store", "[stray-store]", "doorbell page", "4 bytes" },
	{ "unmapped_memory", "[unmapped-memory]", "send queue of QP 0", "\"length\": 64" },
};

START_TEST(a_broken_poster_is_reported_once)
{
	struct outcome outcome =
		shell("run --sim efa --strict -- \"$PLAY\" %s", breaches[_i].scenario);
	const char *first = strstr(outcome.output, "strict:");

	expect_outcome(&outcome, 1, "100%");
	expect_outcome(&outcome, 1, breaches[_i].rule);
	expect_outcome(&outcome, 1, breaches[_i].queue);
	expect_outcome(&outcome, 1, breaches[_i].detail);
	ck_assert(first && !strstr(first + 1, "strict:"));
}
END_TEST

START_TEST(the_batch_limit_is_the_devices)
{
	struct outcome outcome =
		shell("run --sim efa:max_tx_batch=17 --strict -- \"$PLAY\" long_batch");

	expect_outcome(&outcome, 0, "100%");
}
END_TEST

START_TEST(trapping_leaves_programs_their_faults_and_masks)
{
	struct outcome outcome = shell("run --sim efa --strict -- \"$PLAY\" own_fault_handler");

	expect_outcome(&outcome, 0, "100%");
}
END_TEST

static int count_events(const char *path, const char *event, const char *queue)
{
	FILE *trace = fopen(path, "r");
	json_t *line;
	int count = 0;

	ck_assert_ptr_nonnull(trace);
	while ((line = json_loadf(trace, JSON_DISABLE_EOF_CHECK, NULL))) {
		const char *its_event, *its_queue = "";

		ck_assert(!json_unpack(line, "{ss s?s}", "event", &its_event, "queue", &its_queue));
		count += !strcmp(its_event, event) && !strcmp(its_queue, queue);
		json_decref(line);
	}
	ck_assert(feof(trace));
	fclose(trace);
	return count;
}

START_TEST(a_trace_is_complete_and_repeats)
{
	struct outcome outcome =
		shell("for file in a b; do run --sim efa --strict --seed 3 --trace $file -- "
		      "\"$PLAY\" print_batch >/dev/null; done; cmp a b && head -c 30 a");

	expect_outcome(&outcome, 0, "{\"event\":\"start\",\"version\":1,");
	ck_assert_int_gt(count_events("a", "command", ""), 20);
	ck_assert_int_eq(count_events("a", "doorbell", "rq"), 8);
	ck_assert_int_eq(count_events("a", "doorbell", "sq"), 1);
	ck_assert_int_eq(count_events("a", "descriptor", "sq"), 8);
	ck_assert_int_eq(count_events("a", "descriptor", "rq"), 8);
	ck_assert_int_eq(count_events("a", "completion", "sq"), 8);
	ck_assert_int_eq(count_events("a", "completion", "rq"), 8);
}
END_TEST

void add_strict_tests(Suite *suite)
{
	TCase *tests = shell_case(suite, "strict");

	tcase_add_loop_test(tests, a_broken_poster_is_reported_once, 0, TEST_COUNT(breaches));
	tcase_add_test(tests, the_batch_limit_is_the_devices);
	tcase_add_test(tests, trapping_leaves_programs_their_faults_and_masks);
	tcase_add_test(tests, a_trace_is_complete_and_repeats);
}
