/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One binary for every libibverbs from rdma-core 39 to 65. Their private layouts differ, even under
 * one private ABI number, and no call reports the release. So we work the layouts out when we are
 * loaded, try them on a dummy device, and register only if everything is where we expect it.
 */
#include "libibverbs.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include <rdma/ib_user_ioctl_verbs.h>

#include <common/error.h>
#include <providers/common/forward.h>

enum {
	MATCH_PCI = 1,
	MATCH_DRIVER_ID = 3,
	MAX_MATCHES = 64,
	QP_IS_EXTENDED = 1 << 1,
	OP_COUNT = sizeof(struct verbs_ops) / sizeof(void *),
	MAX_SLOTS = 128, /* room for a library with more ops than we know */
	LIBRARY_ROOM = offsetof(struct provider_context, ibv),
};

struct device_match {
	void *unused;
	uint64_t driver_id;
	uint16_t vendor, device;
	uint8_t kind;
};

/* How libibverbs' verbs_sysfs_dev starts. */
struct found_device {
	void *unused[3];
	const struct device_match *match; /* NULL if no entry of ours fits */
};

struct library_device {
	struct ibv_device ibv;
	const struct device_ops *ops;
	int references;
	void *list[2];
	void *sysfs;
	uint64_t core_support;
	char spare[256];
};
static_assert(offsetof(struct library_device, core_support) == 704, "libibverbs' verbs_device");

/* The two context calls return libibverbs' struct, not the ibv_context at its end. */
struct device_ops {
	const char *name;
	uint32_t min_kernel_abi, max_kernel_abi;
	const struct device_match *matches;
	void *unused;
	bool (*wants_device)(const struct found_device *found);
	void *(*open)(struct ibv_device *device, int cmd_fd, void *unused);
	void *(*import)(struct ibv_device *device, int cmd_fd);
	struct library_device *(*alloc_device)(void *sysfs);
	void (*free_device)(struct library_device *device);
};
static_assert(sizeof(struct device_ops) == 72, "libibverbs' verbs_device_ops");

static struct {
	void *handle;
	void (*register_driver)(const struct device_ops *ops);
	void *(*alloc_context)(struct ibv_device *device, int cmd_fd, size_t size, size_t offset,
			       uint32_t driver_id);
	void (*set_ops)(void *library_context, void *const *slots);
	void (*uninit_context)(void *library_context);

	int slot_of[OP_COUNT]; /* -1 for an op that this release lacks */
	size_t context_offset;
	size_t qp_flags_offset;
	size_t port_attr_size;
} library;

const struct provider *this_provider;
static struct device_ops device_ops;

#define OP(name) (offsetof(struct verbs_ops, name) / sizeof(void *))

/* Ops that came after rdma-core 39. Each came with an exported verb. */
static const struct {
	size_t op;
	const char *verb;
} later_ops[] = {
	{ OP(alloc_buf), "ibv_alloc_buf" },
	{ OP(alloc_dmah), "ibv_alloc_dmah" },
	{ OP(create_comp_cntr), "ibv_create_comp_cntr" },
	{ OP(dealloc_dmah), "ibv_dealloc_dmah" },
	{ OP(destroy_comp_cntr), "ibv_destroy_comp_cntr" },
	{ OP(dm_export_dmabuf_fd), "ibv_dm_export_dmabuf_fd" },
	{ OP(free_buf), "ibv_free_buf" },
	{ OP(inc_comp_cntr), "ibv_inc_comp_cntr" },
	{ OP(inc_err_comp_cntr), "ibv_inc_err_comp_cntr" },
	{ OP(qp_attach_comp_cntr), "ibv_qp_attach_comp_cntr" },
	{ OP(query_comp_cntr_caps), "_ibv_query_comp_cntr_caps" },
	{ OP(query_port_speed), "ibv_query_port_speed" },
	{ OP(read_comp_cntr), "ibv_read_comp_cntr" },
	{ OP(read_err_comp_cntr), "ibv_read_err_comp_cntr" },
	{ OP(reg_mr_ex), "ibv_reg_mr_ex" },
	{ OP(set_comp_cntr), "ibv_set_comp_cntr" },
	{ OP(set_err_comp_cntr), "ibv_set_err_comp_cntr" },
};

#define IN_OPS(member) ((int)offsetof(struct ibv_context, ops.member))
#define IN_FRONT(member) \
	((int)offsetof(struct verbs_context, member) - (int)offsetof(struct verbs_context, context))

