/* SPDX-License-Identifier: BSD-2-Clause */
/* Registers the provider, and opens and closes contexts. */
#include "devx/devx.h"
#include "verbs.h"

#include <sys/mman.h>

#include <providers/common/handover.h>

/* ibv_open_device() passes nothing on to a provider, so mlx5dv_open_device() leaves it here. */
static _Thread_local const struct recent_mlx5dv_context_attr *open_attr;

static void *map_clock(struct mlx5_context *context, uint32_t command, uint32_t index)
{
	return uverbs_map(&context->base.ibv, uapi_mlx5_mmap_page(command, index) * page_size(),
			  page_size(), PROT_READ, "the device's clock");
}

/* A context works without them; the calls that need one refuse. */
static void map_clocks(struct mlx5_context *context)
{
	if (context->grant.comp_mask & MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET)
		context->counter_page = map_clock(context, MLX5_IB_MMAP_CORE_CLOCK, 0);
	if (context->grant.clock_info_versions & 1 << MLX5_IB_CLOCK_INFO_V1)
		context->clock_page =
			map_clock(context, MLX5_IB_MMAP_CLOCK_INFO, MLX5_IB_CLOCK_INFO_V1);
}

void mlx5_free_context(struct ibv_context *ibv)
{
	struct mlx5_context *context = to_context(ibv);
	int saved_errno = errno;

	if (context->counter_page)
		munmap(context->counter_page, page_size());
	if (context->clock_page)
		munmap((void *)context->clock_page, page_size());
	uars_close(context);
	reserved_qpns_close(context);
	owners_close(context);
	pthread_mutex_destroy(&context->mutex);
	errno = saved_errno;
	context_destroy(ibv);
}

/* As stock does, it tries again without the fields that an old kernel would not know. */
static int send_request(struct mlx5_context *context, uint32_t flags,
			const union uverbs_call *attrs)
{
	const struct mlx5_ib_alloc_ucontext_req_v2 request = {
		.total_num_bfregs = context->settings.registers,
		.num_low_latency_bfregs = context->settings.private_registers,
		.flags = flags,
		.max_cqe_version = 1,
		.lib_caps = MLX5_LIB_CAP_4K_UAR | MLX5_LIB_CAP_DYN_UAR,
	};
	const size_t sizes[] = { sizeof(request), offsetof(typeof(request), lib_caps),
				 offsetof(typeof(request), max_cqe_version) };
	int err = EINVAL;

	for (size_t i = 0; err && i < ARRAY_SIZE(sizes); i++)
		err = try_get_context(&context->base.ibv,
				      &(struct udata){ .in = &request,
						       .in_size = sizes[i],
						       UDATA_OUT(&context->grant),
						       .attrs = attrs });
	return err;
}

/* Every open asks for DEVX, since NCCL and NVSHMEM use it after a plain ibv_open_device(). */
static int request_grant(struct mlx5_context *context)
{
	const char *device = context->base.ibv.device->name;
	const bool needs_devx = open_attr && open_attr->flags & MLX5DV_CONTEXT_FLAGS_DEVX;
	union uverbs_call attrs = { 0 };
	int err;

	if (open_attr && open_attr->comp_mask && open_attr->fds) {
		const size_t size = open_attr->fds->count * sizeof(int);

		if (check_attr_size(size, "an array of capability files"))
			return EINVAL;
		uverbs_in(&attrs, UAPI_ATTR_GET_CONTEXT_CAPABILITY_FDS, open_attr->fds->arr, size);
	}
	err = send_request(context, MLX5_IB_ALLOC_UCTX_DEVX, &attrs);
	if (err && !needs_devx)
		err = send_request(context, 0, &attrs);
	return refuse_if(err, "the kernel refused to open %s%s: %m", device,
			 needs_devx ? " with DEVX" : "");
}

static int look_up_grant(struct mlx5_context *context)
{
	union uverbs_call attrs = { 0 };
	int err;

	uverbs_out(&attrs, MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX, &context->grant);
	err = cmd_query_context(&context->base.ibv, &(struct udata){ .attrs = &attrs });
	if (!err && context->grant.tot_bfregs)
		return refuse(EINVAL, "a context with %u static send registers cannot be imported",
			      context->grant.tot_bfregs);
	return err;
}

static int accept_grant(struct mlx5_context *context)
{
	struct mlx5_ib_alloc_ucontext_resp *grant = &context->grant;
	bool has_null_key = grant->comp_mask & MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_DUMP_FILL_MKEY;

	if (grant->cqe_version > 1)
		return refuse(EOPNOTSUPP, "the kernel chose CQE version %u: we read 0 and 1",
			      grant->cqe_version);
	grant->num_uars_per_page = MAX(grant->num_uars_per_page, 1);
	grant->cache_line_size = MAX(grant->cache_line_size, 32);
	context->null_key = has_null_key ? grant->dump_fill_mkey : DV_MLX5_END_LKEY;
	map_clocks(context);
	return learn_device(context) ?: uars_open(context) ?: owners_grow(context);
}

