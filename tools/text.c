/* SPDX-License-Identifier: BSD-2-Clause */
#include "text.h"

#include <err.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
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
	/* They are kept in a list, so that a leak checker does not count them. */
	static struct kept {
		struct kept *older;
		char *text;
	} * newest;
	struct kept *kept = malloc(sizeof(*kept));
	va_list arguments;

	va_start(arguments, format);
	if (!kept || vasprintf(&kept->text, format, arguments) < 0)
		errx(EXIT_RUN_FAILED, "out of memory");
	va_end(arguments);
	kept->older = newest;
	newest = kept;
	return kept->text;
}

char *real_path(const char *path)
{
	char real[PATH_MAX];

	return realpath(path, real) ? text_of("%s", real) : NULL;
}
