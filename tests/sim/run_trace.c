/* SPDX-License-Identifier: BSD-2-Clause */
/* --trace. */
#include "shell.h"

#include <jansson.h>
#include <stdio.h>

/* The fields that the manual promises for both NICs. */
static void check_shared_fields(json_t *line, const char *event)
{
	const char *text;
	json_int_t number;

	if (!strcmp(event, "command"))
		ck_assert(!json_unpack(line, "{ss ss sI}", "name", &text, "route", &text, "errno",
				       &number));
	if (!strcmp(event, "descriptor"))
		ck_assert(!json_unpack(line, "{sI sI s[{sI sI sI}]}", "qpn", &number, "index",
				       &number, "local", "key", &number, "offset", &number,
				       "length", &number));
	if (!strcmp(event, "completion"))
		ck_assert(!json_unpack(line, "{sI sI sI}", "qpn", &number, "cqn", &number, "status",
				       &number));
}

static int count_events(const char *event, const char *queue)
{
	FILE *trace = fopen("trace", "r");
	json_t *line;
	int count = 0;

	ck_assert_ptr_nonnull(trace);
	while ((line = json_loadf(trace, JSON_DISABLE_EOF_CHECK, NULL))) {
		const char *its_event, *its_queue = "";

		if (json_unpack(line, "{ss s?s}", "event", &its_event, "queue", &its_queue))
			ck_abort_msg("a line has no event");
		if (!strcmp(its_event, event) && !strcmp(its_queue, queue)) {
			check_shared_fields(line, event);
			count++;
		}
		json_decref(line);
	}
	ck_assert(feof(trace));
	fclose(trace);
	return count;
}

static const struct {
	const char *devices;
	const char *scenario;
	int messages;
	int doorbells;
} runs[] = {
	{ EFA, "print_batch", 8, 1 },
	{ MLX5, "hidden", 100, 100 },
};

START_TEST(a_trace_is_complete_and_repeats)
{
	struct outcome outcome =
		shell("for file in trace again; do run --sim %s --strict --seed 3 --trace $file -- "
		      "\"$PLAY\" %s; done; cmp trace again && head -c 30 trace",
		      runs[_i].devices, runs[_i].scenario);

	expect_outcome(&outcome, 0, "{\"event\":\"start\",\"version\":1,");
	ck_assert_int_gt(count_events("command", ""), 20);
	ck_assert_int_eq(count_events("doorbell", "sq"), runs[_i].doorbells);
	ck_assert_int_eq(count_events("doorbell", "rq"), _i ? 0 : runs[_i].messages);
	ck_assert_int_eq(count_events("descriptor", "sq"), runs[_i].messages);
	ck_assert_int_eq(count_events("descriptor", "rq"), runs[_i].messages);
	ck_assert_int_eq(count_events("completion", "sq"), runs[_i].messages);
	ck_assert_int_eq(count_events("completion", "rq"), runs[_i].messages);
}
END_TEST

START_TEST(mlx5_shows_blueflame_and_remote_buffers)
{
	struct outcome outcome =
		shell("run --sim " MLX5 " --strict --trace trace -- \"$PLAY\" sound && "
		      "grep -E 'blueflame\",\"device|\"descriptor|\"completion' trace");

	expect_outcome(&outcome, 0, "\"offset\":2304,\"raw\":\"0000010800010003\",\"size\":64}");
	expect_outcome(&outcome, 0, "\"remote\":{\"key\":16896,\"offset\":0,\"length\":8}");
	expect_outcome(&outcome, 0, "\"kind\":\"sent\",\"index\":2,\"status\":0");
	ck_assert_int_eq(count_events("doorbell", "sq"), 3);
}
END_TEST

void add_trace_tests(Suite *suite)
{
	TCase *tests = shell_case(suite, "trace");

	tcase_add_loop_test(tests, a_trace_is_complete_and_repeats, 0, TEST_COUNT(runs));
	tcase_add_test(tests, mlx5_shows_blueflame_and_remote_buffers);
}
