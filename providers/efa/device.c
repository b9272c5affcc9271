/* SPDX-License-Identifier: BSD-2-Clause */
/* Registers the provider, opens a device and reports its attributes. */
#include "qp.h"

#include <stdio.h>

/* A doorbell counts in 16 bits, which can tell a full ring from an empty one up to this size. */
#define MAX_RING_ENTRIES 32768

const struct efa_limits efa_format_limits = {
	.send_sge = DV_EFA_MAX_SEND_SGE,
	.recv_sge = MAX_RING_ENTRIES,
	.rdma_sge = DV_EFA_MAX_RDMA_SGE,
	.inline_bytes = DV_EFA_MAX_INLINE,
	.wide_inline_bytes = DV_EFA_WIDE_MAX_INLINE,
	.send_depth = MAX_RING_ENTRIES,
	.wide_send_depth = MAX_RING_ENTRIES,
	.recv_descriptors = MAX_RING_ENTRIES,
};

static bool answers_with_udata(const struct efa_context *context, uint32_t command)
{
	return context->setup.udata_commands & command;
}

int efa_query_device_ex(struct ibv_context *ibv, const struct ibv_query_device_ex_input *input,
			struct ibv_device_attr_ex *attr, size_t size)
{
	const struct efa_context *context = efa_context_of(ibv);
	struct ibv_device_attr *basic = &attr->orig_attr;
	struct uapi_efa_device_resp unused;
	struct udata udata = { UDATA_OUT(&unused) };
	uint64_t firmware;
	int err = cmd_query_device(ibv, input, attr, size, &firmware,
				   answers_with_udata(context, UAPI_EFA_UDATA_QUERY_DEVICE) ? &udata
											    : NULL);

	if (err)
		return err;
	basic->max_qp_wr = MIN(basic->max_qp_wr, (int)context->limits.send_depth);
	basic->max_sge = MIN(basic->max_sge, DV_EFA_MAX_SEND_SGE);
	basic->max_sge_rd = MIN(basic->max_sge_rd, DV_EFA_MAX_RDMA_SGE);
	snprintf(basic->fw_ver, sizeof(basic->fw_ver), "%u.%u.%u.%u", (uint8_t)firmware,
		 (uint8_t)(firmware >> 8), (uint8_t)(firmware >> 16), (uint8_t)(firmware >> 24));
	return 0;
}

void efa_describe_device(const struct efa_context *context, struct efadv_device_attr *attr)
{
	static const struct {
		uint32_t kernel, dv;
	} capabilities[] = {
		{ UAPI_EFA_CAP_READ, EFADV_DEVICE_ATTR_CAPS_RDMA_READ },
		{ UAPI_EFA_CAP_WRITE, EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE },
		{ UAPI_EFA_CAP_RNR_RETRY, EFADV_DEVICE_ATTR_CAPS_RNR_RETRY },
		{ UAPI_EFA_CAP_CQ_SGID, EFADV_DEVICE_ATTR_CAPS_CQ_WITH_SGID },
		{ UAPI_EFA_CAP_CQ_EXT_MEM, EFADV_DEVICE_ATTR_CAPS_CQ_WITH_EXT_MEM_DMABUF },
		{ UAPI_EFA_CAP_COMP_CNTR, EFADV_DEVICE_ATTR_CAPS_COMP_CNTR },
		{ UAPI_EFA_CAP_UNSOLICITED_WRITE_RECV,
		  EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV },
	};

	*attr = (struct efadv_device_attr){
		.max_sq_wr = MIN(context->device.max_sq_wr, MAX_RING_ENTRIES),
		.max_rq_wr = context->limits.recv_descriptors,
		.max_sq_sge = context->limits.send_sge,
		.max_rq_sge = context->limits.recv_sge,
		.inline_buf_size = context->limits.inline_bytes,
		.inline_buf_size_ex = context->limits.wide_inline_bytes,
		.max_rdma_size = context->device.max_rdma_size,
	};
	for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++)
		if (efa_has(context, capabilities[i].kernel))
			attr->device_caps |= capabilities[i].dv;
}

#define CLAMPED(limit) .limit = MIN(context->reported.limit, efa_format_limits.limit)

