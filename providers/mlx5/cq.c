/* SPDX-License-Identifier: BSD-2-Clause */
/* Creates, arms, cleans, resizes and destroys completion queues. */
#include "qp.h"
#include "verbs.h"

#include <inttypes.h>

enum {
	MAX_SLOTS = 1 << CQ_MAX_LOG_SLOTS,
	/* With the second lap's owner bit, as in UCX and DPDK, that bit alone shows an empty CQ. */
	UNUSED_ENTRY = DV_MLX5_CQE_UNUSED << DV_MLX5_CQE_KIND_SHIFT | DV_MLX5_CQE_OWNER,
	TIMESTAMP_FIELDS =
		IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
	SUPPORTED_WC_FIELDS = IBV_WC_STANDARD_FLAGS | TIMESTAMP_FIELDS | IBV_WC_EX_WITH_CVLAN |
			      IBV_WC_EX_WITH_FLOW_TAG,
	KNOWN_FIELDS = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD,
	KNOWN_FLAGS = IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN,
	KNOWN_DV_FIELDS = MLX5DV_CQ_INIT_ATTR_MASK_COMPRESSED_CQE | MLX5DV_CQ_INIT_ATTR_MASK_FLAGS |
			  MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
};

static int refuse_size(int entries)
{
	return refuse(EINVAL, "cqe %d: a CQ holds from 1 entry to the device's max_cqe", entries);
}

static int check_attr(const struct ibv_cq_init_attr_ex *attr)
{
	if (!attr->cqe)
		return refuse_size(attr->cqe);
	if (check_bits(EINVAL, "CQ comp_mask", attr->comp_mask, KNOWN_FIELDS) ||
	    check_bits(EINVAL, "CQ flags", cq_flags_of(attr), KNOWN_FLAGS) ||
	    check_bits(EOPNOTSUPP, "CQ wc_flags", attr->wc_flags, SUPPORTED_WC_FIELDS))
		return errno;
	return attr->cqe < MAX_SLOTS ? check_cq_parent(attr) : refuse_size(attr->cqe);
}

static int choose_format(const struct mlx5_context *context, const struct mlx5dv_cq_init_attr *dv,
			 struct mlx5_ib_create_cq *request)
{
	const struct mlx5_ib_cqe_comp_caps *compression = &context->device.cqe_compression;
	bool can_pad = context->device.flags & MLX5_IB_QUERY_DEV_RESP_FLAGS_CQE_128B_PAD;
	uint32_t flags = dv->comp_mask & MLX5DV_CQ_INIT_ATTR_MASK_FLAGS ? dv->flags : 0;
	int size = DV_MLX5_CQE_SIZE;

	if (check_bits(EINVAL, "mlx5dv CQ comp_mask", dv->comp_mask, KNOWN_DV_FIELDS) ||
	    check_bits(EINVAL, "mlx5dv CQ flags", flags, MLX5DV_CQ_INIT_ATTR_FLAGS_CQE_PAD))
		return EINVAL;
	if (dv->comp_mask & MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE)
		size = dv->cqe_size;
	else if (read_number_setting("MLX5_CQE_SIZE", &size))
		return EINVAL;
	if (size != DV_MLX5_CQE_SIZE && size != DV_MLX5_WIDE_CQE_SIZE)
		return refuse(EINVAL, "cqe_size or MLX5_CQE_SIZE is %d: it must be 64 or 128",
			      size);
	if (flags && (!can_pad || size != DV_MLX5_WIDE_CQE_SIZE))
		return refuse(EINVAL, "entries of %d bytes cannot be padded: %s", size,
			      can_pad ? "that needs a cqe_size of 128" : "the device lacks it");
	request->cqe_size = size;
	request->flags = flags ? MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD : 0;
	if (!(dv->comp_mask & MLX5DV_CQ_INIT_ATTR_MASK_COMPRESSED_CQE))
		return 0;
	if (!compression->max_num || !(dv->cqe_comp_res_format & compression->supported_format))
		return refuse(EINVAL, "cqe_comp_res_format %#x: the device supports %#x",
			      dv->cqe_comp_res_format,
			      compression->max_num ? compression->supported_format : 0);
	request->cqe_comp_en = 1;
	request->cqe_comp_res_format = dv->cqe_comp_res_format;
	return 0;
}

