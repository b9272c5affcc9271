/* SPDX-License-Identifier: BSD-2-Clause */
/* Local addresses: who holds which port, and who listens there. */
#include <cm/id.h>

#include <endian.h>
#include <unistd.h>

enum {
	FIRST_FREE_PORT = 32768, /* Linux's default range */
	FREE_PORTS = 60999 - FIRST_FREE_PORT + 1,
	MAX_BACKLOG = 1024,
};

/* The ids that hold a port, in whatever space. */
static struct list *holders(uint16_t port)
{
	static struct list lists[UINT16_MAX + 1];

	if (!lists[port].next)
		list_init(&lists[port]);
	return &lists[port];
}

uint64_t cm_service(const struct cm_id *id, const union cm_address *address)
{
	if (address->family == AF_IB)
		return be64toh(address->ib.service);
	return (uint64_t)id->space << CM_SPACE_SHIFT | cm_address_port(address);
}

/* Returns 0 if @id may hold @service beside those that do, else an errno. */
static int check_holders(const struct cm_id *id, uint64_t service, bool may_reuse)
{
	LIST_FOR_EACH(other, holders(service), struct cm_id, port_link) {
		if (other == id || other->service != service ||
		    (may_reuse && other->reuses_address) ||
		    (id->one_family && other->one_family &&
		     id->local.family != other->local.family))
			continue;
		if (cm_address_is_any(&id->local) || cm_address_is_any(&other->local))
			return EADDRNOTAVAIL;
		if (cm_addresses_equal(&id->local, &other->local))
			return EADDRINUSE;
	}
	return 0;
}

/* An AF_IB address names its space in its service id, as far as its mask goes. 0: none fits. */
static uint64_t choose_space(const struct cm_id *id)
{
	static const uint16_t spaces[] = { RDMA_PS_IB, RDMA_PS_TCP, RDMA_PS_UDP };
	uint64_t mask = be64toh(id->local.ib.service_mask) >> CM_SPACE_SHIFT;
	uint64_t asked = be64toh(id->local.ib.service) >> CM_SPACE_SHIFT;

	if (id->local.family != AF_IB)
		return id->space;
	for (size_t i = 0; i < ARRAY_SIZE(spaces); i++)
		if ((id->space == RDMA_PS_IB || id->space == spaces[i]) &&
		    !((asked ^ spaces[i]) & mask))
			return spaces[i];
	return 0;
}

/* They are handed out in turn, so that a run can be repeated. 0: none is left. */
static uint16_t find_free_port(const struct cm_id *id, uint64_t first_service)
{
	static unsigned int turn;

	for (int tries = 0; tries < FREE_PORTS; tries++) {
		uint16_t port = FIRST_FREE_PORT + turn++ % FREE_PORTS;

		if (!check_holders(id, first_service | port, false))
			return port;
	}
	return 0;
}

static int take_port(struct cm_id *id)
{
	uint64_t service = choose_space(id) << CM_SPACE_SHIFT;
	uint16_t port = cm_address_port(&id->local);
	int err;

	if (!service)
		return EPROTONOSUPPORT;
	if (port && port < IPPORT_RESERVED && geteuid())
		return EACCES;
	if (!port)
		port = find_free_port(id, service);
	err = port ? check_holders(id, service | port, id->reuses_address) : EADDRNOTAVAIL;
	if (err)
		return err;
	id->service = service | port;
	list_append(holders(port), &id->port_link);
	if (id->local.family == AF_IB)
		id->local.ib.service = htobe64(service);
	cm_address_set_port(&id->local, port);
	return 0;
}

void cm_id_unbind(struct cm_id *id)
{
	if (id->service)
		list_remove(&id->port_link);
	id->service = 0;
}

void cm_id_attach(struct cm_id *id, struct sim_device *device)
{
	bool names_partition = id->local.family == AF_IB && id->local.ib.pkey;

	id->device = device;
	id->path.pkey = names_partition ? id->local.ib.pkey : htobe16(cm_device_pkey(device));
	memcpy(id->path.sgid, cm_device_gid(device, &id->local), CM_GID_SIZE);
	if (cm_is_roce(device))
		memcpy(id->path.dgid, cm_address_gid(&id->remote).s6_addr, CM_GID_SIZE);
}

int cm_id_bind(struct cm_id *id, const union cm_address *address)
{
	struct sim_device *device = cm_device_with(address);
	int err;

	if (id->state != CM_IDLE)
		return EINVAL;
	if (address->family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr) &&
	    !address->v6.sin6_scope_id)
		return EINVAL;
	id->local = *address;
	if (!device && !cm_address_is_any(address))
		return address->family == AF_IB ? ENODEV : EADDRNOTAVAIL;
	if (!id->one_family_is_set)
		id->one_family = address->family == AF_INET;
	id->remote.family = address->family;
	err = take_port(id);
	if (err)
		return err;
	if (device)
		cm_id_attach(id, device);
	id->state = CM_BOUND;
	return 0;
}

static int bind_number(struct cm_call *call, uint32_t number, const union cm_address *address)
{
	struct cm_id *id = cm_id_find(call, number);

	return id ? cm_id_bind(id, address) : call->error;
}

int cm_bind_ip(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_bind_ip *command = request;
	union cm_address address;

	if (!cm_address_take(&address, &command->addr, sizeof(command->addr)))
		return EINVAL;
	return bind_number(call, command->id, &address);
}

int cm_bind(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_bind *command = request;
	union cm_address address;

	if (command->reserved ||
	    !cm_address_take(&address, &command->addr, sizeof(command->addr)) ||
	    command->addr_size != cm_address_size(address.family))
		return EINVAL;
	return bind_number(call, command->id, &address);
}

int cm_listen(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_listen *command = request;
	struct cm_id *id = cm_id_find(call, command->id);
	int err = 0;

	if (!id)
		return call->error;
	if (id->state != CM_BOUND)
		err = cm_id_bind(id, &(union cm_address){ .v4.sin_family = AF_INET });
	/* A listener shares its port with nobody. */
	if (!err)
		err = check_holders(id, id->service, false);
	if (err)
		return err;
	id->reuses_address = false;
	id->backlog = command->backlog ? MIN(command->backlog, MAX_BACKLOG) : MAX_BACKLOG;
	id->state = CM_LISTENING;
	return 0;
}

static bool takes_address(const struct cm_id *listener, const union cm_address *address)
{
	if (!cm_address_is_any(&listener->local))
		return cm_addresses_equal(&listener->local, address) ||
		       (cm_address_is_any(address) && listener->local.family == address->family);
	if (listener->local.family == address->family)
		return true;
	return !listener->one_family && listener->local.family != AF_IB && address->family != AF_IB;
}

struct cm_id *cm_find_listener(const struct cm_id *caller, const struct sim_device *device,
			       bool *is_served)
{
	uint64_t service = cm_service(caller, &caller->remote);

	*is_served = false;
	LIST_FOR_EACH(id, holders(service), struct cm_id, port_link) {
		if (id->state != CM_LISTENING || id->service != service ||
		    (id->device && id->device != device))
			continue;
		*is_served = true;
		if (takes_address(id, &caller->remote))
			return id;
	}
	return NULL;
}
