/* SPDX-License-Identifier: BSD-2-Clause */
/* Writing small files and links below the current directory. A failure ends the process. */
#ifndef SIM_CORE_TREE_H
#define SIM_CORE_TREE_H

#include <core/util.h>

/* These create the folders on the way. */
void sim_tree_put_bytes(const char *folder, const char *name, const void *bytes, size_t length);
void sim_tree_put_line(const char *folder, const char *name, struct sim_text line);
#define sim_tree_put(folder, name, ...) sim_tree_put_line(folder, name, sim_text_of(__VA_ARGS__))
/* A link that reads exactly @text. */
void sim_tree_symlink(const char *folder, const char *name, const char *text);
/* A link to @target, a path in the tree. As in sysfs it is relative, and ends in that name. */
void sim_tree_link(const char *folder, const char *name, const char *target);

void sim_tree_remove(const char *path);

#endif
