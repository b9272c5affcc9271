/* SPDX-License-Identifier: BSD-2-Clause */
/* Each thread's latest failure, here or in one of our providers. */
#include "internal.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

/* A provider's text belongs to a failed verb if it is no older than this. */
#define SAME_CALL_NS 100000000

static _Thread_local struct dv_refusal latest;
static bool verbose;

static __attribute__((constructor)) void read_environment(void)
{
	const char *setting = getenv("DVERBS_VERBOSE");

	verbose = setting && *setting && *setting != '0';
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static const struct dv_refusal *newest_refusal(void)
{
	static const char *const providers[] = { "libefa.so.1", "libmlx5.so.1" };
	const struct dv_refusal *newest = &latest;

	for (size_t i = 0; i < sizeof(providers) / sizeof(*providers); i++) {
		void *library = dlopen(providers[i], RTLD_LAZY | RTLD_NOLOAD);
		const struct dv_provider_ext *ext = library ? find_extension(library) : NULL;

		if (ext && ext->last_refusal()->when_ns > newest->when_ns)
			newest = ext->last_refusal();
		if (library)
			dlclose(library);
	}
	return newest;
}

void leave_text(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(latest.text, sizeof(latest.text), format, args);
	va_end(args);
	latest.when_ns = now_ns();
	if (verbose)
		fprintf(stderr, "dverbs: %s\n", latest.text);
}

void leave_verb_text(int err, const char *action)
{
	const struct dv_refusal *newest = newest_refusal();
	bool explained = newest != &latest && now_ns() - newest->when_ns < SAME_CALL_NS;

	leave_text("cannot %s: %s", action, explained ? newest->text : strerror(err));
}

const char *dv_last_error(void)
{
	int saved = errno;
	const char *text = newest_refusal()->text;

	errno = saved;
	return text;
}
