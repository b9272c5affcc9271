/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/text.h>

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

char *sim_text_next(char **rest, const char *separator)
{
	char *part = strsep(rest, separator);

	if (!part)
		return NULL;
	while (isspace((unsigned char)*part))
		part++;
	for (size_t end = strlen(part); end && isspace((unsigned char)part[end - 1]); end--)
		part[end - 1] = '\0';
	return part;
}

static int fold(char letter)
{
	return letter == '-' ? '_' : tolower((unsigned char)letter);
}

bool sim_text_is(const char *text, const char *name)
{
	for (; *text && fold(*text) == fold(*name); text++)
		name++;
	return !*text && !*name;
}

bool sim_text_number(const char *text, uint64_t *number)
{
	static const char units[] = "kmg";
	unsigned int shift;
	const char *unit;
	char *end;

	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	*number = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	unit = *end ? strchr(units, fold(*end++)) : "";
	if (errno || !unit || *end)
		return false;
	shift = *unit ? 10 * (1 + unit - units) : 0;
	if (*number > (uint64_t)INT64_MAX >> shift)
		return false;
	*number <<= shift;
	return true;
}

bool sim_text_switch(const char *text, uint64_t *number)
{
	static const char *const words[] = { "off", "on", "no", "yes", "false", "true" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (sim_text_is(text, words[i])) {
			*number = i % 2;
			return true;
		}
	}
	return sim_text_number(text, number);
}

FILE *sim_text_start_choices(const char *kind, const char *name)
{
	if (sim_text_is(name, "help"))
		return stdout;
	fprintf(stderr, "dverbs: there is no %s '%s'. The %ss are:\n", kind, name, kind);
	return stderr;
}

void sim_text_end_choices(FILE *list)
{
	exit(list == stdout ? 0 : 2);
}
