/* SPDX-License-Identifier: BSD-2-Clause */
/* Profiles that stand for all the NICs of a host. */
#ifndef SIM_CORE_HOSTS_H
#define SIM_CORE_HOSTS_H

enum {
	SIM_SWITCH_BUSES = 3, /* that a PCI switch takes ahead of those of its devices */
};

enum sim_nic_place {
	SIM_ON_ROOT_BUS,
	SIM_BESIDE_GPU,	  /* the group and a GPU share a switch */
	SIM_PART_OF_LAST, /* a virtual function of the device before it */
};

/* Equal NICs on consecutive PCI buses. */
struct sim_nic_group {
	const char *spec; /* as --sim takes it; NULL ends a list */
	unsigned int count;
	unsigned int first_bus;
	enum sim_nic_place place;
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
