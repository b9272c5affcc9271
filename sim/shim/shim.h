/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The library that `dverbs run --sim` preloads. It stands where the kernel would, and passes
 * whatever concerns a device node on to the device process.
 */
#ifndef SIM_SHIM_SHIM_H
#define SIM_SHIM_SHIM_H

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <protocol.h>

#define SHIM_EXPORT __attribute__((visibility("default")))

/* The definition that this one hides. */
#define SHIM_NEXT(name)                                                                     \
	({                                                                                  \
		static void *next;                                                          \
		if (!__atomic_load_n(&next, __ATOMIC_RELAXED))                              \
			__atomic_store_n(&next, dlsym(RTLD_NEXT, #name), __ATOMIC_RELAXED); \
		(__typeof__(&(name)))next;                                                  \
	})

/* connection.c */

/* The simulator's folder, or NULL if there is no simulator. */
const char *shim_folder(void);
/*
 * Returns the reply's errno, which is EIO if the simulator is gone. An fd that came with the reply
 * goes to @fd, else -1; with @fd NULL none may come. Safe in a signal handler.
 */
int shim_exchange(const struct sim_request *request, struct sim_reply *reply, int *fd);
/* Gives a copy whose number is out of the program's way, or -1. */
int shim_duplicate(int fd);

/* redirect.c */

struct shim_path {
	char text[PATH_MAX];
};

/* Returns @path, or its place in the simulator's folder, which it writes to @room. */
const char *shim_redirect(struct shim_path *room, const char *path);
/* The reverse, in place. Returns @path, which may be NULL. */
char *shim_hide_folder(char *path);

/* node.c */

/* Opens device node @index. Returns an fd, or -1 with errno set. */
int shim_open_node(unsigned int index, int flags);
/* Makes the status of an open node read like a character device's. */
void shim_disguise(struct stat *status, unsigned int index);

/* witness.c */

/* If DVERBS_SIM_PROVIDER_LOG names a file, appends the path of the provider that is calling. */
void shim_note_provider(void);

/* trap.c */

/* Maps @length bytes whose every store goes to the device process. */
void *shim_map_trap(void *address, size_t length, int flags, uint64_t context, uint64_t key);

/* store_x86_64.c, store_aarch64.c */

/*
 * Carries out the store that faulted, but into @bytes, and steps past it. Returns its length, or 0
 * for an instruction that is not a plain store.
 */
size_t shim_take_store(ucontext_t *context, uint8_t bytes[SIM_MAX_STORE]);

#endif
