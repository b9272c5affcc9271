/* SPDX-License-Identifier: BSD-2-Clause */
/* --seed and --fault. */
#include "shell.h"

#include <stdio.h>

#define IN_ORDER "0 1 2 3 4 5 6 7 \n"

static struct outcome play(const char *options, const char *scenario)
{
	struct outcome outcome =
		shell("run --sim efa --strict %s -- \"$PLAY\" %s", options, scenario);

	expect_outcome(&outcome, 0, "100%");
	return outcome;
}

static const struct {
	const char *options;
	const char *scenario;
	const char *text;
} certainties[] = {
	{ "", "print_batch", IN_ORDER },
	{ "--seed 1", "print_datagram_count", IN_ORDER "arrived: 8" },
	{ "--fault ud-loss=100%", "print_datagram_count", IN_ORDER "arrived: 0" },
	{ "--fault ' Unreachable = 1 '", "print_batch", "0:15 " },
	{ "--fault rnr=1", "print_batch_without_retries", "0:10 " },
	{ "--fault port-down=2", "port_goes_down", "" },
	{ "--fault port-down=8 --seed 1", "print_batch", ":13 \n" },
	{ "--fault fatal=2", "device_fails", "" },
	{ "--fault command=500", "print_failed_command", "Cannot allocate memory" },
};

START_TEST(a_certain_fault_strikes)
{
	struct outcome outcome = play(certainties[_i].options, certainties[_i].scenario);

	expect_outcome(&outcome, 0, certainties[_i].text);
}
END_TEST

static const char *const on_mlx5[][2] = {
	{ "rnr=1", "rnr" },
	{ "unreachable=1", "unreachable" },
	{ "ud-loss=0.5", "ud_loss" },
	{ "port-down=2", "port_goes_down" },
	{ "fatal=2", "device_fails" },
};

START_TEST(a_fault_strikes_mlx5)
{
	struct outcome outcome = shell("run --sim " MLX5 " --seed 1 --fault %s -- \"$PLAY\" %s",
				       on_mlx5[_i][0], on_mlx5[_i][1]);

	expect_outcome(&outcome, 0, "100%");
}
END_TEST

START_TEST(the_seed_makes_the_choices_on_mlx5)
{
	struct outcome outcome =
		shell("try() { run --sim " MLX5
		      " --strict --fault reorder,delay,rnr --seed $1 --trace trace -- "
		      "\"$PLAY\" hidden && grep -E '\"event\":\"(fault|descriptor|completion)' "
		      "trace >$2; }; "
		      "try 1 first && try 1 again && try 2 other && cmp first again && ! cmp -s "
		      "first other && "
		      "grep fault first | cut -d '\"' -f 12 | sort -u | xargs");

	expect_outcome(&outcome, 0, "delay reorder rnr\n");
}
END_TEST

static const struct {
	const char *fault;
	const char *scenario;
} chances[] = {
	{ "", "print_batch" },
	{ "--fault ud-loss=0.5", "print_datagram_count" },
	{ "--fault unreachable=0.5", "print_batch" },
	{ "--fault rnr=0.5", "print_batch_without_retries" },
};

static struct outcome play_seeded(int row, int seed)
{
	char options[64];

	snprintf(options, sizeof(options), "%s --seed %d", chances[row].fault, seed);
	return play(options, chances[row].scenario);
}

START_TEST(the_seed_makes_the_choices)
{
	struct outcome first = play_seeded(_i, 1);
	struct outcome again = play_seeded(_i, 1);
	struct outcome other = play_seeded(_i, 2);

	ck_assert_str_eq(first.output, again.output);
	ck_assert_str_ne(first.output, other.output);
}
END_TEST

START_TEST(held_messages_arrive_in_the_end)
{
	static const char *const kinds[] = { "reorder", "delay", "rnr" };
	struct outcome outcome = shell(
		"run --sim efa --seed 1 --fault %s=50%% --trace trace -- \"$PLAY\" print_batch && "
		"grep -q '\"kind\":\"%s\"' trace",
		kinds[_i], kinds[_i]);

	expect_outcome(&outcome, 0, "100%");
	ck_assert_ptr_null(strstr(outcome.output, ":1"));
}
END_TEST

START_TEST(a_failing_run_prints_a_seed_that_repeats_it)
{
	struct outcome outcome =
		shell("try() { run --sim efa --strict --fault unreachable=0.5 \"$@\" -- "
		      "sh -c '\"$PLAY\" print_batch; false' 2>&1; }; "
		      "try >first; try $(grep -o -- '--seed [0-9]*' first) >second; cmp first "
		      "second && cat first");

	expect_outcome(&outcome, 0, "this run failed with --seed ");
}
END_TEST

START_TEST(registered_memory_can_be_limited)
{
	struct outcome outcome = shell("run --sim efa:memlock=2M -- \"$PLAY\" memlock_runs_out");

	expect_outcome(&outcome, 0, "100%");
}
END_TEST

void add_fault_tests(Suite *suite)
{
	TCase *tests = shell_case(suite, "faults");

	tcase_add_loop_test(tests, a_certain_fault_strikes, 0, TEST_COUNT(certainties));
	tcase_add_loop_test(tests, a_fault_strikes_mlx5, 0, TEST_COUNT(on_mlx5));
	tcase_add_test(tests, the_seed_makes_the_choices_on_mlx5);
	tcase_add_loop_test(tests, the_seed_makes_the_choices, 0, TEST_COUNT(chances));
	tcase_add_loop_test(tests, held_messages_arrive_in_the_end, 0, 3);
	tcase_add_test(tests, a_failing_run_prints_a_seed_that_repeats_it);
	tcase_add_test(tests, registered_memory_can_be_limited);
}
