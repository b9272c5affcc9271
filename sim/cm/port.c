/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The addresses of the devices' ports. RoCE has its IP addresses in the GID table; InfiniBand has
 * the one that IPoIB would. EFA has no connection manager.
 */
#include <cm/address.h>

#include <mlx5/nic.h>

bool cm_is_roce(const struct sim_device *device)
{
	return device->port.legacy.link_layer == IBV_LINK_LAYER_ETHERNET;
}

static bool takes_family(const struct sim_device *device, sa_family_t family)
{
	return device->model == &sim_mlx5_model && !device->failed &&
	       !sim_gid_is_empty(device->gids[0].raw) && (family != AF_IB || !cm_is_roce(device));
}

static bool is_ipv4(const uint8_t gid[CM_GID_SIZE])
{
	struct in6_addr ip;

	memcpy(&ip, gid, sizeof(ip));
	return IN6_IS_ADDR_V4MAPPED(&ip);
}

/* The link-local address comes first in the table, so the last one is the best. */
static const uint8_t *best_gid(const struct sim_device *device, bool ipv4)
{
	for (int i = SIM_MAX_GIDS - 1; i >= 0; i--)
		if (!sim_gid_is_empty(device->gids[i].raw) && is_ipv4(device->gids[i].raw) == ipv4)
			return device->gids[i].raw;
	return NULL;
}

bool cm_device_address(const struct sim_device *device, union cm_address *address)
{
	uint8_t ipoib[CM_GID_SIZE];
	const uint8_t *gid = NULL;

	if (!takes_family(device, address->family))
		return false;
	if (cm_is_roce(device)) {
		gid = best_gid(device, address->family == AF_INET);
	} else if (address->family == AF_IB) {
		gid = device->gids[0].raw;
	} else if (address->family == AF_INET) {
		uint8_t subnet = ((const struct mlx5_device *)device)->subnet;

		memcpy(ipoib + CM_IPV4_IN_GID,
		       subnet ? (uint8_t[]){ 198, 18, subnet } : (uint8_t[]){ 192, 0, 2 }, 3);
		ipoib[CM_GID_SIZE - 1] = device->index + 1;
		gid = ipoib;
	}
	if (gid)
		cm_address_set_gid(address, gid);
	return gid;
}

bool cm_device_ipv4(const struct sim_device *device, struct in_addr *ip)
{
	union cm_address address = { .v4.sin_family = AF_INET };
	bool found = cm_device_address(device, &address);

	*ip = address.v4.sin_addr;
	return found;
}

static bool has_address(const struct sim_device *device, const union cm_address *address)
{
	struct in6_addr gid = cm_address_gid(address);
	union cm_address own = *address;

	if (!cm_device_address(device, &own))
		return false;
	return cm_is_roce(device) ? cm_gid_index(device, gid.s6_addr) >= 0
				  : cm_addresses_equal(&own, address);
}

struct sim_device *cm_device_with(const union cm_address *address)
{
	struct sim_device *device;

	for (unsigned int i = 0; (device = sim_device_at(i)); i++)
		if (has_address(device, address))
			return device;
	return NULL;
}

struct sim_device *cm_default_device(sa_family_t family)
{
	struct sim_device *device, *first = NULL;

	for (unsigned int i = 0; (device = sim_device_at(i)); i++) {
		if (!takes_family(device, family))
			continue;
		if (device->port.legacy.state == IBV_PORT_ACTIVE)
			return device;
		if (!first)
			first = device;
	}
	return first;
}

const uint8_t *cm_device_gid(const struct sim_device *device, const union cm_address *address)
{
	struct in6_addr gid = cm_address_gid(address);
	int index = cm_gid_index(device, gid.s6_addr);
	const uint8_t *best = best_gid(device, address->family == AF_INET);

	if (index >= 0)
		return device->gids[index].raw;
	return best ? best : device->gids[0].raw;
}

/* Each address has its entry for RoCE v2 behind that for v1. */
int cm_gid_index(const struct sim_device *device, const uint8_t gid[CM_GID_SIZE])
{
	if (sim_gid_is_empty(gid))
		return -1;
	for (int i = SIM_MAX_GIDS - 1; i >= 0; i--)
		if (!memcmp(device->gids[i].raw, gid, CM_GID_SIZE))
			return i;
	return -1;
}

uint16_t cm_device_pkey(const struct sim_device *device)
{
	return device->pkeys[((const struct mlx5_device *)device)->pkey_index] | MLX5_FULL_MEMBER;
}

int cm_pkey_index(const struct sim_device *device, uint16_t pkey)
{
	int limited = -1;

	for (int i = 0; i < SIM_MAX_PKEYS; i++) {
		if (device->pkeys[i] == (pkey | MLX5_FULL_MEMBER))
			return i;
		if (device->pkeys[i] && device->pkeys[i] == (pkey & ~MLX5_FULL_MEMBER))
			limited = i;
	}
	return limited;
}
