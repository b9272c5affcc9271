/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libfabric at its fastest on EFA: the efa-direct fabric with its own direct data path, no locks
 * (FI_THREAD_DOMAIN) and the smallest completion format.
 */
#include "path.h"

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

struct endpoint {
	struct fid_ep *ep;
	struct fid_cq *cq; /* of a receiver, unless it completes to the senders' */
	fi_addr_t address;
};

/* A lone sender has receivers. Each of many talks to itself. */
struct fabric_rig {
	struct rig rig;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_mr *mr;
	struct fid_cq *send_cq;
	struct endpoint receiver[MOST_PEERS], sender[MOST_SENDERS];
	uint32_t sender_count;
	struct fi_context2 context[RECEIVE_ID + MOST_OPS]; /* by id */
};

SPECIALISED uint32_t post_sends(struct rig *base, uint32_t first, uint32_t count, bool gather)
{
	struct fabric_rig *rig = (struct fabric_rig *)base;
	struct memory *memory = base->setup.memory;
	void *keys[] = { fi_mr_desc(rig->mr), fi_mr_desc(rig->mr) };

	/* With a key or without, libfabric copies so short a message into the descriptor. */
	for (uint32_t i = first; i < first + count; i++) {
		const struct iovec parts[] = { { memory->source[i], HEAD },
					       { memory->source[i] + HEAD,
						 memory->len[i] - HEAD } };
		const fi_addr_t to = rig->receiver[i % MOST_PEERS].address;

		if (gather ? fi_sendv(rig->sender[0].ep, parts, keys, 2, to, &rig->context[i])
			   : fi_send(rig->sender[0].ep, memory->source[i], memory->len[i], keys[0],
				     to, &rig->context[i]))
			return 0;
	}
	return count;
}

static uint32_t send_singly(struct rig *rig, uint32_t first, uint32_t count)
{
	return post_sends(rig, first, count, false);
}

static uint32_t send_sges(struct rig *rig, uint32_t first, uint32_t count)
{
	return post_sends(rig, first, count, true);
}

/* fi_writemsg() is quicker than fi_write(), which builds the same structures for each call. */
SPECIALISED uint32_t post_writes(struct rig *base, uint32_t first, uint32_t count, uint32_t batch,
				 uint64_t flags, bool from_each)
{
	struct fabric_rig *rig = (struct fabric_rig *)base;
	struct memory *memory = base->setup.memory;
	struct fi_rma_iov target = { .key = fi_mr_key(rig->mr) };
	void *key = fi_mr_desc(rig->mr);
	struct iovec source;
	struct fi_msg_rma message = { &source, &key, 1, 0, &target, 1, NULL, 0 };

	for (uint32_t i = first; i < first + count; i++) {
		const struct endpoint *from = &rig->sender[from_each ? i % rig->sender_count : 0];

		source = (struct iovec){ memory->source[i], target.len = memory->len[i] };
		target.addr = (uintptr_t)memory->target[i];
		message.addr = from_each ? from->address : rig->receiver[i % MOST_PEERS].address;
		message.context = &rig->context[i];
		if (fi_writemsg(from->ep, &message, flags | ((i + 1) % batch ? FI_MORE : 0)))
			return 0;
	}
	return count;
}

static uint32_t write_singly(struct rig *rig, uint32_t first, uint32_t count)
{
	return post_writes(rig, first, count, 1, 0, false);
}

static uint32_t write_batches(struct rig *rig, uint32_t first, uint32_t count)
{
	return post_writes(rig, first, count, BATCH, 0, false);
}

static uint32_t write_imm_batches(struct rig *rig, uint32_t first, uint32_t count)
{
	return post_writes(rig, first, count, BATCH, FI_REMOTE_CQ_DATA, false);
}

static uint32_t write_lists(struct rig *rig, uint32_t first, uint32_t count)
{
	return post_writes(rig, first, count, LIST, 0, false);
}

static uint32_t write_to_each(struct rig *rig, uint32_t first, uint32_t count)
{
	return post_writes(rig, first, count, 1, 0, true);
}

