/* SPDX-License-Identifier: BSD-2-Clause */
/* Our own environment variables, as people type them: in any letter case, with blanks around. */
#ifndef COMMON_SETTING_H
#define COMMON_SETTING_H

#include <stdbool.h>
#include <stddef.h>

/* The variable's value without the blanks around it, as a start and a length. NULL if none is left.
 */
const char *read_setting(const char *name, size_t *len);

/*
 * 1 for 1, yes, on or true. 0 for 0, no, off or false. @unset without a value. Anything else is
 * -EINVAL, with a text.
 */
int read_switch(const char *name, bool unset);

#endif
