/* SPDX-License-Identifier: BSD-2-Clause */
#include "host.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "subprocess.h"
#include "text.h"

#define LOADER_FOLDER "/etc/ld.so.conf.d"
#define LOADER_FILE "00-dverbs-%s.conf"
#define DRIVER_FOLDER "/etc/libibverbs.d"
/* Every release knows its line by this, whatever format follows. To libibverbs it is a comment. */
#define LINE_MARK "/lib%s # added by dverbs enable"
#define FORMAT ", format 1"

const char *const host_nics[] = { "efa", "mlx5", NULL };

static bool complain(const char *root, const char *action, const char *path)
{
	const bool forbidden = errno == EACCES && geteuid();

	warnx("cannot %s %s%s: %s%s", action, root, path, strerror(errno),
	      forbidden ? "; this needs root" : "");
	return false;
}

/*
 * libibverbs loads the drivers of a file from the last to the first, and the first to load keeps a
 * device. The files have no order, so ours is added to each that names the stock provider.
 */
struct driver_file {
	char *path;
	char *others; /* its text, as it was before our line came */
	bool has_stock;
	bool has_ours;
	bool ours_wins;
};

static bool names_stock(const char *line, const char *nic)
{
	char name[16];

	return sscanf(line, " driver%*[ \t]%15s", name) == 1 && !strcmp(name, nic);
}

/* Changes @text. Our line ends in a newline only if the file did, so it goes without trace. */
static void parse_driver_file(struct driver_file *file, char *text, const char *nic)
{
	char *mark = text_of(LINE_MARK, nic);

	for (char *at = text; *at;) {
		const size_t len = strcspn(at, "\n");
		char *line = text_of("%.*s", (int)len, at), *next = at + len + !!at[len];

		if (strstr(line, mark)) {
			file->has_ours = true;
			file->ours_wins |= line[strspn(line, " \t")] != '#';
			at -= !at[len] && at != text;
			memmove(at, next, strlen(next) + 1);
		} else {
			file->has_stock |= names_stock(line, nic);
			file->ours_wins &= !names_stock(line, nic);
			at = next;
		}
	}
	file->others = text;
}

/* Puts @line into a file that names the stock provider, and otherwise takes ours out. */
static bool set_our_line(const char *root, const struct driver_file *file, const char *line)
{
	const char *text = file->others;

	if (line && file->has_stock)
		text = text_of(text[strlen(text) - 1] == '\n' ? "%s%s\n" : "%s\n%s", text, line);
	else if (!file->has_ours)
		return true;
	return host_write(root, file->path, text) || complain(root, "write", file->path);
}

/* Counts of files, as they were before any change. */
struct census {
	int stock, ours, stock_wins, unwritten;
};

/* If it @writes, that is by set_our_line(). What cannot be read as text is no file of drivers. */
static struct census visit_driver_files(const char *root, const char *nic, bool writes,
					const char *line)
{
	const int folder = host_open(root, DRIVER_FOLDER, O_RDONLY | O_DIRECTORY);
	DIR *entries = folder < 0 ? NULL : fdopendir(folder);
	struct census census = { 0 };

	if (!entries)
		return census;
	for (const struct dirent *entry; (entry = readdir(entries));) {
		struct driver_file file = { .path = text_of(DRIVER_FOLDER "/%s", entry->d_name) };
		char *text = host_read(root, file.path);

		if (!text)
			continue;
		parse_driver_file(&file, text, nic);
		census.stock += file.has_stock;
		census.ours += file.has_ours;
		census.stock_wins += file.has_stock && !file.ours_wins;
		census.unwritten += writes && !set_our_line(root, &file, line);
	}
	closedir(entries);
	return census;
}

static bool stat_file(const char *root, const char *path, struct stat *status)
{
	const int file = host_open(root, path, O_PATH);
	const bool found = file >= 0 && !fstat(file, status);

	if (file >= 0)
		close(file);
	return found;
}

enum host_state host_state(const char *root, const char *nic)
{
	const struct census census = visit_driver_files(root, nic, false, NULL);
	struct stat status;
	const bool linked = stat_file(root, text_of(LOADER_FOLDER "/" LOADER_FILE, nic), &status);

