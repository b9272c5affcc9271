/* SPDX-License-Identifier: BSD-2-Clause */
/* Texts and JSON for the command. It is short-lived, so the texts last until it exits. */
#ifndef TOOLS_TEXT_H
#define TOOLS_TEXT_H

#include <jansson.h>
#include <stdbool.h>

/* Whether @typed is @word, in any letter case and with any space around it. */
bool is_word(const char *typed, const char *word);
/* Formatted text, which the caller may change. Exits if memory has run out. */
__attribute__((format(printf, 1, 2), returns_nonnull)) char *text_of(const char *format, ...);
/* As realpath(). */
char *real_path(const char *path);

/* A member of an object; NULL or 0 if either is missing. */
#define field(object, key) json_string_value(json_object_get(object, key))
#define number(object, key) json_integer_value(json_object_get(object, key))
#define figure(object, key) json_number_value(json_object_get(object, key))

#endif