static uint32_t post_recv(struct rig *base, uint32_t first, uint32_t count)
{
	struct fabric_rig *rig = (struct fabric_rig *)base;
	struct iovec buffer = { .iov_len = SLOT };
	void *key = fi_mr_desc(rig->mr);
	struct fi_msg message = { &buffer, &key, 1, FI_ADDR_UNSPEC, NULL, 0 };

	for (uint32_t i = first; i < first + count; i++) {
		buffer.iov_base = base->setup.memory->target[i];
		message.context = &rig->context[RECEIVE_ID + i];
		if (fi_recvmsg(rig->receiver[i % MOST_PEERS].ep, &message, 0))
			return 0;
	}
	return count;
}

static uint64_t *poll_cq(struct fabric_rig *rig, struct fid_cq *cq, uint64_t *ids, int count,
			 int at_once)
{
	struct fi_cq_entry done[BATCH];
	ssize_t found = 0;

	for (; count > 0 && (found = fi_cq_read(cq, done, at_once)) > 0; count -= found)
		for (ssize_t i = 0; i < found; i++)
			*ids++ = (struct fi_context2 *)done[i].op_context - rig->context;
	if (found < 0 && found != -FI_EAGAIN)
		errx(1, "libfabric: an operation failed");
	return ids;
}

static uint32_t poll_sends(struct rig *base, uint32_t first, uint32_t count)
{
	struct fabric_rig *rig = (struct fabric_rig *)base;

	return poll_cq(rig, rig->send_cq, base->polled, count, BATCH) - base->polled;
}

static uint32_t poll_sends_singly(struct rig *base, uint32_t first, uint32_t count)
{
	struct fabric_rig *rig = (struct fabric_rig *)base;

	return poll_cq(rig, rig->send_cq, base->polled, count, 1) - base->polled;
}

static uint32_t poll_recvs(struct rig *base, uint32_t first, uint32_t count)
{
	struct fabric_rig *rig = (struct fabric_rig *)base;
	uint64_t *ids = base->polled;

	for (uint32_t i = 0; i < MOST_PEERS; i++)
		ids = poll_cq(rig, rig->receiver[i].cq, ids, howmany(count, MOST_PEERS), BATCH);
	return ids - base->polled;
}

static uint32_t poll_empty(struct rig *base, uint32_t first, uint32_t count)
{
	struct fabric_rig *rig = (struct fabric_rig *)base;
	struct fi_cq_entry done[BATCH];

	for (uint32_t i = 0; i < count; i++)
		if (fi_cq_read(rig->send_cq, done, BATCH) != -FI_EAGAIN)
			return 0;
	return count;
}

static step_fn *step_of(struct rig *rig, enum step step)
{
	static step_fn *const steps[STEPS] = {
		[POST_SEND] = send_singly,
		[POST_SEND_INLINE] = send_singly,
		[WRITE] = write_singly,
		[WRITE_BATCHES] = write_batches,
		[WRITE_IMM_BATCHES] = write_imm_batches,
		[WRITE_LISTS] = write_lists,
		[WRITE_TO_EACH] = write_to_each,
		[SEND_INLINE] = send_singly,
		[SEND_SGES] = send_sges,
		[POST_RECV] = post_recv,
		[POLL_SENDS] = poll_sends,
		[POLL_SENDS_SINGLY] = poll_sends_singly,
		[POLL_RECVS] = poll_recvs,
		[POLL_EMPTY] = poll_empty,
	};

	return rig->setup.extended_poll ? NULL : steps[step];
}

static int find_fabric(struct fi_info **found)
{
	struct fi_info *hints = fi_allocinfo();
	int err;

	if (!hints)
		return -FI_ENOMEM;
	setenv("FI_PROVIDER", "efa", true);
	setenv("FI_EFA_USE_DATA_PATH_DIRECT", "1", true);
	setenv("FI_EFA_USE_DEVICE_RDMA", "1", true);
	setenv("FI_EFA_USE_UNSOLICITED_WRITE_RECV", "0", true); /* as on the other paths */
	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_CONTEXT2 | FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->name = strdup("efa-direct");
	err = fi_getinfo(fi_version(), NULL, NULL, 0, hints, found);
	fi_freeinfo(hints);
	return err;
}

