/* SPDX-License-Identifier: BSD-2-Clause */
/* Creates, arms and destroys completion queues. */
#include "cq.h"

#include <stdalign.h>
#include <sys/mman.h>

static int check_cq_attr(const struct efa_context *context, const struct ibv_cq_init_attr_ex *attr,
			 const struct efadv_cq_init_attr *efa_attr)
{
	uint64_t extras = 0;

	if (efa_has(context, UAPI_EFA_CAP_CQ_SGID))
		extras |= EFADV_WC_EX_WITH_SGID;
	if (efa_has(context, UAPI_EFA_CAP_UNSOLICITED_WRITE_RECV))
		extras |= EFADV_WC_EX_WITH_IS_UNSOLICITED;
	if (check_bits(EOPNOTSUPP, "efadv wc_flags", efa_attr->wc_flags, extras) ||
	    check_bits(EOPNOTSUPP, "CQ comp_mask", attr->comp_mask,
		       IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD) ||
	    check_bits(EOPNOTSUPP, "CQ wc_flags", attr->wc_flags, IBV_WC_STANDARD_FLAGS) ||
	    check_bits(EOPNOTSUPP, "CQ flags", cq_flags_of(attr),
		       IBV_CREATE_CQ_ATTR_SINGLE_THREADED))
		return EOPNOTSUPP;
	if (attr->channel && !efa_has(context, UAPI_EFA_CAP_CQ_EVENTS))
		return refuse(EOPNOTSUPP, "this device has no completion events; give no channel");
	if (efa_attr->flags & EFADV_CQ_INIT_FLAGS_EXT_MEM_DMABUF &&
	    (uintptr_t)efa_attr->ext_mem_dmabuf.buffer % alignof(uint64_t))
		return refuse(EINVAL, "the CQ's external buffer at %p is not aligned to 8 bytes",
			      (void *)efa_attr->ext_mem_dmabuf.buffer);
	return check_cq_parent(attr);
}

void efa_free_cq(struct efa_cq *cq)
{
	efa_unmap(&cq->ring_mapping);
	efa_unmap(&cq->doorbell_mapping);
	free(cq->aside.entries);
	free(cq->rings);
	free(cq);
}

struct efa_cq *efa_alloc_cq(uint32_t qpn_mask, uint32_t ring_count, bool external)
{
	size_t qps = (size_t)qpn_mask + 1;
	struct efa_cq *cq = calloc(1, sizeof(*cq) + 2 * qps * sizeof(struct efa_queue *));

	if (!cq)
		return NULL;
	cq->qpn_mask = qpn_mask;
	cq->recv_queues = cq->queues + qps;
	for (size_t i = 0; i < 2 * qps; i++)
		cq->queues[i] = &efa_no_queue;
	cq->ring_count = ring_count;
	cq->external = external;
	cq->rings = calloc(ring_count, sizeof(*cq->rings));
	return keep_unless(!cq->rings, cq);
}

static int ask_kernel(struct efa_context *context, struct efa_cq *cq,
		      const struct ibv_cq_init_attr_ex *attr,
		      const struct efadv_cq_init_attr *efa_attr, struct uapi_efa_cq_resp *reply)
{
	const struct cq_request request = {
		.entries = attr->cqe,
		.channel = attr->channel,
		.vector = attr->comp_vector,
		.in_dmabuf = cq->external,
		.fd = efa_attr->ext_mem_dmabuf.fd,
		.offset = efa_attr->ext_mem_dmabuf.offset,
		.length = efa_attr->ext_mem_dmabuf.length,
	};
	const struct uapi_efa_cq_cmd command = {
		.entry_size = DV_EFA_CQE_SIZE,
		.num_sub_cqs = cq->ring_count,
		.flags = (attr->channel ? UAPI_EFA_CQ_CHANNEL : 0) |
			 (efa_attr->wc_flags & EFADV_WC_EX_WITH_SGID ? UAPI_EFA_CQ_SGID : 0) |
			 (efa_has(context, UAPI_EFA_CAP_REQ_ID_64) ? UAPI_EFA_CQ_REQ_ID_64 : 0),
	};

	return cmd_create_cq(&context->base.ibv, &cq->ibv, &request,
			     &(struct udata){ UDATA_IN(&command), UDATA_OUT(reply) });
}

