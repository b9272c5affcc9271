/* SPDX-License-Identifier: BSD-2-Clause */
#include <err.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include "side.h"

struct side {
	struct fid_ep *ep;
	struct fid_cq *cq;
	struct fid_av *av;
	fi_addr_t peer;
	unsigned int pending;
};

static void check(long status)
{
	if (status < 0)
		errx(1, "libfabric: %s", fi_strerror(-status));
}

static struct fi_info *find(const char *transport)
{
	struct fi_info *hints, *info;

	setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", true);
	setenv("FI_EFA_USE_DEVICE_RDMA", "1", true);
	setenv("FI_EFA_USE_HUGE_PAGE", "0", true);
	setenv("FI_PROVIDER", transport, true);
	hints = fi_allocinfo();
	hints->caps = FI_TAGGED;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup(transport);
	if (!strcmp(transport, "efa"))
		hints->fabric_attr->name = strdup("efa");
	check(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info));
	return info;
}

struct side *side_open(const char *transport, struct side_address *own)
{
	struct fi_info *info = find(transport);
	struct side *side = calloc(1, sizeof(*side));
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	size_t len = sizeof(*own);

	check(fi_fabric(info->fabric_attr, &fabric, NULL));
	check(fi_domain(fabric, info, &domain, NULL));
	check(fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_TAGGED }, &side->cq,
			 NULL));
	check(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &side->av, NULL));
	check(fi_endpoint(domain, info, &side->ep, NULL));
	check(fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV));
	check(fi_ep_bind(side->ep, &side->av->fid, 0));
	check(fi_enable(side->ep));
	check(fi_getname(&side->ep->fid, own, &len));
	return side;
}

void side_connect(struct side *side, const struct side_address *other)
{
	check(fi_av_insert(side->av, other, 1, &side->peer, 0, NULL));
}

unsigned int side_poll(struct side *side)
{
	struct fi_cq_tagged_entry done[16];
	const ssize_t count = fi_cq_read(side->cq, done, 16);

	if (count == -FI_EAGAIN)
		return side->pending;
	check(count);
	return side->pending -= count;
}

void side_send(struct side *side, const void *buf, size_t len, uint64_t tag)
{
	ssize_t status;

	while ((status = fi_tsend(side->ep, buf, len, NULL, side->peer, tag, side)) == -FI_EAGAIN)
		side_poll(side);
	check(status);
	side->pending++;
}

void side_recv(struct side *side, void *buf, size_t len, uint64_t tag)
{
	check(fi_trecv(side->ep, buf, len, NULL, FI_ADDR_UNSPEC, tag, 0, side));
	side->pending++;
}

/* Its shared memory has a name, which would outlive the process. */
void side_close(struct side *side)
{
	check(fi_close(&side->ep->fid));
	free(side);
}
