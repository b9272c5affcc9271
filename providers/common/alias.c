/* SPDX-License-Identifier: BSD-2-Clause */
/* A library that is only a soname and its needs. See claim_linkers_name() in libibverbs.c. */