static int open_domain(struct fabric_rig *rig)
{
	struct fi_cq_attr cq = { .size = QUEUE_DEPTH * 2 * (MOST_PEERS + 1),
				 .format = FI_CQ_FORMAT_CONTEXT };
	struct fi_av_attr av = { .type = FI_AV_TABLE, .count = MOST_SENDERS };
	struct setup *setup = &rig->rig.setup;
	int err = find_fabric(&rig->info);

	if (err)
		return err;
	rig->info->tx_attr->size = setup->senders ? QUEUE_DEPTH : BATCH;
	rig->info->rx_attr->size = rig->info->tx_attr->size;
	if (!setup->senders) {
		const size_t most = rig->info->domain_attr->ep_cnt;

		setup->senders = most < MOST_SENDERS ? most : MOST_SENDERS;
		cq.size = setup->senders * BATCH * 2;
	}
	err = fi_fabric(rig->info->fabric_attr, &rig->fabric, NULL);
	err = err ?: fi_domain(rig->fabric, rig->info, &rig->domain, NULL);
	err = err ?: fi_av_open(rig->domain, &av, &rig->av, NULL);
	err = err ?: fi_cq_open(rig->domain, &cq, &rig->send_cq, NULL);
	for (uint32_t i = 0; i < MOST_PEERS && !setup->one_cq; i++)
		err = err ?: fi_cq_open(rig->domain, &cq, &rig->receiver[i].cq, NULL);
	return err
		       ?: fi_mr_reg(rig->domain, setup->memory, sizeof(*setup->memory),
				    FI_SEND | FI_RECV | FI_WRITE | FI_REMOTE_WRITE, 0, 0, 0,
				    &rig->mr, NULL);
}

static int open_endpoint(struct fabric_rig *rig, struct endpoint *endpoint, struct fid_cq *cq)
{
	char name[FI_NAME_MAX];
	size_t length = sizeof(name);
	int err = fi_endpoint(rig->domain, rig->info, &endpoint->ep, NULL);

	err = err ?: fi_ep_bind(endpoint->ep, &rig->av->fid, 0);
	err = err ?: fi_ep_bind(endpoint->ep, &cq->fid, FI_SEND | FI_RECV);
	err = err ?: fi_enable(endpoint->ep);
	err = err ?: fi_getname(&endpoint->ep->fid, name, &length);
	if (!err && fi_av_insert(rig->av, name, 1, &endpoint->address, 0, NULL) != 1)
		return -FI_EADDRNOTAVAIL;
	return err;
}

#define CLOSE(object) ((object) ? fi_close(&(object)->fid) : 0)

static void close_rig(struct rig *base)
{
	struct fabric_rig *rig = (struct fabric_rig *)base;

	for (uint32_t i = 0; i < rig->sender_count; i++)
		CLOSE(rig->sender[i].ep);
	for (uint32_t i = 0; i < MOST_PEERS; i++) {
		CLOSE(rig->receiver[i].ep);
		CLOSE(rig->receiver[i].cq);
	}
	CLOSE(rig->mr);
	CLOSE(rig->send_cq);
	CLOSE(rig->av);
	CLOSE(rig->domain);
	CLOSE(rig->fabric);
	fi_freeinfo(rig->info);
	free(rig);
}

static struct rig *open_rig(const struct setup *setup)
{
	struct fabric_rig *rig = calloc(1, sizeof(*rig));
	Dl_info library;
	int err;

	if (!rig || !dladdr((void *)fi_getinfo, &library))
		errx(1, "cannot set libfabric up");
	rig->rig.setup = *setup;
	rig->rig.setup.library = library.dli_fname;
	err = open_domain(rig);
	while (!err && rig->sender_count < rig->rig.setup.senders)
		err = open_endpoint(rig, &rig->sender[rig->sender_count++], rig->send_cq);
	for (uint32_t i = 0; !err && setup->senders == 1 && i < MOST_PEERS; i++)
		err = open_endpoint(rig, &rig->receiver[i], rig->receiver[i].cq ?: rig->send_cq);
	if (err)
		errx(1, "cannot open libfabric's efa-direct: %s", fi_strerror(-err));
	return &rig->rig;
}

const struct path *find_path(const char *name, bool efa)
{
	static const struct path path = { open_rig, close_rig, step_of, false };

	return efa && !strcmp(name, "libfabric") ? &path : NULL;
}