static void set_limits(struct efa_context *context, const struct ibv_device_attr *attr)
{
	const struct uapi_efa_context_resp *setup = &context->setup;

	context->reported = (struct efa_limits){
		.send_sge = context->device.max_sq_sge,
		.recv_sge = context->device.max_rq_sge,
		.rdma_sge = attr->max_sge_rd,
		.inline_bytes = setup->inline_buf_size,
		.wide_inline_bytes = setup->inline_buf_size_ex ?: setup->inline_buf_size,
		.send_depth = round_down_pow2(setup->max_llq_size / DV_EFA_WQE_SIZE),
		.wide_send_depth = round_down_pow2(setup->max_llq_size / DV_EFA_WIDE_WQE_SIZE),
		.recv_descriptors = context->device.max_rq_wr,
	};
	context->limits = (struct efa_limits){
		CLAMPED(send_sge),     CLAMPED(recv_sge),	   CLAMPED(rdma_sge),
		CLAMPED(inline_bytes), CLAMPED(wide_inline_bytes), CLAMPED(recv_descriptors),
		CLAMPED(send_depth),   CLAMPED(wide_send_depth),
	};
	context->qpn_mask = (uint16_t)(efa_ring_entries(attr->max_qp) - 1);
}

static int start_context(struct efa_context *context)
{
	struct uapi_efa_context_cmd command = { .known_limits = UAPI_EFA_KNOWS_TX_BATCH |
								UAPI_EFA_KNOWS_MIN_SQ_WR };
	struct ibv_context *ibv = &context->base.ibv;
	struct ibv_device_attr_ex attr;
	uint64_t firmware;
	int err;

	err = cmd_get_context(ibv,
			      &(struct udata){ UDATA_IN(&command), UDATA_OUT(&context->setup) });
	if (err)
		return err;
	if (!answers_with_udata(context, UAPI_EFA_UDATA_CREATE_AH))
		return refuse(EOPNOTSUPP, "the kernel driver of %s is too old to number its AHs",
			      ibv->device->name);
	err = cmd_query_device(ibv, NULL, &attr,
			       answers_with_udata(context, UAPI_EFA_UDATA_QUERY_DEVICE)
				       ? sizeof(attr)
				       : sizeof(attr.orig_attr),
			       &firmware, &(struct udata){ UDATA_OUT(&context->device) });
	if (err)
		return err;
	set_limits(context, &attr.orig_attr);
	context->generations = allocate((context->qpn_mask + 1) * sizeof(uint16_t), "a context");
	return context->generations ? 0 : ENOMEM;
}

void efa_free_context(struct ibv_context *context)
{
	free(efa_context_of(context)->generations);
	context_destroy(context);
}

static struct ibv_context *open_device(struct ibv_device *device, int cmd_fd)
{
	struct efa_context *context = context_create(device, cmd_fd, sizeof(*context));

	if (!context)
		return NULL;
	if (start_context(context)) {
		context_destroy(&context->base.ibv);
		return NULL;
	}
	return &context->base.ibv;
}

#define SLOT(name) .name = efa_##name,

static const struct verbs_ops ops = { .query_port = cmd_query_port,
				      .query_port_speed = cmd_query_port_speed,
				      .dealloc_pd = dealloc_pd,
				      .dealloc_td = dealloc_td,
				      .reg_mr = reg_mr,
				      .reg_mr_ex = reg_mr_ex,
				      .reg_dmabuf_mr = reg_dmabuf_mr,
				      .dereg_mr = dereg_mr,
				      .create_cq = create_basic_cq,
				      .query_comp_cntr_caps = cmd_query_counter_caps,
				      .qp_attach_comp_cntr = cmd_attach_counter,
				      .destroy_comp_cntr = destroy_counter,
				      FOR_EACH_VERB(SLOT) };

static __attribute__((constructor)) void register_provider(void)
{
	static const struct pci_id pci_ids[] = {
		{ UAPI_EFA_PCI_VENDOR, 0xefa0 }, { UAPI_EFA_PCI_VENDOR, 0xefa1 },
		{ UAPI_EFA_PCI_VENDOR, 0xefa2 }, { UAPI_EFA_PCI_VENDOR, 0xefa3 },
		{ UAPI_EFA_PCI_VENDOR, 0xefa4 }, { 0, 0 },
	};
	static const struct provider provider = {
		.name = "efa",
		.driver_id = RDMA_DRIVER_EFA,
		.kernel_abi = UAPI_EFA_ABI_VERSION,
		.pci_ids = pci_ids,
		.ops = &ops,
		.open = open_device,
	};

	provider_register(&provider);
}
