/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains, registrations and address handles. */
#include <efa/efa.h>

#include <stdlib.h>
#include <string.h>

int efa_create_pd(struct sim_call *call, struct sim_pd *pd)
{
	struct uapi_efa_pd_resp response = { .pdn = pd->number };

	list_init(&((struct efa_pd *)pd)->dests);
	return efa_refuse_udata(call) ? EINVAL : sim_udata_out(call, &response, sizeof(response));
}

int efa_create_mr(struct sim_call *call, struct sim_mr *mr)
{
	const struct efa_settings *set = &efa_device_of(&mr->object)->set;
	uint32_t supported = IB_UVERBS_ACCESS_LOCAL_WRITE |
			     set->read * IB_UVERBS_ACCESS_REMOTE_READ |
			     set->write * IB_UVERBS_ACCESS_REMOTE_WRITE;

	if (efa_refuse_udata(call))
		return EINVAL;
	mr->key.access &= ~IB_UVERBS_ACCESS_OPTIONAL_RANGE;
	return mr->key.access & ~supported ? EOPNOTSUPP : 0;
}

/* Host memory has no interconnect ids, so none is valid. */
static int query_interconnects(struct sim_call *call)
{
	const uint16_t none = 0;

	if (!sim_attr_object(call, UAPI_EFA_ATTR_MR_HANDLE, UVERBS_OBJECT_MR))
		return call->error;
	for (int id = UAPI_EFA_ATTR_MR_VALIDITY; id <= UAPI_EFA_ATTR_MR_RDMA_RECV_IC; id++)
		sim_attr_put(call, id, none);
	return call->error;
}

const struct sim_command efa_mr_commands[] = {
	{ SIM_METHOD("efa_query_mr", query_interconnects, UVERBS_OBJECT_MR,
		     UAPI_EFA_METHOD_MR_QUERY, 0) },
	{ 0 },
};

struct efa_dest *efa_find_dest(const struct sim_pd *pd, const uint8_t gid[16])
{
	LIST_FOR_EACH(dest, &((const struct efa_pd *)pd)->dests, struct efa_dest, in_pd)
		if (!memcmp(dest->gid.raw, gid, sizeof(dest->gid)))
			return dest;
	return NULL;
}

static struct efa_dest *add_dest(struct efa_device *device, struct efa_pd *pd, const uint8_t *gid)
{
	struct efa_dest *dest = sim_alloc(sizeof(*dest));

	if (sim_ids_add(&device->dests, dest, device->set.max_ah, &dest->number)) {
		free(dest);
		return NULL;
	}
	dest->pd = pd;
	dest->peer = sim_device_by_gid(&device->base, gid);
	memcpy(dest->gid.raw, gid, sizeof(dest->gid));
	list_init(&dest->requests);
	list_append(&pd->dests, &dest->in_pd);
	return dest;
}

int efa_create_ah(struct sim_call *call, struct sim_ah *ah)
{
	struct efa_device *device = efa_device_of(&ah->object);
	const uint8_t *gid = ah->attr.grh.dgid;
	struct uapi_efa_ah_resp response = { 0 };
	struct efa_dest *dest = efa_find_dest(ah->pd, gid);

	/* Any address in the fabric's prefix is taken, whether or not a device answers there. */
	if (efa_refuse_udata(call) || memcmp(gid, device->base.gids[0].raw, sizeof(uint64_t)) != 0)
		return EINVAL;
	if (!dest)
		dest = add_dest(device, (struct efa_pd *)ah->pd, gid);
	if (!dest)
		return ENOMEM;
	dest->handles++;
	((struct efa_ah *)ah)->dest = dest;
	response.ahn = dest->number;
	sim_note(call, "{si}", "ahn", response.ahn);
	if (sim_udata_out(call, &response, sizeof(response)))
		efa_destroy_ah(ah);
	return call->error;
}

/* Also those that have been rung, but that sampling has not come to yet. */
static void abort_requests(struct efa_device *device, struct efa_dest *dest)
{
	bool surprising = dest->handles;

	for (uint32_t id = 0; id < device->qps.size; id++) {
		struct efa_qp *qp = device->qps.items[id];

		if (qp && qp->base.pd == &dest->pd->base)
			sim_doorbell_sample(&qp->sq.doorbell.watch);
	}
	LIST_FOR_EACH(request, &dest->requests, struct efa_request, in_dest) {
		if (surprising)
			sim_hint(&device->base, request->report.queue,
				 "requests are aborted, as an AH of the same PD and GID as theirs "
				 "was destroyed; keep one AH for each GID");
		surprising = false;
		efa_request_complete(request, DV_EFA_FLUSHED);
	}
}

/* The device knows only the number that the AHs share, so it cannot spare the others' requests. */
void efa_destroy_ah(struct sim_ah *ah)
{
	struct efa_device *device = efa_device_of(&ah->object);
	struct efa_dest *dest = ((struct efa_ah *)ah)->dest;

	dest->handles--;
	abort_requests(device, dest);
	if (dest->handles)
		return;
	sim_ids_remove(&device->dests, dest->number);
	list_remove(&dest->in_pd);
	free(dest);
}
