/* SPDX-License-Identifier: BSD-2-Clause */
#include "devices.h"

#include <ctype.h>
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <verbs_setup.h>

#include <dverbs/direct.h>
#include <dverbs/link.h>

#include "host.h"

#define THIS_HOST "" /* as a root */

enum {
	MOST_LIMITS = 32
};

/* Names and versions come from devices and file systems, so they may hold anything. */
static json_t *printable(const char *text)
{
	char *copy = text_of("%.4096s", text);

	for (char *at = copy; *at; at++)
		*at = iscntrl((unsigned char)*at) ? '?' : *at;
	return json_string(copy) ?: json_string("(not UTF-8)");
}

static json_t *describe_limits(struct ibv_context *context)
{
	const struct dv_provider_ext *ours = provider_extension(context);
	struct dv_limit rows[MOST_LIMITS];
	const int count = ours ? ours->list_limits(context, rows, MOST_LIMITS) : 0;
	json_t *limits = json_object();

	for (int i = 0; i < count; i++)
		json_object_set_new(limits, rows[i].name,
				    json_pack("{sI so? sI}", "device", (json_int_t)rows[i].device,
					      "format",
					      rows[i].format ? json_integer(rows[i].format) : NULL,
					      "effective", (json_int_t)rows[i].effective));
	return limits;
}

static json_t *describe_operations(const struct dv_limits *limits)
{
	json_t *operations = json_pack("[s]", "send");

	if (limits->caps & DV_CAN_WRITE)
		json_array_append_new(operations, json_string("write"));
	if (limits->caps & DV_CAN_READ)
		json_array_append_new(operations, json_string("read"));
	if (limits->caps & DV_CAN_ATOMIC)
		json_array_append_new(operations, json_string("atomic"));
	return operations;
}

static bool variable_holds(const char *variable, const char *text)
{
	return strstr(getenv(variable) ?: "", text);
}

static const char *why_ours(const char *nic)
{
	if (variable_holds("DVERBS_PRELOADED", nic))
		return "dverbs run chose it for this job";
	if (variable_holds("LD_PRELOAD", nic))
		return "LD_PRELOAD names it";
	if (variable_holds("RDMAV_DRIVERS", nic))
		return "RDMAV_DRIVERS names it";
	if (host_state(THIS_HOST, nic) != HOST_DISABLED)
		return "dverbs enable switched this host";
	return "libibverbs found it before the stock one";
}

/* NULL unless our provider is loaded, and has left its devices to the stock one. */
static const char *reason_to_decline(const char *nic)
{
	void *library = dlopen(text_of("lib%s.so.1", nic), RTLD_LAZY | RTLD_NOLOAD);
	const char *(*declined)(void);

	if (!library)
		return NULL;
	declined = dlsym(library, "dverbs_provider_declined");
	dlclose(library);
	return declined ? declined() : NULL;
}

static const char *why_stock(const char *nic)
{
	const enum host_state state = host_state(THIS_HOST, nic);
	const char *declined = reason_to_decline(nic);

	if (is_word(getenv("DVERBS_PROVIDER") ?: "", "stock"))
		return "this job has dverbs run --provider stock, or DVERBS_PROVIDER=stock";
	if (declined)
		return declined;
	if (state == HOST_ENABLED)
		return "this libibverbs does not read /etc/libibverbs.d";
	if (state == HOST_PARTLY_ENABLED)
		return "a part of what dverbs enable added is gone; run it again";
	return "neither dverbs run nor dverbs enable has asked for ours";
}

static json_t *why_this_provider(const char *nic, bool ours)
{
	if (!nic)
		return json_string("dverbs has no provider for this NIC");
	return printable(ours ? why_ours(nic) : why_stock(nic));
}

