/* SPDX-License-Identifier: BSD-2-Clause */
#include "scarcity.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include <check.h>

static int countdown;
static const char *failed_function;
static long mapped_pages, block_count;
/* A library also frees what libc allocated for it, so we must know our blocks by address. */
static void *blocks[4096];

void scarcity_arm(int nth)
{
	countdown = nth;
	failed_function = NULL;
}

const char *scarcity_disarm(void)
{
	countdown = 0;
	return failed_function;
}

static bool fails(const char *function)
{
	if (!countdown || --countdown)
		return false;
	failed_function = function;
	errno = ENOMEM;
	return true;
}

static void *keep(void *block)
{
	if (block_count == sizeof(blocks) / sizeof(blocks[0]))
		abort();
	if (block)
		blocks[block_count++] = block;
	return block;
}

static void forget(const void *block)
{
	for (long i = 0; i < block_count; i++)
		if (blocks[i] == block)
			blocks[i] = blocks[--block_count];
}

static void *scarce_malloc(size_t size)
{
	return fails("malloc") ? NULL : keep(malloc(size));
}

static void *scarce_calloc(size_t count, size_t size)
{
	return fails("calloc") ? NULL : keep(calloc(count, size));
}

static void *scarce_aligned_alloc(size_t alignment, size_t size)
{
	return fails("aligned_alloc") ? NULL : keep(aligned_alloc(alignment, size));
}

static int scarce_posix_memalign(void **block, size_t alignment, size_t size)
{
	int err = fails("posix_memalign") ? ENOMEM : posix_memalign(block, alignment, size);

	if (!err)
		keep(*block);
	return err;
}

static void *scarce_realloc(void *block, size_t size)
{
	if (fails("realloc"))
		return NULL;
	forget(block);
	return keep(realloc(block, size));
}

static void scarce_free(void *block)
{
	forget(block);
	free(block);
}

static void *scarce_mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
	void *pages = fails("mmap") ? MAP_FAILED : mmap(at, size, protection, flags, fd, offset);

	if (pages != MAP_FAILED)
		mapped_pages += howmany(size, getpagesize());
	return pages;
}

static int scarce_munmap(void *pages, size_t size)
{
	int err = munmap(pages, size);

	if (!err)
		mapped_pages -= howmany(size, getpagesize());
	return err;
}

static int scarce_ioctl(int fd, unsigned long request, void *argument)
{
	return fails("ioctl") ? -1 : ioctl(fd, request, argument);
}

static ssize_t scarce_write(int fd, const void *bytes, size_t length)
{
	return fails("write") ? -1 : write(fd, bytes, length);
}

static void *replacement_for(const char *name)
{
	static const struct {
		const char *name;
		void *function;
	} replacements[] = {
		{ "malloc", scarce_malloc },
		{ "calloc", scarce_calloc },
		{ "aligned_alloc", scarce_aligned_alloc },
		{ "posix_memalign", scarce_posix_memalign },
		{ "realloc", scarce_realloc },
		{ "free", scarce_free },
		{ "mmap", scarce_mmap },
		{ "mmap64", scarce_mmap },
		{ "munmap", scarce_munmap },
		{ "ioctl", scarce_ioctl },
		{ "write", scarce_write },
	};

	for (size_t i = 0; i < sizeof(replacements) / sizeof(replacements[0]); i++)
		if (!strcmp(name, replacements[i].name))
			return replacements[i].function;
	return NULL;
}

/* glibc has already relocated the entries that are addresses. */
static uintptr_t dynamic_entry(const struct link_map *library, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

static void redirect(const struct link_map *library, ElfW(Sxword) table_tag, ElfW(Sxword) size_tag)
{
	const ElfW(Rela) *table = (const void *)dynamic_entry(library, table_tag);
	const ElfW(Sym) *symbols = (const void *)dynamic_entry(library, DT_SYMTAB);
	const char *names = (const char *)dynamic_entry(library, DT_STRTAB);

	for (size_t i = 0;
	     table && symbols && i < dynamic_entry(library, size_tag) / sizeof(*table); i++) {
		void *function =
			replacement_for(names + symbols[ELF64_R_SYM(table[i].r_info)].st_name);
		uintptr_t slot = library->l_addr + table[i].r_offset;

		if (!function)
			continue;
		ck_assert(!mprotect((void *)(slot - slot % getpagesize()), getpagesize(),
				    PROT_READ | PROT_WRITE));
		*(void **)slot = function;
	}
}

void scarcity_watch(const void *address)
{
	struct link_map *library;
	Dl_info place;

	ck_assert(dladdr1(address, &place, (void **)&library, RTLD_DL_LINKMAP));
	redirect(library, DT_JMPREL, DT_PLTRELSZ);
	redirect(library, DT_RELA, DT_RELASZ);
}

struct holdings scarcity_holdings(void)
{
	struct holdings holdings = { block_count, mapped_pages, 0 };
	DIR *files = opendir("/proc/self/fd");

	ck_assert_ptr_nonnull(files);
	while (readdir(files))
		holdings.files++;
	closedir(files);
	return holdings;
}
