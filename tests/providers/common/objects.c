/* SPDX-License-Identifier: BSD-2-Clause */
#include "objects.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <infiniband/efadv.h>
#include <infiniband/mlx5dv_recent.h>
#include <support/late.h>

#include "scarcity.h"

enum {
	DMABUF_SIZE = 1 << 16
};

#define DESTROYER(name, call)         \
	static int name(void *object) \
	{                             \
		return call(object);  \
	}
DESTROYER(close_device, ibv_close_device)
DESTROYER(destroy_pd, ibv_dealloc_pd)
DESTROYER(destroy_td, ibv_dealloc_td)
DESTROYER(destroy_mr, ibv_dereg_mr)
DESTROYER(destroy_ah, ibv_destroy_ah)
DESTROYER(destroy_cq, ibv_destroy_cq)
DESTROYER(destroy_qp, ibv_destroy_qp)
DESTROYER(destroy_srq, ibv_destroy_srq)
DESTROYER(destroy_xrcd, ibv_close_xrcd)
DESTROYER(destroy_mw, ibv_dealloc_mw)
DESTROYER(destroy_dm, ibv_free_dm)
DESTROYER(destroy_umem, LATE(mlx5dv_devx_umem_dereg))
DESTROYER(destroy_devx_object, LATE(mlx5dv_devx_obj_destroy))
DESTROYER(destroy_mkey, LATE(mlx5dv_destroy_mkey))
DESTROYER(destroy_sched_node, LATE(mlx5dv_sched_node_destroy))
DESTROYER(destroy_counter, LATE_VERB(ibv_destroy_comp_cntr))

/* These calls cannot report a failure, so none is caused in them. */
#define SILENT_DESTROYER(name, call)  \
	static int name(void *object) \
	{                             \
		scarcity_disarm();    \
		LATE(call)(object);   \
		return 0;             \
	}
SILENT_DESTROYER(destroy_uar, mlx5dv_devx_free_uar)
SILENT_DESTROYER(destroy_event_channel, mlx5dv_devx_destroy_event_channel)
SILENT_DESTROYER(destroy_reply_channel, mlx5dv_devx_destroy_cmd_comp)
SILENT_DESTROYER(destroy_var, mlx5dv_free_var)
SILENT_DESTROYER(destroy_rate, mlx5dv_pp_free)

static void *open_device(struct surroundings *around)
{
	return ibv_open_device(around->context->device);
}

static void *create_pd(struct surroundings *around)
{
	return ibv_alloc_pd(around->context);
}

static void *create_td(struct surroundings *around)
{
	return ibv_alloc_td(around->context, &(struct ibv_td_init_attr){ 0 });
}

static void *create_parent_domain(struct surroundings *around)
{
	struct ibv_parent_domain_init_attr attr = { .pd = around->pd, .td = around->td };

	return ibv_alloc_parent_domain(around->context, &attr);
}

static void *create_mr(struct surroundings *around)
{
	return ibv_reg_mr(around->pd, around, sizeof(*around), IBV_ACCESS_LOCAL_WRITE);
}

static void *create_dmabuf_mr(struct surroundings *around)
{
	return ibv_reg_dmabuf_mr(around->pd, 0, DMABUF_SIZE, 0, around->dmabuf, 0);
}

static void *create_ah(struct surroundings *around)
{
	return ibv_create_ah(around->pd, &around->address);
}

static void *create_cq(struct surroundings *around)
{
	return ibv_create_cq(around->context, 100, NULL, around->channel, 0);
}

static void *create_threaded_cq(struct surroundings *around)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 100,
					    .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
					    .parent_domain = around->threaded_pd };

	return ibv_create_cq_ex(around->context, &attr);
}

static void *create_ud_qp(struct surroundings *around)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_UD,
					 .send_cq = around->cq,
					 .recv_cq = around->cq,
					 .cap = { 16, 16, 1, 1, 0 } };

	return ibv_create_qp(around->pd, &attr);
}

static void *create_shared_qp(struct surroundings *around)
{
	return test_create_reliable_qp(around->pd, around->cq, 16);
}

static void *create_threaded_qp(struct surroundings *around)
{
	return test_create_reliable_qp(around->threaded_pd, around->cq, 16);
}

