/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Much of a post or poll is swapping bytes, which most x86-64 CPUs can do within a load or a store,
 * by MOVBE. So the files with the fast paths are compiled twice, with and without it and
 * SSSE3. Each exports only a function that points a queue at that file's code.
 */
#ifndef MLX5_VARIANT_H
#define MLX5_VARIANT_H

#ifdef IN_MOVBE_VARIANT
#define THIS_VARIANT(function) function##_movbe
#else
#define THIS_VARIANT(function) function
#endif

#define DECLARE_VARIANTS(function, type) void function(type), function##_movbe(type)

#ifdef HAS_MOVBE_VARIANT
#define BEST_VARIANT(context, function) ((context)->settings.movbe ? function##_movbe : (function))
#else
#define BEST_VARIANT(context, function) ((void)(context), (function))
#endif

#endif
