/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A fabric is a device process and its folder. It lives as long as it has a member: one for each
 * `dverbs run`. Only a named fabric can have more than one.
 */
#ifndef SIM_FABRIC_H
#define SIM_FABRIC_H

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

struct sim_fabric {
	/* What the user asked for. */
	const char *name; /* or NULL */
	const char *trace;
	json_t *setup; /* NULL to take a running fabric as it is; afterwards what it really has */
	bool any_seed;

	char *folder;
	int connection;
	pid_t pid;
	bool is_child;
};

enum sim_verdict {
	SIM_CLEAN,
	SIM_VIOLATED,
	SIM_BROKEN,
};

/* Starts the fabric unless it is running. Exits if it can do neither. */
void sim_fabric_join(struct sim_fabric *fabric);
/* Also cleans up after a device process that has died. */
enum sim_verdict sim_fabric_leave(struct sim_fabric *fabric);

#endif
