/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that take a path. Those that concern RDMA lead into the simulator's folder. */
#undef _FORTIFY_SOURCE /* it would define open() and others inline */

#include <shim/shim.h>

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define NODE_PREFIX "/dev/infiniband/uverbs"

struct path {
	char text[PATH_MAX];
};

static bool starts_with(const char *text, const char *start)
{
	/*
	 * Callers may pass NULL to get EFAULT, whatever libc's declarations promise the
	 * compiler.
	 */
	const char *volatile checked = text;

	return checked && !strncmp(text, start, strlen(start));
}

static const char *redirect(struct path *room, const char *path)
{
	static const char *const ours[] = {
		"/dev/infiniband",
		"/sys/class/infiniband",
		"/sys/devices/virtual/dmi/id/board_asset_tag",
	};

	for (size_t i = 0; i < sizeof(ours) / sizeof(ours[0]); i++) {
		if (starts_with(path, ours[i]) && shim_folder()) {
			snprintf(room->text, sizeof(room->text), "%s%s", shim_folder(), path);
			return room->text;
		}
	}
	return path;
}

static bool is_node(const char *path, unsigned int *index)
{
	char *end;

	if (!starts_with(path, NODE_PREFIX) || !shim_folder())
		return false;
	*index = strtoul(path + strlen(NODE_PREFIX), &end, 10);
	return end != path + strlen(NODE_PREFIX) && !*end;
}

static int open_path(int folder, const char *path, int flags, mode_t mode)
{
	unsigned int index;
	struct path room;

	if (is_node(path, &index))
		return shim_open_node(index, flags);
	return SHIM_NEXT(openat)(folder, redirect(&room, path), flags, mode);
}

static mode_t take_mode(int flags, va_list arguments)
{
	return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t)
								     : 0;
}

SHIM_EXPORT int open(const char *path, int flags, ...)
{
	va_list arguments;
	int fd;

	va_start(arguments, flags);
	fd = open_path(AT_FDCWD, path, flags, take_mode(flags, arguments));
	va_end(arguments);
	return fd;
}

SHIM_EXPORT int openat(int folder, const char *path, int flags, ...)
{
	va_list arguments;
	int fd;

	va_start(arguments, flags);
	fd = open_path(folder, path, flags, take_mode(flags, arguments));
	va_end(arguments);
	return fd;
}

/* What fortified programs call. */
SHIM_EXPORT int __open_2(const char *path, int flags);

int __open_2(const char *path, int flags)
{
	return open_path(AT_FDCWD, path, flags, 0);
}

SHIM_EXPORT int stat(const char *path, struct stat *status)
{
	unsigned int index;
	struct path room;
	int result = syscall(SYS_newfstatat, AT_FDCWD, redirect(&room, path), status, 0);

	if (!result && is_node(path, &index))
		shim_disguise(status, index);
	return result;
}

SHIM_EXPORT int stat64(const char *path, struct stat64 *status)
{
	return stat(path, (struct stat *)status);
}

/* What programs built against glibc before 2.33 call. */
SHIM_EXPORT int __xstat(int version, const char *path, struct stat *status);

int __xstat(int version, const char *path, struct stat *status)
{
	return stat(path, status);
}

SHIM_EXPORT int statx(int folder, const char *path, int flags, unsigned int mask,
		      struct statx *status)
{
	struct path room;

	return SHIM_NEXT(statx)(folder, redirect(&room, path), flags, mask, status);
}

SHIM_EXPORT int access(const char *path, int mode)
{
	struct path room;

	return SHIM_NEXT(access)(redirect(&room, path), mode);
}

SHIM_EXPORT FILE *fopen(const char *path, const char *mode)
{
	struct path room;

	return SHIM_NEXT(fopen)(redirect(&room, path), mode);
}

SHIM_EXPORT DIR *opendir(const char *path)
{
	struct path room;

	return SHIM_NEXT(opendir)(redirect(&room, path));
}

#define SAME_AS(name) __attribute__((alias(#name)))

SHIM_EXPORT int open64(const char *path, int flags, ...) SAME_AS(open);
SHIM_EXPORT int openat64(int folder, const char *path, int flags, ...) SAME_AS(openat);
SHIM_EXPORT int __open64_2(const char *path, int flags) SAME_AS(__open_2);
SHIM_EXPORT int __xstat64(int version, const char *path, struct stat *status) SAME_AS(__xstat);
SHIM_EXPORT FILE *fopen64(const char *path, const char *mode) SAME_AS(fopen);