static void *create_external_cq(struct surroundings *around)
{
	struct efadv_cq_init_attr attr = {
		.flags = EFADV_CQ_INIT_FLAGS_EXT_MEM_DMABUF,
		.ext_mem_dmabuf = { .fd = around->dmabuf, .length = DMABUF_SIZE },
	};

	return LATE(efadv_create_cq)(around->context, &(struct ibv_cq_init_attr_ex){ .cqe = 16 },
				     &attr, sizeof(attr));
}

static void *create_counter(struct surroundings *around)
{
	return LATE_VERB(ibv_create_comp_cntr)(around->context,
					       &(struct recent_comp_cntr_init_attr){ 0 });
}

static void *create_srq(struct surroundings *around)
{
	return ibv_create_srq(around->pd, &(struct ibv_srq_init_attr){ .attr = { 16, 1, 0 } });
}

static void *create_xrcd(struct surroundings *around)
{
	struct ibv_xrcd_init_attr attr = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					   O_CREAT };

	return ibv_open_xrcd(around->context, &attr);
}

static void *create_xrc_srq(struct surroundings *around)
{
	struct ibv_srq_init_attr_ex attr = {
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ |
			     IBV_SRQ_INIT_ATTR_XRCD,
		.srq_type = IBV_SRQT_XRC,
		.attr = { 16, 1, 0 },
		.pd = around->pd,
		.cq = around->cq,
		.xrcd = around->xrcd,
	};

	return ibv_create_srq_ex(around->context, &attr);
}

static void *create_xrc_target(struct surroundings *around)
{
	struct ibv_qp_init_attr_ex attr = { .qp_type = IBV_QPT_XRC_RECV,
					    .comp_mask = IBV_QP_INIT_ATTR_XRCD,
					    .xrcd = around->xrcd };

	return ibv_create_qp_ex(around->context, &attr);
}

static void *create_dci(struct surroundings *around)
{
	struct mlx5dv_qp_init_attr dc = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
					  .dc_init_attr.dc_type = MLX5DV_DCTYPE_DCI };
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = around->pd,
		.send_cq = around->cq,
		.recv_cq = around->cq,
		.cap = { .max_send_wr = 16, .max_send_sge = 1 },
	};

	return LATE(mlx5dv_create_qp)(around->context, &attr, &dc);
}

static void *create_mw(struct surroundings *around)
{
	return ibv_alloc_mw(around->pd, IBV_MW_TYPE_2);
}

static void *create_dm(struct surroundings *around)
{
	return ibv_alloc_dm(around->context, &(struct ibv_alloc_dm_attr){ .length = 64 });
}

static void *create_umem(struct surroundings *around)
{
	return LATE(mlx5dv_devx_umem_reg)(around->context, around, sizeof(*around), 0);
}

/* The other types come from pages that the context has already. */
static void *create_uar(struct surroundings *around)
{
	return LATE(mlx5dv_devx_alloc_uar)(around->context,
					   RECENT_MLX5DV_UAR_ALLOC_TYPE_NC_DEDICATED);
}

/* A general object, of the kind for scheduling. */
static void *create_devx_object(struct surroundings *around)
{
	uint8_t command[0x50] = { 0x0a, [7] = 0x26 }, reply[16];

	return LATE(mlx5dv_devx_obj_create)(around->context, command, sizeof(command), reply,
					    sizeof(reply));
}

static void *create_event_channel(struct surroundings *around)
{
	return LATE(mlx5dv_devx_create_event_channel)(around->context, 0);
}

static void *create_reply_channel(struct surroundings *around)
{
	return LATE(mlx5dv_devx_create_cmd_comp)(around->context);
}

static void *create_mkey(struct surroundings *around)
{
	return LATE(mlx5dv_create_mkey)(&(struct mlx5dv_mkey_init_attr){
		around->pd, MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT, .max_entries = 4 });
}

static void *create_var(struct surroundings *around)
{
	return LATE(mlx5dv_alloc_var)(around->context, 0);
}

static void *create_rate(struct surroundings *around)
{
	const uint8_t rate[0x30] = { [3] = 1 };

	return LATE(mlx5dv_pp_alloc)(around->context, sizeof(rate), rate, 0);
}

static void *create_sched_node(struct surroundings *around)
{
	return LATE(mlx5dv_sched_node_create)(around->context, &(struct mlx5dv_sched_attr){ 0 });
}

