/* SPDX-License-Identifier: BSD-2-Clause */
/* Running command lines as a user would type them, in a temporary folder that is also TMPDIR. */
#ifndef TESTS_SIM_SHELL_H
#define TESTS_SIM_SHELL_H

#include <support/fixture.h>

/* What --sim takes for the scenarios of each NIC. */
#define EFA "efa"
#define MLX5 "mlx5,mlx5"

struct outcome {
	int status;
	char output[16384]; /* stdout and stderr */
};

/* The line may use `run` for dverbs run on the stock provider, and $PLAY NAME for a scenario. */
struct outcome shell(const char *format, ...) __attribute__((format(printf, 1, 2)));
void expect_outcome(const struct outcome *outcome, int status, const char *text);
/* A case whose tests fail if a simulator leaves a file behind. */
TCase *shell_case(Suite *suite, const char *name);

void add_strict_tests(Suite *suite);
void add_hint_tests(Suite *suite);
void add_fault_tests(Suite *suite);
void add_trace_tests(Suite *suite);

#endif
