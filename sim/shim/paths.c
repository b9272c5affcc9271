/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The calls that take a path. libc does not go through its own exports, so each way in has its
 * wrapper, also those that fortified programs and those built before glibc 2.33 use.
 */
#undef _FORTIFY_SOURCE /* it would define open() and others inline */

#include <shim/shim.h>

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#define SAME_AS(name) __attribute__((alias(#name)))

/* Defines a call that only passes its parameter `path` on, redirected. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the lists come with theirs. */
#define REDIRECT(type, name, parameters, arguments) \
	SHIM_EXPORT type name parameters            \
	{                                           \
		struct shim_path room;              \
                                                    \
		path = shim_redirect(&room, path);  \
		return SHIM_NEXT(name) arguments;   \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

REDIRECT(int, access, (const char *path, int mode), (path, mode))
REDIRECT(int, eaccess, (const char *path, int mode), (path, mode))
REDIRECT(int, euidaccess, (const char *path, int mode), (path, mode))
REDIRECT(int, faccessat, (int folder, const char *path, int mode, int flags),
	 (folder, path, mode, flags))
REDIRECT(int, chdir, (const char *path), (path))
REDIRECT(FILE *, fopen, (const char *path, const char *mode), (path, mode))
REDIRECT(FILE *, fopen64, (const char *path, const char *mode), (path, mode))
REDIRECT(int, scandir,
	 (const char *path, struct dirent ***list, int (*keep)(const struct dirent *),
	  int (*compare)(const struct dirent **, const struct dirent **)),
	 (path, list, keep, compare))
REDIRECT(int, scandir64,
	 (const char *path, struct dirent64 ***list, int (*keep)(const struct dirent64 *),
	  int (*compare)(const struct dirent64 **, const struct dirent64 **)),
	 (path, list, keep, compare))
REDIRECT(ssize_t, getxattr, (const char *path, const char *name, void *value, size_t size),
	 (path, name, value, size))
REDIRECT(ssize_t, lgetxattr, (const char *path, const char *name, void *value, size_t size),
	 (path, name, value, size))
REDIRECT(ssize_t, listxattr, (const char *path, char *list, size_t size), (path, list, size))
REDIRECT(ssize_t, llistxattr, (const char *path, char *list, size_t size), (path, list, size))

/* Takes a path as shim_redirect() has changed it. */
static bool is_node(const char *path, unsigned int *index)
{
	static const char verbs[] = "uverbs";
	const char *name = strrchr(path, '/') + 1;
	char *end;

	if (strncmp(path + strlen(shim_folder()), "/dev/", strlen("/dev/")) != 0)
		return false;
	*index = SIM_CM_NODE;
	if (strncmp(name, verbs, strlen(verbs)) != 0)
		return !strcmp(name, "rdma_cm");
	*index = strtoul(name + strlen(verbs), &end, 10);
	return end != name + strlen(verbs) && !*end && *index < SIM_MAX_DEVICES;
}

static int open_path(int folder, const char *path, int flags, mode_t mode)
{
	struct shim_path room;
	const char *place = shim_redirect(&room, path);
	unsigned int index;

	if (place != path && is_node(place, &index))
		return shim_open_node(index, flags);
	return SHIM_NEXT(openat)(folder, place, flags, mode);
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

SHIM_EXPORT int __open_2(const char *path, int flags);
SHIM_EXPORT int __openat_2(int folder, const char *path, int flags);

int __open_2(const char *path, int flags)
{
	return open_path(AT_FDCWD, path, flags, 0);
}

int __openat_2(int folder, const char *path, int flags)
{
	return open_path(folder, path, flags, 0);
}

SHIM_EXPORT int open64(const char *path, int flags, ...) SAME_AS(open);
SHIM_EXPORT int openat64(int folder, const char *path, int flags, ...) SAME_AS(openat);
SHIM_EXPORT int __open64_2(const char *path, int flags) SAME_AS(__open_2);
SHIM_EXPORT int __openat64_2(int folder, const char *path, int flags) SAME_AS(__openat_2);

static int status_of(int folder, const char *path, void *status, int flags)
{
	struct shim_path room;
	const char *place = shim_redirect(&room, path);
	int result = syscall(SYS_newfstatat, folder, place, status, flags);
	unsigned int index;

	if (!result && place != path && is_node(place, &index))
		shim_disguise(status, index);
	return result;
}

/* With 64-bit pointers, struct stat and struct stat64 are the same. */
#define STAT(name, parameters, folder, flags)                  \
	SHIM_EXPORT int name parameters;                       \
	int name parameters                                    \
	{                                                      \
		return status_of(folder, path, status, flags); \
	}

STAT(stat, (const char *path, struct stat *status), AT_FDCWD, 0)
STAT(stat64, (const char *path, struct stat64 *status), AT_FDCWD, 0)
STAT(__xstat, (int version, const char *path, void *status), AT_FDCWD, 0)
STAT(__xstat64, (int version, const char *path, void *status), AT_FDCWD, 0)
STAT(lstat, (const char *path, struct stat *status), AT_FDCWD, AT_SYMLINK_NOFOLLOW)
STAT(lstat64, (const char *path, struct stat64 *status), AT_FDCWD, AT_SYMLINK_NOFOLLOW)
STAT(__lxstat, (int version, const char *path, void *status), AT_FDCWD, AT_SYMLINK_NOFOLLOW)
STAT(__lxstat64, (int version, const char *path, void *status), AT_FDCWD, AT_SYMLINK_NOFOLLOW)
STAT(fstatat, (int at, const char *path, struct stat *status, int flags), at, flags)
STAT(fstatat64, (int at, const char *path, struct stat64 *status, int flags), at, flags)
STAT(__fxstatat, (int version, int at, const char *path, void *status, int flags), at, flags)
STAT(__fxstatat64, (int version, int at, const char *path, void *status, int flags), at, flags)

SHIM_EXPORT int statx(int folder, const char *path, int flags, unsigned int mask,
		      struct statx *status)
{
	struct shim_path room;
	const char *place = shim_redirect(&room, path);
	int result = SHIM_NEXT(statx)(folder, place, flags, mask, status);
	unsigned int index;

	if (!result && place != path && is_node(place, &index)) {
		struct stat node;

		shim_disguise(&node, index);
		status->stx_mode = node.st_mode;
		status->stx_rdev_major = major(node.st_rdev);
		status->stx_rdev_minor = minor(node.st_rdev);
		status->stx_size = 0;
	}
	return result;
}

/* An allocator may call it while it starts, when looking a symbol up is not safe. */
SHIM_EXPORT ssize_t readlinkat(int folder, const char *path, char *text, size_t size)
{
	struct shim_path room;

	return syscall(SYS_readlinkat, folder, shim_redirect(&room, path), text, size);
}

SHIM_EXPORT ssize_t readlink(const char *path, char *text, size_t size)
{
	return readlinkat(AT_FDCWD, path, text, size);
}

SHIM_EXPORT ssize_t __readlink_chk(const char *path, char *text, size_t size, size_t room);
SHIM_EXPORT ssize_t __readlinkat_chk(int folder, const char *path, char *text, size_t size,
				     size_t room);

ssize_t __readlinkat_chk(int folder, const char *path, char *text, size_t size, size_t room)
{
	if (size > room)
		abort();
	return readlinkat(folder, path, text, size);
}

ssize_t __readlink_chk(const char *path, char *text, size_t size, size_t room)
{
	return __readlinkat_chk(AT_FDCWD, path, text, size, room);
}

/* Programs match the result against /sys/devices/pci, and cut it to find the parents. */
SHIM_EXPORT char *realpath(const char *path, char *resolved)
{
	struct shim_path room;

	return shim_hide_folder(SHIM_NEXT(realpath)(shim_redirect(&room, path), resolved));
}

SHIM_EXPORT char *__realpath_chk(const char *path, char *resolved, size_t room);

char *__realpath_chk(const char *path, char *resolved, size_t room)
{
	if (room < PATH_MAX)
		abort();
	return realpath(path, resolved);
}

SHIM_EXPORT char *canonicalize_file_name(const char *path)
{
	return realpath(path, NULL);
}

SHIM_EXPORT int glob(const char *pattern, int flags, int (*failed)(const char *, int),
		     glob_t *found)
{
	struct shim_path room;
	const char *place = shim_redirect(&room, pattern);
	int result = SHIM_NEXT(glob)(place, flags, failed, found);

	for (size_t i = 0; !result && place != pattern && i < found->gl_pathc; i++)
		shim_hide_folder(found->gl_pathv[i + (flags & GLOB_DOOFFS ? found->gl_offs : 0)]);
	return result;
}

SHIM_EXPORT int glob64(const char *pattern, int flags, int (*failed)(const char *, int),
		       glob64_t *found)
{
	return glob(pattern, flags, failed, (glob_t *)found);
}
