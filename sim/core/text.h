/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading options as people type them. */
#ifndef SIM_CORE_TEXT_H
#define SIM_CORE_TEXT_H

#include <stdio.h>

#include <core/util.h>

/* As strsep(), but the part comes without the white space around it. */
char *sim_text_next(char **rest, const char *separator);
/* Compares names whatever their letter case, and takes - and _ for the same. */
bool sim_text_is(const char *text, const char *name);
/* A decimal or 0x number with an optional k, m or g, up to INT64_MAX as JSON holds. */
bool sim_text_number(const char *text, uint64_t *number);
/* The same, or on, off, yes, no, true, false. */
bool sim_text_switch(const char *text, uint64_t *number);
/*
 * Opens the list of choices for a @name that is none of them, and returns where it goes. For "help"
 * that is stdout and no complaint; sim_text_end_choices() exits accordingly.
 */
FILE *sim_text_start_choices(const char *kind, const char *name);
void sim_text_end_choices(FILE *list) __attribute__((noreturn));

#endif
