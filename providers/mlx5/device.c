/* SPDX-License-Identifier: BSD-2-Clause */
/* What the device can do, less what this provider cannot; and its clocks. */
#include "devx/devx.h"
#include "verbs.h"

#include <stdio.h>

enum {
	/* Offloads that only raw Ethernet and IPoIB underlay QPs can use. */
	UNSUPPORTED_CAP_FLAGS =
		IBV_DEVICE_UD_IP_CSUM | IBV_DEVICE_RAW_IP_CSUM | IBV_DEVICE_MANAGED_FLOW_STEERING,
	CLOCK_TRIES = 10,
};

static void hide_unsupported(struct ibv_device_attr_ex *attr,
			     const struct mlx5_packet_pacing_caps *pacing)
{
	uint32_t paced_types = pacing->supported_qpts & ~(1U << IBV_QPT_RAW_PACKET);

	attr->orig_attr.device_cap_flags &= ~UNSUPPORTED_CAP_FLAGS;
	attr->orig_attr.max_sge_rd = MIN(attr->orig_attr.max_sge_rd, FORMAT_READ_SGE);
	attr->device_cap_flags_ex &= ~(UNSUPPORTED_CAP_FLAGS | IBV_DEVICE_RAW_SCATTER_FCS);
	attr->rss_caps = (struct ibv_rss_caps){ 0 };
	attr->tm_caps = (struct ibv_tm_caps){ 0 };
	attr->max_wq_type_rq = 0;
	attr->raw_packet_caps = 0;
	if (paced_types)
		attr->packet_pacing_caps =
			(struct ibv_packet_pacing_caps){ pacing->qp_rate_limit_min,
							 pacing->qp_rate_limit_max, paced_types };
}

/* As the kernel gives it. A size of just orig_attr leaves the reply as it is. */
static int ask_kernel(struct mlx5_context *context, const struct ibv_query_device_ex_input *input,
		      struct ibv_device_attr_ex *attr, size_t size,
		      struct uapi_mlx5_device_resp *reply)
{
	const struct udata udata = { UDATA_OUT(reply) };
	bool has_udata = context->grant.cmds_supp_uhw & MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE;
	uint64_t firmware;
	int err = cmd_query_device(&context->base.ibv, input, attr, size, &firmware,
				   has_udata ? &udata : NULL);

	if (!err)
		snprintf(attr->orig_attr.fw_ver, sizeof(attr->orig_attr.fw_ver), "%d.%d.%04d",
			 (uint16_t)(firmware >> 32), (uint16_t)(firmware >> 16),
			 (uint16_t)firmware);
	return err;
}

int mlx5_query_device_ex(struct ibv_context *ibv, const struct ibv_query_device_ex_input *input,
			 struct ibv_device_attr_ex *attr, size_t size)
{
	struct uapi_mlx5_device_resp reply = { 0 };
	struct ibv_device_attr_ex all = { 0 };
	int err = ask_kernel(to_context(ibv), input, &all, MIN(size, sizeof(all)), &reply);

	if (err)
		return err;
	hide_unsupported(&all, &reply.pacing);
	if (size >= END_OF(struct ibv_device_attr_ex, pci_atomic_caps))
		add_pci_atomics(ibv, &all);
	write_sized(attr, size, &all, sizeof(all));
	return 0;
}

int get_port_traits(struct mlx5_context *context, uint8_t port, struct port_traits *traits)
{
	union {
		struct ibv_port_attr attr;
		char room[256]; /* for the struct of a later libibverbs */
	} reply;
	int err;

	if (port < 1 || port > context->grant.num_ports)
		return refuse(EINVAL, "port_num %u: the device has ports 1 to %u", port,
			      context->grant.num_ports);
	if (port <= CACHED_PORTS && context->ports[port - 1].known) {
		*traits = context->ports[port - 1];
		return 0;
	}
	err = cmd_query_port(&context->base.ibv, port, &reply.attr);
	if (err)
		return err;
	traits->known = true;
	traits->is_roce = reply.attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	traits->needs_grh = traits->is_roce || reply.attr.flags & IBV_QPF_GRH_REQUIRED;
	return 0;
}

