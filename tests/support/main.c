/* SPDX-License-Identifier: BSD-2-Clause */
#include <support/fixture.h>

#include <stdio.h>
#include <stdlib.h>

static void report_filter(const char *variable, const char *left_out)
{
	const char *value = getenv(variable);

	if (value)
		printf("left out: %s \"%s\"\n", left_out, value);
	fflush(stdout);
}

int main(void)
{
	SRunner *runner;
	int failed;

	/* Check's own 4 s are too few on a loaded machine; CTest has the real limit. */
	setenv("CK_DEFAULT_TIMEOUT", "100", false);
	report_filter("CK_EXCLUDE_TAGS", "cases with one of the tags");
	report_filter("CK_INCLUDE_TAGS", "cases with none of the tags");
	report_filter("CK_RUN_CASE", "all cases but");
	runner = srunner_create(test_suite());
	srunner_run_all(runner, CK_ENV);
	failed = srunner_ntests_failed(runner) || !srunner_ntests_run(runner);
	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
