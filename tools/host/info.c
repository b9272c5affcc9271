/* SPDX-License-Identifier: BSD-2-Clause */
/* dverbs info: each device, the provider that serves it, its limits, and dvlink's choice. */
#include <getopt.h>
#include <stdbool.h>

#include "commands.h"
#include "devices.h"

static const char usage[] =
	"usage: dverbs info [--json]\n"
	"\n"
	"Shows each RDMA device, the provider that serves it and why, and its limits: as the\n"
	"device reports them, as the descriptor format holds them, and in effect. It also shows\n"
	"which NICs dvlink would choose, with which settings, and why.\n"
	"\n"
	"  --json  print one JSON object instead\n";

static void print_limits(json_t *limits)
{
	static const char *const columns[] = { "device", "format", "effective" };
	const char *name;
	json_t *limit;

	printf("  %-24s %12s %12s %12s\n", "limit", columns[0], columns[1], columns[2]);
	json_object_foreach(limits, name, limit) {
		printf("  %-24s", name);
		for (int i = 0; i < 3; i++) {
			const json_t *value = json_object_get(limit, columns[i]);

			if (json_is_integer(value))
				printf(" %12lld", json_integer_value(value));
			else
				printf(" %12s", "-");
		}
		putchar('\n');
	}
}

static void print_choice(const json_t *device)
{
	const json_t *choice = json_object_get(device, "dvlink");

	if (!is_chosen(device)) {
		printf("  dvlink      not used: %s\n", field(choice, "why"));
		return;
	}
	printf("  dvlink      rail %lld: %s\n", number(choice, "rail"), field(choice, "why"));
	printf("              port %lld at %lld Gb/s, GID %lld (%s), P_Key %#06llx, "
	       "service level %lld, traffic class %lld\n",
	       number(choice, "port"), number(choice, "gbps"), number(choice, "gid_index"),
	       field(choice, "gid"), number(choice, "pkey"), number(choice, "service_level"),
	       number(choice, "traffic_class"));
}

static void print_chosen_names(const json_t *devices)
{
	const char *none = " no NIC";
	json_t *device;
	size_t i;

	printf("dvlink would choose");
	json_array_foreach(devices, i, device) {
		if (!is_chosen(device))
			continue;
		printf(" %s", field(device, "name"));
		none = "";
	}
	printf("%s.\n", none);
}

static void print_device(const json_t *device)
{
	const bool ours = json_is_true(json_object_get(device, "dverbs"));
	json_t *operation;
	size_t i;

	if (field(device, "error")) {
		printf("%s: cannot be opened: %s\n", field(device, "name"), field(device, "error"));
		return;
	}
	printf("%s: %s, part %#llx, firmware %s, port %s\n", field(device, "name"),
	       field(device, "nic") ?: "neither EFA nor mlx5", number(device, "part_id"),
	       field(device, "firmware"), field(device, "port_state"));
	printf("  provider    %s (%s)\n", field(device, "provider"), ours ? "dverbs" : "stock");
	printf("  because     %s\n", field(device, "why"));
	if (!field(device, "nic"))
		return;
	printf("  operations ");
	json_array_foreach(json_object_get(device, "operations"), i, operation) {
		printf(" %s", json_string_value(operation));
	}
	putchar('\n');
	print_choice(device);
	if (ours)
		print_limits(json_object_get(device, "limits"));
	else
		puts("  For our provider and its limits: dverbs run -- dverbs info");
}

int info_command(int argc, char **argv)
{
	static const struct option known[] = { { "json", no_argument, NULL, 'j' },
					       { "help", no_argument, NULL, 'h' },
					       { 0 } };
	json_auto_t *devices = NULL, *host = NULL;
	json_t *device;
	bool json = false;
	int option;
	size_t i;

	while ((option = getopt_long(argc, argv, "h", known, NULL)) == 'j')
		json = true;
	if (option != -1 || optind != argc)
		exit_with_usage(usage, option);
	devices = describe_devices();
	host = describe_host();
	if (!json_array_size(devices))
		suggest_simulator("info");
	if (json) {
		json_auto_t *all =
			json_pack("{si sO sO}", "version", 1, "host", host, "devices", devices);

		json_dumpf(all, stdout, JSON_INDENT(2));
		putchar('\n');
	} else {
		json_array_foreach(devices, i, device) {
			print_device(device);
		}
		print_chosen_names(devices);
		printf("For all programs on this host, dverbs is %s on efa and %s on mlx5.\n",
		       field(host, "efa"), field(host, "mlx5"));
	}
	return 0;
}
