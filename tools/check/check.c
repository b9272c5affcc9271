/* SPDX-License-Identifier: BSD-2-Clause */
/* dverbs check: conformance passes on whatever devices are present, and a report to paste. */
#include <err.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include <infiniband/verbs.h>

#include <dverbs/direct_types.h>
#include <dverbs/link.h>

#include "commands.h"
#include "host/devices.h"
#include "pass.h"
#include "run/run.h"
#include "subprocess.h"

static const char usage[] =
	"usage: dverbs check [DEVICE...]\n"
	"\n"
	"Two processes exchange sends, writes, reads and atomics over each device whose port is\n"
	"active, and check every byte and completion: on the stock provider and on ours, through\n"
	"verbs, the direct API and dvlink. Without DEVICE, a last pass runs dvlink on the NICs\n"
	"that it chooses. It exits with 1 if a pass fails, or if none could run.\n";

static const char *const providers[] = { "stock", "dverbs" };

static const struct pass {
	const char *api;
	enum dv_transport transport;
	const char *on_efa, *on_mlx5; /* the transport's name; NULL if the pass is left out there */
} passes[] = {
	{ "verbs", DV_CONNECTED, "SRD", "RC" }, { "verbs", DV_DATAGRAM, "UD", "UD" },
	{ "direct", DV_CONNECTED, NULL, "RC" }, { "direct", DV_RELIABLE, "SRD", "DC" },
	{ "direct", DV_DATAGRAM, "UD", "UD" },	{ "dvlink", DV_RELIABLE, "SRD", "DC" },
};

struct tally {
	int passed, failed, unavailable;
};

static void run_pass(const char *worker, const char *device, const char *provider,
		     const struct pass *pass, struct tally *tally)
{
	const char transport[] = { '0' + pass->transport, '\0' };
	FILE *output;
	char line[1024] = "";
	int status = run_and_capture((const char *[]){ "/proc/self/exe", "run", "--provider",
						       provider, "--", worker, device, provider,
						       pass->api, transport, NULL },
				     &output);

	if (fgets(line, sizeof(line), output))
		fputs(line, stdout);
	if (!*line)
		printf("FAILED with status %d\n", status);
	else if (status && !strncmp(line, "ok", 2))
		printf("%22sFAILED afterwards, with status %d\n", "", status);
	fclose(output);
	tally->passed += !status;
	tally->unavailable += status == PASS_UNAVAILABLE;
	tally->failed += status && status != PASS_UNAVAILABLE;
}

static void check_device(const char *worker, const json_t *device, struct tally *tally)
{
	const char *name = field(device, "name"), *nic = field(device, "nic");

	if (field(device, "error") || !nic) {
		printf("\n%s: %s\n", name, field(device, "error") ?: "neither EFA nor mlx5");
		tally->failed += !!field(device, "error");
		return;
	}
	printf("\n%s: part %#llx, firmware %s, link layer %s, port %s\n", name,
	       number(device, "part_id"), field(device, "firmware"), field(device, "link_layer"),
	       field(device, "port_state"));
	if (strcmp(field(device, "port_state"), ibv_port_state_str(IBV_PORT_ACTIVE)) != 0) {
		puts("  not run: the port is not active");
		tally->unavailable++;
		return;
	}
	for (size_t provider = 0; provider < 2; provider++) {
		for (size_t i = 0; i < sizeof(passes) / sizeof(*passes); i++) {
			const char *transport =
				strcmp(nic, "efa") ? passes[i].on_mlx5 : passes[i].on_efa;

			if (!transport)
				continue;
			printf("  %-7s %-6s %-3s  ", providers[provider], passes[i].api, transport);
			fflush(stdout);
			run_pass(worker, name, providers[provider], &passes[i], tally);
		}
	}
}

static void check_chosen_nics(const char *worker, json_t *devices, struct tally *tally)
{
	const struct pass pass = { .api = PASS_CHOSEN_NICS };
	const char *first = NULL;
	json_t *device;
	size_t i;

	/* The other passes name their NIC, and so hide a mistake in DVERBS_NICS. */
	if (dvl_list_nics(NULL, NULL, 0) < 0) {
		printf("\nFAILED: dvlink cannot choose its NICs: %s\n", dvl_last_error());
		tally->failed++;
		return;
	}
	json_array_foreach(devices, i, device) {
		if (!first && is_chosen(device))
			first = field(device, "name");
	}
	if (!first || json_array_size(devices) == 1)
		return;
	puts("\nThe NICs that dvlink chooses, together:");
	for (size_t provider = 0; provider < 2; provider++) {
		printf("  %-7s %-10s  ", providers[provider], "dvlink");
		fflush(stdout);
		run_pass(worker, first, providers[provider], &pass, tally);
	}
}

static json_t *choose_devices(json_t *all, char **names)
{
	json_t *chosen = json_array(), *device;
	size_t i;

	for (char **name = names; *name; name++) {
		json_array_foreach(all, i, device) {
			if (is_word(*name, field(device, "name")))
				json_array_append(chosen, device);
		}
		if (json_array_size(chosen) <= (size_t)(name - names))
			errx(EXIT_USAGE, "there is no device '%s'; `dverbs info` lists them",
			     *name);
	}
	if (!*names)
		json_array_extend(chosen, all);
	json_decref(all);
	return chosen;
}

int check_command(int argc, char **argv)
{
	static const struct option known[] = { { "help", no_argument, NULL, 'h' }, { 0 } };
	const int option = getopt_long(argc, argv, "h", known, NULL);
	struct tally tally = { 0 };
	json_auto_t *devices = NULL;
	json_t *device;
	struct utsname system;
	char *worker;
	size_t i;

	if (option != -1)
		exit_with_usage(usage, option);
	devices = choose_devices(describe_devices(), argv + optind);
	if (!json_array_size(devices)) {
		suggest_simulator("check");
		return 1;
	}
	worker = run_find_file("check-worker");
	if (!worker)
		errx(1, "check-worker is missing from this installation");
	uname(&system);
	printf("dverbs %s on Linux %s, %s\n", DVERBS_VERSION, system.release, system.machine);
	json_array_foreach(devices, i, device) {
		check_device(worker, device, &tally);
	}
	if (optind == argc)
		check_chosen_nics(worker, devices, &tally);
	printf("\n%d passed, %d failed, %d not run. Paste all of this into a report.\n",
	       tally.passed, tally.failed, tally.unavailable);
	return tally.failed || !tally.passed;
}
