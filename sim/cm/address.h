/* SPDX-License-Identifier: BSD-2-Clause */
/* Socket addresses of the three families, and the ports that have them. */
#ifndef SIM_CM_ADDRESS_H
#define SIM_CM_ADDRESS_H

#include <cm/cm.h>
#include <rdma/rdma_user_cm.h>

enum {
	CM_GID_SIZE = 16,
	CM_IPV4_IN_GID = 12,
	CM_SPACE_SHIFT = 16, /* a service id is a port space above a port */
};

/* The kernel's sockaddr_ib, which no header that we need declares. */
struct cm_sockaddr_ib {
	uint16_t family;
	__be16 pkey;
	__be32 flow_label;
	struct in6_addr gid;
	__be64 service;
	__be64 service_mask;
	uint64_t scope;
};

union cm_address {
	sa_family_t family; /* 0: none yet */
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
	struct cm_sockaddr_ib ib;
};

/* address.c */

/* 0 for an unknown family. */
size_t cm_address_size(sa_family_t family);
/* Takes what a command holds in a field of @room bytes. False unless a known family fits there. */
bool cm_address_take(union cm_address *address, const void *field, size_t room);
/* An IPv4 address is mapped into IPv6, as in the GIDs of RoCE. */
struct in6_addr cm_address_gid(const union cm_address *address);
void cm_address_set_gid(union cm_address *address, const void *gid);
uint16_t cm_address_port(const union cm_address *address);
void cm_address_set_port(union cm_address *address, uint16_t port);
/* Apart from their ports. */
bool cm_addresses_equal(const union cm_address *a, const union cm_address *b);
bool cm_address_is_zero(const union cm_address *address);
/* Zero or loopback: neither names a device. */
bool cm_address_is_any(const union cm_address *address);
bool cm_address_is_multicast(const union cm_address *address);

/* port.c */

bool cm_is_roce(const struct sim_device *device);
/* NULL if no port has the address. */
struct sim_device *cm_device_with(const union cm_address *address);
/* Sets @address, whose family is given, to the port's own. False if it has none of that family. */
bool cm_device_address(const struct sim_device *device, union cm_address *address);
/* The first that is active, else the first that takes the family, else NULL. */
struct sim_device *cm_default_device(sa_family_t family);
/* The GID that traffic from @address carries. */
const uint8_t *cm_device_gid(const struct sim_device *device, const union cm_address *address);
/* RoCE v2 is preferred. -1 if the port does not have it. */
int cm_gid_index(const struct sim_device *device, const uint8_t gid[CM_GID_SIZE]);
/* The partition in which the port's IP addresses are. */
uint16_t cm_device_pkey(const struct sim_device *device);
/* Full and limited members match. -1 if the port does not have it. */
int cm_pkey_index(const struct sim_device *device, uint16_t pkey);

/* path.c. A path starts as its two GIDs and its P_Key. */

/* Fills in the rest, as a subnet manager or the IP routes would. False if nobody has its GID. */
bool cm_path_complete(const struct sim_device *from, struct ib_user_path_rec *path);
struct ib_user_path_rec cm_path_reverse(const struct ib_user_path_rec *path);
struct ib_uverbs_ah_attr cm_path_ah(const struct sim_device *from,
				    const struct ib_user_path_rec *path);
/* The device at which a packet would arrive now, or NULL. */
struct sim_device *cm_path_end(struct sim_device *from, const struct ib_user_path_rec *path);
/* To and from the record as InfiniBand lays it out. */
struct ib_path_rec_data cm_path_pack(const struct ib_user_path_rec *path, uint64_t service);
struct ib_user_path_rec cm_path_unpack(const struct ib_path_rec_data *data);

enum {
	CM_PRIMARY_PATH = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL,
	CM_IP_HOP_LIMIT = 64,
};

#endif