/* Ops that libibverbs copies to a public field, given as its distance from the ibv_context. */
static const struct {
	size_t op;
	int field;
} visible_ops[] = {
	{ OP(alloc_pd), IN_OPS(_compat_alloc_pd) },
	{ OP(create_ah), IN_OPS(_compat_create_ah) },
	{ OP(create_cq), IN_OPS(_compat_create_cq) },
	{ OP(create_qp_ex), IN_FRONT(create_qp_ex) },
	{ OP(dealloc_pd), IN_OPS(_compat_dealloc_pd) },
	{ OP(destroy_cq), IN_OPS(_compat_destroy_cq) },
	{ OP(free_dm), IN_FRONT(free_dm) },
	{ OP(get_srq_num), IN_FRONT(get_srq_num) },
	{ OP(modify_cq), IN_FRONT(modify_cq) },
	{ OP(post_send), IN_OPS(post_send) },
	{ OP(query_device_ex), IN_FRONT(query_device_ex) },
	{ OP(query_qp), IN_OPS(_compat_query_qp) },
	{ OP(query_srq), IN_OPS(_compat_query_srq) },
	{ OP(reg_mr), IN_OPS(_compat_reg_mr) },
	{ OP(resize_cq), IN_OPS(_compat_resize_cq) },
};

/* Probes go through the library's own handle, which keeps interposers out. */
#define VERB(name) ((__typeof__(&(name)))dlsym(library.handle, #name))

static void *library_context(struct ibv_context *context)
{
	return context ? (char *)context - library.context_offset : NULL;
}

static bool find_private_functions(void)
{
	/* Measuring cannot show a retyped op, so we refuse any private ABI but these. */
	static const int known_abis[] = { 34, 57, 59, 64, 65 };
	char version[32], name[32];

	for (size_t i = 0; i < ARRAY_SIZE(known_abis) && !library.register_driver; i++) {
		snprintf(version, sizeof(version), "IBVERBS_PRIVATE_%d", known_abis[i]);
		snprintf(name, sizeof(name), "verbs_register_driver_%d", known_abis[i]);
		library.register_driver = dlvsym(library.handle, name, version);
	}
	library.alloc_context = dlvsym(library.handle, "_verbs_init_and_alloc_context", version);
	library.set_ops = dlvsym(library.handle, "verbs_set_ops", version);
	library.uninit_context = dlvsym(library.handle, "verbs_uninit_context", version);
	return library.register_driver && library.alloc_context && library.set_ops &&
	       library.uninit_context;
}

static void predict_slots(void)
{
	int next = 0;

	for (size_t i = 0; i < ARRAY_SIZE(later_ops); i++)
		if (!dlsym(library.handle, later_ops[i].verb))
			library.slot_of[later_ops[i].op] = -1;
	for (size_t op = 0; op < OP_COUNT; op++)
		if (library.slot_of[op] >= 0)
			library.slot_of[op] = next++;
}

static void set_ops(struct ibv_context *context, const struct verbs_ops *ops)
{
	void *all[OP_COUNT], *slots[MAX_SLOTS] = { 0 };

	memcpy(all, ops, sizeof(all));
	for (size_t op = 0; op < OP_COUNT; op++)
		if (library.slot_of[op] >= 0)
			slots[library.slot_of[op]] = all[op];
	library.set_ops(library_context(context), slots);
}

/* The context starts with its device, and the word before it holds the size of the whole. */
static bool measure_context_offset(const uintptr_t *block, const struct ibv_device *device)
{
	for (size_t word = 1; word <= LIBRARY_ROOM / sizeof(*block); word++) {
		if (block[word] == (uintptr_t)device) {
			library.context_offset = word * sizeof(*block);
			return block[word - 1] ==
			       library.context_offset + sizeof(struct ibv_context);
		}
	}
	return false;
}

/* Pass each slot's own address as its op, and see where the visible ones turn up. */
static bool visible_ops_are_in_place(char *block)
{
	void *slots[MAX_SLOTS];

	for (size_t slot = 0; slot < MAX_SLOTS; slot++)
		slots[slot] = &slots[slot];
	library.set_ops(block, slots);
	for (size_t i = 0; i < ARRAY_SIZE(visible_ops); i++) {
		void *seen;

		memcpy(&seen, block + library.context_offset + visible_ops[i].field, sizeof(seen));
		if (seen != &slots[library.slot_of[visible_ops[i].op]])
			return false;
	}
	return true;
}

