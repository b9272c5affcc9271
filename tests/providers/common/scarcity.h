/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Makes a library's allocations, mappings and kernel commands fail on demand, and keeps count of
 * what it holds. It redirects that library's imports alone, so it works beside any sanitizer.
 */
#ifndef TESTS_SCARCITY_H
#define TESTS_SCARCITY_H

#include <stdbool.h>
#include <stddef.h>

struct holdings {
	long blocks, mapped_pages, files;
};

/* Starts to watch the library that holds this address. */
void scarcity_watch(const void *address);

/* Fails the nth request from now, counting from 1, with ENOMEM. */
void scarcity_arm(int nth);
/* The name of the function that was failed, or NULL if there were fewer requests. */
const char *scarcity_disarm(void);

struct holdings scarcity_holdings(void);

#endif
