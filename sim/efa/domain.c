/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains, registrations and address handles. */
#include <efa/efa.h>

#include <stdlib.h>
#include <string.h>

int efa_create_pd(struct sim_call *call, struct sim_pd *pd)
{
	struct uapi_efa_pd_resp response = { .pdn = pd->number };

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
		sim_attr_out(call, id, &none, sizeof(none));
	return call->error;
}

const struct sim_command efa_mr_commands[] = {
	{ SIM_METHOD("efa_query_mr", query_interconnects, UVERBS_OBJECT_MR,
		     UAPI_EFA_METHOD_MR_QUERY, 0) },
	{ 0 },
};

struct efa_route *efa_route_to(const struct sim_pd *pd, const uint8_t gid[16])
{
	struct efa_route *route;

	LIST_FOREACH(route, &((const struct efa_pd *)pd)->routes, link)
	if (!memcmp(route->gid.raw, gid, sizeof(route->gid)))
		return route;
	return NULL;
}

static struct efa_route *add_route(struct efa_device *device, struct efa_pd *pd, const uint8_t *gid)
{
	struct efa_route *route = sim_alloc(sizeof(*route));

	if (sim_ids_add(&device->routes, route, device->set.max_ah, &route->number)) {
		free(route);
		return NULL;
	}
	route->pd = pd;
	route->peer = sim_device_by_gid(&device->base, gid);
	memcpy(route->gid.raw, gid, sizeof(route->gid));
	LIST_INSERT_HEAD(&pd->routes, route, link);
	return route;
}

int efa_create_ah(struct sim_call *call, struct sim_ah *ah)
{
	struct efa_device *device = efa_device_of(&ah->object);
	const uint8_t *gid = ah->attr.grh.dgid;
	struct uapi_efa_ah_resp response = { 0 };
	struct efa_route *route = efa_route_to(ah->pd, gid);

	/* Any address in the fabric's prefix is taken, whether or not a device answers there. */
	if (efa_refuse_udata(call) || memcmp(gid, device->base.gids[0].raw, sizeof(uint64_t)) != 0)
		return EINVAL;
	if (!route)
		route = add_route(device, (struct efa_pd *)ah->pd, gid);
	if (!route)
		return ENOMEM;
	route->handles++;
	((struct efa_ah *)ah)->route = route;
	response.ahn = route->number;
	sim_note(call, "{si}", "ahn", response.ahn);
	if (sim_udata_out(call, &response, sizeof(response)))
		efa_destroy_ah(ah);
	return call->error;
}

void efa_destroy_ah(struct sim_ah *ah)
{
	struct efa_route *route = ((struct efa_ah *)ah)->route;

	if (--route->handles)
		return;
	while (!LIST_EMPTY(&route->works))
		efa_work_complete(LIST_FIRST(&route->works), DV_EFA_FLUSHED);
	sim_ids_remove(&efa_device_of(&ah->object)->routes, route->number);
	LIST_REMOVE(route, link);
	free(route);
}
