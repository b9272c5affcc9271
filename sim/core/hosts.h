/* SPDX-License-Identifier: BSD-2-Clause */
/* Profiles that stand for all the NICs of a host. */
#ifndef SIM_CORE_HOSTS_H
#define SIM_CORE_HOSTS_H

/* Equal NICs on consecutive PCI buses. */
struct sim_nic_group {
	const char *spec; /* as --sim takes it; NULL ends a list */
	unsigned int count;
	unsigned int first_bus;
	/* The name is the prefix, the bus in decimal and the suffix. NULL: as in mlx5_0. */
	const char *prefix;
	const char *suffix;
};

struct sim_host {
	const char *name; /* NULL ends the table */
	const char *help;
	const struct sim_nic_group *groups;
};

extern const struct sim_host sim_hosts[];

#endif
