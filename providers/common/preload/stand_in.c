/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What `dverbs run` preloads in place of a provider. Preloading the provider itself would bring the
 * system's libibverbs into every process, ahead of the one that the program ships with. A stand-in
 * has the provider's soname and exports but needs only libc, and loads the provider on demand.
 *
 * An LD_AUDIT library could redirect the names too, but it harms programs; see docs/loading.md.
 */
#include "stand_in.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STEM "lib" NIC_NAME
#define LIBIBVERBS "libibverbs.so.1"

typedef void *dlopen_function(const char *name, int flags);

static dlopen_function *next_dlopen(void)
{
	static dlopen_function *next;

	if (!__atomic_load_n(&next, __ATOMIC_RELAXED))
		__atomic_store_n(&next, dlsym(RTLD_NEXT, "dlopen"), __ATOMIC_RELAXED);
	return __atomic_load_n(&next, __ATOMIC_RELAXED);
}

/* The object that holds @address, or NULL. To glibc a link map is also a handle. */
static struct link_map *object_at(const void *address)
{
	struct link_map *object = NULL;
	Dl_info unused;

	dladdr1(address, &unused, (void **)&object, RTLD_DL_LINKMAP);
	return object;
}

static struct link_map *this_object(void)
{
	return object_at(next_dlopen);
}

static const char *file_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/* The stand-in lies in the folder preload/ beside its provider. */
static void provider_path(char path[PATH_MAX])
{
	const char *self = this_object()->l_name;
	const size_t folder = strlen(self) - strlen("preload/" STEM ".so.1");

	snprintf(path, PATH_MAX, "%.*s" STEM ".so.1", (int)folder, self);
}

/* Asking the loader by name would make it search the disk, in every process of the job. */
static int is_libibverbs(struct dl_phdr_info *object, size_t size, void *path)
{
	*(const char **)path = object->dlpi_name;
	return starts_with(file_name(object->dlpi_name), "libibverbs.so");
}

/* Its path, or NULL. */
static const char *loaded_libibverbs(void)
{
	const char *path;

	return dl_iterate_phdr(is_libibverbs, &path) ? path : NULL;
}

/* Each rdma-core installs its providers beside its libibverbs. */
static bool find_stock(char path[PATH_MAX])
{
	const char *verbs = loaded_libibverbs() ?: "";

	snprintf(path, PATH_MAX, "%.*s" STEM ".so.1", (int)(file_name(verbs) - verbs), verbs);
	return !access(path, R_OK);
}

static bool find_libibverbs_in(const char *folder, size_t len, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%.*s/" LIBIBVERBS, (int)len, folder);
	return !access(path, R_OK);
}

/* The first libibverbs on the search path of @object: RPATH, LD_LIBRARY_PATH, RUNPATH, system. */
static bool search_libibverbs(struct link_map *object, char path[PATH_MAX])
{
	Dl_serinfo size, *folders;
	bool found = false;

	if (!object || dlinfo(object, RTLD_DI_SERINFOSIZE, &size))
		return false;
	folders = malloc(size.dls_size);
	if (!folders)
		return false;
	*folders = size;
	if (!dlinfo(object, RTLD_DI_SERINFO, folders))
		for (const Dl_serpath *at = folders->dls_serpath;
		     !found && at < folders->dls_serpath + folders->dls_cnt; at++)
			found = find_libibverbs_in(at->dls_name, strlen(at->dls_name), path);
	free(folders);
	return found;
}

/*
 * A program that asks for the provider first would get libibverbs with it: the one beside the file
 * that it names, or else the one on its own search path. If that is on ours too, the loader is left
 * to choose, since only it can consult its cache.
 */
static void load_libibverbs(const char *name, const void *caller)
{
	const size_t folder = file_name(name) - name;
	char theirs[PATH_MAX], ours[PATH_MAX];

	if ((folder && find_libibverbs_in(name, folder, theirs)) ||
	    (search_libibverbs(object_at(caller), theirs) &&
	     !(search_libibverbs(this_object(), ours) && !strcmp(ours, theirs))))
		next_dlopen()(theirs, RTLD_NOW);
}

