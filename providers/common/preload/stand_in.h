/* SPDX-License-Identifier: BSD-2-Clause */
/* For the source that exports.sh generates: one JUMP() for each export of the provider. */
#ifndef PROVIDERS_STAND_IN_H
#define PROVIDERS_STAND_IN_H

#include <stdint.h>

#include <providers/common/export.h>

/* The argument registers. Calls are passed on by jumps, so arguments on the stack stay in place. */
#ifdef __x86_64__
#define PARAMETERS void *a, void *b, void *c, void *d, void *e, void *f
#define ARGUMENTS a, b, c, d, e, f
#else
#define PARAMETERS void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h
#define ARGUMENTS a, b, c, d, e, f, g, h
#endif
typedef uintptr_t any_function(PARAMETERS);

/* The provider's function, which is also stored in @slot. Loads the provider for @caller. */
__attribute__((visibility("hidden"))) any_function *
find_export(any_function **slot, const char *name, const char *version, const void *caller);

#define JUMP(index, name, at, version)                                              \
	any_function jump_##index;                                                  \
	EXPORT_AS(jump_##index, name at version);                                   \
	static any_function *slot_##index;                                          \
	static __attribute__((cold, noinline)) uintptr_t first_##index(PARAMETERS)  \
	{                                                                           \
		return find_export(&slot_##index, name, version,                    \
				   __builtin_return_address(0))(ARGUMENTS);         \
	}                                                                           \
	static any_function *slot_##index = first_##index;                          \
	uintptr_t jump_##index(PARAMETERS)                                          \
	{                                                                           \
		return __atomic_load_n(&slot_##index, __ATOMIC_ACQUIRE)(ARGUMENTS); \
	}

#endif
