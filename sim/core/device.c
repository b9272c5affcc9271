/* SPDX-License-Identifier: BSD-2-Clause */
/* The devices of the fabric, made from profiles and settings. */
#include <core/model.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <core/hosts.h>
#include <core/text.h>

enum {
	FIRST_PCI_BUS = 0xc0,
	PCI_BUSES = 256,
};

static const struct sim_model *const models[] = {
	&sim_efa_model,
	&sim_mlx5_model,
};

static const struct sim_setting common_settings[] = {
	{ "ioctl", offsetof(struct sim_device, ioctl), 1, 0, 1,
	  "0: an old kernel that takes commands by write() alone", false },
	{ "memlock", offsetof(struct sim_device, memlock), 0, 0, INT64_MAX,
	  "bytes that a process may pin on all devices together; 0: no limit", false },
	{ "numa", offsetof(struct sim_device, numa), 0, 0, 1023, "the NUMA node that sysfs shows",
	  false },
	{ "af_ib", offsetof(struct sim_device, af_ib), 1, 0, 1,
	  "0: an old kernel whose rdma_cm knows only IP addresses", false },
	{ "cm_timeout_ms", offsetof(struct sim_device, cm_timeout_ms), 4096, 1, 60000,
	  "after which rdma_cm sends a message again", false },
	{ 0 },
};

void (*sim_port_changed)(const struct sim_device *device);

static struct sim_device *devices[SIM_MAX_DEVICES];
static unsigned int device_count;

static uint64_t *value_of(struct sim_device *device, const struct sim_setting *setting)
{
	return (uint64_t *)((char *)device + setting->offset);
}

/* The model's own settings come first, and then the common ones. */
static const struct sim_setting *next_setting(const struct sim_setting *setting)
{
	if ((++setting)->name)
		return setting;
	return setting == &common_settings[ARRAY_SIZE(common_settings) - 1] ? NULL
									    : common_settings;
}

static const struct sim_setting *find_setting(const struct sim_model *model, const char *name)
{
	const struct sim_setting *setting = model->settings;

	while (setting && !sim_text_is(name, setting->name))
		setting = next_setting(setting);
	return setting;
}

static void refuse_setting(struct sim_device *device, const char *name)
{
	FILE *list = sim_text_start_choices("setting", name);

	for (const struct sim_setting *at = device->model->settings; at; at = next_setting(at))
		fprintf(list, "  %-20s %-12ju %s%s\n", at->name, (uintmax_t)*value_of(device, at),
			at->help, at->our_choice ? " (our choice)" : "");
	sim_text_end_choices(list);
}

/* A name without a value switches a setting on. */
static void set_value(struct sim_device *device, const struct sim_setting *setting,
		      const char *text)
{
	uint64_t value;

	if (!text)
		text = setting->max == 1 ? "1" : "";
	if (!(setting->max == 1 ? sim_text_switch : sim_text_number)(text, &value) ||
	    value < setting->min || value > setting->max)
		sim_die("%s is '%s'; give a number from %ju to %ju%s", setting->name, text,
			(uintmax_t)setting->min, (uintmax_t)setting->max,
			setting->max > 1024 ? ", which may end in k, m or g" : "");
	*value_of(device, setting) = value;
}

static const struct sim_profile *find_profile(const char *name, const struct sim_model **model)
{
	const struct sim_profile *profile;
	FILE *list;

	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		*model = models[i];
		for (profile = models[i]->profiles; profile->name; profile++)
			if (sim_text_is(name, profile->name))
				return profile;
	}
	list = sim_text_start_choices("profile", name);
	for (size_t i = 0; i < ARRAY_SIZE(models); i++)
		for (profile = models[i]->profiles; profile->name; profile++)
			fprintf(list, "  %-16s %s\n", profile->name, profile->help);
	for (const struct sim_host *host = sim_hosts; host->name; host++)
		fprintf(list, "  %-16s %s\n", host->name, host->help);
	sim_text_end_choices(list);
}

static bool host_has_setting(const struct sim_host *host, const char *name)
{
	for (const struct sim_nic_group *group = host->groups; group->spec; group++) {
		const struct sim_model *model;

		find_profile(SIM_TEXT("%.*s", (int)strcspn(group->spec, ":"), group->spec), &model);
		if (find_setting(model, name))
			return true;
	}
	return false;
}

/* Of the settings for a whole @host, each device takes those that its model has. */
static void apply_settings(struct sim_device *device, const char *list, const struct sim_host *host)
{
	char *rest = strdupa(list ? list : "");
	char *item;

	while ((item = sim_text_next(&rest, ":"))) {
		const struct sim_setting *setting;
		const char *name;

		if (!*item)
			continue;
		name = sim_text_next(&item, "=");
		setting = find_setting(device->model, name);
		if (setting)
			set_value(device, setting, sim_text_next(&item, ""));
		else if (!host || !host_has_setting(host, name))
			refuse_setting(device, name);
	}
}

/* Returns a device with its settings, whose model has yet to see it. */
static struct sim_device *add_device(const char *profile_name, const char *settings)
{
	const struct sim_model *model;
	const struct sim_profile *profile = find_profile(profile_name, &model);
	struct sim_device *device;
	unsigned int siblings = 0;

