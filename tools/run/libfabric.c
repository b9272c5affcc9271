/* SPDX-License-Identifier: BSD-2-Clause */
/* dverbs run --libfabric: the environment in which MPI and other programs choose our provider. */
#include "run.h"

#include <err.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "text.h"

#define PROVIDER_FILE "libfabric/libdvlink-fi.so"

static const char *find_provider_folder(void)
{
	/* In the build tree, and once installed. */
	char *file = run_find_file(PROVIDER_FILE) ?: run_find_file("../" PROVIDER_FILE);
	char *folder = file ? real_path(dirname(file)) : NULL;

	if (!folder)
		errx(EXIT_RUN_FAILED,
		     PROVIDER_FILE " is missing: install dverbs-libfabric, or build "
				   "dverbs with libfabric's headers installed");
	if (strchr(folder, ':'))
		errx(EXIT_RUN_FAILED, "cannot use '%s': FI_PROVIDER_PATH takes no colon in a path",
		     folder);
	return folder;
}

/* Adds @folder unless it is there already. */
static const char *add_folder(const char *path, const char *folder)
{
	return *folder && !run_list_has(path, folder) ? text_of("%s:%s", path, folder) : path;
}

/* Adds each folder of @list. With @suffix, it adds those below them that exist. */
static const char *add_folders(const char *path, const char *list, const char *suffix)
{
	char *rest = text_of("%s", list ?: "");

	for (const char *item; (item = strsep(&rest, ":"));) {
		if (suffix && *item)
			item = real_path(text_of("%s/%s", item, suffix));
		path = add_folder(path, item ?: "");
	}
	return path;
}

/* The folder in which execvp() will find @program, or NULL. */
static const char *folder_of(const char *program)
{
	char *rest = text_of("%s", strchr(program, '/') ? "" : getenv("PATH") ?: "");

	for (const char *item; (item = strsep(&rest, ":"));) {
		char *file = text_of("%s%s%s", item, *item ? "/" : "", program);

		if (!access(file, X_OK))
			return dirname(file);
	}
	return NULL;
}

/*
 * FI_PROVIDER_PATH replaces libfabric's own folder, so that is named again: the one of a libfabric
 * beside the program or on the library path, and the system's.
 */
static void set_provider_path(const char *program)
{
	const char *users = getenv("FI_PROVIDER_PATH") ?: "";
	const bool in_order = *users == '@';
	const char *path = find_provider_folder();
	const char *home = folder_of(program);

	if (users[in_order]) {
		path = add_folders(path, users + in_order, NULL);
	} else {
		path = add_folders(path, getenv("LD_LIBRARY_PATH"), "libfabric");
		path = add_folders(path, home, "../lib/libfabric");
		path = add_folders(path, home, "../lib64/libfabric");
		path = add_folder(path, DVERBS_LIBFABRIC_PROVIDERS);
	}
	setenv("FI_PROVIDER_PATH", text_of("%s%s", in_order ? "@" : "", path), true);
}

void run_choose_libfabric(const char *program)
{
	set_provider_path(program);
	setenv("FI_PROVIDER", "dvlink", true);
	/* Both MPIs would take UCX on a ConnectX, and Open MPI's site files may name a provider. */
	setenv("MPIR_CVAR_CH4_NETMOD", "ofi", true);
	setenv("OMPI_MCA_pml", "cm", true);
	setenv("OMPI_MCA_mtl", "ofi", true);
	setenv("OMPI_MCA_opal_common_ofi_provider_include", "dvlink", true);
	setenv("OMPI_MCA_osc", "^ucx", false);
	/* MPICH gives ranks on other hosts the whole environment, and Open MPI what this lists. */
	setenv("PMIX_MCA_pmdl_ompi_include_envars", "OMPI_*,FI_*", false);
}
