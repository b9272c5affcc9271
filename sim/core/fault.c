/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/model.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <core/text.h>

enum {
	CERTAIN = 1000000,
	USUAL_CHANCE = CERTAIN / 10,
	MAX_DELAY_US = 1000,
	PORT_DISABLED = 3,
};

static const struct {
	const char *name;
	const char *help;
} kinds[SIM_FAULT_COUNT] = {
	[SIM_FAULT_REORDER] = { "reorder", "later messages overtake one, where the transport may" },
	[SIM_FAULT_DELAY] = { "delay", "a message is held for up to 1 ms" },
	[SIM_FAULT_UD_LOSS] = { "ud-loss", "a datagram is lost" },
	[SIM_FAULT_RNR] = { "rnr", "an attempt to deliver finds no receive" },
	[SIM_FAULT_UNREACHABLE] = { "unreachable", "the peer does not answer a message" },
	[SIM_FAULT_PORT_DOWN] = { "port-down", "the port of the Nth send descriptor goes down" },
	[SIM_FAULT_FATAL] = { "fatal", "the device of the Nth send descriptor fails" },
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

uint64_t sim_fault_delay_ns(struct sim_random *random)
{
	return (1 + sim_random_below(random, MAX_DELAY_US)) * SIM_US;
}

struct outage {
	struct sim_task task;
	struct sim_device *device;
};

static void take_port_down(struct sim_task *task)
{
	struct sim_device *device = sim_container(task, struct outage, task)->device;

	trace_fault(device, SIM_FAULT_PORT_DOWN);
	device->port.legacy.state = IBV_PORT_DOWN;
	device->port.legacy.phys_state = PORT_DISABLED;
	sim_device_event(device, IBV_EVENT_PORT_ERR, SIM_PORT);
}

static void fail_device(struct sim_task *task)
{
	struct sim_device *device = sim_container(task, struct outage, task)->device;

	trace_fault(device, SIM_FAULT_FATAL);
	device->failed = true;
	if (device->model->fail)
		device->model->fail(device);
	sim_device_event(device, IBV_EVENT_DEVICE_FATAL, 0);
}

void sim_fault_count_descriptor(struct sim_device *device)
{
	static struct outage port_down = { .task.run = take_port_down };
	static struct outage fatal = { .task.run = fail_device };
	static uint64_t descriptors;

	if (++descriptors == rates[SIM_FAULT_PORT_DOWN]) {
		port_down.device = device;
		sim_task_schedule(&port_down.task, 0);
	}
	if (descriptors == rates[SIM_FAULT_FATAL]) {
		fatal.device = device;
		sim_task_schedule(&fatal.task, 0);
	}
}

bool sim_fault_fails_command(struct sim_device *device)
{
	static uint64_t commands;

	if (++commands != rates[SIM_FAULT_COMMAND])
		return false;
	trace_fault(device, SIM_FAULT_COMMAND);
	return true;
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

	end += strspn(end, " ");
	if (*end == '%') {
		chance /= 100;
		end++;
	}
	if (!is_number || *end || !(chance >= 0 && chance <= 1))
		sim_die("the chance of %s is '%s'; give one from 0 to 1, or from 0%% to 100%%",
			name, text);
	return chance * CERTAIN;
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