static bool check_context_layout(struct ibv_device *dummy)
{
	void *block = library.alloc_context(dummy, -1, 4096, 0, 0);
	bool as_expected;

	if (!block)
		return false;
	as_expected = measure_context_offset(block, dummy) && visible_ops_are_in_place(block);
	library.uninit_context(block);
	free(block);
	return as_expected;
}

static bool measure_qp_flags_offset(void)
{
	for (size_t at = sizeof(struct ibv_qp); at + 16 <= sizeof(union provider_qp); at += 8) {
		union provider_qp qp = { .library_room = { 0 } };

		qp.library_room[at] = QP_IS_EXTENDED;
		if (VERB(ibv_qp_to_qp_ex)(&qp.ibv)) {
			library.qp_flags_offset = at;
			return true;
		}
	}
	return false;
}

static struct provider_context *new_context(struct ibv_device *device, int cmd_fd, size_t size,
					    uint32_t driver_id, const struct verbs_ops *ops)
{
	struct provider_context *context = library.alloc_context(
		device, cmd_fd, size, LIBRARY_ROOM - library.context_offset, driver_id);

	if (context)
		set_ops(&context->ibv, ops);
	return context;
}

/* What the ops of the dummy device saw. */
static struct {
	struct ibv_port_attr *port_attr;
	int access;
	bool last_op;
} probed;

static int probe_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	probed.port_attr = attr;
	return 0;
}

static struct ibv_mr *probe_reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				   int access)
{
	probed.access = access;
	return NULL;
}

static void probe_last_op(struct ibv_pd *pd)
{
	probed.last_op = true;
}

static void *probe_open(struct ibv_device *device, int cmd_fd, void *unused)
{
	static const struct verbs_ops ops = {
		.query_port = probe_query_port,
		.reg_mr = probe_reg_mr,
		.unimport_pd = probe_last_op,
	};
	struct provider_context *context = new_context(device, cmd_fd, sizeof(*context), 0, &ops);

	return context ? library_context(&context->ibv) : NULL;
}

/* libibverbs hands the op a temporary as long as the caller's buffer is shorter than its struct. */
static bool measure_port_attr_size(struct ibv_context *context)
{
	union {
		struct ibv_port_attr attr;
		char room[256];
	} buffer;

	for (size_t size = RECENT_PORT_ACTIVE_SPEED_EX_OFFSET; size <= sizeof(buffer); size += 4) {
		verbs_get_ctx(context)->query_port(context, 1, &buffer.attr, size);
		if (probed.port_attr == &buffer.attr) {
			library.port_attr_size = size;
			probed.port_attr = NULL;
			return true;
		}
	}
	return false;
}

/* With no sysfs entry, opening a device touches no file. */
static bool check_verbs_reach_ops(struct ibv_device *dummy)
{
	/* On-demand, or libibverbs would note a registration and refuse a later ibv_fork_init(). */
	const int access = IBV_ACCESS_ON_DEMAND | IBV_ACCESS_RELAXED_ORDERING;
	struct ibv_pd pd = { .context = VERB(ibv_open_device)(dummy) };
	bool measured;

	if (!pd.context)
		return false;
	measured = measure_port_attr_size(pd.context);
	VERB(ibv_reg_mr_iova2)(&pd, NULL, 0, 0, access);
	VERB(ibv_unimport_pd)(&pd);
	context_destroy(pd.context);
	return measured && probed.access == access && probed.last_op;
}

/* NULL if all is well. */
static const char *doubt_about_library(void)
{
	static const struct device_ops dummy_ops = { .open = probe_open };
	static struct library_device dummy = {
		.ops = &dummy_ops,
		.references = 1,
		.core_support = IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS,
	};

	if (!library.handle || !find_private_functions())
		return "libibverbs' private ABI is none of 34, 57, 59, 64 and 65";
	if (!dlsym(library.handle, "ibv_query_qp_data_in_order"))
		return "libibverbs is older than rdma-core 39";
	predict_slots();
	if (!check_context_layout(&dummy.ibv) || !check_verbs_reach_ops(&dummy.ibv))
		return "libibverbs' table of provider calls has an unknown layout";
	if (!measure_qp_flags_offset())
		return "libibverbs' QP has an unknown layout";
	return NULL;
}

static void *open_device(struct ibv_device *device, int cmd_fd, void *unused)
{
	return library_context(this_provider->open(device, cmd_fd));
}

static void *import_device(struct ibv_device *device, int cmd_fd)
{
	return library_context(this_provider->import(device, cmd_fd));
}