	if (linked && census.ours && !census.stock_wins)
		return HOST_ENABLED;
	return linked || census.ours ? HOST_PARTLY_ENABLED : HOST_DISABLED;
}

/* Every program on the host will load it, so no other user may be able to replace it. */
static bool is_fit_for_all(const char *root, char *path)
{
	struct stat status;

	for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
		if (!stat_file(root, path, &status))
			return complain(root, "find", path);
		if ((status.st_uid && status.st_uid != geteuid()) ||
		    status.st_mode & (S_IWGRP | S_IWOTH)) {
			warnx("other users can change %s%s; install dverbs where only root can",
			      root, path);
			return false;
		}
		if (!(status.st_mode & (S_ISDIR(status.st_mode) ? S_IXOTH : S_IROTH))) {
			warnx("other users cannot read %s%s; install dverbs where all can", root,
			      path);
			return false;
		}
	}
	return true;
}

static bool may_write(const char *root, const char *path)
{
	const int folder = host_open(root, path, O_PATH);
	const bool may = folder >= 0 && !faccessat(folder, ".", W_OK, 0);

	if (folder >= 0)
		close(folder);
	return may || complain(root, "change", path);
}

bool host_can_enable(const char *root, const char *nic, const char *folder)
{
	if (strpbrk(folder, " \t\n#=")) {
		warnx("the host's settings take no space, # or = in a path, as in '%s'", folder);
		return false;
	}
	if (!visit_driver_files(root, nic, false, NULL).stock) {
		warnx("no file in %s%s has the line 'driver %s' for the stock provider, which "
		      "takes over if ours declines; install it (ibverbs-providers)",
		      root, DRIVER_FOLDER, nic);
		return false;
	}
	return may_write(root, LOADER_FOLDER) &&
	       is_fit_for_all(root, text_of("%s/%s/lib%s.so.1", folder, nic, nic));
}

/* The caller reads and closes @output. */
static bool run_ldconfig(const char *root, const char *option, FILE **output)
{
	const char *command[] = { "/sbin/ldconfig", option, *root ? "-r" : NULL, root, NULL };
	const int status = run_and_capture(command, output);

	if (status)
		warnx("%s %s failed with status %d", command[0], option, status);
	return !status;
}

static bool rebuild_loader_cache(const char *root)
{
	FILE *output;
	const bool done = run_ldconfig(root, "-X", &output); /* the cache alone, and no links */

	fclose(output);
	return done;
}

static bool loader_prefers(const char *root, const char *nic, const char *folder)
{
	char *name = text_of("\tlib%s.so.1 ", nic), *ours = text_of("=> %s/%s/", folder, nic);
	char line[PATH_MAX + 128];
	bool found = false, prefers;
	FILE *cache;

	if (run_ldconfig(root, "-p", &cache))
		while (!found && fgets(line, sizeof(line), cache))
			found = strstr(line, name) && strstr(line, "64");
	prefers = found && strstr(line, ours);
	if (!prefers)
		warnx("the loader would still not take our lib%s.so.1 first; see %s/etc/ld.so.conf "
		      "and the files that it includes",
		      nic, root);
	fclose(cache);
	return prefers;
}

bool host_enable(const char *root, const char *nic, const char *folder)
{
	char *path = text_of(LOADER_FOLDER "/" LOADER_FILE, nic);
	char *text = text_of("# added by dverbs enable" FORMAT "\n%s/%s\n", folder, nic);
	char *line = text_of("driver %s" LINE_MARK FORMAT, folder, nic);
	const bool done = (host_write(root, path, text) || complain(root, "write", path)) &&
			  rebuild_loader_cache(root) && loader_prefers(root, nic, folder) &&
			  !visit_driver_files(root, nic, true, line).unwritten;

	if (!done)
		host_disable(root, nic);
	return done;
}

bool host_disable(const char *root, const char *nic)
{
	bool done = !visit_driver_files(root, nic, true, NULL).unwritten;

	if (host_remove(root, LOADER_FOLDER, text_of(LOADER_FILE, nic)))
		done &= rebuild_loader_cache(root);
	else if (errno != ENOENT)
		done = complain(root, "change", LOADER_FOLDER);
	return done;
}