/* The device stamps entries with the time of day if it can, and if cycles are not also wanted. */
static int choose_clock(struct mlx5_cq *cq, uint64_t wc_flags, struct mlx5_ib_create_cq *request)
{
	if (!(wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK))
		return 0;
	if (cq->context->grant.comp_mask & UAPI_MLX5_CONTEXT_REAL_TIME_TS &&
	    !(wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP)) {
		request->flags |= UAPI_MLX5_CQ_REAL_TIME_TS;
		return 0;
	}
	if (!cq->context->clock_page)
		return refuse(EOPNOTSUPP,
			      "CQ wc_flags %#" PRIx64
			      ": the kernel did not map the clock that wall-clock timestamps need",
			      wc_flags);
	cq->reads_clock = true;
	return 0;
}

/* In the ring of so many slots. The entry is the last 64 bytes of its slot. */
static struct dv_mlx5_cqe *entry_in(struct mlx5_cq *cq, uint32_t slots, uint32_t index)
{
	char *end = (char *)cq_ring(cq, slots)->start + ((index & (slots - 1)) + 1) * cq->stride;

	return (struct dv_mlx5_cqe *)end - 1;
}

/* Makes the ring of that size, unless the CQ has had it before, and empties it. */
static int prepare_ring(struct mlx5_cq *cq, uint32_t slots)
{
	if (!cq_ring(cq, slots)->start &&
	    buffer_alloc(cq->context, cq->parent, cq_ring(cq, slots), slots * cq->stride,
			 page_size(), MLX5DV_RES_TYPE_CQ))
		return ENOMEM;
	for (uint32_t i = 0; i < slots; i++)
		entry_in(cq, slots, i)->op_own = UNUSED_ENTRY;
	return 0;
}

static void use_ring(struct mlx5_cq *cq, uint32_t slots)
{
	cq->ibv.cqe = cq->mask = slots - 1;
	cq->entries = (char *)entry_in(cq, slots, 0);
	cq->foreign = cq_ring(cq, slots)->source != BUFFER_MAPPED;
	move_cursor(cq);
}

static void free_cq(struct mlx5_cq *cq)
{
	record_free(cq->context, cq->parent, &cq->record);
	for (size_t i = 0; i < ARRAY_SIZE(cq->rings); i++)
		buffer_free(cq->context, cq->parent, &cq->rings[i]);
	parent_release(cq->parent);
	free(cq);
}

static int allocate_ring(struct mlx5_cq *cq, uint32_t entries, struct mlx5_ib_create_cq *request)
{
	const uint32_t slots = round_up_pow2(entries + 1);

	cq->stride = request->cqe_size;
	if (prepare_ring(cq, slots) || record_alloc(cq->context, cq->parent, &cq->record))
		return ENOMEM;
	use_ring(cq, slots);
	cq->consumed_record = &cq->record.words[DV_MLX5_RECORD_CONSUMED];
	*cq->consumed_record = cq->record.words[DV_MLX5_RECORD_ARM] = 0;
	request->buf_addr = (uintptr_t)cq_ring(cq, slots)->start;
	request->db_addr = (uintptr_t)cq->record.words;
	return 0;
}

static int create_in_kernel(struct mlx5_cq *cq, const struct ibv_cq_init_attr_ex *attr,
			    struct mlx5_ib_create_cq *request)
{
	const struct doorbell *uar = cq->context->uars.uncached;
	bool ignores_overrun = cq_flags_of(attr) & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
	struct cq_request core = {
		.entries = cq->mask,
		.channel = attr->channel,
		.vector = attr->comp_vector,
		.flags =
			(attr->wc_flags & TIMESTAMP_FIELDS ? IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION
							   : 0) |
			(ignores_overrun ? IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN : 0),
		.flags_dispensable = !ignores_overrun,
	};
	struct mlx5_ib_create_cq_resp reply = { 0 };
	union uverbs_call attrs = { 0 };
	int err;