static struct ibv_context *new_context(struct ibv_device *device, int cmd_fd,
				       int (*get_grant)(struct mlx5_context *))
{
	struct mlx5_context *context = context_create(device, cmd_fd, sizeof(*context));

	if (!context)
		return NULL;
	pthread_mutex_init(&context->mutex, NULL);
	list_init(&context->pages_with_room);
	list_init(&context->qpn_blocks);
	for (int pool = 0; pool < POOL_COUNT; pool++)
		list_init(&context->uars.pages[pool]);
	if (read_settings(&context->settings) || get_grant(context) || accept_grant(context)) {
		mlx5_free_context(&context->base.ibv);
		return NULL;
	}
	return &context->base.ibv;
}

static struct ibv_context *open_context(struct ibv_device *device, int cmd_fd)
{
	return new_context(device, cmd_fd, request_grant);
}

struct ibv_context *open_with(struct ibv_device *device, const struct mlx5dv_context_attr *attr)
{
	struct ibv_context *context;

	open_attr = (const void *)attr;
	context = ibv_open_device(device);
	open_attr = NULL;
	return context;
}

static struct ibv_context *import_context(struct ibv_device *device, int cmd_fd)
{
	return new_context(device, cmd_fd, look_up_grant);
}

#define NEEDS_STOCK(verb, feature)                          \
	static void *refuse_##verb(void *first, void *attr) \
	{                                                   \
		refuse_for_stock("ibv_" #verb, feature);    \
		return NULL;                                \
	}

NEEDS_STOCK(create_flow, "flow steering")
NEEDS_STOCK(create_counters, "flow steering")
NEEDS_STOCK(create_flow_action_esp, "crypto offload")
NEEDS_STOCK(alloc_dmah, "DMA handles")
NEEDS_STOCK(create_wq, "raw Ethernet")
NEEDS_STOCK(create_rwq_ind_table, "raw Ethernet")

/* clang-format off */
#define SLOT(name) .name = mlx5_##name,

static const struct verbs_ops ops = {
	FOR_EACH_VERB(SLOT)
	.query_port = cmd_query_port,
	.query_port_speed = cmd_query_port_speed,
	.dealloc_pd = dealloc_pd,
	.unimport_pd = unimport_pd,
	.reg_mr = reg_mr,
	.reg_mr_ex = reg_mr_ex,
	.reg_dmabuf_mr = reg_dmabuf_mr,
	.dereg_mr = dereg_mr,
	.reg_dm_mr = reg_dm_mr,
	.import_mr = import_mr,
	.alloc_mw = alloc_mw,
	.dealloc_mw = dealloc_mw,
	.open_xrcd = open_xrcd,
	.close_xrcd = close_xrcd,
	.create_cq = create_basic_cq,
	.rereg_mr = cmd_rereg_mr,
	.advise_mr = cmd_advise_mr,
	.modify_cq = cmd_modify_cq,
	.modify_srq = cmd_modify_srq,
	.query_srq = cmd_query_srq,
	.attach_mcast = cmd_attach_mcast,
	.detach_mcast = cmd_detach_mcast,
	.create_flow = refuse_create_flow,
	.create_counters = refuse_create_counters,
	.create_flow_action_esp = refuse_create_flow_action_esp,
	.alloc_dmah = refuse_alloc_dmah,
	.create_wq = refuse_create_wq,
	.create_rwq_ind_table = refuse_create_rwq_ind_table,
};

#define ID(device) { UAPI_MLX5_PCI_VENDOR, device }

static const struct pci_id pci_ids[] = {
	/* Connect-IB to ConnectX-6 Lx, with their virtual functions */
	ID(0x1011), ID(0x1012), ID(0x1013), ID(0x1014), ID(0x1015), ID(0x1016), ID(0x1017),
	ID(0x1018), ID(0x1019), ID(0x101a), ID(0x101b), ID(0x101c), ID(0x101d), ID(0x101e),
	ID(0x101f),
	/* ConnectX-7 to ConnectX-10 */
	ID(0x1021), ID(0x1023), ID(0x1025), ID(0x1027), ID(0x2101),
	/* BlueField 1 to 4 */
	ID(0xa2d2), ID(0xa2d3), ID(0xa2d6), ID(0xa2dc), ID(0xa2df),
	{ 0, 0 },
};
/* clang-format on */

static __attribute__((constructor)) void register_mlx5(void)
{
	/* No call for crypto is among them: perftest imports those whether it uses them or not. */
	static const char *const stock_entry_points[] = {
		"mlx5dv_dr_domain_create",
		"mlx5dv_create_flow_matcher",
		"mlx5dv_create_wq",
		"mlx5dv_get_vfio_device_list",
		NULL,
	};
	static const struct provider provider = {
		.name = "mlx5",
		.driver_id = RDMA_DRIVER_MLX5,
		.kernel_abi = MLX5_IB_UVERBS_ABI_VERSION,
		.pci_ids = pci_ids,
		.ops = &ops,
		.stock_entry_points = stock_entry_points,
		.open = open_context,
		.import = import_context,
	};

	provider_register(&provider);
}
