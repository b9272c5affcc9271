/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The folder that stands for /sys and /dev. It holds real files, so the shim need only change
 * paths, and every way to read an open file works.
 */
#ifndef SIM_CORE_SYSFS_H
#define SIM_CORE_SYSFS_H

/* Fills the current directory, and keeps the state of ports there up to date. */
void sim_sysfs_create(void);

#endif
