/* SPDX-License-Identifier: BSD-2-Clause */
/* --strict: each rule has a client that breaks it, and passes as far as it can see itself. */
#include "shell.h"

static const struct {
	const char *scenario;
	const char *rule;
	const char *queue;
	const char *detail;
} efa_breaches[] = {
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
	{ "never_polled", "[cq-overrun]", "CQ 2", "all 64 entries" },
	{ "unmapped_memory", "[unmapped-memory]", "send queue of QP 0", "\"length\": 64" },
};

START_TEST(a_broken_efa_poster_is_reported_once)
{
	struct outcome outcome =
		shell("run --sim efa --strict -- \"$PLAY\" %s", efa_breaches[_i].scenario);
	const char *first = strstr(outcome.output, "strict:");

	expect_outcome(&outcome, 1, "100%");
	expect_outcome(&outcome, 1, efa_breaches[_i].rule);
	expect_outcome(&outcome, 1, efa_breaches[_i].queue);
	expect_outcome(&outcome, 1, efa_breaches[_i].detail);
	ck_assert(first && !strstr(first + 1, "strict:"));
}
END_TEST

static const struct {
	const char *scenario;
	const char *rule;
	const char *detail;
} mlx5_breaches[] = {
	{ "doorbell_before_record", "[doorbell-ahead]", "is only at 0" },
	{ "doorbell_before_wqe", "[doorbell-ahead]",
	  "differs from the first 8 bytes in the ring [" },
	{ "record_inside_wqe", "[doorbell-ahead]", "ends inside it" },
	{ "arm_before_record", "[doorbell-ahead]", "arms CQ" },
	{ "forked_post", "[doorbell-ahead]", "a forked child" },
	{ "no_doorbell", "[missing-doorbell]", "from 0 to 1" },
	{ "no_doorbell_and_waiting", "[missing-doorbell]", "from 0 to 1" },
	{ "stale_wqe", "[wrong-index]", "WQE 0" },
	{ "reserved_bit", "[reserved-bits]", "the control flags" },
	{ "unknown_opcode", "[bad-opcode]", "\"op\": \"unknown\"" },
	{ "inline_past_the_end", "[bad-size]", "runs past its end" },
	{ "inline_read", "[bad-inline]", "\"op\": \"read\"" },
	{ "short_atomic", "[bad-length]", "8 bytes" },
	{ "unsigned_wqe", "[bad-signature]", "send queue of RC QP 256" },
	{ "read_of_31_sges", "[too-many-sges]", "30 SGEs" },
	{ "never_signalled", "[ring-overrun]", "no completion has freed" },
	{ "too_many_receives", "[ring-overrun]", "receive queue of QP 256" },
	{ "never_polled", "[cq-overrun]", "all 64 entries" },
	{ "before_rts", "[not-ready]", "RTS" },
	{ "another_uar", "[wrong-uar]", "names QP 256" },
	{ "beside_the_register", "[stray-store]", "without its first 8" },
	{ "blueflame_differs", "[blueflame-bytes]", "differs from the WQE" },
	{ "blueflame_cut_short", "[blueflame-size]", "took 48 bytes" },
	{ "blueflame_never_toggles", "[blueflame-half]", "in a row" },
	{ "freed_buffer", "[unmapped-memory]", "\"length\": 8" },
};

START_TEST(a_broken_mlx5_poster_is_reported)
{
	struct outcome outcome =
		shell("run --sim " MLX5 " --strict -- \"$PLAY\" %s", mlx5_breaches[_i].scenario);

	expect_outcome(&outcome, 1, "100%");
	expect_outcome(&outcome, 1, mlx5_breaches[_i].rule);
	expect_outcome(&outcome, 1, mlx5_breaches[_i].detail);
}
END_TEST

static const char *const blameless[][2] = {
	{ "efa:max_tx_batch=17", "long_batch" },
	{ EFA, "polled_just_in_time" },
	{ "efa:cq_doorbell=0", "polled_just_in_time" },
	{ EFA, "killed_in_mid_post" },
	{ EFA, "own_fault_handler" },
	{ MLX5, "sound" },
};

START_TEST(a_client_that_breaks_no_rule_passes)
{
	struct outcome outcome =
		shell("run --sim %s --strict -- \"$PLAY\" %s", blameless[_i][0], blameless[_i][1]);

	expect_outcome(&outcome, 0, "100%");
}
END_TEST

void add_strict_tests(Suite *suite)
{
	TCase *tests = shell_case(suite, "strict");

	tcase_add_loop_test(tests, a_broken_efa_poster_is_reported_once, 0,
			    TEST_COUNT(efa_breaches));
	tcase_add_loop_test(tests, a_broken_mlx5_poster_is_reported, 0, TEST_COUNT(mlx5_breaches));
	tcase_add_loop_test(tests, a_client_that_breaks_no_rule_passes, 0, TEST_COUNT(blameless));
}
