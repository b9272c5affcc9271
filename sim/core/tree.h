/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing small files and links below the current directory. A failure ends the process. */
#ifndef SIM_CORE_TREE_H
#define SIM_CORE_TREE_H

#include <stddef.h>

struct sim_text {
	char chars[512];
};

/* Formats a string that lives to the end of the statement, or of its variable. */
struct sim_text sim_text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define SIM_TEXT(...) (sim_text_of(__VA_ARGS__).chars)

/* These create the folders on the way. */
void sim_tree_put_bytes(const char *folder, const char *name, const void *bytes, size_t length);
/* One line of text. */
void sim_tree_put(const char *folder, const char *name, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* A link that reads exactly @text. */
void sim_tree_symlink(const char *folder, const char *name, const char *text);
/* A link to @target, a path in the tree. As in sysfs it is relative, and ends in that name. */
void sim_tree_link(const char *folder, const char *name, const char *target);

void sim_tree_remove(const char *path);

#endif