	if (uar && uar->kernel_index > UINT16_MAX) {
		uverbs_in32(&attrs, UAPI_MLX5_ATTR_CREATE_CQ_UAR_INDEX, uar->kernel_index);
	} else if (uar) {
		request->flags |= MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX;
		request->uar_page_index = uar->kernel_index;
	}
	err = cmd_create_cq(
		&cq->context->base.ibv, &cq->ibv, &core,
		&(struct udata){ UDATA_IN(request), UDATA_OUT(&reply), .attrs = &attrs });
	cq->number = reply.cqn;
	return err;
}

void cq_choose_polls(struct mlx5_cq *cq)
{
	BEST_VARIANT(cq->context, choose_poll)(cq);
	BEST_VARIANT(cq->context, choose_extended_poll)(cq);
}

struct ibv_cq_ex *cq_create(struct ibv_context *ibv, const struct ibv_cq_init_attr_ex *attr,
			    const struct mlx5dv_cq_init_attr *dv)
{
	struct mlx5_context *context = to_context(ibv);
	struct mlx5_ib_create_cq request = { 0 };
	struct mlx5_cq *cq;

	if (check_attr(attr) ||
	    choose_format(context, dv ?: &(struct mlx5dv_cq_init_attr){ 0 }, &request))
		return NULL;
	cq = allocate(sizeof(*cq), "a CQ");
	if (!cq)
		return NULL;
	cq->context = context;
	cq->null_key = dv_swap32(context->null_key);
	cq->parent = parent_hold(attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD ? attr->parent_domain
									    : NULL);
	if (choose_clock(cq, attr->wc_flags, &request) || allocate_ring(cq, attr->cqe, &request) ||
	    create_in_kernel(cq, attr, &request)) {
		free_cq(cq);
		return NULL;
	}
	cq->locked = !context->settings.single_threaded &&
		     !(cq_flags_of(attr) & IBV_CREATE_CQ_ATTR_SINGLE_THREADED);
	cq->compressed = request.cqe_comp_en;
	cq->stall.cycles = context->settings.stall.min;
	cq_choose_polls(cq);
	return &cq->ex;
}

struct ibv_cq_ex *mlx5_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	return cq_create(context, attr, NULL);
}

int mlx5_destroy_cq(struct ibv_cq *cq)
{
	int err = cmd_destroy_cq(cq);

	if (!err)
		free_cq(to_cq(cq));
	return err;
}

int mlx5_poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wcs)
{
	return to_cq(cq)->poll(to_cq(cq), most, wcs);
}

int refuse_claimed_cq(const struct mlx5_cq *cq)
{
	return refuse(EBUSY, "CQ %u belongs to the direct API", cq->number);
}

/* The device raises one event for each value of the sequence, which moves on with each event. */
int mlx5_req_notify_cq(struct ibv_cq *ibv, int solicited_only)
{
	struct mlx5_cq *cq = to_cq(ibv);
	char *reg = (char *)cq->context->uars.cq_page + DV_MLX5_UAR_CQ_REGISTER;
	uint32_t sequence =
		__atomic_load_n(&cq->events, __ATOMIC_RELAXED) & DV_MLX5_ARM_SEQUENCE_MASK;
	uint32_t consumed = __atomic_load_n(&cq->consumed, __ATOMIC_RELAXED) & DV_MLX5_NUMBER_MASK;
	uint32_t arm = sequence << DV_MLX5_ARM_SEQUENCE_SHIFT |
		       (solicited_only ? DV_MLX5_ARM_SOLICITED : 0) | consumed;

	if (cq->claimed)
		return refuse_claimed_cq(cq);
	cq->record.words[DV_MLX5_RECORD_ARM] = dv_swap32(arm);
	dv_wc_fence();
	dv_mmio_store64((dv_mmio64 *)reg, dv_swap64((uint64_t)arm << 32 | cq->number));
	dv_wc_fence();
	return 0;
}

void mlx5_cq_event(struct ibv_cq *cq)
{
	__atomic_fetch_add(&to_cq(cq)->events, 1, __ATOMIC_RELAXED);
}

