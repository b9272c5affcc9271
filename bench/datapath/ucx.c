/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * UCX at its fastest: the uct layer on srd, dc_mlx5 or rc_mlx5, single-threaded. It rings for every
 * request, so it has no batches, and it posts its own receives, so it has no receive cases.
 */
#include "path.h"

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include <uct/api/uct.h>

enum {
	GREETING_MS = 20,
	ADDRESS_BYTES = 256 /* more than any address or packed key of this transport */
};

struct request {
	uct_completion_t completion;
	struct uct_rig *rig;
	uint64_t id;
};

/* Each endpoint leads to its own interface, and on RC to itself. */
struct uct_rig {
	struct rig rig;
	uct_component_h component;
	uct_md_h md;
	ucs_async_context_t *async;
	uct_worker_h worker;
	uct_iface_h iface;
	uct_mem_h memh;
	uct_rkey_bundle_t key;
	uct_ep_h ep[MOST_SENDERS];
	uct_ep_h to[MOST_OPS];
	uint32_t ep_count;
	bool posted_short;
	struct request request[MOST_OPS];
	uint64_t *next_polled;
};

static void check(ucs_status_t status, const char *what)
{
	if (status != UCS_OK)
		errx(1, "UCX cannot %s: %s", what, ucs_status_string(status));
}

static const char *transport_of(const struct setup *setup)
{
	return setup->efa ? "srd" : setup->rc ? "rc_mlx5" : "dc_mlx5";
}

/* It also makes the request ready for its next use. */
static void keep_completion(uct_completion_t *completion)
{
	struct request *request = (struct request *)completion;

	if (completion->status != UCS_OK)
		check(completion->status, "complete a request");
	completion->count = 1;
	*request->rig->next_polled++ = request->id;
}

static uint32_t put_zcopy(struct rig *base, uint32_t first, uint32_t count)
{
	struct uct_rig *rig = (struct uct_rig *)base;
	struct memory *memory = base->setup.memory;
	uct_iov_t source = { .memh = rig->memh, .count = 1 };

	for (uint32_t i = first; i < first + count; i++) {
		source.buffer = memory->source[i];
		source.length = memory->len[i];
		if (uct_ep_put_zcopy(rig->to[i], &source, 1, (uintptr_t)memory->target[i],
				     rig->key.rkey, &rig->request[i].completion) != UCS_INPROGRESS)
			return 0;
	}
	return count;
}

static uint32_t fetch_add(struct rig *base, uint32_t first, uint32_t count)
{
	struct uct_rig *rig = (struct uct_rig *)base;
	struct memory *memory = base->setup.memory;

	for (uint32_t i = first; i < first + count; i++)
		if (uct_ep_atomic64_fetch(rig->to[i], UCT_ATOMIC_OP_ADD, 0,
					  (uint64_t *)memory->target[i],
					  (uintptr_t)memory->source[i], rig->key.rkey,
					  &rig->request[i].completion) != UCS_INPROGRESS)
			return 0;
	return count;
}

static uint32_t put_short(struct rig *base, uint32_t first, uint32_t count)
{
	struct uct_rig *rig = (struct uct_rig *)base;
	struct memory *memory = base->setup.memory;

	rig->posted_short = true;
	for (uint32_t i = first; i < first + count; i++)
		if (uct_ep_put_short(rig->to[i], memory->source[i], memory->len[i],
				     (uintptr_t)memory->target[i], rig->key.rkey) != UCS_OK)
			return 0;
	return count;
}

/* A short put has no completion of its own, so a flush stands for all of them. Never measured. */
static uint32_t flush_short_puts(struct rig *base, uint32_t first, uint32_t count)
{
	struct uct_rig *rig = (struct uct_rig *)base;

	while (uct_iface_progress(rig->iface))
		;
	if (uct_ep_flush(rig->ep[0], 0, NULL) != UCS_OK)
		return 0;
	for (uint32_t i = 0; i < count; i++)
		base->polled[i] = first + i;
	return count;
}

static uint32_t poll_sends(struct rig *base, uint32_t first, uint32_t count)
{
	struct uct_rig *rig = (struct uct_rig *)base;

	rig->next_polled = base->polled;
	while (rig->next_polled < base->polled + count && uct_iface_progress(rig->iface))
		;
	return rig->next_polled - base->polled;
}

static uint32_t poll_empty(struct rig *base, uint32_t first, uint32_t count)
{
	uct_iface_h iface = ((struct uct_rig *)base)->iface;

	for (uint32_t i = 0; i < count; i++)
		if (uct_iface_progress(iface))
			return 0;
	return count;
}

static step_fn *step_of(struct rig *rig, enum step step)
{
	step_fn *const steps[STEPS] = {
		[POST_SEND] = rig->setup.efa ? NULL : put_zcopy,
		[POST_SEND_INLINE] = rig->setup.efa ? NULL : put_short,
		[WRITE] = put_zcopy,
		[WRITE_TO_EACH] = rig->setup.efa ? NULL : put_zcopy,
		[FETCH_ADD] = fetch_add,
		[POLL_SENDS] =
			((struct uct_rig *)rig)->posted_short ? flush_short_puts : poll_sends,
		[POLL_EMPTY] = poll_empty,
	};

	return rig->setup.extended_poll ? NULL : steps[step];
}

