/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks our providers for their error texts. */
#include "verb_error.h"

#include <dlfcn.h>

#include "util.h"

const struct dv_provider_ext *find_extension(void *library)
{
	typeof(&dverbs_provider_ext) get = dlvsym(library, "dverbs_provider_ext", "DVERBS_1.0");

	return get ? get(DV_PROVIDER_EXT_VERSION) : NULL;
}

const struct dv_error *newest_error(void)
{
	static const char *const providers[] = { "libefa.so.1", "libmlx5.so.1" };
	const struct dv_error *newest = own_error();
	const int saved = errno;

	for (size_t i = 0; i < ARRAY_SIZE(providers); i++) {
		void *library = dlopen(providers[i], RTLD_LAZY | RTLD_NOLOAD);
		const struct dv_provider_ext *ext = library ? find_extension(library) : NULL;

		if (ext && ext->last_error()->when_ns > newest->when_ns)
			newest = ext->last_error();
		if (library)
			dlclose(library);
	}
	errno = saved;
	return newest;
}

void leave_verb_error(int code, const char *action, uint64_t began)
{
	const struct dv_error *reason = newest_error();

	leave_error(code, "cannot %s: %s", action,
		    reason->when_ns >= began ? reason->text : strerror(-code));
}
