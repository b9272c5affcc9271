/* SPDX-License-Identifier: BSD-2-Clause */
#include "text.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>

#include "run.h"

char *text_of(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		errx(EXIT_RUN_FAILED, "out of memory");
	va_end(arguments);
	return text;
}
