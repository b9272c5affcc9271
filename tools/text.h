/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef TOOLS_TEXT_H
#define TOOLS_TEXT_H

#include <stdbool.h>

/* Whether @typed is @word, in any letter case and with any space around it. */
bool is_word(const char *typed, const char *word);
/* Formatted text, to be freed. Exits if memory has run out. */
__attribute__((format(printf, 1, 2), returns_nonnull)) char *text_of(const char *format, ...);

#endif
