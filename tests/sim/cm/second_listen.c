/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Preloaded into both sides of perftest, this keeps the client's second rdma_connect() until the
 * server's second rdma_listen() is done. They meet by opening the FIFO that SECOND_LISTEN names.
 *
 * With -R, perftest connects once to exchange parameters. Right after a last exchange, the server
 * listens anew and the client connects anew. A client that wins this race is refused, as on Linux,
 * and perftest 4.5 then tries again with the ids and the channel that it has just freed.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include <rdma/rdma_cma.h>

static void meet(int mode)
{
	const int fd = open(getenv("SECOND_LISTEN") ?: "", mode);

	if (fd < 0)
		abort();
	close(fd);
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	static int calls;
	typeof(rdma_listen) *real = dlsym(RTLD_NEXT, "rdma_listen");
	const int result = real(id, backlog);

	if (++calls == 2)
		meet(O_WRONLY);
	return result;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	static int calls;
	typeof(rdma_connect) *real = dlsym(RTLD_NEXT, "rdma_connect");

	if (++calls == 2)
		meet(O_RDONLY);
	return real(id, param);
}