/* The entries from consumed on that the device has written, which may then be read. */
static uint32_t count_written(const struct mlx5_cq *cq)
{
	uint32_t count = 0;

	while (count <= cq->mask && is_written(load_op_own(cq_entry(cq, cq->consumed + count)),
					       cq_lap(cq, cq->consumed + count)))
		count++;
	dv_dma_acquire();
	return count;
}

/* An unlocked look may be reading op_own, which so changes once, and last. */
static void move_entry(const struct mlx5_cq *cq, struct dv_mlx5_cqe *to,
		       const struct dv_mlx5_cqe *from, uint32_t lap)
{
	size_t before = cq->stride - sizeof(*to);

	memcpy((char *)to - before, (const char *)from - before, cq->stride - sizeof(to->op_own));
	__atomic_store_n(&to->op_own, (from->op_own & ~DV_MLX5_CQE_OWNER) | lap, __ATOMIC_RELEASE);
}

/* The device may be appending, so the entries that stay close ranks towards the newest. */
void cq_purge(struct mlx5_cq *cq, uint32_t owner_index, struct mlx5_srq *srq)
{
	const struct owner_table *owners;
	uint32_t dropped = 0;

	if (!cq || cq->exposed)
		return;
	owners = current_owners(cq->context);
	lock_if(cq->locked, &cq->lock);
	for (uint32_t left = count_written(cq); left; left--) {
		uint32_t index = cq->consumed + left - 1;
		const struct dv_mlx5_cqe *cqe = cq_entry(cq, index);
		const struct dv_mlx5_completion done = dv_mlx5_decode(cqe);

		if (owner_matches(owners, owner_index, cqe)) {
			dropped++;
			if (srq && dv_mlx5_is_receive(done.kind) && done.counter <= srq->rq.mask)
				srq_return_slot(srq->returned, done.counter);
		} else if (dropped) {
			move_entry(cq, cq_entry(cq, index + dropped), cqe,
				   cq_lap(cq, index + dropped));
		}
	}
	if (dropped) {
		cq->consumed += dropped;
		move_cursor(cq);
		dv_dma_release();
		publish_consumed(cq, cq->consumed);
	}
	unlock_if(cq->locked, &cq->lock);
}

/* The device ends the old ring with a marker, which takes an index, so what waits moves up one. */
static void carry_over(struct mlx5_cq *cq, uint32_t slots)
{
	uint32_t written = count_written(cq);

	for (uint32_t index = cq->consumed; index != cq->consumed + written; index++) {
		const struct dv_mlx5_cqe *cqe = cq_entry(cq, index);

		if (dv_mlx5_decode(cqe).kind == DV_MLX5_CQE_RESIZED) {
			cq->consumed++;
			return;
		}
		move_entry(cq, entry_in(cq, slots, index + 1), cqe, ((index + 1) & slots) != 0);
	}
}

static int replace_ring(struct mlx5_cq *cq, uint32_t slots)
{
	struct buffer *ring = cq_ring(cq, slots);
	struct mlx5_ib_resize_cq request = { .cqe_size = cq->stride };
	const bool is_new = !ring->start;
	int err = prepare_ring(cq, slots);

	request.buf_addr = (uintptr_t)ring->start;
	err = err ?: cmd_resize_cq(&cq->ibv, slots - 1, &(struct udata){ UDATA_IN(&request) });
	if (!err) {
		carry_over(cq, slots);
		use_ring(cq, slots);
	} else if (is_new) {
		buffer_free(cq->context, cq->parent, ring);
	}
	return err;
}

int mlx5_resize_cq(struct ibv_cq *ibv, int entries)
{
	struct mlx5_cq *cq = to_cq(ibv);
	uint32_t slots = round_up_pow2((uint32_t)entries + 1);
	int err = 0;

	if (entries < 0 || entries >= MAX_SLOTS)
		return refuse_size(entries);
	if (cq->claimed)
		return refuse_claimed_cq(cq);
	lock_if(cq->locked, &cq->lock);
	if (slots != cq->mask + 1)
		err = replace_ring(cq, slots);
	unlock_if(cq->locked, &cq->lock);
	return err;
}
