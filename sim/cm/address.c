/* SPDX-License-Identifier: BSD-2-Clause */
#include <cm/address.h>

#include <endian.h>
#include <string.h>

size_t cm_address_size(sa_family_t family)
{
	switch (family) {
	case AF_INET:
		return sizeof(struct sockaddr_in);
	case AF_INET6:
		return sizeof(struct sockaddr_in6);
	case AF_IB:
		return sizeof(struct cm_sockaddr_ib);
	default:
		return 0;
	}
}

bool cm_address_take(union cm_address *address, const void *field, size_t room)
{
	size_t size;

	memset(address, 0, sizeof(*address));
	memcpy(&address->family, field, sizeof(address->family));
	size = cm_address_size(address->family);
	if (!size || size > room)
		return false;
	memcpy(address, field, size);
	return true;
}

struct in6_addr cm_address_gid(const union cm_address *address)
{
	struct in6_addr mapped = { .s6_addr = { [10] = 0xff, 0xff } };

	if (address->family != AF_INET)
		return address->family == AF_IB ? address->ib.gid : address->v6.sin6_addr;
	memcpy(mapped.s6_addr + CM_IPV4_IN_GID, &address->v4.sin_addr, sizeof(struct in_addr));
	return mapped;
}

void cm_address_set_gid(union cm_address *address, const void *gid)
{
	if (address->family == AF_INET)
		memcpy(&address->v4.sin_addr, (const uint8_t *)gid + CM_IPV4_IN_GID,
		       sizeof(struct in_addr));
	else
		memcpy(address->family == AF_IB ? &address->ib.gid : &address->v6.sin6_addr, gid,
		       CM_GID_SIZE);
}

/* Both IP families have the port at the same place. */
uint16_t cm_address_port(const union cm_address *address)
{
	if (address->family == AF_IB)
		return be64toh(address->ib.service & address->ib.service_mask);
	return be16toh(address->v4.sin_port);
}

void cm_address_set_port(union cm_address *address, uint16_t port)
{
	if (address->family == AF_IB) {
		address->ib.service &= htobe64(~(uint64_t)UINT16_MAX);
		address->ib.service |= htobe64(port);
		address->ib.service_mask = UINT64_MAX;
	} else {
		address->v4.sin_port = htobe16(port);
	}
}

bool cm_addresses_equal(const union cm_address *a, const union cm_address *b)
{
	struct in6_addr first = cm_address_gid(a), second = cm_address_gid(b);

	return a->family == b->family && IN6_ARE_ADDR_EQUAL(&first, &second);
}

bool cm_address_is_zero(const union cm_address *address)
{
	struct in6_addr gid = cm_address_gid(address);

	return address->family == AF_INET ? !address->v4.sin_addr.s_addr
					  : IN6_IS_ADDR_UNSPECIFIED(&gid);
}

bool cm_address_is_any(const union cm_address *address)
{
	struct in6_addr gid = cm_address_gid(address);

	if (cm_address_is_zero(address))
		return true;
	return address->family == AF_INET ? gid.s6_addr[CM_IPV4_IN_GID] == IN_LOOPBACKNET
					  : IN6_IS_ADDR_LOOPBACK(&gid);
}

bool cm_address_is_multicast(const union cm_address *address)
{
	struct in6_addr gid = cm_address_gid(address);

	return address->family == AF_INET ? IN_MULTICAST(be32toh(address->v4.sin_addr.s_addr))
					  : IN6_IS_ADDR_MULTICAST(&gid);
}
