/* SPDX-License-Identifier: BSD-2-Clause */
#include "text.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "run/run.h"

#define SPACE " \t\r\n"

bool is_word(const char *typed, const char *word)
{
	const size_t len = strlen(word);

	typed += strspn(typed, SPACE);
	return !strncasecmp(typed, word, len) && !typed[len + strspn(typed + len, SPACE)];
}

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
