/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * UCX at its fastest on mlx5: the uct layer on rc_mlx5, single-threaded. It rings for every
 * request, so it has no batches, and it posts its own receives, so it has no receive cases.
 */
#include "path.h"

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include <uct/api/uct.h>

#define TRANSPORT "rc_mlx5"
#define DOMAIN "mlx5_0"

enum {
	ADDRESS_BYTES = 256 /* more than any address or packed key of this transport */
};

struct request {
	uct_completion_t completion;
	struct uct_rig *rig;
};

/* Each endpoint is connected to itself. */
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
	uint32_t ep_count;
	bool posted_short;
	struct request request[MOST_OPS]; /* an operation's id is its index */
	struct request *polled[LAP + BATCH], **next_polled;
};

static void check(ucs_status_t status, const char *what)
{
	if (status != UCS_OK)
		errx(1, "UCX cannot %s: %s", what, ucs_status_string(status));
}

static void keep_completion(uct_completion_t *completion)
{
	struct request *request = (struct request *)completion;

	*request->rig->next_polled++ = request;
}

static inline __attribute__((always_inline)) uint32_t put_zcopy(struct rig *base, uint32_t first,
								uint32_t count, bool from_each)
{
	struct uct_rig *rig = (struct uct_rig *)base;
	struct memory *memory = base->setup.memory;
	const uct_iov_t source = { &memory->source, base->setup.len, rig->memh, 0, 1 };

	for (uint32_t i = first; i < first + count; i++)
		if (uct_ep_put_zcopy(rig->ep[from_each ? i % rig->ep_count : 0], &source, 1,
				     (uintptr_t)&memory->target[i], rig->key.rkey,
				     &rig->request[i].completion) != UCS_INPROGRESS)
			return 0;
	return count;
}

static uint32_t write_singly(struct rig *rig, uint32_t first, uint32_t count)
{
	return put_zcopy(rig, first, count, false);
}

static uint32_t write_to_each(struct rig *rig, uint32_t first, uint32_t count)
{
	return put_zcopy(rig, first, count, true);
}

static uint32_t put_short(struct rig *base, uint32_t first, uint32_t count)
{
	struct uct_rig *rig = (struct uct_rig *)base;
	struct memory *memory = base->setup.memory;

	rig->posted_short = true;
	for (uint32_t i = first; i < first + count; i++)
		if (uct_ep_put_short(rig->ep[0], &memory->source, base->setup.len,
				     (uintptr_t)&memory->target[i], rig->key.rkey) != UCS_OK)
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
		rig->polled[i] = &rig->request[first + i];
	return count;
}

static uint32_t poll_sends(struct rig *base, uint32_t first, uint32_t count)
{
	struct uct_rig *rig = (struct uct_rig *)base;

	rig->next_polled = rig->polled;
	while (rig->next_polled < rig->polled + count && uct_iface_progress(rig->iface))
		;
	return rig->next_polled - rig->polled;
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
		[POST_SEND] = write_singly,
		[POST_SEND_INLINE] = put_short,
		[WRITE] = write_singly,
		[WRITE_TO_EACH] = write_to_each,
		[POLL_SENDS] =
			((struct uct_rig *)rig)->posted_short ? flush_short_puts : poll_sends,
		[POLL_EMPTY] = poll_empty,
	};

	return rig->setup.extended_poll ? NULL : steps[step];
}

/* Also makes the request ready for its next use, which so costs the measured steps nothing. */
static int64_t polled_id(struct rig *base, uint32_t index)
{
	struct uct_rig *rig = (struct uct_rig *)base;
	struct request *request = rig->polled[index];

	request->completion.count = 1;
	return request->completion.status == UCS_OK ? request - rig->request : -1;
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
	check(uct_md_open(rig->component, DOMAIN, config, &rig->md), "open " DOMAIN);
	uct_config_release(config);
}

static void register_memory(struct uct_rig *rig)
{
	struct memory *memory = rig->rig.setup.memory;
	char packed[ADDRESS_BYTES];

	check(uct_md_mem_reg(rig->md, memory, sizeof(*memory), UCT_MD_MEM_ACCESS_RMA, &rig->memh),
	      "register memory");
	check(uct_md_mkey_pack(rig->md, rig->memh, packed), "pack a key");
	check(uct_rkey_unpack(rig->component, packed, &rig->key), "unpack a key");
}

static void open_interface(struct uct_rig *rig)
{
	const uct_iface_params_t params = {
		.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
		.open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
		.mode.device = { .tl_name = TRANSPORT, .dev_name = DOMAIN ":1" },
	};
	uct_iface_config_t *config;

	/* UCX keeps part of a send queue in reserve, so a whole round needs a deeper one. */
	setenv("UCX_RC_MLX5_TX_QUEUE_LEN", rig->rig.setup.senders == 1 ? "1024" : "32", true);
	setenv("UCX_RC_MLX5_MMIO_MODE", rig->rig.setup.blueflame ? "bf_post" : "db", true);
	check(ucs_async_context_create(UCS_ASYNC_MODE_POLL, &rig->async), "create a context");
	check(uct_worker_create(rig->async, UCS_THREAD_MODE_SINGLE, &rig->worker),
	      "create a worker");
	check(uct_md_iface_config_read(rig->md, TRANSPORT, NULL, NULL, &config), "find " TRANSPORT);
	check(uct_iface_open(rig->md, rig->worker, &params, config, &rig->iface),
	      "open " TRANSPORT);
	uct_config_release(config);
}

static void add_endpoint(struct uct_rig *rig)
{
	const uct_ep_params_t params = { .field_mask = UCT_EP_PARAM_FIELD_IFACE,
					 .iface = rig->iface };
	char device[ADDRESS_BYTES], address[ADDRESS_BYTES];
	uct_ep_h ep;

	check(uct_ep_create(&params, &ep), "create an endpoint");
	rig->ep[rig->ep_count++] = ep;
	check(uct_iface_get_device_address(rig->iface, (void *)device), "name the device");
	check(uct_ep_get_address(ep, (void *)address), "name an endpoint");
	check(uct_ep_connect_to_ep(ep, (void *)device, (void *)address), "connect an endpoint");
}

static struct rig *open_rig(const struct setup *setup)
{
	struct uct_rig *rig = calloc(1, sizeof(*rig));
	Dl_info library;

	if (!rig || !dladdr((void *)uct_md_open, &library))
		errx(1, "cannot set UCX up");
	rig->rig.setup = *setup;
	rig->rig.setup.library = library.dli_fname;
	rig->rig.setup.senders = setup->senders ?: MOST_SENDERS;
	for (struct request *at = rig->request; at < rig->request + MOST_OPS; at++)
		*at = (struct request){ { keep_completion, 1, UCS_OK }, rig };
	open_domain(rig);
	register_memory(rig);
	open_interface(rig);
	while (rig->ep_count < rig->rig.setup.senders)
		add_endpoint(rig);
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
	static const struct path path = { open_rig, close_rig, step_of, polled_id, false };

	return !efa && !strcmp(name, "ucx") ? &path : NULL;
}
