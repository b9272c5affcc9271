/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads numbers from sysfs. */
#include "sysfs.h"

#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

long sysfs_number(const char *label, const char *format, ...)
{
	char path[PATH_MAX], line[64];
	bool found;
	va_list args;
	FILE *file;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	file = fopen(path, "re");
	if (!file)
		return -1;
	found = fgets(line, sizeof(line), file) && !strncmp(line, label, strlen(label));
	fclose(file);
	return found ? strtol(line + strlen(label), NULL, 10) : -1;
}