/* A number is no pointer, so its object is the surroundings. */
static uint32_t reserved_qpn;

static void *reserve_qpn(struct surroundings *around)
{
	errno = LATE(mlx5dv_reserved_qpn_alloc)(around->context, &reserved_qpn);
	return errno ? NULL : around;
}

static int release_qpn(void *around)
{
	return LATE(mlx5dv_reserved_qpn_dealloc)(((struct surroundings *)around)->context,
						 reserved_qpn);
}

const struct object_kind object_kinds[] = {
	{ "context", "basic", open_device, close_device, true },
	{ "PD", "basic", create_pd, destroy_pd, false },
	{ "thread domain", "basic", create_td, destroy_td, false },
	{ "parent domain", "basic", create_parent_domain, destroy_pd, false },
	{ "MR", "basic", create_mr, destroy_mr, false },
	{ "AH", "basic", create_ah, destroy_ah, false },
	{ "CQ", "basic", create_cq, destroy_cq, false },
	{ "CQ of a thread domain", "basic", create_threaded_cq, destroy_cq, false },
	{ "UD QP", "basic", create_ud_qp, destroy_qp, false },
	{ "reliable QP", "basic", create_shared_qp, destroy_qp, false },
	{ "QP of a thread domain", "basic", create_threaded_qp, destroy_qp, false },
	{ "dma-buf MR", "dmabuf", create_dmabuf_mr, destroy_mr, false },
	{ "CQ in a dma-buf", "external", create_external_cq, destroy_cq, false },
	{ "counter", "counter", create_counter, destroy_counter, false },
	{ "SRQ", "mlx5", create_srq, destroy_srq, false },
	{ "XRC domain", "mlx5", create_xrcd, destroy_xrcd, false },
	{ "XRC SRQ", "mlx5", create_xrc_srq, destroy_srq, false },
	{ "XRC target", "mlx5", create_xrc_target, destroy_qp, false },
	{ "DC initiator", "mlx5", create_dci, destroy_qp, false },
	{ "memory window", "mlx5", create_mw, destroy_mw, false },
	{ "device memory", "memic", create_dm, destroy_dm, false },
	{ "umem", "devx", create_umem, destroy_umem, false },
	{ "DEVX UAR", "devx", create_uar, destroy_uar, false },
	{ "DEVX object", "devx", create_devx_object, destroy_devx_object, false },
	{ "event channel", "devx", create_event_channel, destroy_event_channel, false },
	{ "reply channel", "devx", create_reply_channel, destroy_reply_channel, false },
	{ "indirect key", "devx", create_mkey, destroy_mkey, false },
	{ "VAR", "devx", create_var, destroy_var, false },
	{ "packet rate", "devx", create_rate, destroy_rate, false },
	{ "scheduling node", "devx", create_sched_node, destroy_sched_node, false },
	{ "reserved QP number", "devx", reserve_qpn, release_qpn, false },
	{ 0 },
};

struct surroundings open_surroundings(void)
{
	struct surroundings around = { .context = test_open_device(NULL) };

	ck_assert_int_eq(path_to_self(around.context, &around.address), 0);
	around.pd = test_alloc_pd(around.context);
	around.td = create_td(&around);
	around.threaded_pd = create_parent_domain(&around);
	around.channel = ibv_create_comp_channel(around.context);
	around.cq = create_cq(&around);
	around.xrcd = is_efa(around.context) ? NULL : create_xrcd(&around);
	around.dmabuf = memfd_create("dma-buf", MFD_CLOEXEC);
	ck_assert(around.td && around.threaded_pd && around.channel && around.cq);
	ck_assert(around.dmabuf >= 0 && !ftruncate(around.dmabuf, DMABUF_SIZE));
	return around;
}

/* Each of these is refused while a leaked object still refers to it. */
void close_surroundings(struct surroundings *around)
{
	ck_assert(!around->xrcd || !ibv_close_xrcd(around->xrcd));
	ck_assert(!ibv_destroy_cq(around->cq) && !ibv_destroy_comp_channel(around->channel));
	ck_assert(!ibv_dealloc_pd(around->threaded_pd) && !ibv_dealloc_td(around->td));
	ck_assert(!ibv_dealloc_pd(around->pd) && !ibv_close_device(around->context));
	close(around->dmabuf);
}
