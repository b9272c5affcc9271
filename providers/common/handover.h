/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Whether a process gets us or the stock provider. libibverbs binds a device to one provider for
 * good, and stock's calls cannot work on our objects. So we take all devices of our kind, or none.
 */
#ifndef PROVIDERS_HANDOVER_H
#define PROVIDERS_HANDOVER_H

#include <common/error.h>
#include <providers/common/libibverbs.h>

/* Exported at DVERBS_1.0. Why this process's devices are left to stock, or NULL if they are not. */
__attribute__((visibility("default"))) const char *dverbs_provider_declined(void);

/* Reads DVERBS_PROVIDER. False if it asks for stock. */
bool read_provider_choice(void);

/* Leaves the devices to stock, for the reason that dverbs_provider_declined() then gives. */
COLD_PRINTF(1) void hand_over(const char *format, ...);
/* The same because the program makes @call, unless it is too late or DVERBS_PROVIDER forbids. */
void try_to_hand_over(const char *call);

/* Whether the program or a loaded library needs a library of our soname. */
bool provider_is_linked(void);

void note_own_device(void);
bool has_own_devices(void);

/*
 * Refuses a @call that needs a @feature which only stock has. The first refusal is also printed,
 * since the program cannot know that another provider would do it. Returns EOPNOTSUPP.
 */
__attribute__((cold)) int refuse_for_stock(const char *call, const char *feature);

#endif
