/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses a port and its settings. The defaults are those of UCX, which clusters are set up for. */
#include "port.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "setting.h"
#include "sysfs.h"
#include "util.h"
#include "verb_error.h"

enum {
	IPV4_OFFSET = 12,
	FULL_MEMBER = 0x8000,
	DEFAULT_PKEY = 0xffff,
	MAX_SERVICE_LEVEL = 15,
	HOP_LIMIT = 64,
	LOSSLESS_CLASS = 106, /* DSCP 26 with ECN */
};

static const uint8_t ipv4_prefix[IPV4_OFFSET] = { [10] = 0xff, 0xff };

bool gid_is_ipv4(const uint8_t gid[16])
{
	return !memcmp(gid, ipv4_prefix, IPV4_OFFSET);
}

enum gid_class classify_gid(const struct ibv_gid_entry *entry)
{
	const uint8_t *gid = entry->gid.raw;

	if (entry->gid_type != IBV_GID_TYPE_ROCE_V2)
		return GID_NOT_IP;
	if (!gid_is_ipv4(gid))
		return gid[0] == 0xfe && gid[1] == 0x80 ? GID_LINK_LOCAL : GID_IPV6;
	return gid[IPV4_OFFSET] == 169 && gid[IPV4_OFFSET + 1] == 254 ? GID_LINK_LOCAL : GID_IPV4;
}

struct gid_text gid_text(const uint8_t gid[16])
{
	struct gid_text out;

	if (gid_is_ipv4(gid))
		inet_ntop(AF_INET, gid + IPV4_OFFSET, out.text, sizeof(out.text));
	else
		inet_ntop(AF_INET6, gid, out.text, sizeof(out.text));
	return out;
}

int parse_gid(const char *name, const char *text, struct dv_queues_attr *attr,
	      union ibv_gid *storage)
{
	char address[64];
	size_t len;
	int index;

	text = trim(text, &len);
	if (is_automatic(text, len))
		return 0;
	index = parse_number(text, len, UINT8_MAX);
	if (index >= 0) {
		attr->flags |= DV_CREATE_GID_INDEX;
		attr->gid_index = index;
		return 0;
	}
	snprintf(address, sizeof(address), "%.*s", (int)len, text);
	memcpy(storage->raw, ipv4_prefix, IPV4_OFFSET);
	if (!inet_pton(AF_INET, address, storage->raw + IPV4_OFFSET) &&
	    !inet_pton(AF_INET6, address, storage->raw))
		return refuse(-EINVAL,
			      "%s is '%s'; use an index up to 255, or an IPv4 or IPv6 address",
			      name, address);
	attr->gid = storage;
	return 0;
}

/* A field whose 0 is a value has a flag of @attr that says so. */
static int read_field(const char *variable, int least, int most, uint8_t *field, uint32_t flag,
		      struct dv_queues_attr *attr)
{
	int value;
	const int found =
		*field || attr->flags & flag ? 0 : read_number(variable, least, most, &value);

	if (found <= 0)
		return found;
	*field = value;
	attr->flags |= flag;
	return 0;
}

int read_port_settings(struct dv_queues_attr *attr, union ibv_gid *storage)
{
	int pkey = attr->pkey;
	int err = pkey ? 0 : read_number("DVERBS_PKEY", 1, UINT16_MAX, &pkey);

	if (err < 0)
		return err;
	attr->pkey = pkey;
	err = read_field("DVERBS_PORT", 1, UINT8_MAX, &attr->port, 0, attr);
	err = err
		      ?: read_field("DVERBS_SERVICE_LEVEL", 0, MAX_SERVICE_LEVEL,
				    &attr->service_level, DV_CREATE_SERVICE_LEVEL, attr);
	err = err
		      ?: read_field("DVERBS_TRAFFIC_CLASS", 0, UINT8_MAX, &attr->traffic_class,
				    DV_CREATE_TRAFFIC_CLASS, attr);
	if (!err && !attr->gid && !(attr->flags & DV_CREATE_GID_INDEX))
		err = parse_gid("DVERBS_GID", getenv("DVERBS_GID"), attr, storage);
	if (!err && attr->service_level > MAX_SERVICE_LEVEL)
		return refuse(-EINVAL, "service_level is %u, and the most is %u",
			      attr->service_level, MAX_SERVICE_LEVEL);
	return err;
}