static int map_cq(struct efa_cq *cq, const struct uapi_efa_cq_resp *reply)
{
	if (!cq->external) {
		cq->buffer = efa_map(cq->ibv.context, &cq->ring_mapping, reply->ring_key, 0,
				     reply->ring_size, PROT_READ, "a CQ ring");
		if (!cq->buffer)
			return errno;
	}
	if (reply->comp_mask & UAPI_EFA_CQ_RESP_DOORBELL) {
		cq->doorbell =
			efa_map(cq->ibv.context, &cq->doorbell_mapping, reply->db_key,
				reply->db_offset, sizeof(uint32_t), PROT_WRITE, "a CQ doorbell");
		if (!cq->doorbell)
			return errno;
	}
	return 0;
}

int efa_cq_lay_out_rings(struct efa_cq *cq)
{
	const struct dv_efa_cqe *first = (const struct dv_efa_cqe *)cq->buffer;

	for (uint32_t i = 0; first && i < cq->ring_count; i++, first += cq->ibv.cqe)
		cq->rings[i] =
			(struct efa_cq_ring){ (uintptr_t)first, 0, first, first + cq->ibv.cqe };
	efa_cq_choose_ring(cq);
	/* Now, so that destroying a QP cannot fail for lack of memory. */
	cq->aside.entries = malloc((size_t)cq->ring_count * cq->ibv.cqe * sizeof(*first));
	return cq->aside.entries ? 0 : refuse(ENOMEM, "out of memory for a CQ");
}

struct ibv_cq_ex *efa_new_cq(struct ibv_context *ibv, struct ibv_cq_init_attr_ex *attr,
			     const struct efadv_cq_init_attr *efa_attr)
{
	struct efa_context *context = efa_context_of(ibv);
	struct uapi_efa_cq_resp reply = { 0 };
	struct efa_cq *cq;
	int err;

	if (check_cq_attr(context, attr, efa_attr))
		return NULL;
	cq = efa_alloc_cq(context->qpn_mask, context->setup.sub_cqs_per_cq,
			  efa_attr->flags & EFADV_CQ_INIT_FLAGS_EXT_MEM_DMABUF);
	if (!cq)
		return refuse_null(ENOMEM, "out of memory for a CQ");
	cq->buffer = cq->external ? efa_attr->ext_mem_dmabuf.buffer : NULL;

	attr->cqe = efa_ring_entries(attr->cqe);
	err = ask_kernel(context, cq, attr, efa_attr, &reply);
	if (err)
		goto free;
	err = map_cq(cq, &reply) ?: efa_cq_lay_out_rings(cq);
	if (err)
		goto destroy;

	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD)
		cq->domain = parent_hold(attr->parent_domain);
	cq->locked = !(cq_flags_of(attr) & IBV_CREATE_CQ_ATTR_SINGLE_THREADED) &&
		     !(cq->domain && cq->domain->td);
	cq->tags_sends = !efa_has(context, UAPI_EFA_CAP_REQ_ID_64);
	efa_cq_choose_poll(cq);
	efa_cq_set_extended_calls(cq, attr->wc_flags, efa_attr->wc_flags);
	return &cq->ex;

destroy:
	cmd_destroy_cq(&cq->ibv);
free:
	efa_free_cq(cq);
	errno = err;
	return NULL;
}

struct ibv_cq_ex *efa_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	return efa_new_cq(context, attr, &(struct efadv_cq_init_attr){ 0 });
}

int efa_destroy_cq(struct ibv_cq *ibv)
{
	struct efa_cq *cq = efa_cq_of(ibv);
	int err = cmd_destroy_cq(ibv);

	if (err)
		return err;
	parent_release(cq->domain);
	efa_free_cq(cq);
	return 0;
}

/* It takes no lock, since a program may arm between ibv_start_poll() and ibv_end_poll(). */
int efa_req_notify_cq(struct ibv_cq *ibv, int solicited_only)
{
	struct efa_cq *cq = efa_cq_of(ibv);

	if (solicited_only)
		return refuse(EOPNOTSUPP, "EFA has no solicited events; pass solicited_only 0");
	if (cq->claimed)
		return refuse(EBUSY, "the CQ belongs to the direct API; arm it with dv_cq_arm");
	if (!cq->doorbell)
		return refuse(EOPNOTSUPP, "the CQ has no doorbell to arm it with: it needs a "
					  "completion channel, and cannot be in external memory");
	efa_cq_doorbell(cq, DV_EFA_CQ_DB_ARM);
	return 0;
}

void efa_cq_event(struct ibv_cq *cq)
{
	__atomic_add_fetch(&efa_cq_of(cq)->events, 1, __ATOMIC_RELAXED);
}
