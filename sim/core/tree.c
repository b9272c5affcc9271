/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/tree.h>

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void make_parents(char *path)
{
	for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0755);
		*slash = '/';
	}
}

void sim_tree_put_bytes(const char *folder, const char *name, const void *bytes, size_t length)
{
	const int flags = O_WRONLY | O_CREAT | O_CLOEXEC;
	struct sim_text path = sim_text_of("%s/%s", folder, name);
	int fd = open(path.chars, flags, 0644);

	if (fd < 0) {
		make_parents(path.chars);
		fd = open(path.chars, flags, 0644);
	}
	/* Cutting it afterwards keeps a reader from finding a rewritten file empty. */
	if (fd < 0 || write(fd, bytes, length) != (ssize_t)length || ftruncate(fd, length) ||
	    close(fd))
		sim_die("the simulator cannot write its %s: %m", path.chars);
}

void sim_tree_put_line(const char *folder, const char *name, struct sim_text line)
{
	const size_t length = strlen(line.chars);

	line.chars[length] = '\n';
	sim_tree_put_bytes(folder, name, line.chars, length + 1);
}

void sim_tree_symlink(const char *folder, const char *name, const char *text)
{
	struct sim_text path = sim_text_of("%s/%s", folder, name);

	make_parents(path.chars);
	if (symlink(text, path.chars))
		sim_die("the simulator cannot create its %s: %m", path.chars);
}

void sim_tree_link(const char *folder, const char *name, const char *target)
{
	struct sim_text from = sim_text_of("%s/", folder);
	struct sim_text up = { "" };
	size_t shared = 0;

	for (size_t i = 0; target[i] && target[i] == from.chars[i]; i++)
		if (target[i] == '/')
			shared = i + 1;
	for (const char *at = from.chars + shared; (at = strchr(at, '/')); at++)
		up = sim_text_of("../%s", up.chars);
	sim_tree_symlink(folder, name, SIM_TEXT("%s%s", up.chars, target + shared));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	remove(path);
	return 0;
}

void sim_tree_remove(const char *path)
{
	nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
