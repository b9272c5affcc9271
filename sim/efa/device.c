/* SPDX-License-Identifier: BSD-2-Clause */
/* The device, its contexts and their doorbell pages. */
#include <efa/efa.h>

#include <stdlib.h>
#include <string.h>

enum {
	DOORBELL_STRIDE = 64,
	/* Offset 0 stays unused, so that a provider that forgets an offset cannot get by. */
	DOORBELLS_PER_PAGE = 4096 / DOORBELL_STRIDE - 1,
	NODE_UNSPECIFIED = 7,
};

struct efa_context {
	struct sim_ids doorbells;
	struct sim_ids pages;
};

int efa_doorbell_open(struct efa_doorbell *doorbell, struct sim_context *context,
		      void (*rung)(struct sim_doorbell *doorbell, uint64_t value))
{
	struct efa_context *state = context->state;
	struct sim_region *page;
	uint32_t unused;

	sim_ids_add(&state->doorbells, doorbell, UINT32_MAX, &doorbell->slot);
	page = sim_ids_find(&state->pages, doorbell->slot / DOORBELLS_PER_PAGE);
	if (!page) {
		page = sim_region_create(context, SIM_ANY_KEY, 1, SIM_REGION_DOORBELLS);
		if (!page) {
			sim_ids_remove(&state->doorbells, doorbell->slot);
			return ENOMEM;
		}
		sim_ids_add(&state->pages, page, UINT32_MAX, &unused);
	}
	sim_doorbell_watch(&doorbell->watch, page,
			   (1 + doorbell->slot % DOORBELLS_PER_PAGE) * DOORBELL_STRIDE,
			   sizeof(uint32_t), rung);
	return 0;
}

void efa_doorbell_close(struct efa_doorbell *doorbell)
{
	struct efa_context *state;

	if (!doorbell->watch.region)
		return;
	state = doorbell->watch.region->context->state;
	sim_ids_remove(&state->doorbells, doorbell->slot);
	sim_doorbell_unwatch(&doorbell->watch);
}

int efa_refuse_udata(struct sim_call *call)
{
	return sim_udata_in(call, NULL, 0) ? 0 : EINVAL;
}

static int open_context(struct sim_call *call)
{
	const struct efa_settings *set = &((struct efa_device *)call->device)->set;
	struct uapi_efa_context_resp response = {
		.udata_commands = UAPI_EFA_UDATA_QUERY_DEVICE | UAPI_EFA_UDATA_CREATE_AH,
		.sub_cqs_per_cq = set->sub_cqs,
		.inline_buf_size = set->inline_buf_size,
		.inline_buf_size_ex = set->inline_buf_size_ex,
		.max_llq_size = set->max_llq_size,
		.max_tx_batch = set->max_tx_batch,
		.min_sq_wr = set->min_sq_wr,
	};
	struct uapi_efa_context_cmd command;

	sim_udata_in(call, &command, sizeof(command));
	sim_note(call, "{si}", "known_limits", command.known_limits);
	if ((set->max_tx_batch && !(command.known_limits & UAPI_EFA_KNOWS_TX_BATCH)) ||
	    (set->min_sq_wr && !(command.known_limits & UAPI_EFA_KNOWS_MIN_SQ_WR)))
		return EOPNOTSUPP;
	if (!sim_udata_out(call, &response, sizeof(response)))
		call->context->state = sim_alloc(sizeof(struct efa_context));
	return call->error;
}

static void close_context(struct sim_context *context)
{
	struct efa_context *state = context->state;

	sim_ids_free(&state->doorbells);
	sim_ids_free(&state->pages);
	free(state);
}

static uint32_t capabilities(const struct efa_settings *set)
{
	return UAPI_EFA_CAP_CQ_SGID | set->read * UAPI_EFA_CAP_READ |
	       set->write * UAPI_EFA_CAP_WRITE | set->rnr_retry * UAPI_EFA_CAP_RNR_RETRY |
	       set->cq_events * UAPI_EFA_CAP_CQ_EVENTS |
	       set->polling_128 * UAPI_EFA_CAP_DATA_POLLING_128 |
	       set->unsolicited * UAPI_EFA_CAP_UNSOLICITED_WRITE_RECV |
	       set->cq_ext_mem * UAPI_EFA_CAP_CQ_EXT_MEM | set->req_id_64 * UAPI_EFA_CAP_REQ_ID_64 |
	       (set->counters ? UAPI_EFA_CAP_COMP_CNTR : 0);
}

static int query_device(struct sim_call *call)
{
	const struct efa_settings *set = &((struct efa_device *)call->device)->set;
	struct uapi_efa_device_resp response = {
		.max_sq_wr = set->max_sq_wr,
		.max_rq_wr = set->max_rq_wr,
		.max_sq_sge = set->max_sq_sge,
		.max_rq_sge = set->max_rq_sge,
		.max_rdma_size = set->max_rdma_size,
		.caps = capabilities(set),
	};

	return efa_refuse_udata(call) ? EINVAL : sim_udata_out(call, &response, sizeof(response));
}