/* NULL if it does not load. @caller has asked for it by @name. */
static void *load_provider(const char *name, const void *caller)
{
	static void *provider;
	void *handle = __atomic_load_n(&provider, __ATOMIC_ACQUIRE);
	const int saved_errno = errno;
	char path[PATH_MAX];

	if (handle)
		return handle;
	if (!loaded_libibverbs())
		load_libibverbs(name, caller);
	provider_path(path);
	handle = next_dlopen()(path, RTLD_NOW);
	__atomic_store_n(&provider, handle, __ATOMIC_RELEASE);
	errno = saved_errno;
	return handle;
}

/* With libibverbs there from the start, the provider registers before any stock one can. */
static __attribute__((constructor)) void load_early(void)
{
	if (loaded_libibverbs() && !load_provider("", NULL))
		fprintf(stderr, "dverbs: leaving " NIC_NAME " devices to the stock provider: %s\n",
			dlerror());
}

any_function *find_export(any_function **slot, const char *name, const char *version,
			  const void *caller)
{
	void *provider = load_provider("", caller);
	any_function *function = provider ? dlvsym(provider, name, version) : NULL;

	/* No result would be right for every export, so end as the loader does in this case. */
	if (!function) {
		fprintf(stderr, "dverbs: cannot call %s: %s\n", name, dlerror());
		_exit(127);
	}
	__atomic_store_n(slot, function, __ATOMIC_RELEASE);
	return function;
}

/* libNIC.so, libNIC.so.1 with any release after it, or a plugin's name: libNIC-rdmavN.so. */
static bool names_provider(const char *file)
{
	return !strcmp(file, STEM ".so") || !strcmp(file, STEM ".so.1") ||
	       starts_with(file, STEM ".so.1.") || starts_with(file, STEM "-rdmav");
}

/* Also by a copy that a bundle has renamed, with which our provider cannot register. */
static bool is_called_by_libibverbs(const void *caller)
{
	const struct link_map *object = object_at(caller);

	return object && starts_with(file_name(object->l_name), "libibverbs");
}

enum destination {
	AS_NAMED,
	OURS,
	STOCK,
};

static enum destination destination_of(const char *name, int flags, const void *caller)
{
	const bool has_folder = file_name(name) != name;
	const char *(*declined)(void);
	char path[PATH_MAX];
	void *provider;

	/* This only asks whether a library is loaded, so a path must mean that very file. */
	if (flags & RTLD_NOLOAD)
		return has_folder ? AS_NAMED : OURS;
	provider_path(path);
	if (!strncmp(name, path, strlen(path) - strlen(".so.1")))
		return load_provider("", caller) ? OURS : AS_NAMED;
	/* A file that is not there fails as it would without us. The loader expands $ORIGIN. */
	if (has_folder && !strchr(name, '$') && access(name, F_OK))
		return AS_NAMED;
	provider = load_provider(name, caller);
	/* libibverbs opens the stock provider after ours, for the devices that ours leaves. */
	if (!provider || is_called_by_libibverbs(caller))
		return AS_NAMED;
	declined = dlsym(provider, "dverbs_provider_declined");
	if (!declined())
		return OURS;
	/* Left to itself, the loader would give this stand-in, or another rdma-core's provider. */
	if (has_folder)
		return AS_NAMED;
	return find_stock(path) ? STOCK : OURS;
}

static __attribute__((noinline)) void *open_provider(enum destination whose, int flags)
{
	char path[PATH_MAX];

	if (whose == STOCK)
		find_stock(path);
	else
		provider_path(path);
	return next_dlopen()(path, flags);
}

static __attribute__((noinline)) enum destination choose(const char *name, int flags,
							 const void *caller)
{
	if (!name || !names_provider(file_name(name)))
		return AS_NAMED;
	return destination_of(name, flags, caller);
}

/*
 * The loader searches along the path of whoever calls dlopen(), which it tells from the return
 * address. So the last call must be a tail call; tests/providers/common/loading.sh checks that.
 */
void *dlopen(const char *name, int flags)
{
	const enum destination destination = choose(name, flags, __builtin_return_address(0));

	if (destination != AS_NAMED)
		return open_provider(destination, flags);
	return next_dlopen()(name, flags);
}
