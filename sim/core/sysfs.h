/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The folder that stands for /sys and /dev: real files, since not every way to read is
 * interposed.
 */
#ifndef SIM_CORE_SYSFS_H
#define SIM_CORE_SYSFS_H

/* Fills the current directory. */
void sim_sysfs_create(void);
void sim_remove_tree(const char *path);

#endif
