/* SPDX-License-Identifier: BSD-2-Clause */
#include "host.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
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

static bool complain(const struct host *host, const char *action, const char *path)
{
	const bool forbidden = errno == EACCES && geteuid();

	warnx("cannot %s %s%s: %s%s", action, host->root, path, strerror(errno),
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

/* Takes over @text. Our line ends in a newline only if the file did, so it goes without trace. */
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
		free(line);
	}
	file->others = text;
	free(mark);
}

typedef bool driver_visitor(const struct host *host, const struct driver_file *file, void *data);

/* Whether every visit succeeded. What cannot be read as text is no file of drivers. */
static bool visit_driver_files(const struct host *host, const char *nic, driver_visitor *visit,
			       void *data)
{
	const int folder = host_open(host, DRIVER_FOLDER, O_RDONLY | O_DIRECTORY);
	DIR *entries = folder < 0 ? NULL : fdopendir(folder);
	bool all = true;

	if (!entries)
		return true;
	for (const struct dirent *entry; (entry = readdir(entries));) {
		struct driver_file file = { .path = text_of(DRIVER_FOLDER "/%s", entry->d_name) };
		char *text = host_read(host, file.path);

		if (text) {
			parse_driver_file(&file, text, nic);
			all &= visit(host, &file, data);
		}
		free(text);
		free(file.path);
	}
	closedir(entries);
	return all;
}

struct census {
	int stock, ours, stock_wins;
};

static bool count_file(const struct host *host, const struct driver_file *file, void *data)
{
	struct census *census = data;

	census->stock += file->has_stock;
	census->ours += file->has_ours;
	census->stock_wins += file->has_stock && !file->ours_wins;
	return true;
}

static struct census take_census(const struct host *host, const char *nic)
{
	struct census census = { 0 };

	visit_driver_files(host, nic, count_file, &census);
	return census;
}

static bool remove_our_line(const struct host *host, const struct driver_file *file, void *unused)
{
	return !file->has_ours || host_write(host, file->path, file->others) ||
	       complain(host, "write", file->path);
}

static bool add_our_line(const struct host *host, const struct driver_file *file, void *line)
{
	char *text;
	bool done;

	if (!file->has_stock)
		return remove_our_line(host, file, NULL);
	if (file->others[strlen(file->others) - 1] == '\n')
		text = text_of("%s%s\n", file->others, (char *)line);
	else
		text = text_of("%s\n%s", file->others, (char *)line);
	done = host_write(host, file->path, text) || complain(host, "write", file->path);
	free(text);
	return done;
}

static bool stat_file(const struct host *host, const char *path, struct stat *status)
{
	const int file = host_open(host, path, O_PATH);
	const bool found = file >= 0 && !fstat(file, status);

	if (file >= 0)
		close(file);
	return found;
}

enum host_state host_state(const struct host *host, const char *nic)
{
	const struct census census = take_census(host, nic);
	char *path = text_of(LOADER_FOLDER "/" LOADER_FILE, nic);
	struct stat status;
	const bool linked = stat_file(host, path, &status);

	free(path);
	if (linked && census.ours && !census.stock_wins)
		return HOST_ENABLED;
	return linked || census.ours ? HOST_PARTLY_ENABLED : HOST_DISABLED;
}

/* Every program on the host will load it, so no other user may be able to replace it. */
static bool is_fit_for_all(const struct host *host, char *path)
{
	struct stat status;

	for (char *slash; (slash = strrchr(path, '/')); *slash = '\0') {
		if (!stat_file(host, path, &status))
			return complain(host, "find", path);
		if ((status.st_uid && status.st_uid != geteuid()) ||
		    status.st_mode & (S_IWGRP | S_IWOTH)) {
			warnx("other users can change %s%s; install dverbs where only root can",
			      host->root, path);
			return false;
		}
		if (!(status.st_mode & (S_ISDIR(status.st_mode) ? S_IXOTH : S_IROTH))) {
			warnx("other users cannot read %s%s; install dverbs where all can",
			      host->root, path);
			return false;
		}
	}
	return true;
}

static bool may_write(const struct host *host, const char *path)
{
	const int folder = host_open(host, path, O_PATH);
	const bool may = folder >= 0 && !faccessat(folder, ".", W_OK, 0);

	if (folder >= 0)
		close(folder);
	return may || complain(host, "change", path);
}

bool host_can_enable(const struct host *host, const char *nic, const char *folder)
{
	char *provider;
	bool fit;

	if (strpbrk(folder, " \t\n#=")) {
		warnx("the host's settings take no space, # or = in a path, as in '%s'", folder);
		return false;
	}
	if (!take_census(host, nic).stock) {
		warnx("no file in %s%s has the line 'driver %s' for the stock provider, which "
		      "takes over if ours declines; install it (ibverbs-providers)",
		      host->root, DRIVER_FOLDER, nic);
		return false;
	}
	provider = text_of("%s/%s/lib%s.so.1", folder, nic, nic);
	fit = may_write(host, LOADER_FOLDER) && is_fit_for_all(host, provider);
	free(provider);
	return fit;
}

/* The caller reads and closes @output. */
static bool run_ldconfig(const struct host *host, const char *option, FILE **output)
{
	const char *command[] = { "/sbin/ldconfig", option, *host->root ? "-r" : NULL, host->root,
				  NULL };
	const int status = run_and_capture(command, output);

	if (status)
		warnx("%s %s failed with status %d", command[0], option, status);
	return !status;
}

static bool rebuild_loader_cache(const struct host *host)
{
	FILE *output;
	const bool done = run_ldconfig(host, "-X", &output); /* the cache alone, and no links */

	fclose(output);
	return done;
}

static bool loader_prefers(const struct host *host, const char *nic, const char *folder)
{
	char *name = text_of("\tlib%s.so.1 ", nic), *ours = text_of("=> %s/%s/", folder, nic);
	char line[PATH_MAX + 128];
	bool found = false, prefers;
	FILE *cache;

	if (run_ldconfig(host, "-p", &cache))
		while (!found && fgets(line, sizeof(line), cache))
			found = strstr(line, name) && strstr(line, "64");
	prefers = found && strstr(line, ours);
	if (!prefers)
		warnx("the loader would still not take our lib%s.so.1 first; see %s/etc/ld.so.conf "
		      "and the files that it includes",
		      nic, host->root);
	fclose(cache);
	free(ours);
	free(name);
	return prefers;
}

bool host_enable(const struct host *host, const char *nic, const char *folder)
{
	char *path = text_of(LOADER_FOLDER "/" LOADER_FILE, nic);
	char *text = text_of("# added by dverbs enable" FORMAT "\n%s/%s\n", folder, nic);
	char *line = text_of("driver %s" LINE_MARK FORMAT, folder, nic);
	const bool done = (host_write(host, path, text) || complain(host, "write", path)) &&
			  rebuild_loader_cache(host) && loader_prefers(host, nic, folder) &&
			  visit_driver_files(host, nic, add_our_line, line);

	if (!done)
		host_disable(host, nic);
	free(line);
	free(text);
	free(path);
	return done;
}

bool host_disable(const struct host *host, const char *nic)
{
	char *name = text_of(LOADER_FILE, nic);
	bool done = visit_driver_files(host, nic, remove_our_line, NULL);

	if (host_remove(host, LOADER_FOLDER, name))
		done &= rebuild_loader_cache(host);
	else if (errno != ENOENT)
		done = complain(host, "change", LOADER_FOLDER);
	free(name);
	return done;
}
