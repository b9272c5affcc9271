/* SPDX-License-Identifier: BSD-2-Clause */
/* Running the helper programs of the subcommands. */
#ifndef TOOLS_SUBPROCESS_H
#define TOOLS_SUBPROCESS_H

#include <stdio.h>

/* Returns the exit status as a shell would. The caller reads and closes @output. */
int run_and_capture(const char **argv, FILE **output);

#endif
