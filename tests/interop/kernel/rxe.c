/* SPDX-License-Identifier: BSD-2-Clause */
#include "rxe.h"

#include <sys/mman.h>

static bool writes_only;

static struct ibv_context *open_device(struct ibv_device *device, int cmd_fd)
{
	struct provider_context *context = context_create(device, cmd_fd, sizeof(*context));

	ck_assert_ptr_nonnull(context);
	context->no_ioctls = writes_only;
	SUCCEEDS(cmd_get_context(&context->ibv, NULL));
	return &context->ibv;
}

struct ibv_context *rxe_open(bool by_write)
{
	static const struct verbs_ops ops = { .free_context = context_destroy,
					      .query_port = cmd_query_port };
	static const struct pci_id none[1];
	static const struct provider provider = { .name = "rxe",
						  .driver_id = RDMA_DRIVER_RXE,
						  .kernel_abi = 2,
						  .pci_ids = none,
						  .ops = &ops,
						  .open = open_device };
	struct ibv_context *context;
	struct ibv_device **list;

	writes_only = by_write;
	provider_register(&provider);
	list = ibv_get_device_list(NULL);
	ck_assert(list && list[0] && provider_owns(list[0]));
	context = ibv_open_device(list[0]);
	ck_assert_ptr_nonnull(context);
	ibv_free_device_list(list);
	return context;
}

static struct rxe_queue_buf *map_ring(struct ibv_context *context, struct mminfo place)
{
	void *ring =
		uverbs_map(context, place.offset, place.size, PROT_READ | PROT_WRITE, "a ring");

	ck_assert_ptr_nonnull(ring);
	return ring;
}

void rxe_create_cq(struct ibv_context *context, struct rxe_cq *cq, uint32_t entries,
		   struct ibv_comp_channel *channel)
{
	const struct cq_request request = { .entries = entries, .channel = channel };
	struct rxe_create_cq_resp reply;

	SUCCEEDS(cmd_create_cq(context, &cq->ibv, &request, &(struct udata){ UDATA_OUT(&reply) }));
	cq_init_public(&cq->ibv, channel, cq);
	cq->ring = map_ring(context, reply.mi);
}

void rxe_create_qp(struct rxe_qp *qp, struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_context *context = attr->pd->context;
	struct rxe_create_qp_resp reply;

	SUCCEEDS(cmd_create_qp(context, &qp->ibv, attr, 0, &(struct udata){ UDATA_OUT(&reply) }));
	qp->sends = map_ring(context, reply.sq_mi);
	qp->receives = attr->srq ? NULL : map_ring(context, reply.rq_mi);
}

void rxe_create_srq(struct ibv_pd *pd, struct rxe_srq *srq, struct ibv_srq_attr *sizes)
{
	struct rxe_create_srq_resp reply;

	SUCCEEDS(cmd_create_srq(pd, &srq->ibv, sizes, NULL, NULL,
				&(struct udata){ UDATA_OUT(&reply) }));
	srq->ring = map_ring(pd->context, reply.mi);
}

static void *slot(struct rxe_queue_buf *ring, uint32_t index)
{
	return ring->data + ((size_t)index << ring->log2_elem_size);
}

static void step(const struct rxe_queue_buf *ring, uint32_t *index)
{
	__atomic_store_n(index, (*index + 1) & ring->index_mask, __ATOMIC_RELEASE);
}

static void describe(struct rxe_dma_info *dma, struct rxe_sge buffer)
{
	dma->length = dma->resid = buffer.length;
	dma->num_sge = 1;
	dma->sge[0] = buffer;
}

void rxe_post_send(struct rxe_qp *qp, struct rxe_send_wr request, struct rxe_sge data)
{
	struct rxe_send_wqe *entry = slot(qp->sends, qp->sends->producer_index);
	/* A post of no requests is this driver's doorbell. */
	struct ib_uverbs_post_send doorbell = { .qp_handle = qp->ibv.handle,
						.wqe_size = sizeof(struct ib_uverbs_send_wr) };
	struct ib_uverbs_post_send_resp reply;

	*entry = (struct rxe_send_wqe){ .wr = request, .iova = request.wr.rdma.remote_addr };
	describe(&entry->dma, data);
	step(qp->sends, &qp->sends->producer_index);
	SUCCEEDS(uverbs_write(qp->ibv.context, IB_USER_VERBS_CMD_POST_SEND, &doorbell,
			      sizeof(doorbell), &reply, sizeof(reply), NULL));
}

void rxe_post_receive(struct rxe_queue_buf *ring, uint64_t id, struct rxe_sge buffer)
{
	struct rxe_recv_wqe *entry = slot(ring, ring->producer_index);

	*entry = (struct rxe_recv_wqe){ .wr_id = id };
	describe(&entry->dma, buffer);
	step(ring, &ring->producer_index);
}

void rxe_arm(struct rxe_cq *cq)
{
	struct ib_uverbs_req_notify_cq request = { .cq_handle = cq->ibv.handle };

	SUCCEEDS(uverbs_write(cq->ibv.context, IB_USER_VERBS_CMD_REQ_NOTIFY_CQ, &request,
			      sizeof(request), NULL, 0, NULL));
}

struct ib_uverbs_wc rxe_wait(struct rxe_cq *cq)
{
	struct rxe_queue_buf *ring = cq->ring;
	struct ib_uverbs_wc completion;
	unsigned int turns = 0;

	while (__atomic_load_n(&ring->producer_index, __ATOMIC_ACQUIRE) == ring->consumer_index)
		test_pause(&turns, "a completion");
	completion = *(struct ib_uverbs_wc *)slot(ring, ring->consumer_index);
	step(ring, &ring->consumer_index);
	return completion;
}
