/* SPDX-License-Identifier: BSD-2-Clause */
/* Symbol versions that a version script cannot express. */
#ifndef PROVIDERS_EXPORT_H
#define PROVIDERS_EXPORT_H

/* Gives the function its exported name and version. "@@" marks the default one. */
#if defined(__has_attribute) && __has_attribute(symver)
#define EXPORT_AS(function, name) __typeof__(function) function __attribute__((symver(name)))
#else
#define EXPORT_AS(function, name) __asm__(".symver " #function ", " name)
#endif

#endif
