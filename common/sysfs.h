/* SPDX-License-Identifier: BSD-2-Clause */
/* Numbers that only sysfs tells. */
#ifndef COMMON_SYSFS_H
#define COMMON_SYSFS_H

/* The number that follows @label at the start of the file that @format names, or else -1. */
__attribute__((format(printf, 2, 3))) long sysfs_number(const char *label, const char *format, ...);

#endif
