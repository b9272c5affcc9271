/* SPDX-License-Identifier: BSD-2-Clause */
/* Common mistakes, which the simulator names without failing the run. */
#include "shell.h"

static const struct {
	const char *options;
	const char *scenario;
	const char *text;
} mistakes[] = {
	{ EFA, "freed_buffer", "warning: efa_0, send queue of QP 0: the memory at offset 0" },
	{ MLX5, "freed_buffer", "warning: mlx5_0, send queue of RC QP 256: the memory at" },
	{ "efa:cq_doorbell", "never_polled", "warning: efa_0, CQ 2: a completion arrived" },
	{ MLX5, "never_polled", "warning: mlx5_0, CQ 1024: a completion arrived" },
	{ EFA " --strict", "wrong_key", "key 0x21 on efa_0 is not that of any registration" },
	{ MLX5 " --strict", "wrong_key", "mlx5_0, send queue of RC QP 256: key 0x4201 on mlx5_1" },
	{ EFA " --strict", "no_receive_for_datagram", "dropped, as its target had no receive" },
	{ MLX5 " --strict", "no_receive_for_datagram", "dropped, as its target had no receive" },
};

START_TEST(a_mistake_is_named)
{
	struct outcome outcome =
		shell("run --sim %s -- \"$PLAY\" %s", mistakes[_i].options, mistakes[_i].scenario);

	expect_outcome(&outcome, 0, mistakes[_i].text);
}
END_TEST

/* The client ends once the file `told` exists. */
START_TEST(a_send_that_waits_for_a_receive_is_named)
{
	struct outcome outcome = shell("run --sim %s -- \"$PLAY\" no_receive 2>&1 | "
				       "while read -r line; do echo \"$line\"; case $line in "
				       "*hint:*) touch told; esac; done",
				       _i ? MLX5 : EFA);

	expect_outcome(&outcome, 0, "0 is still waiting for its target to post a receive");
	expect_outcome(&outcome, 0, "100%");
}
END_TEST

void add_hint_tests(Suite *suite)
{
	TCase *tests = shell_case(suite, "hints");

	tcase_add_loop_test(tests, a_mistake_is_named, 0, TEST_COUNT(mistakes));
	tcase_add_loop_test(tests, a_send_that_waits_for_a_receive_is_named, 0, 2);
}
