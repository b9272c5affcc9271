/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Leads each call in exports.def to our function, to the stock library if that serves the device,
 * or to a refusal. None takes more than six arguments, all integers or pointers, so one signature
 * can pass any of them on.
 */
#include "devx/devx.h"

#include <providers/common/forward.h>

typedef uintptr_t any_function(void *first, void *b, void *c, void *d, void *e, void *f);

/* What the first argument is. */
enum subject {
	CONTEXT,
	OBJECT,	 /* a verbs object, each of which starts with its context */
	PD_ATTR, /* a struct that starts with a PD */
	OTHER,	 /* nothing that leads to a context in both libraries */
};

/* What a failure returns, beside errno. */
enum failure {
	NOTHING = 0, /* NULL, or the function is void */
	ERRNO = EOPNOTSUPP,
	NEGATIVE = -1,
};

#define STEERING "flow steering"
#define ETHERNET "raw Ethernet"
#define CRYPTO "crypto or signature offload"
#define VFIO "the VFIO driver"

struct export
{
	const char *name, *version;
	enum subject subject;
	void *ours;	     /* NULL if we lack the feature */
	const char *feature; /* which that is */
	void *stocks;	     /* once it has been looked up */
};

static const struct ibv_context *context_of(enum subject subject, void *first)
{
	if (first && subject == PD_ATTR)
		first = *(struct ibv_pd **)first;
	if (!first || subject == OTHER)
		return NULL;
	return subject == CONTEXT ? first : *(struct ibv_context **)first;
}

static void *find_stocks(struct export *export, const struct ibv_context *context)
{
	void *function = __atomic_load_n(&export->stocks, __ATOMIC_ACQUIRE);

	if (function)
		return function;
	function = context ? stock_function(context->device, export->name, export->version,
					    &(struct stock_lookup){ 0 })
			   : stock_function_by_name(export->name, export->version);
	__atomic_store_n(&export->stocks, function, __ATOMIC_RELEASE);
	return function;
}

/* NULL, with a text, if the call is refused. */
static any_function *choose(struct export *export, void *first)
{
	const struct ibv_context *context = context_of(export->subject, first);

	/* A VFIO program lists its devices here, and never asks libibverbs. */
	if (!export->ours && !context && !strcmp(export->name, "mlx5dv_get_vfio_device_list"))
		try_to_hand_over(export->name);
	if (context ? is_foreign(context) : stock_serves())
		return find_stocks(export, context);
	if (!export->ours)
		refuse_for_stock(export->name, export->feature);
	return export->ours;
}

#define EXPORT(name, version, subject, failure, ours, feature)                           \
	any_function entry_##name;                                                       \
	EXPORT_AS(entry_##name, #name "@@MLX5_" #version);                               \
	uintptr_t entry_##name(void *first, void *b, void *c, void *d, void *e, void *f) \
	{                                                                                \
		static struct export row = {                                             \
			#name, "MLX5_" #version, subject, ours, feature, NULL            \
		};                                                                       \
		any_function *function = choose(&row, first);                            \
                                                                                         \
		return function ? function(first, b, c, d, e, f) : (uintptr_t)(failure); \
	}

#define OURS(prefix, name, version, subject, failure) \
	EXPORT(prefix##name, version, subject, failure, name, NULL)
#define STOCKS(name, version, subject, failure, feature) \
	EXPORT(name, version, subject, failure, NULL, feature)
#include "exports.def"