/* After a refusal, libibverbs goes on to load the stock provider. */
static bool wants_device(const struct found_device *found)
{
	if (!found->match || !dverbs_provider_declined())
		return found->match;
	restore_linked_stock();
	return false;
}

/*
 * NCCL and others open libNIC.so, which their search path may lead to stock. The loader first looks
 * for a loaded library of that soname, so we load one that has nothing but a need for us.
 */
static void claim_linkers_name(void)
{
	char self[PATH_MAX], alias[PATH_MAX];
	Dl_info place;

	if (!dladdr(&device_ops, &place) || !realpath(place.dli_fname, self))
		return;
	snprintf(alias, sizeof(alias), "%.*slib%s-alias.so", (int)(basename(self) - self), self,
		 this_provider->name);
	if (!dlopen(alias, RTLD_NOW))
		dlerror();
}

static struct library_device *alloc_device(void *sysfs)
{
	if (!has_own_devices())
		claim_linkers_name();
	note_own_device();
	return calloc(1, sizeof(struct library_device));
}

static void free_device(struct library_device *device)
{
	free(device);
}

/* Netlink discovery matches by driver id, sysfs discovery by PCI id. */
static const struct device_match *list_matches(const struct provider *provider)
{
	static struct device_match matches[MAX_MATCHES + 1];

	matches[0].kind = MATCH_DRIVER_ID;
	matches[0].driver_id = provider->driver_id;
	for (size_t i = 0; i + 1 < MAX_MATCHES && provider->pci_ids[i].vendor; i++) {
		matches[i + 1].kind = MATCH_PCI;
		matches[i + 1].vendor = provider->pci_ids[i].vendor;
		matches[i + 1].device = provider->pci_ids[i].device;
	}
	return matches;
}

static void register_driver(const struct provider *provider)
{
	device_ops = (struct device_ops){
		.name = provider->name,
		.min_kernel_abi = provider->kernel_abi,
		.max_kernel_abi = provider->kernel_abi,
		.matches = list_matches(provider),
		.wants_device = wants_device,
		.open = open_device,
		.import = provider->import ? import_device : NULL,
		.alloc_device = alloc_device,
		.free_device = free_device,
	};
	library.register_driver(&device_ops);
}

void provider_register(const struct provider *provider)
{
	int saved_errno = errno;

	this_provider = provider;
	library.handle = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);
	if (read_provider_choice()) {
		const char *doubt = doubt_about_library();

		if (doubt) {
			hand_over("%s", doubt);
			fprintf(stderr, "dverbs: leaving %s devices to the stock provider: %s\n",
				provider->name, doubt);
		} else {
			register_driver(provider);
		}
	}
	if (!device_ops.name)
		restore_linked_stock();
	/* The program has not asked for any of this, so it must find no trace of the probes. */
	dlerror();
	errno = saved_errno;
}

const void *libibverbs_address(void)
{
	return VERB(ibv_open_device);
}

const void *provider_of(const struct ibv_device *device)
{
	return ((const struct library_device *)device)->ops;
}

bool provider_owns(const struct ibv_device *device)
{
	return provider_of(device) == &device_ops;
}

void *context_create(struct ibv_device *device, int cmd_fd, size_t size)
{
	void *context =
		new_context(device, cmd_fd, size, this_provider->driver_id, this_provider->ops);

	return context ? context : refuse_null(ENOMEM, "out of memory for a context");
}

void context_destroy(struct ibv_context *context)
{
	int saved_errno = errno;

	library.uninit_context(library_context(context));
	free(to_provider_context(context));
	errno = saved_errno;
}

void context_set_core_support(struct ibv_context *context, uint64_t core_support)
{
	((struct library_device *)context->device)->core_support = core_support;
}

void cq_init_public(struct ibv_cq *cq, struct ibv_comp_channel *channel, void *cq_context)
{
	cq->cq_context = cq_context;
	cq->channel = channel;
	pthread_mutex_init(&cq->mutex, NULL);
	pthread_cond_init(&cq->cond, NULL);
	if (channel) {
		pthread_mutex_lock(&cq->context->mutex);
		channel->refcnt++;
		pthread_mutex_unlock(&cq->context->mutex);
	}
}

void qp_mark_extended(union provider_qp *qp)
{
	qp->library_room[library.qp_flags_offset] |= QP_IS_EXTENDED;
}

size_t port_attr_size(void)
{
	return library.port_attr_size;
}
