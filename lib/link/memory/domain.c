/* SPDX-License-Identifier: BSD-2-Clause */
/* The devices and protection domains of an endpoint, or of several that share their regions. */
#include <fcntl.h>

#include <lib/link/memory/memory.h>
#include <lib/link/shm/shm.h>

enum {
	FIRST_EFA_PART = 0xefa0,
};

static void take_limits(struct dv_limits *all, const struct dv_limits *one)
{
	all->caps &= one->max_rdma ? one->caps : 0;
	all->max_send = least(all->max_send, least(one->max_send, one->max_recv));
	all->max_rdma = least(all->max_rdma, one->max_rdma);
	all->max_inline_send = least(all->max_inline_send, one->max_inline_send);
	all->send_depth = least(all->send_depth, one->send_depth);
}

static int open_device(struct domain *domain, uint32_t index)
{
	struct ibv_context *context = domain->devices.list[index].context;
	struct ibv_device_attr device;
	struct dv_limits limits;
	const int err = dv_query_device(context, &limits);

	if (err)
		return refuse(err, "%s: %s", ibv_get_device_name(context->device), dv_last_error());
	if (!index)
		domain->limits = limits;
	if (limits.nic != domain->limits.nic)
		return refuse(-EINVAL, "the NICs of one endpoint must be all EFA or all mlx5");
	take_limits(&domain->limits, &limits);
	domain->caps = domain->limits.caps & (DV_CAN_READ | DV_CAN_WRITE);
	if (limits.nic == DV_NIC_EFA && !ibv_query_device(context, &device))
		domain->first_efa |= device.vendor_part_id == FIRST_EFA_PART;
	if (fcntl(context->async_fd, F_SETFL, fcntl(context->async_fd, F_GETFL) | O_NONBLOCK))
		return refuse_errno("read a device's events");
	return try_create(domain->pds[index] = ibv_alloc_pd(context),
			  "allocate a protection domain");
}

static int create(struct dvl_endpoint *ep)
{
	struct domain *domain = ep->domain = calloc(1, sizeof(*domain));
	int err;

	if (!domain)
		return refuse_memory();
	domain->users = 1;
	domain->id = random_word() | 1;
	pthread_mutex_init(&domain->lock, NULL);
	list_init(&domain->members);
	list_init(&domain->all_regions);
	if (!index_init(&domain->regions))
		return refuse_memory();
	err = ep->attr.flags & DVL_NO_NIC ? 0 : devices_open(&domain->devices, &ep->attr);
	for (uint32_t i = 0; !err && i < domain->devices.count; i++)
		err = open_device(domain, i);
	return err;
}

int domain_open(struct dvl_endpoint *ep)
{
	int err = 0;

	if (ep->attr.share_with) {
		ep->domain = ep->attr.share_with->domain;
		pthread_mutex_lock(&ep->domain->lock);
		ep->domain->users++;
		pthread_mutex_unlock(&ep->domain->lock);
	} else {
		err = create(ep);
	}
	if (!err)
		ep->address.id = random_word() << 32 | ep->domain->id;
	/* They are the caller's, and need not outlive the call. */
	ep->attr.nics = ep->attr.near_pci = ep->attr.gid = NULL;
	ep->attr.share_with = NULL;
	return err;
}

void domain_join(struct dvl_endpoint *ep)
{
	struct domain *domain = ep->domain;

	if (!ep->shm)
		return;
	pthread_mutex_lock(&domain->lock);
	list_append(&domain->members, &ep->in_domain);
	LIST_FOR_EACH(region, &domain->all_regions, struct dvl_region, link)
		shm_show_region(ep->shm, &region->key);
	pthread_mutex_unlock(&domain->lock);
}

void domain_leave(struct dvl_endpoint *ep)
{
	struct domain *domain = ep->domain;

	if (list_empty(&ep->in_domain))
		return;
	pthread_mutex_lock(&domain->lock);
	list_leave(&ep->in_domain);
	atomic_store(&ep->shm->segment->closed, 1);
	LIST_FOR_EACH(region, &domain->all_regions, struct dvl_region, link)
		shm_hide_region(ep->shm, &region->key);
	shm_stop_copies(ep->shm, 0);
	pthread_mutex_unlock(&domain->lock);
}

void domain_close(struct domain *domain)
{
	bool last;

	if (!domain)
		return;
	pthread_mutex_lock(&domain->lock);
	last = !--domain->users;
	pthread_mutex_unlock(&domain->lock);
	if (!last)
		return;
	LIST_FOR_EACH(region, &domain->all_regions, struct dvl_region, link)
		region_free(region);
	for (int i = 0; i < MAX_RAILS; i++)
		if (domain->pds[i])
			ibv_dealloc_pd(domain->pds[i]);
	devices_close(&domain->devices);
	pthread_mutex_destroy(&domain->lock);
	free(domain->regions.bins);
	free(domain->slots.items);
	free(domain);
}

static void take_event(struct domain *domain, uint32_t rail, const struct ibv_async_event *event)
{
	const int port = domain->devices.list[rail].path.port ?: 1;

	if (event->event_type == IBV_EVENT_DEVICE_FATAL)
		domain->broken |= 1 << rail;
	else if (event->event_type == IBV_EVENT_PORT_ERR && event->element.port_num == port)
		domain->down |= 1 << rail;
	else if (event->event_type == IBV_EVENT_PORT_ACTIVE && event->element.port_num == port)
		domain->down &= ~(1 << rail);
}

void domain_read_events(struct domain *domain)
{
	pthread_mutex_lock(&domain->lock);
	for (uint32_t i = 0; i < domain->devices.count; i++) {
		struct ibv_async_event event;

		while (!(domain->broken & 1 << i) &&
		       !ibv_get_async_event(domain->devices.list[i].context, &event)) {
			take_event(domain, i, &event);
			ibv_ack_async_event(&event);
		}
	}
	pthread_mutex_unlock(&domain->lock);
}
