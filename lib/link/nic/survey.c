/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds out what each RDMA device is. */
#include <stdarg.h>
#include <stdio.h>

#include <common/sysfs.h>
#include <common/util.h>
#include <common/verb_error.h>
#include <lib/link/nic/survey.h>

/* A network is a kind, and on InfiniBand a hash of the subnet and the partition above it. */
enum {
	NETWORK_EFA = 1,
	NETWORK_INFINIBAND,
	NETWORK_ROCE_V1,
	NETWORK_ROCE_IPV4,
	NETWORK_ROCE_IPV6,
	NETWORK_KIND_BITS = 3,
};

static int by_name(const void *a, const void *b)
{
	return strverscmp((*(struct ibv_device *const *)a)->name,
			  (*(struct ibv_device *const *)b)->name);
}

static int read_path(struct survey *survey, const struct dvl_attr *attr)
{
	survey->path = (struct dv_queues_attr){
		.flags = (attr->flags & DVL_SET_SERVICE_LEVEL ? DV_CREATE_SERVICE_LEVEL : 0) |
			 (attr->flags & DVL_SET_TRAFFIC_CLASS ? DV_CREATE_TRAFFIC_CLASS : 0),
		.port = attr->port,
		.service_level = attr->service_level,
		.traffic_class = attr->traffic_class,
		.pkey = attr->pkey,
	};
	return parse_gid("gid", attr->gid, &survey->path, &survey->gid)
		       ?: read_port_settings(&survey->path, &survey->gid);
}

int survey_begin(struct survey *survey, const struct dvl_attr *attr)
{
	int count = 0, err;

	*survey = (struct survey){ 0 };
	list_init(&survey->left);
	err = read_path(survey, attr);
	if (err)
		return err;
	survey->devices = ibv_get_device_list(&count);
	survey->list = allocate((count + 1) * sizeof(*survey->list), "a list of NICs");
	if (!survey->list)
		return -ENOMEM;
	if (count)
		qsort(survey->devices, count, sizeof(void *), by_name);
	for (; survey->count < count; survey->count++) {
		struct ibv_device *device = survey->devices[survey->count];

		survey->list[survey->count] = (struct candidate){
			.device = device,
			.numa_node = sysfs_number("", "%s/device/numa_node", device->ibdev_path),
			.rail = -1,
		};
		list_append(&survey->left, &survey->list[survey->count].link);
	}
	return 0;
}

void survey_end(struct survey *survey)
{
	for (int i = 0; i < survey->count; i++)
		if (survey->list[i].context)
			ibv_close_device(survey->list[i].context);
	if (survey->devices)
		ibv_free_device_list(survey->devices);
	free(survey->list);
}

void pass_over(struct candidate *nic, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(nic->why, sizeof(nic->why), format, args);
	va_end(args);
	list_remove(&nic->link);
}

static int describe(const struct survey *survey, struct candidate *nic)
{
	struct dv_limits limits;
	int err = try_create(nic->context = ibv_open_device(nic->device), "open a NIC");

	if (err)
		return err;
	err = dv_query_device(nic->context, &limits);
	if (err)
		return refuse(err, "%s", dv_last_error());
	nic->kind = limits.nic;
	err = choose_port(nic->context, &survey->path, &nic->port);
	/* In older releases, the speeds of ibv_query_port() end at 400 Gb/s. */
	nic->gbps = MAX(
		0, sysfs_number("", "%s/ports/%u/rate", nic->device->ibdev_path, nic->port.number));
	return err;
}

int examine(const struct survey *survey, struct candidate *nic)
{
	const int err = describe(survey, nic);

	if (err)
		pass_over(nic, "%s", own_error()->text);
	return err;
}

struct dv_queues_attr path_of(const struct candidate *nic)
{
	return (struct dv_queues_attr){
		.flags = DV_CREATE_GID_INDEX | DV_CREATE_SERVICE_LEVEL | DV_CREATE_TRAFFIC_CLASS,
		.port = nic->port.number,
		.service_level = nic->port.service_level,
		.traffic_class = nic->port.traffic_class,
		.gid_index = nic->port.gid.gid_index,
		.pkey = nic->port.pkey,
	};
}

int probe_dc(struct candidate *nic)
{
	struct dv_queues_attr attr = path_of(nic);
	struct dv_queues queues;
	struct ibv_pd *pd;
	int err = try_create(pd = ibv_alloc_pd(nic->context), "allocate a protection domain");

	if (err)
		return err;
	attr.send_depth = attr.recv_depth = 1;
	err = dv_queues_create(&queues, pd, &attr);
	nic->has_dc = !err;
	if (!err)
		dv_queues_destroy(&queues);
	ibv_dealloc_pd(pd);
	if (err && err != -EOPNOTSUPP && err != -EINVAL)
		return refuse(err, "%s: %s", nic->device->name, dv_last_error());
	if (err)
		pass_over(nic, "it refuses DC: %s", dv_last_error());
	return 0;
}

uint16_t network_of(const struct candidate *nic)
{
	const struct ibv_gid_entry *entry = &nic->port.gid;
	const uint64_t subnet = be64toh(entry->gid.global.subnet_prefix);
	const uint64_t partition = nic->port.pkey & INT16_MAX;

	if (nic->kind == DV_NIC_EFA)
		return NETWORK_EFA;
	if (entry->gid_type == IBV_GID_TYPE_ROCE_V2)
		return gid_is_ipv4(entry->gid.raw) ? NETWORK_ROCE_IPV4 : NETWORK_ROCE_IPV6;
	if (entry->gid_type == IBV_GID_TYPE_ROCE_V1)
		return NETWORK_ROCE_V1;
	/* A prime that fits the 13 bits: subnets that are numbered in a row never collide. */
	return (subnet + (partition << 20)) % 8191 << NETWORK_KIND_BITS | NETWORK_INFINIBAND;
}

const char *network_name(uint16_t network)
{
	static const char *const names[1 << NETWORK_KIND_BITS] = {
		[NETWORK_EFA] = "EFA",
		[NETWORK_INFINIBAND] = "InfiniBand",
		[NETWORK_ROCE_V1] = "Ethernet with RoCE v1",
		[NETWORK_ROCE_IPV4] = "Ethernet with IPv4",
		[NETWORK_ROCE_IPV6] = "Ethernet with IPv6",
	};

	return names[network % ARRAY_SIZE(names)] ?: "an unknown network";
}
