/* SPDX-License-Identifier: BSD-2-Clause */
/* Files of a host. Under --root, no symbolic link leads out of that folder. */
#include "host.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "text.h"

enum {
	LONGEST_FILE = 1 << 16,
	READABLE_BY_ALL = 0644,
};

int host_open(const char *root, const char *path, int flags)
{
	const struct open_how how = { .flags = flags | O_CLOEXEC,
				      .mode = flags & O_CREAT ? READABLE_BY_ALL : 0,
				      .resolve = RESOLVE_IN_ROOT };
	int folder, file;

	if (!*root)
		return open(path, (int)how.flags, (mode_t)how.mode);
	folder = open(root, O_PATH | O_CLOEXEC);
	if (folder < 0)
		return -1;
	file = (int)syscall(SYS_openat2, folder, path, &how, sizeof(how));
	close(folder);
	return file;
}

char *host_read(const char *root, const char *path)
{
	const int file = host_open(root, path, O_RDONLY | O_NONBLOCK);
	char text[LONGEST_FILE + 1];
	ssize_t len;

	if (file < 0)
		return NULL;
	len = read(file, text, sizeof(text));
	close(file);
	if (len < 0)
		return NULL;
	/* Writing back only a part of it would lose the rest. */
	if (len > LONGEST_FILE || memchr(text, '\0', len)) {
		errno = len > LONGEST_FILE ? EFBIG : EILSEQ;
		return NULL;
	}
	return text_of("%.*s", (int)len, text);
}

bool host_write(const char *root, const char *path, const char *text)
{
	const mode_t mask = umask(0);
	const int file = host_open(root, path, O_WRONLY | O_CREAT);
	const off_t len = (off_t)strlen(text);
	off_t old_len;
	int failure;

	umask(mask);
	if (file < 0)
		return false;
	old_len = lseek(file, 0, SEEK_END);
	/* With the room reserved first, a full disk cannot leave half a line. */
	failure = len > old_len ? posix_fallocate(file, old_len, len - old_len) : 0;
	if (!failure && (pwrite(file, text, len, 0) != len || ftruncate(file, len) || fsync(file)))
		failure = errno ?: EIO;
	if (failure && ftruncate(file, old_len))
		failure = errno;
	close(file);
	errno = failure;
	return !failure;
}

bool host_remove(const char *root, const char *folder, const char *name)
{
	const int parent = host_open(root, folder, O_PATH);
	const bool removed = parent >= 0 && !unlinkat(parent, name, 0);

	if (parent >= 0)
		close(parent);
	return removed;
}