static void open_domain(struct uct_rig *rig)
{
	uct_component_h *components;
	uct_md_config_t *config;
	unsigned int count;

	check(uct_query_components(&components, &count), "list its components");
	for (unsigned int i = 0; i < count; i++) {
		uct_component_attr_t attr = { .field_mask = UCT_COMPONENT_ATTR_FIELD_NAME };

		check(uct_component_query(components[i], &attr), "name a component");
		if (!strcmp(attr.name, "ib"))
			rig->component = components[i];
	}
	uct_release_component_list(components);
	check(rig->component ? UCS_OK : UCS_ERR_NO_DEVICE, "find its InfiniBand component");
	check(uct_md_config_read(rig->component, NULL, NULL, &config), "read its settings");
	check(uct_md_open(rig->component, rig->rig.setup.efa ? "efa_0" : "mlx5_0", config,
			  &rig->md),
	      "open the device");
	uct_config_release(config);
}

static void register_memory(struct uct_rig *rig)
{
	struct memory *memory = rig->rig.setup.memory;
	char packed[ADDRESS_BYTES];

	check(uct_md_mem_reg(rig->md, memory, sizeof(*memory), UCT_MD_MEM_ACCESS_ALL, &rig->memh),
	      "register memory");
	check(uct_md_mkey_pack(rig->md, rig->memh, packed), "pack a key");
	check(uct_rkey_unpack(rig->component, packed, &rig->key), "unpack a key");
}

static void open_interface(struct uct_rig *rig)
{
	const struct setup *setup = &rig->rig.setup;
	const uct_iface_params_t params = {
		.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
		.open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
		.mode.device = { transport_of(setup), setup->efa ? "efa_0:1" : "mlx5_0:1" },
	};
	uct_iface_config_t *config;

	/* UCX keeps part of a send queue in reserve, so a whole round needs a deeper one. */
	setenv("UCX_IB_TX_QUEUE_LEN", setup->senders == 1 ? "1024" : "32", true);
	setenv("UCX_IB_MMIO_MODE", setup->blueflame ? "bf_post" : "db", true);
	check(ucs_async_context_create(UCS_ASYNC_MODE_POLL, &rig->async), "create a context");
	check(uct_worker_create(rig->async, UCS_THREAD_MODE_SINGLE, &rig->worker),
	      "create a worker");
	check(uct_md_iface_config_read(rig->md, transport_of(setup), NULL, NULL, &config),
	      "find its transport");
	check(uct_iface_open(rig->md, rig->worker, &params, config, &rig->iface),
	      "open its transport");
	uct_config_release(config);
}

static void add_endpoint(struct uct_rig *rig)
{
	char device[ADDRESS_BYTES], address[ADDRESS_BYTES];
	uct_ep_params_t params = { .field_mask = UCT_EP_PARAM_FIELD_IFACE,
				   .iface = rig->iface,
				   .dev_addr = (void *)device,
				   .iface_addr = (void *)address };
	uct_ep_h *ep = &rig->ep[rig->ep_count++];

	check(uct_iface_get_device_address(rig->iface, (void *)device), "name the device");
	if (!rig->rig.setup.rc) {
		params.field_mask |= UCT_EP_PARAM_FIELD_DEV_ADDR | UCT_EP_PARAM_FIELD_IFACE_ADDR;
		check(uct_iface_get_address(rig->iface, (void *)address), "name the interface");
	}
	check(uct_ep_create(&params, ep), "create an endpoint");
	if (rig->rig.setup.rc) {
		check(uct_ep_get_address(*ep, (void *)address), "name an endpoint");
		check(uct_ep_connect_to_ep(*ep, (void *)device, (void *)address),
		      "connect an endpoint");
	}
	/* srd greets its peer first. */
	for (int i = 0; rig->rig.setup.efa && i < GREETING_MS; i++) {
		uct_iface_progress(rig->iface);
		usleep(1000);
	}
}

static struct rig *open_rig(const struct setup *setup)
{
	struct uct_rig *rig = calloc(1, sizeof(*rig));
	Dl_info library;

	if (!rig || !dladdr((void *)uct_md_open, &library))
		errx(1, "cannot set UCX up");
	rig->rig.setup = *setup;
	rig->rig.setup.library = library.dli_fname;
	rig->rig.setup.senders = setup->senders ?: setup->rc ? MOST_SENDERS : 1;
	for (struct request *at = rig->request; at < rig->request + MOST_OPS; at++)
		*at = (struct request){ { keep_completion, 1, UCS_OK }, rig, at - rig->request };
	open_domain(rig);
	register_memory(rig);
	open_interface(rig);
	while (rig->ep_count < MAX(rig->rig.setup.senders, setup->peers))
		add_endpoint(rig);
	for (uint32_t i = 0; i < MOST_OPS; i++)
		rig->to[i] = rig->ep[i % rig->ep_count];
	return &rig->rig;
}

static void close_rig(struct rig *base)
{
	struct uct_rig *rig = (struct uct_rig *)base;

	while (rig->ep_count)
		uct_ep_destroy(rig->ep[--rig->ep_count]);
	uct_iface_close(rig->iface);
	uct_worker_destroy(rig->worker);
	ucs_async_context_destroy(rig->async);
	uct_rkey_release(rig->component, &rig->key);
	uct_md_mem_dereg(rig->md, rig->memh);
	uct_md_close(rig->md);
	free(rig);
}

const struct path *find_path(const char *name, bool efa)
{
	static const struct path path = { open_rig, close_rig, step_of, false };

	return !strcmp(name, "ucx") ? &path : NULL;
}