/* The one that is wanted, or the first that is active, or else the first. */
static int find_port(struct ibv_context *context, uint8_t wanted, struct port *port)
{
	struct ibv_device_attr device;
	const int err = try_verb(ibv_query_device(context, &device), "query the device");

	if (err)
		return err;
	if (wanted > device.phys_port_cnt)
		return refuse(-EINVAL, "%s has no port %u; its last is %u", context->device->name,
			      wanted, device.phys_port_cnt);
	port->number = wanted ?: 1;
	for (int number = device.phys_port_cnt; !wanted && number; number--)
		if (!ibv_query_port(context, number, &port->link) &&
		    port->link.state == IBV_PORT_ACTIVE)
			port->number = number;
	return try_verb(ibv_query_port(context, port->number, &port->link), "query the port");
}

static int find_gid(struct ibv_context *context, const struct dv_queues_attr *attr,
		    struct port *port)
{
	const bool indexed = attr->flags & DV_CREATE_GID_INDEX;
	const int end = MIN(port->link.gid_tbl_len, (indexed ? attr->gid_index : UINT8_MAX) + 1);
	const char *name = context->device->name;
	int best = -1;

	for (int index = indexed ? attr->gid_index : 0; index < end && best < GID_IPV4; index++) {
		struct ibv_gid_entry entry;

		if (ibv_query_gid_ex(context, port->number, index, &entry, 0) ||
		    (int)classify_gid(&entry) <= best ||
		    (attr->gid && memcmp(attr->gid->raw, entry.gid.raw, sizeof(entry.gid)) != 0))
			continue;
		port->gid = entry;
		best = classify_gid(&entry);
	}
	if (best >= 0)
		return 0;
	if (attr->gid)
		return refuse(-EADDRNOTAVAIL, "port %u of %s has no such GID as %s", port->number,
			      name, gid_text(attr->gid->raw).text);
	if (indexed)
		return refuse(-EADDRNOTAVAIL, "port %u of %s has no GID at index %u", port->number,
			      name, attr->gid_index);
	return refuse(-EADDRNOTAVAIL, "port %u of %s has no GID%s", port->number, name,
		      port->link.link_layer == IBV_LINK_LAYER_ETHERNET ? "; RoCE may be off" : "");
}

/* Two limited members of a partition cannot talk to each other, so a full one comes first. */
static int find_pkey(struct ibv_context *context, uint16_t wanted, struct port *port)
{
	const bool has_table = port->link.link_layer == IBV_LINK_LAYER_INFINIBAND;

	for (int index = 0; index < (has_table ? port->link.pkey_tbl_len : 1); index++) {
		__be16 entry = DEFAULT_PKEY;
		uint16_t pkey;

		if (has_table && ibv_query_pkey(context, port->number, index, &entry))
			continue;
		pkey = be16toh(entry);
		if (!(pkey & ~FULL_MEMBER) || (wanted && (pkey ^ wanted) & ~FULL_MEMBER) ||
		    (port->pkey && !(pkey & FULL_MEMBER)))
			continue;
		port->pkey = pkey;
		port->pkey_index = index;
		if (pkey & FULL_MEMBER)
			break;
	}
	if (wanted && !port->pkey)
		return refuse(-EADDRNOTAVAIL,
			      "port %u of %s is not in the partition of P_Key %#06x", port->number,
			      context->device->name, wanted);
	return 0;
}

/* NVIDIA's driver lets the administrator prescribe a class. */
static uint8_t usual_class(const struct ibv_context *context, const struct port *port)
{
	long prescribed;

	if (port->gid.gid_type != IBV_GID_TYPE_ROCE_V2)
		return 0;
	prescribed = sysfs_number("Global tclass=", "%s/tc/%u/traffic_class",
				  context->device->ibdev_path, port->number);
	return prescribed < 0 ? LOSSLESS_CLASS : prescribed;
}

int choose_port(struct ibv_context *context, const struct dv_queues_attr *attr, struct port *port)
{
	int err;

	*port = (struct port){ .service_level = attr->service_level,
			       .traffic_class = attr->traffic_class };
	err = find_port(context, attr->port, port);
	err = err ?: find_gid(context, attr, port);
	err = err ?: find_pkey(context, attr->pkey, port);
	if (!err && !attr->traffic_class && !(attr->flags & DV_CREATE_TRAFFIC_CLASS))
		port->traffic_class = usual_class(context, port);
	return err;
}

struct ibv_ah_attr path_to_own_port(const struct port *port)
{
	return (struct ibv_ah_attr){
		.grh = { .dgid = port->gid.gid,
			 .sgid_index = port->gid.gid_index,
			 .hop_limit = HOP_LIMIT,
			 .traffic_class = port->traffic_class },
		.dlid = port->link.lid,
		.sl = port->service_level,
		/* Virtual functions share a LID, so only the GID tells them apart. */
		.is_global = port->link.link_layer != IBV_LINK_LAYER_INFINIBAND ||
			     port->link.flags & IBV_QPF_GRH_REQUIRED,
		.port_num = port->number,
	};
}