static void describe_port(struct sim_device *device, const struct efa_settings *set)
{
	enum {
		WIDTH_4X = 2,
		WIDTH_8X = 4,
		SPEED_EDR = 32,
		SPEED_HDR = 64
	};
	const uint8_t gid[16] = { 0xfe, 0x80, [8] = 0x04, 0xd5, 0xef,
				  0xff, 0xfe, 0,	  0,	device->index + 1 };
	uint8_t mtu = IBV_MTU_4096;

	while ((UINT64_C(128) << mtu) > set->max_msg_sz)
		mtu--;
	device->port.legacy = (struct ib_uverbs_query_port_resp){
		.state = IBV_PORT_ACTIVE,
		.phys_state = SIM_LINK_UP,
		.max_msg_sz = set->max_msg_sz,
		.max_mtu = mtu,
		.active_mtu = mtu,
		.gid_tbl_len = 1,
		.pkey_tbl_len = 1,
		.lmc = 1,
		.max_vl_num = 1,
		.active_width = set->gbps >= 400 ? WIDTH_8X : WIDTH_4X,
		.active_speed = set->gbps >= 200 ? SPEED_HDR : SPEED_EDR,
	};
	device->port.active_speed_ex = device->port.legacy.active_speed;
	device->gbps = set->gbps;
	device->hides_link = !set->port_events;
	memcpy(device->gids[0].raw, gid, sizeof(gid));
}

static const char *init(struct sim_device *device)
{
	struct efa_settings *set = &((struct efa_device *)device)->set;

	if (!set->inline_buf_size_ex)
		set->inline_buf_size_ex = set->inline_buf_size;
	if (set->inline_buf_size_ex < set->inline_buf_size)
		return "inline_buf_size_ex cannot be less than inline_buf_size";
	if (set->min_sq_wr > set->max_sq_wr)
		return "min_sq_wr cannot be more than max_sq_wr";
	device->attr.base = (struct ib_uverbs_query_device_resp){
		.max_mr_size = set->max_mr_size,
		.page_size_cap = 0xfffff000,
		.vendor_id = UAPI_EFA_PCI_VENDOR,
		.vendor_part_id = set->part_id,
		.hw_ver = set->part_id,
		.max_qp = set->max_qp,
		.max_qp_wr = MIN(set->max_sq_wr, set->max_rq_wr),
		.max_sge = MIN(set->max_sq_sge, set->max_rq_sge),
		.max_sge_rd = set->max_sge_rd,
		.max_cq = set->max_cq,
		.max_cqe = set->max_cqe,
		.max_mr = set->max_mr,
		.max_pd = set->max_pd,
		.max_ah = set->max_ah,
		.max_pkeys = 1,
		.phys_port_cnt = 1,
	};
	device->pci_vendor = UAPI_EFA_PCI_VENDOR;
	device->pci_device = set->part_id;
	device->node_type = NODE_UNSPECIFIED;
	device->comp_vectors = 4;
	describe_port(device, set);
	return NULL;
}

static void fail(struct sim_device *device)
{
	const struct sim_ids *qps = &((struct efa_device *)device)->qps;

	for (uint32_t id = 0; id < qps->size; id++)
		if (qps->items[id])
			efa_qp_fail(qps->items[id]);
}

static const struct sim_command *const commands[] = { efa_mr_commands, efa_counter_commands, NULL };

const struct sim_model sim_efa_model = {
	.name = "efa",
	.driver = "efa",
	.driver_id = RDMA_DRIVER_EFA,
	.abi_version = UAPI_EFA_ABI_VERSION,
	.key_tag_bits = 4,
	.plain_udata = true,
	.shares_ahs = true,
	.profiles = efa_profiles,
	.settings = efa_setting_table,
	.strict_settings = "cq_doorbell", /* to see a CQ overrun */
	.commands = commands,
	.device_size = sizeof(struct efa_device),
	.pd_size = sizeof(struct efa_pd),
	.ah_size = sizeof(struct efa_ah),
	.cq_size = sizeof(struct efa_cq),
	.qp_size = sizeof(struct efa_qp),
	.init = init,
	.open = open_context,
	.close = close_context,
	.query_device = query_device,
	.create_pd = efa_create_pd,
	.create_mr = efa_create_mr,
	.create_ah = efa_create_ah,
	.destroy_ah = efa_destroy_ah,
	.create_cq = efa_create_cq,
	.destroy_cq = efa_destroy_cq,
	.create_qp = efa_create_qp,
	.modify_qp = efa_modify_qp,
	.query_qp = efa_query_qp,
	.destroy_qp = efa_destroy_qp,
	.fail = fail,
	.take_device_memory = efa_take_gpu_memory,
};
