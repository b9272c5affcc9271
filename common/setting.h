/* SPDX-License-Identifier: BSD-2-Clause */
/* Our own environment variables, as people type them: in any letter case, with blanks around. */
#ifndef COMMON_SETTING_H
#define COMMON_SETTING_H

#include <stdbool.h>
#include <stddef.h>

/* @text without the blanks around it, as a start and a length. NULL if nothing is left. */
const char *trim(const char *text, size_t *len);

/* The same for a variable's value. */
const char *read_setting(const char *name, size_t *len);

/*
 * 1 for 1, yes, on or true. 0 for 0, no, off or false. @unset without a value. Anything else is
 * -EINVAL, with a text.
 */
int read_switch(const char *name, bool unset);

/* Decimal, or hexadecimal after 0x. Negative if the @len bytes are neither, or above @most. */
int parse_number(const char *text, size_t len, int most);

/* Whether a trimmed value leaves the choice to us: it is NULL, or "auto". */
bool is_automatic(const char *value, size_t len);

/* Returns 1 and sets @value, 0 if the variable is automatic, or -EINVAL with a text. */
int read_number(const char *name, int least, int most, int *value);

#endif