int learn_device(struct mlx5_context *context)
{
	struct ibv_device_attr_ex attr;
	int err;

	learn_firmware_caps(context);
	err = ask_kernel(context, NULL, &attr, sizeof(attr), &context->device);
	if (err)
		return err;
	context->has_atomics = attr.orig_attr.atomic_cap != IBV_ATOMIC_NONE;
	context->reported_read_sge = attr.orig_attr.max_sge_rd;
	context->max_dm_size = attr.max_dm_size;
	/* A port that does not answer now is asked again when it is used. */
	for (int port = 1; port <= MIN(context->grant.num_ports, CACHED_PORTS); port++)
		get_port_traits(context, port, &context->ports[port - 1]);
	return 0;
}

/* Two big-endian words, the high one first. */
static volatile dv_be32 *cycle_counter(const struct mlx5_context *context)
{
	size_t offset = context->grant.hca_core_clock_offset % page_size();

	return (volatile dv_be32 *)((char *)context->counter_page + offset);
}

int mlx5_query_rt_values(struct ibv_context *ibv, struct ibv_values_ex *values)
{
	struct mlx5_context *context = to_context(ibv);
	volatile dv_be32 *counter;
	dv_be32 high, low;

	if (check_bits(EINVAL, "comp_mask", values->comp_mask, IBV_VALUES_MASK_RAW_CLOCK))
		return EINVAL;
	if (!values->comp_mask)
		return 0;
	if (!context->counter_page) {
		values->comp_mask = 0;
		return refuse(EOPNOTSUPP, "the kernel did not map the cycle counter of %s",
			      ibv->device->name);
	}
	counter = cycle_counter(context);
	do {
		high = counter[0];
		low = counter[1];
	} while (high != counter[0]);
	values->raw_clock = (struct timespec){ .tv_nsec = dv_swap64((uint64_t)low << 32 | high) };
	return 0;
}

int get_clock_info(struct ibv_context *context, struct mlx5dv_clock_info *info)
{
	const volatile struct uapi_mlx5_clock_page *page = to_context(context)->clock_page;

	if (!page)
		return refuse(EINVAL, "the kernel did not map the clock of %s",
			      context->device->name);
	for (int busy = 0; busy < CLOCK_TRIES;) {
		uint32_t sequence = __atomic_load_n(&page->sequence, __ATOMIC_ACQUIRE);

		if (sequence & 1) {
			busy++;
			continue;
		}
		*info = (struct mlx5dv_clock_info){
			.nsec = page->nsec,
			.last_cycles = page->cycles,
			.frac = page->frac,
			.mult = page->mult,
			.shift = page->shift,
			.mask = page->mask,
		};
		dv_host_acquire();
		if (page->sequence == sequence)
			return 0;
	}
	return refuse(EBUSY, "the kernel is updating the device's clock; try again");
}

static uint64_t device_flags(const struct mlx5_context *context)
{
	uint32_t has = context->device.flags;
	uint64_t flags = 0;

	if (context->grant.cqe_version)
		flags |= MLX5DV_CONTEXT_FLAGS_CQE_V1;
	if (context->grant.bf_reg_size)
		flags |= RECENT_MLX5DV_FLAG_BLUEFLAME;
	if (context->grant.comp_mask & UAPI_MLX5_CONTEXT_REAL_TIME_TS)
		flags |= MLX5DV_CONTEXT_FLAGS_REAL_TIME_TS;
	if (has & MLX5_IB_QUERY_DEV_RESP_FLAGS_CQE_128B_COMP)
		flags |= MLX5DV_CONTEXT_FLAGS_CQE_128B_COMP;
	if (has & MLX5_IB_QUERY_DEV_RESP_FLAGS_CQE_128B_PAD)
		flags |= MLX5DV_CONTEXT_FLAGS_CQE_128B_PAD;
	if (has & MLX5_IB_QUERY_DEV_RESP_PACKET_BASED_CREDIT_MODE)
		flags |= MLX5DV_CONTEXT_FLAGS_PACKET_BASED_CREDIT_MODE;
	return flags;
}

#define ABSENT(bit, member)                                                         \
	{                                                                           \
		MLX5DV_CONTEXT_MASK_##bit, offsetof(struct mlx5dv_context, member), \
			END_OF(struct mlx5dv_context, member)                       \
	}

