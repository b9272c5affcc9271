/* SPDX-License-Identifier: BSD-2-Clause */
/* Which provider serves a program that cannot be asked. Several may be loaded; the stack tells. */
#include <shim/shim.h>

#include <execinfo.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	MAX_FRAMES = 16,
};

static const char *calling_provider(void)
{
	void *frames[MAX_FRAMES];
	int count = backtrace(frames, MAX_FRAMES);

	for (int i = 0; i < count; i++) {
		Dl_info place;

		if (dladdr(frames[i], &place) &&
		    (strstr(place.dli_fname, "/libefa") || strstr(place.dli_fname, "/libmlx5")))
			return place.dli_fname;
	}
	return NULL;
}

void shim_note_provider(void)
{
	static const char *last;
	const char *log = getenv("DVERBS_SIM_PROVIDER_LOG");
	const char *provider = log ? calling_provider() : NULL;
	int fd;

	if (!provider || __atomic_exchange_n(&last, provider, __ATOMIC_RELAXED) == provider)
		return;
	fd = open(log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
	if (fd < 0)
		return;
	dprintf(fd, "%s\n", provider);
	close(fd);
}
