/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing the libraries that a command starts with. */
#include "run.h"

#include <err.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "text.h"

/* What an outer run put into LD_PRELOAD, for an inner one to take out. */
#define ADDED_VARIABLE "DVERBS_PRELOADED"

char *run_find_file(const char *name)
{
	/* From the executable's folder: once installed, and in the build tree. */
	static const char *const folders[] = { DVERBS_PRIVATE_DIR, "../lib" };
	char *self = realpath("/proc/self/exe", NULL);
	const char *home = self ? dirname(self) : NULL;
	char *found = NULL;

	for (size_t i = 0; home && !found && i < sizeof(folders) / sizeof(folders[0]); i++) {
		char *marker = text_of("%s/%s/dverbs-sim", home, folders[i]);
		char *real = realpath(marker, NULL);

		if (real)
			found = text_of("%s/%s", dirname(real), name);
		free(real);
		free(marker);
	}
	free(self);
	if (found && access(found, R_OK)) {
		free(found);
		return NULL;
	}
	return found;
}

/* Takes over @list. */
static char *append(char *list, const char *item)
{
	char *longer = text_of("%s%s%s", list, *list && *item ? ":" : "", item);

	free(list);
	return longer;
}

static bool add_library(char **list, const char *name)
{
	char *path = run_find_file(name);

	if (!path)
		return false;
	if (strpbrk(path, ": "))
		errx(EXIT_RUN_FAILED,
		     "cannot preload '%s': LD_PRELOAD takes no space or colon in a path", path);
	*list = append(*list, path);
	free(path);
	return true;
}

/* LD_PRELOAD as it was before any run added to it. */
static char *users_preloads(void)
{
	const char *preloads = getenv("LD_PRELOAD");
	const char *added = getenv(ADDED_VARIABLE);
	char *copy = text_of("%s", preloads ? preloads : "");
	char *ours = text_of(":%s:", added ? added : "");
	char *kept = text_of("%s", "");
	char *rest = copy;

	for (const char *item; (item = strsep(&rest, ": "));) {
		char *enclosed = text_of(":%s:", item);

		if (!strstr(ours, enclosed))
			kept = append(kept, item);
		free(enclosed);
	}
	free(ours);
	free(copy);
	return kept;
}

void run_put_first(const char *variable, const char *option, const char *separator)
{
	const char *options = getenv(variable);
	char *all = text_of("%s%s%s", option, options ? separator : "", options ? options : "");

	if (!options || !strstr(options, option))
		setenv(variable, all, true);
	free(all);
}

void run_preload(bool our_providers, bool shim)
{
	char *list = text_of("%s", "");
	char *theirs = users_preloads();

	/* A sanitizer's runtime has to come before the instrumented libraries that need it. */
	if (our_providers) {
		add_library(&list, "libdverbs-foreign-leaks.so");
		list = append(list, DVERBS_SANITIZER_RUNTIME);
	}
	if (shim && !add_library(&list, "libdverbs-shim.so"))
		errx(EXIT_RUN_FAILED, "libdverbs-shim.so is missing from this installation");
	if (our_providers) {
		int found = add_library(&list, "libefa.so.1") + add_library(&list, "libmlx5.so.1");

		if (!found)
			errx(EXIT_RUN_FAILED,
			     "libefa.so.1 and libmlx5.so.1 are missing from this installation");
	}
	setenv(ADDED_VARIABLE, list, true);
	setenv("DVERBS_PROVIDER", our_providers ? "dverbs" : "stock", true);
	list = append(list, theirs);
	setenv("LD_PRELOAD", list, true);
	run_put_first("ASAN_OPTIONS", "verify_asan_link_order=0", ":");
	free(theirs);
	free(list);
}