/* Fields that we answer with zeros, which say that the feature is absent. */
static const struct {
	uint64_t bit;
	size_t start, end;
} absent_features[] = {
	ABSENT(SWP, sw_parsing_caps),
	ABSENT(STRIDING_RQ, striding_rq_caps),
	ABSENT(TUNNEL_OFFLOADS, tunnel_offloads_caps),
	ABSENT(FLOW_ACTION_FLAGS, flow_action_flags),
	ABSENT(SIGNATURE_OFFLOAD, sig_caps),
	ABSENT(WR_MEMCPY_LENGTH, max_wr_memcpy_length),
	ABSENT(CRYPTO_OFFLOAD, crypto_caps),
};

/* The caller's struct may end after any field, so only those that it asks for are written. */
static bool answer(struct mlx5dv_context *out, uint64_t asked, uint64_t bit)
{
	out->comp_mask |= asked & bit;
	return asked & bit;
}

static void add_firmware_answers(struct mlx5_context *context, struct mlx5dv_context *out,
				 uint64_t asked)
{
	struct recent_mlx5dv_context *recent = (void *)out;
	const struct firmware_caps *caps = &context->caps;

	if (answer(out, asked, MLX5DV_CONTEXT_MASK_DC_ODP_CAPS))
		out->dc_odp_caps = query_dc_odp(&context->base.ibv);
	if (caps->lag_ports && answer(out, asked, MLX5DV_CONTEXT_MASK_NUM_LAG_PORTS))
		out->num_lag_ports = caps->lag_ports;
	if (answer(out, asked, RECENT_MLX5DV_MASK_MAX_DC_RD_ATOM)) {
		recent->max_dc_rd_atom = caps->dc_requester_reads;
		recent->max_dc_init_rd_atom = caps->dc_responder_reads;
	}
	if (context->device.flags & UAPI_MLX5_DEVICE_OOO_DP &&
	    answer(out, asked, RECENT_MLX5DV_MASK_OOO_RECV_WRS))
		recent->ooo_recv_wrs_caps = caps->unordered;
}

int query_device(struct ibv_context *ibv, struct mlx5dv_context *out)
{
	struct mlx5_context *context = to_context(ibv);
	const struct uapi_mlx5_device_resp *device = &context->device;
	uint64_t asked = out->comp_mask;

	out->version = 0;
	out->flags = device_flags(context);
	out->comp_mask = 0;
	for (size_t i = 0; i < ARRAY_SIZE(absent_features); i++)
		if (answer(out, asked, absent_features[i].bit))
			memset((char *)out + absent_features[i].start, 0,
			       absent_features[i].end - absent_features[i].start);
	if (answer(out, asked, MLX5DV_CONTEXT_MASK_CQE_COMPRESION))
		memcpy(&out->cqe_comp_caps, &device->cqe_compression, sizeof(out->cqe_comp_caps));
	if (answer(out, asked, MLX5DV_CONTEXT_MASK_DYN_BFREGS))
		out->max_dynamic_bfregs = context->grant.num_dyn_bfregs;
	if (answer(out, asked, MLX5DV_CONTEXT_MASK_DCI_STREAMS))
		out->dci_streams_caps =
			(struct mlx5dv_dci_streams_caps){ device->max_log_dci_streams,
							  device->max_log_errored_dci_streams };
	if (context->clock_page && answer(out, asked, MLX5DV_CONTEXT_MASK_CLOCK_INFO_UPDATE))
		out->max_clock_info_update_nsec = context->clock_page->overflow_period;
	if (context->counter_page && answer(out, asked, MLX5DV_CONTEXT_MASK_HCA_CORE_CLOCK))
		out->hca_core_clock = (void *)cycle_counter(context);
	if (device->reg_c0.mask && answer(out, asked, RECENT_MLX5DV_MASK_REG_C0))
		memcpy((char *)out + offsetof(struct recent_mlx5dv_context, reg_c0_value),
		       &device->reg_c0, sizeof(device->reg_c0));
	add_firmware_answers(context, out, asked);
	return 0;
}
