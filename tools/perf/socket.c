/* SPDX-License-Identifier: BSD-2-Clause */
/* The TCP connection over which two hosts trade their addresses. */
#include <err.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "perf.h"

enum {
	PATIENCE_S = 10
};

static struct addrinfo *resolve(const char *place, int flags)
{
	const struct addrinfo hints = { .ai_flags = flags, .ai_socktype = SOCK_STREAM };
	const char *colon = strrchr(place, ':'), *port = colon ? colon + 1 : place;
	const int bracket = *place == '[';
	struct addrinfo *found;
	char host[NI_MAXHOST], *end;
	const long number = strtol(port, &end, 10);
	int status;

	if (*end || number < 1 || number > UINT16_MAX || (!colon && !(flags & AI_PASSIVE)))
		errx(EXIT_USAGE, "'%s' is not %s, with a port from 1 to 65535", place,
		     flags & AI_PASSIVE ? "[ADDRESS:]PORT" : "HOST:PORT");
	if (colon)
		snprintf(host, sizeof(host), "%.*s", (int)(colon - place) - 2 * bracket,
			 place + bracket);
	status = getaddrinfo(colon ? host : NULL, port, &hints, &found);
	if (status)
		errx(1, "cannot resolve '%s': %s", place, gai_strerror(status));
	return found;
}

static int listen_at(int fd, const struct sockaddr *address, socklen_t len)
{
	return setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	       bind(fd, address, len) || listen(fd, 1);
}

static int open_socket(const char *place, bool server)
{
	struct addrinfo *found = resolve(place, server ? AI_PASSIVE : 0);

	for (const struct addrinfo *at = found; at; at = at->ai_next) {
		const int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

		if (fd < 0)
			continue;
		if (!(server ? listen_at(fd, at->ai_addr, at->ai_addrlen)
			     : connect(fd, at->ai_addr, at->ai_addrlen))) {
			freeaddrinfo(found);
			return fd;
		}
		close(fd);
	}
	err(1, "cannot %s %s", server ? "listen on" : "connect to", place);
}

static int impatient(int fd)
{
	const struct timeval patience = { .tv_sec = PATIENCE_S };

	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	return fd;
}

int perf_accept(const char *place)
{
	const int listener = open_socket(place, true);
	int fd;

	printf("Waiting for a client on %s\n", place);
	fflush(stdout);
	fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	if (fd < 0)
		err(1, "cannot accept a client");
	close(listener);
	return impatient(fd);
}

int perf_connect(const char *place)
{
	return impatient(open_socket(place, false));
}
