/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing the libraries that a command starts with. */
#include "run.h"

#include <err.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <common/util.h>

#include "commands.h"
#include "host/host.h"
#include "text.h"

/* All that a run has added to LD_PRELOAD and RDMAV_DRIVERS, for an inner run to take out. */
#define ADDED_VARIABLE "DVERBS_PRELOADED"

char *run_find_file(const char *name)
{
	/* From the executable's folder: once installed, and in the build tree. */
	static const char *const folders[] = { DVERBS_PRIVATE_DIR, "../lib" };
	char *self = real_path("/proc/self/exe");
	const char *home = self ? dirname(self) : NULL;

	for (size_t i = 0; home && i < ARRAY_SIZE(folders); i++) {
		char *marker = real_path(text_of("%s/%s/dverbs-sim", home, folders[i]));
		char *found = marker ? text_of("%s/%s", dirname(marker), name) : NULL;

		if (found)
			return access(found, R_OK) ? NULL : found;
	}
	return NULL;
}

bool run_list_has(const char *list, const char *item)
{
	return strstr(text_of(":%s:", list), text_of(":%s:", item));
}

static const char *append(const char *list, const char *item)
{
	return text_of("%s%s%s", list, *list && *item ? ":" : "", item);
}

/* Adds the path of our file @name to @list, less its last @cut characters, if it exists. */
static bool add_file(const char **list, const char *name, size_t cut)
{
	char *path = run_find_file(name);

	if (!path)
		return false;
	if (strpbrk(path, ": "))
		errx(EXIT_RUN_FAILED,
		     "cannot preload '%s': LD_PRELOAD takes no space or colon in a path", path);
	path[strlen(path) - cut] = '\0';
	*list = append(*list, path);
	return true;
}

/* Sets @variable to @ours, and then what the user had put into @theirs. */
static void set_list(const char *variable, const char *ours, const char *theirs,
		     const char *separators)
{
	char *rest = text_of("%s", theirs ?: "");

	for (const char *item; (item = strsep(&rest, separators));)
		if (!run_list_has(getenv(ADDED_VARIABLE) ?: "", item))
			ours = append(ours, item);
	setenv(variable, ours, true);
}

void run_put_first(const char *variable, const char *option, const char *separator)
{
	const char *options = getenv(variable);

	if (!options || !strstr(options, option))
		setenv(variable, options ? text_of("%s%s%s", option, separator, options) : option,
		       true);
}

struct additions {
	const char *preloads;
	const char *drivers;   /* as libibverbs takes them: without the end of the file name */
	const char *providers; /* which those two lead to */
};

static void add_providers(struct additions *ours)
{
	for (const char *const *nic = host_nics; *nic; nic++) {
		const char *stand_in = text_of("preload/lib%s.so.1", *nic);
		const char *provider = stand_in + strlen("preload/");

		if (!add_file(&ours->preloads, stand_in, 0) ||
		    !add_file(&ours->providers, provider, 0))
			errx(EXIT_RUN_FAILED, "%s is missing from this installation", stand_in);
		add_file(&ours->drivers, provider, strlen(".so.1"));
	}
	/* A sanitizer's runtime has to come before the instrumented libraries that need it. */
	add_file(&ours->preloads, "libdverbs-foreign-leaks.so", 0);
	ours->preloads = append(ours->preloads, DVERBS_SANITIZER_RUNTIME);
}

/* Without --provider, the user's variable holds. An outer run's choice of stock does not. */
static const char *inherited_provider(void)
{
	const char *typed = getenv("DVERBS_PROVIDER") ?: "";

	if (is_word(typed, "stock"))
		return getenv(ADDED_VARIABLE) ? "auto" : "stock";
	return is_word(typed, "") ? "auto" : parse_provider(typed);
}

const char *parse_provider(const char *typed)
{
	static const char *const choices[] = { "auto", "dverbs", "stock" };

	for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
		if (is_word(typed, choices[i]))
			return choices[i];
	errx(EXIT_USAGE,
	     "there is no provider '%s'; --provider and DVERBS_PROVIDER take dverbs, stock or auto",
	     typed);
}

void run_preload(const char *provider, bool shim)
{
	struct additions ours = { "", "", "" };

	provider = provider ?: inherited_provider();
	if (strcmp(provider, "stock") != 0)
		add_providers(&ours);
	if (shim && !add_file(&ours.preloads, "libdverbs-shim.so", 0))
		errx(EXIT_RUN_FAILED, "libdverbs-shim.so is missing from this installation");
	set_list("LD_PRELOAD", ours.preloads, getenv("LD_PRELOAD"), ": ");
	/* For a libibverbs that is loaded later. It reads the second if the first is unset. */
	set_list("RDMAV_DRIVERS", ours.drivers, getenv("RDMAV_DRIVERS") ?: getenv("IBV_DRIVERS"),
		 ":;");
	/* libibverbs would take an empty list for one driver without a name. */
	if (is_word(getenv("RDMAV_DRIVERS") ?: "", ""))
		unsetenv("RDMAV_DRIVERS");
	setenv(ADDED_VARIABLE, append(append(ours.providers, ours.preloads), ours.drivers), true);
	setenv("DVERBS_PROVIDER", provider, true);
	run_put_first("ASAN_OPTIONS", "verify_asan_link_order=0", ":");
}
