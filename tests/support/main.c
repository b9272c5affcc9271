/* SPDX-License-Identifier: BSD-2-Clause */
#include <support/fixture.h>

#include <stdlib.h>

int main(void)
{
	SRunner *runner;
	int failed;

	/* Check's own 4 s are too few on a loaded machine; CTest has the real limit. */
	setenv("CK_DEFAULT_TIMEOUT", "100", false);
	runner = srunner_create(test_suite());
	srunner_run_all(runner, CK_ENV);
	failed = srunner_ntests_failed(runner) || !srunner_ntests_run(runner);
	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
