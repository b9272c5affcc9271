/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * In a build with AddressSanitizer, its runtime enters every command together with our providers.
 * This library goes with it, so that programs built without it do not fail for their own leaks.
 */
#include <link.h>
#include <stdbool.h>
#include <string.h>

int __lsan_is_turned_off(void);

int __lsan_is_turned_off(void)
{
	const ElfW(Dyn) *program = _r_debug.r_map->l_ld;
	const char *names = NULL;

	for (const ElfW(Dyn) *entry = program; entry->d_tag; entry++)
		if (entry->d_tag == DT_STRTAB)
			names = (const char *)entry->d_un.d_ptr;
	for (const ElfW(Dyn) *entry = program; names && entry->d_tag; entry++)
		if (entry->d_tag == DT_NEEDED && strstr(names + entry->d_un.d_val, "libasan"))
			return false;
	return true;
}
