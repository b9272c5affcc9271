/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads our own environment variables. */
#include "setting.h"

#include <ctype.h>

#include "error.h"
#include "util.h"

const char *trim(const char *text, size_t *len)
{
	while (text && isspace((unsigned char)*text))
		text++;
	*len = text ? strlen(text) : 0;
	while (*len && isspace((unsigned char)text[*len - 1]))
		--*len;
	return *len ? text : NULL;
}

const char *read_setting(const char *name, size_t *len)
{
	return trim(getenv(name), len);
}

int read_switch(const char *name, bool unset)
{
	static const char *const off_then_on[] = { "0", "1",   "no", "yes",   "n",
						   "y", "off", "on", "false", "true" };
	size_t len;
	const char *value = read_setting(name, &len);

	if (!value)
		return unset;
	for (size_t i = 0; i < ARRAY_SIZE(off_then_on); i++)
		if (strlen(off_then_on[i]) == len && !strncasecmp(value, off_then_on[i], len))
			return i % 2;
	return refuse(-EINVAL, "%s is '%.*s'; use 1, yes, on or true, or 0, no, off or false", name,
		      (int)len, value);
}

int parse_number(const char *text, size_t len, int most)
{
	char *end;
	const unsigned long value = strtoul(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);

	return isdigit((unsigned char)*text) && end == text + len && value <= (unsigned int)most
		       ? (int)value
		       : -1;
}

bool is_automatic(const char *value, size_t len)
{
	return !value || (len == strlen("auto") && !strncasecmp(value, "auto", len));
}

int read_number(const char *name, int least, int most, int *value)
{
	size_t len;
	const char *text = read_setting(name, &len);

	if (is_automatic(text, len))
		return 0;
	*value = parse_number(text, len, most);
	if (*value < least)
		return refuse(-EINVAL,
			      "%s is '%.*s'; use a number from %d to %d, with 0x if hexadecimal",
			      name, (int)len, text, least, most);
	return 1;
}
