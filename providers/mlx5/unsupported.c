/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The exports in unsupported.def. Programs bind them at load time, so they must exist. None takes
 * more than six arguments, all integers or pointers, so one signature can pass any of them on.
 */
#include <common/error.h>
#include <providers/common/forward.h>

typedef uintptr_t any_function(void *first, void *b, void *c, void *d, void *e, void *f);

/* What the first argument is. */
enum subject {
	CONTEXT,
	OBJECT,	 /* a verbs object, each of which starts with its context */
	PD_ATTR, /* a struct that starts with a PD */
	OTHER,	 /* nothing that we could have made */
};

/* What a failure returns, beside errno. */
enum failure {
	NOTHING = 0, /* NULL, or the function is void */
	ERRNO = EOPNOTSUPP,
	NEGATIVE = -1,
};

static const struct ibv_context *context_of(enum subject subject, void *first)
{
	if (first && subject == PD_ATTR)
		first = *(struct ibv_pd **)first;
	if (!first || subject == OTHER)
		return NULL;
	return subject == CONTEXT ? first : *(struct ibv_context **)first;
}

/* NULL, with a text, if the call is ours to refuse. */
static any_function *stock_for(const char *name, const char *version, const char *feature,
			       enum subject subject, void *first)
{
	const struct ibv_context *context = context_of(subject, first);
	struct stock_lookup lookup = { 0 };

	if (context && is_foreign(context))
		return stock_function(context->device, name, version, &lookup);
	if (!context && !strcmp(name, "mlx5dv_get_vfio_device_list"))
		try_to_hand_over(name);
	if (!context && stock_serves())
		return stock_function_by_name(name, version);
	refuse_for_stock(name, feature);
	return NULL;
}

/* Its callers read the sizes without a result to check. */
static void clear_export_sizes(void *sizes, void *size)
{
	memset(sizes, 0, (size_t)size);
}

#define UNSUPPORTED(name, version, feature, subject, failure)                                      \
	any_function stub_##name;                                                                  \
	EXPORT_AS(stub_##name, #name "@@MLX5_" #version);                                          \
	uintptr_t stub_##name(void *first, void *b, void *c, void *d, void *e, void *f)            \
	{                                                                                          \
		any_function *stock = stock_for(#name, "MLX5_" #version, feature, subject, first); \
                                                                                                   \
		if (!stock && strcmp(#name, "_mlx5dv_get_export_sizes") == 0)                      \
			clear_export_sizes(first, b);                                              \
		return stock ? stock(first, b, c, d, e, f) : (uintptr_t)(failure);                 \
	}

#include "unsupported.def"