static json_t *describe_open_device(struct ibv_context *context)
{
	static const char *const links[] = { "unspecified", "InfiniBand", "Ethernet" };
	struct ibv_device_attr device;
	struct ibv_port_attr port;
	struct dv_limits limits;
	int err = ibv_query_device(context, &device) ?: ibv_query_port(context, 1, &port);
	const bool ours = provider_extension(context);
	const char *nic = NULL;

	if (err)
		return json_pack("{ss}", "error", strerror(err));
	if (!dv_query_device(context, &limits))
		nic = limits.nic == DV_NIC_EFA ? "efa" : "mlx5";
	device.fw_ver[sizeof(device.fw_ver) - 1] = '\0';
	return json_pack(
		"{ss? si so ss ss so sb so so* so}", "nic", nic, "part_id", device.vendor_part_id,
		"firmware", printable(device.fw_ver), "link_layer",
		links[port.link_layer < 3 ? port.link_layer : 0], "port_state",
		ibv_port_state_str(port.state), "provider", printable(provider_file(context)),
		"dverbs", ours, "why", why_this_provider(nic, ours), "operations",
		nic ? describe_operations(&limits) : NULL, "limits", describe_limits(context));
}

static json_t *describe_choice(const struct dvl_nic *nic)
{
	if (nic->rail < 0)
		return json_pack("{sn so}", "rail", "why", printable(nic->why));
	return json_pack("{si so si ss si si si si si so?}", "rail", nic->rail, "why",
			 printable(nic->why), "port", nic->port, "gid", nic->gid, "gid_index",
			 nic->gid_index, "pkey", nic->pkey, "service_level", nic->service_level,
			 "traffic_class", nic->traffic_class, "gbps", nic->gbps, "numa_node",
			 nic->numa_node < 0 ? NULL : json_integer(nic->numa_node));
}

/* If dvlink would fail to open, that is the reason for each device. */
static void add_choices(json_t *devices)
{
	const size_t room = json_array_size(devices);
	struct dvl_nic *nics = calloc(room + 1, sizeof(*nics));
	struct dvl_nic unlisted = { .rail = -1, .why = "it has gone" };
	json_t *device;
	size_t i;
	int count;

	if (!nics)
		err(1, "no memory for a list of %zu NICs", room);
	count = dvl_list_nics(NULL, nics, room);
	if (count < 0)
		snprintf(unlisted.why, sizeof(unlisted.why), "dvl_open would fail: %s",
			 dvl_last_error());
	json_array_foreach(devices, i, device) {
		const struct dvl_nic *nic = &unlisted;

		for (int j = 0; j < MIN(count, (int)room); j++)
			if (!strcmp(nics[j].name, field(device, "name")))
				nic = &nics[j];
		json_object_set_new(device, "dvlink", describe_choice(nic));
	}
	free(nics);
}

json_t *describe_devices(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	json_t *devices = json_array();

	for (struct ibv_device **at = list; at && *at; at++) {
		json_t *device = json_pack("{so}", "name", printable(ibv_get_device_name(*at)));
		struct ibv_context *context = ibv_open_device(*at);

		json_object_update_new(device,
				       context ? describe_open_device(context)
					       : json_pack("{ss}", "error", strerror(errno)));
		if (context)
			ibv_close_device(context);
		json_array_append_new(devices, device);
	}
	if (list)
		ibv_free_device_list(list);
	add_choices(devices);
	return devices;
}

json_t *describe_host(void)
{
	static const char *const states[] = { [HOST_DISABLED] = "disabled",
					      [HOST_PARTLY_ENABLED] = "partly enabled",
					      [HOST_ENABLED] = "enabled" };
	json_t *host = json_object();

	for (const char *const *nic = host_nics; *nic; nic++)
		json_object_set_new(host, *nic, json_string(states[host_state(THIS_HOST, *nic)]));
	return host;
}

bool is_chosen(const json_t *device)
{
	return json_is_integer(json_object_get(json_object_get(device, "dvlink"), "rail"));
}

void suggest_simulator(const char *command)
{
	fprintf(stderr,
		"There is no RDMA device here. To try the simulator:\n"
		"  dverbs run --sim efa,mlx5 -- dverbs %s\n",
		command);
}
