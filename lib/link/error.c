/* SPDX-License-Identifier: BSD-2-Clause */
/* Each thread's latest error text. */
#include <stdarg.h>
#include <stdio.h>

#include "endpoint.h"

static _Thread_local char text[384];

void leave_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
}

int refuse_errno(const char *action)
{
	const int err = errno > 0 ? errno : EIO;

	return refuse(err, "cannot %s: %s", action, strerror(err));
}

const char *dvl_last_error(void)
{
	return text;
}
