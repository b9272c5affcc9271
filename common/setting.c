/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads our own environment variables. */
#include "setting.h"

#include <ctype.h>

#include "error.h"
#include "util.h"

const char *read_setting(const char *name, size_t *len)
{
	const char *value = getenv(name) ?: "";

	while (isspace((unsigned char)*value))
		value++;
	*len = strlen(value);
	while (*len && isspace((unsigned char)value[*len - 1]))
		--*len;
	return *len ? value : NULL;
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
