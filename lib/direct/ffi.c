/* SPDX-License-Identifier: BSD-2-Clause */
/* Compiles the inline calls once more as symbols, for languages that cannot read C headers. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#define DV_INLINE_CALL

#include "internal.h"

#include <dverbs/gpu_host.h>

static_assert(offsetof(struct dv_queues, address) ==
		      sizeof(struct dv_sq) + sizeof(struct dv_rq) + sizeof(struct dv_cq),
	      "dv_struct_size() promises that nothing lies between the members of a dv_queues");

size_t dv_struct_size(const char *name)
{
	static const struct {
		const char *name;
		size_t size;
	} sizes[] = {
		{ "dv_queues", sizeof(struct dv_queues) },
		{ "dv_sq", sizeof(struct dv_sq) },
		{ "dv_rq", sizeof(struct dv_rq) },
		{ "dv_cq", sizeof(struct dv_cq) },
		{ "dv_peer", sizeof(struct dv_peer) },
		{ "dv_burst", sizeof(struct dv_burst) },
		{ "dv_address", sizeof(struct dv_address) },
		{ "dv_gpu_queue", sizeof(struct dv_gpu_queue) },
		{ "dv_gpu_peer", sizeof(struct dv_gpu_peer) },
	};

	for (size_t i = 0; name && i < ARRAY_SIZE(sizes); i++)
		if (!strcmp(name, sizes[i].name))
			return sizes[i].size;
	leave_error(EINVAL, "libdverbs has no struct named \"%s\"", name ?: "");
	return 0;
}
