/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The two settings that give all programs on a host our provider for a NIC. A file in
 * /etc/ld.so.conf.d serves programs that link the provider, and a line in /etc/libibverbs.d those
 * for which libibverbs loads it. A @root is a real path, and empty for the running system.
 */
#ifndef TOOLS_HOST_H
#define TOOLS_HOST_H

#include <stdbool.h>

enum host_state {
	HOST_DISABLED,
	HOST_PARTLY_ENABLED,
	HOST_ENABLED,
};

/* NULL-terminated. Each is also its provider's name. */
extern const char *const host_nics[];

enum host_state host_state(const char *root, const char *nic);

/* These say on stderr why they fail. @folder, a path within the root, holds our providers. */
bool host_can_enable(const char *root, const char *nic, const char *folder);
bool host_enable(const char *root, const char *nic, const char *folder);
bool host_disable(const char *root, const char *nic);

/* files.c: paths are absolute within the root. A false or NULL return leaves errno set. */

int host_open(const char *root, const char *path, int flags);
/* The whole of a text file. */
char *host_read(const char *root, const char *path);
/* In place, so that owner, mode, links and labels stay. A failure leaves the old length. */
bool host_write(const char *root, const char *path, const char *text);
bool host_remove(const char *root, const char *folder, const char *name);

#endif
