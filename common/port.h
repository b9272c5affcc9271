/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The choice of a port, and of the GID, partition, service level and traffic class to use on it.
 * Each comes from the attributes, or else from the environment, or else from what the port has.
 * Calls return 0, or a negative errno with a text.
 */
#ifndef COMMON_PORT_H
#define COMMON_PORT_H

#include <stdbool.h>

#include <dverbs/direct_types.h>

/* In rising order of preference. */
enum gid_class {
	GID_NOT_IP, /* InfiniBand, EFA and RoCE v1 */
	GID_LINK_LOCAL,
	GID_IPV6,
	GID_IPV4,
};

struct port {
	struct ibv_port_attr link;
	struct ibv_gid_entry gid;
	uint16_t pkey, pkey_index;
	uint8_t number, service_level, traffic_class;
};

/* Takes a GID's index or address into @attr, whose gid may then point to @storage. */
int parse_gid(const char *name, const char *text, struct dv_queues_attr *attr,
	      union ibv_gid *storage);

/* Sets what @attr leaves open and the environment does not. @storage is as for parse_gid(). */
int read_port_settings(struct dv_queues_attr *attr, union ibv_gid *storage);

/* Follows @attr alone. -EADDRNOTAVAIL if the device lacks what it asks for. */
int choose_port(struct ibv_context *context, const struct dv_queues_attr *attr, struct port *port);

/* It has a GRH only if the port needs one. */
struct ibv_ah_attr path_to_own_port(const struct port *port);

enum gid_class classify_gid(const struct ibv_gid_entry *entry);
bool gid_is_ipv4(const uint8_t gid[16]);

/* As people write it. An IPv4 address loses the prefix that makes it a GID. */
struct gid_text {
	char text[48];
};
struct gid_text gid_text(const uint8_t gid[16]);

#endif
