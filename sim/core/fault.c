/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/model.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cm/cm.h>
#include <core/text.h>

enum {
	CERTAIN = 1000000,
	USUAL_CHANCE = CERTAIN / 10,
	MAX_DELAY_US = 1000,
};

static const struct {
	const char *name;
	const char *help;
} kinds[SIM_FAULT_COUNT] = {
	[SIM_FAULT_REORDER] = { "reorder",
				"a message is overtaken; on mlx5 only by those of other QPs" },
	[SIM_FAULT_DELAY] = { "delay", "a message is held for up to 1 ms" },
	[SIM_FAULT_UD_LOSS] = { "ud-loss", "a datagram is lost" },
	[SIM_FAULT_RNR] = { "rnr", "an attempt to deliver finds no receive" },
	[SIM_FAULT_UNREACHABLE] = { "unreachable", "the peer does not answer a message" },
	[SIM_FAULT_CM_LOSS] = { "cm-loss", "a message of rdma_cm is lost" },
	[SIM_FAULT_CM_REJECT] = { "cm-reject", "a connection request is rejected" },
	[SIM_FAULT_PORT_DOWN] = { "port-down", "the port of the Nth request goes down" },
	[SIM_FAULT_FATAL] = { "fatal", "the device of the Nth request fails" },
	[SIM_FAULT_COMMAND] = { "command", "the Nth kernel command fails with ENOMEM" },
};

uint64_t sim_seed;
bool sim_seeded;

/* A chance out of CERTAIN, or for the counted faults the ordinal that they strike. */
static uint64_t rates[SIM_FAULT_COUNT];

static bool is_counted(enum sim_fault fault)
{
	return fault >= SIM_FAULT_PORT_DOWN;
}

/* SplitMix64. */
static uint64_t draw(struct sim_random *random)
{
	uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

void sim_random_init(struct sim_random *random, const struct sim_device *device, uint64_t stream)
{
	random->state = sim_seed;
	random->state = draw(random) ^ device->index;
	random->state = draw(random) ^ stream;
}

uint64_t sim_random_below(struct sim_random *random, uint64_t bound)
{
	return bound > 1 ? draw(random) % bound : 0;
}

static void trace_fault(struct sim_device *device, enum sim_fault fault)
{
	sim_trace(device, "fault", "{ss}", "kind", kinds[fault].name);
}

bool sim_fault_strikes(struct sim_device *device, struct sim_random *random, enum sim_fault fault)
{
	if (!rates[fault] || sim_random_below(random, CERTAIN) >= rates[fault])
		return false;
	trace_fault(device, fault);
	return true;
}

uint64_t sim_fault_hold_ns(struct sim_device *device, struct sim_random *random)
{
	if (!sim_fault_strikes(device, random, SIM_FAULT_REORDER) &&
	    !sim_fault_strikes(device, random, SIM_FAULT_DELAY))
		return 0;
	return (1 + sim_random_below(random, MAX_DELAY_US)) * SIM_US;
}

static bool is_due(struct sim_device *device, enum sim_fault fault)
{
	static uint64_t counts[SIM_FAULT_COUNT];

	if (++counts[fault] != rates[fault])
		return false;
	trace_fault(device, fault);
	return true;
}

static void take_link_down(struct sim_device *device)
{
	device->cut_off = true;
	if (device->hides_link)
		return;
	device->port.legacy.state = IBV_PORT_DOWN;
	device->port.legacy.phys_state = SIM_LINK_DISABLED;
	if (sim_port_changed)
		sim_port_changed(device);
	sim_device_event(device, IBV_EVENT_PORT_ERR, SIM_PORT);
}

void sim_fault_count_request(struct sim_device *device)
{
	if (is_due(device, SIM_FAULT_PORT_DOWN))
		take_link_down(device);
	if (is_due(device, SIM_FAULT_FATAL)) {
		device->failed = true;
		device->model->fail(device);
		sim_device_event(device, IBV_EVENT_DEVICE_FATAL, 0);
		cm_remove_device(device);
	}
}

bool sim_fault_fails_command(struct sim_device *device)
{
	return is_due(device, SIM_FAULT_COMMAND);
}

static enum sim_fault find_kind(const char *name)
{
	FILE *list;

	for (int fault = 0; fault < SIM_FAULT_COUNT; fault++)
		if (sim_text_is(name, kinds[fault].name))
			return fault;
	list = sim_text_start_choices("fault", name);
	for (int fault = 0; fault < SIM_FAULT_COUNT; fault++)
		fprintf(list, "  %s%-*s %s\n", kinds[fault].name,
			(int)(22 - strlen(kinds[fault].name)),
			is_counted(fault) ? "=N" : "[=CHANCE]", kinds[fault].help);
	sim_text_end_choices(list);
}

static uint64_t parse_chance(const char *name, const char *text)
{
	char *end;
	double chance = strtod(text, &end);
	bool is_number = end != text;
	uint64_t rate;

	end += strspn(end, " ");
	if (*end == '%') {
		chance /= 100;
		end++;
	}
	if (!is_number || *end || !(chance >= 0 && chance <= 1))
		sim_die("the chance of %s is '%s'; give one from 0 to 1, or from 0%% to 100%%",
			name, text);
	rate = ((uint64_t)(2 * chance * CERTAIN) + 1) / 2; /* to the nearest */
	if (chance > 0 && !rate)
		sim_die("the chance of %s is '%s'; the least is one in a million", name, text);
	return rate;
}

void sim_faults_parse(const char *spec)
{
	char *rest = strdupa(spec); /* a mistake in it ends the process */
	char *item;

	while ((item = sim_text_next(&rest, ","))) {
		enum sim_fault fault = find_kind(sim_text_next(&item, "="));
		const char *value = sim_text_next(&item, "");
		const char *name = kinds[fault].name;

		if (!is_counted(fault))
			rates[fault] = value ? parse_chance(name, value) : USUAL_CHANCE;
		else if (!value || !sim_text_number(value, &rates[fault]) || !rates[fault])
			sim_die("%s needs a count from 1, as in %s=100", name, name);
	}
}

json_t *sim_faults_describe(void)
{
	json_t *all = json_object();

	for (int fault = 0; fault < SIM_FAULT_COUNT; fault++)
		if (rates[fault])
			json_object_set_new(all, kinds[fault].name,
					    is_counted(fault)
						    ? json_integer(rates[fault])
						    : json_real((double)rates[fault] / CERTAIN));
	return all;
}
