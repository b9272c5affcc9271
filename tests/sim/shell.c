/* SPDX-License-Identifier: BSD-2-Clause */
#include "shell.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static char *folder;

struct outcome shell(const char *format, ...)
{
	struct outcome outcome = { 0 };
	char line[2048] = "exec 2>&1; run() { \"$DVERBS\" run --provider stock \"$@\"; }; ";
	va_list arguments;
	FILE *output;

	va_start(arguments, format);
	vsnprintf(line + strlen(line), sizeof(line) - strlen(line), format, arguments);
	va_end(arguments);
	output = popen(line, "r"); /* NOLINT(cert-env33-c): command lines are what is tested */
	ck_assert_ptr_nonnull(output);
	ck_assert_uint_lt(fread(outcome.output, 1, sizeof(outcome.output) - 1, output),
			  sizeof(outcome.output) - 1);
	outcome.status = WEXITSTATUS(pclose(output));
	return outcome;
}

void expect_outcome(const struct outcome *outcome, int status, const char *text)
{
	ck_assert_msg(outcome->status == status && strstr(outcome->output, text),
		      "wanted status %d and '%s'; got %d and:\n%.1500s", status, text,
		      outcome->status, outcome->output);
}

static void enter_folder(void)
{
	const char *tmp = getenv("TMPDIR");

	ck_assert_int_gt(asprintf(&folder, "%s/run test.XXXXXX", tmp ? tmp : P_tmpdir), 0);
	ck_assert(mkdtemp(folder) && !chdir(folder) && !setenv("TMPDIR", folder, true));
}

static void leave_folder(void)
{
	struct outcome left = shell("ls | grep dverbs; rm -r \"$TMPDIR\"");

	ck_assert_str_eq(left.output, "");
	free(folder);
}

TCase *shell_case(Suite *suite, const char *name)
{
	return test_add_case(suite, name, enter_folder, leave_folder);
}