	if (device_count == SIM_MAX_DEVICES)
		sim_die("--sim takes at most %d devices", SIM_MAX_DEVICES);
	for (unsigned int i = 0; i < device_count; i++)
		siblings += devices[i]->model == model;
	device = sim_alloc(model->device_size);
	device->model = model;
	device->index = device_count;
	device->pkeys[0] = 0xffff;
	list_init(&device->contexts);
	snprintf(device->name, sizeof(device->name), "%s_%u", model->name, siblings);
	devices[device_count++] = device;

	for (const struct sim_setting *at = model->settings; at; at = next_setting(at))
		*value_of(device, at) = at->initial;
	apply_settings(device, profile->settings, NULL);
	if (sim_strict)
		apply_settings(device, model->strict_settings, NULL);
	apply_settings(device, settings, NULL);
	return device;
}

/* Returns the first of @count free PCI buses in a row, from @wanted on if there is room. */
static unsigned int take_buses(unsigned int wanted, unsigned int count)
{
	static bool taken[PCI_BUSES];

	for (unsigned int i = 0; i < PCI_BUSES; i++) {
		unsigned int first = (wanted + i) % PCI_BUSES;

		if (first + count <= PCI_BUSES && !memchr(taken + first, true, count)) {
			memset(taken + first, true, count);
			return first;
		}
	}
	sim_die("--sim names more devices than there are PCI buses for");
}

static void start_device(struct sim_device *device, unsigned int bus)
{
	const char *conflict = device->model->init(device);

	if (conflict)
		sim_die("%s: %s", device->name, conflict);
	device->pci_bus = bus;
	if (device->memlock && (!sim_memlock_limit || device->memlock < sim_memlock_limit))
		sim_memlock_limit = device->memlock;
}

static void create_group(const struct sim_host *host, const struct sim_nic_group *group,
			 const char *host_settings)
{
	char *settings = strdupa(group->spec);
	const char *profile = sim_text_next(&settings, ":");
	bool switched = group->place == SIM_BESIDE_GPU;
	unsigned int ahead = switched ? SIM_SWITCH_BUSES : 0;
	unsigned int buses = ahead + group->count + switched;
	unsigned int first = take_buses(group->first_bus - ahead, buses);

	for (unsigned int i = 0; i < group->count; i++) {
		struct sim_device *device = add_device(profile, settings);

		apply_settings(device, host_settings, host);
		start_device(device, first + ahead + i);
		if (switched)
			device->pci_switch = (struct sim_pci_switch){ first, first + buses - 1 };
		if (group->place == SIM_PART_OF_LAST)
			device->physical_function = devices[device->index - 1];
		if (group->prefix)
			snprintf(device->name, sizeof(device->name), "%s%u%s", group->prefix,
				 device->pci_bus, group->suffix);
	}
}

static void create_profile(const char *name, const char *settings)
{
	const struct sim_host *host = sim_hosts;

	while (host->name && !sim_text_is(name, host->name))
		host++;
	if (!host->name) {
		start_device(add_device(name, settings), take_buses(FIRST_PCI_BUS, 1));
		return;
	}
	for (const struct sim_nic_group *group = host->groups; group->spec; group++)
		create_group(host, group, settings);
}

void sim_devices_create(const char *spec)
{
	char *rest = strdupa(spec);
	char *item;

	while ((item = sim_text_next(&rest, ","))) {
		const char *name = sim_text_next(&item, ":");

		create_profile(name, item);
	}
}

json_t *sim_devices_describe(void)
{
	json_t *all = json_object();

	for (unsigned int i = 0; i < device_count; i++) {
		json_t *settings = json_object();

		for (const struct sim_setting *at = devices[i]->model->settings; at;
		     at = next_setting(at))
			json_object_set_new(settings, at->name,
					    json_integer(*value_of(devices[i], at)));
		json_object_set_new(all, devices[i]->name, settings);
	}
	return all;
}

struct sim_device *sim_device_at(unsigned int index)
{
	return index < device_count ? devices[index] : NULL;
}

bool sim_gid_is_empty(const uint8_t gid[16])
{
	return sim_is_zero(gid, sizeof(union ibv_gid));
}

struct sim_device *sim_device_by_gid(const struct sim_device *from, const uint8_t gid[16])
{
	if (sim_gid_is_empty(gid))
		return NULL;
	for (unsigned int i = 0; i < device_count; i++)
		for (size_t entry = 0; entry < SIM_MAX_GIDS; entry++)
			if (devices[i]->model == from->model &&
			    !memcmp(devices[i]->gids[entry].raw, gid, sizeof(union ibv_gid)))
				return devices[i];
	return NULL;
}

struct sim_device *sim_device_by_lid(const struct sim_device *from, uint16_t lid)
{
	for (unsigned int i = 0; lid && i < device_count; i++)
		if (devices[i]->model == from->model && devices[i]->port.legacy.lid == lid)
			return devices[i];
	return NULL;
}

static bool is_up(const struct sim_device *device)
{
	return !device->failed && !device->cut_off && device->port.legacy.state == IBV_PORT_ACTIVE;
}

bool sim_device_reaches(const struct sim_device *from, const struct sim_device *to)
{
	return to && is_up(from) && is_up(to);
}
