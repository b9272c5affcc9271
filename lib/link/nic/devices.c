/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses the NICs of an endpoint. Each step passes over some, and records why. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include <common/error.h>
#include <common/setting.h>
#include <common/util.h>
#include <lib/link/nic/devices.h>
#include <lib/link/nic/survey.h>

#define SEPARATORS ", \t\r\n"

struct choice {
	struct survey survey;
	struct candidate *rails[MAX_DEVICES];
	int count;
	int turn_fd; /* holds a lock from take_turn(), or is -1 */
};

static void add_rail(struct choice *choice, struct candidate *nic)
{
	nic->rail = choice->count;
	choice->rails[choice->count++] = nic;
}

static int examine_named(const struct survey *survey, struct candidate *nic)
{
	const int err = examine(survey, nic);

	if (err || nic->port.link.state == IBV_PORT_ACTIVE)
		return err;
	return refuse(-ENETDOWN, "port %u of %s is %s", nic->port.number, nic->device->name,
		      ibv_port_state_str(nic->port.link.state));
}

static int take_by_name(struct choice *choice, const char *source, const char *name, int len)
{
	if (choice->count == MAX_DEVICES)
		return refuse(-EINVAL, "more than %d NICs are named in %s", MAX_DEVICES, source);
	LIST_FOR_EACH(nic, &choice->survey.left, struct candidate, link) {
		if (strncasecmp(nic->device->name, name, len) != 0 || nic->device->name[len])
			continue;
		if (nic->rail >= 0)
			return 0;
		add_rail(choice, nic);
		snprintf(nic->why, sizeof(nic->why), "%s names it", source);
		return examine_named(&choice->survey, nic);
	}
	return refuse(-ENODEV, "there is no NIC named '%.*s', as in %s; `dverbs info` lists them",
		      len, name, source);
}

static int take_named(struct choice *choice, const char *source, const char *names)
{
	int err = 0;

	for (const char *at = names; !err && *(at += strspn(at, SEPARATORS));
	     at += strcspn(at, SEPARATORS))
		err = take_by_name(choice, source, at, strcspn(at, SEPARATORS));
	LIST_FOR_EACH(nic, &choice->survey.left, struct candidate, link)
		if (nic->rail < 0)
			pass_over(nic, "%s does not name it", source);
	if (!err && !choice->count)
		return refuse(-EINVAL,
			      "the list of NICs in %s is empty; leave it out for the nearest",
			      source);
	return err;
}

/* A setting that no NIC can follow is a mistake, and no reason to do without NICs. */
static int examine_all(struct survey *survey)
{
	const struct dv_queues_attr *path = &survey->path;
	const bool demanding =
		path->port || path->pkey || path->gid || path->flags & DV_CREATE_GID_INDEX;
	const struct candidate *unfit = NULL;
	bool any_fits = false;
	int unfit_err = 0;

	LIST_FOR_EACH(nic, &survey->left, struct candidate, link) {
		const int err = examine(survey, nic);

		if (err && nic->kind && !unfit) {
			unfit = nic;
			unfit_err = err;
		}
		any_fits |= !err;
		if (!err && nic->port.link.state != IBV_PORT_ACTIVE)
			pass_over(nic, "port %u is %s", nic->port.number,
				  ibv_port_state_str(nic->port.link.state));
	}
	return demanding && unfit && !any_fits ? refuse(unfit_err, "%s", unfit->why) : 0;
}

/*
 * EFA, else the fastest port, else InfiniBand, else the best GID. Nearness plays no part, so that
 * ranks on all NUMA nodes choose the same network.
 */
static uint32_t merit(const struct candidate *nic)
{
	const bool infiniband = nic->port.link.link_layer == IBV_LINK_LAYER_INFINIBAND;

	if (nic->kind == DV_NIC_EFA)
		return UINT32_MAX;
	return (nic->gbps * 2 + infiniband) * (GID_IPV4 + 1) + classify_gid(&nic->port.gid);
}

static int count_alike(const struct survey *survey, const struct candidate *like)
{
	int count = 0;

	LIST_FOR_EACH(nic, &survey->left, struct candidate, link)
		count += merit(nic) == merit(like) && network_of(nic) == network_of(like);
	return count;
}

/* Among networks of equal merit, the one with the most NICs. */
static struct candidate *find_best(const struct survey *survey)
{
	struct candidate *best = NULL;

	LIST_FOR_EACH(nic, &survey->left, struct candidate, link)
		if (!best || merit(nic) > merit(best) ||
		    (merit(nic) == merit(best) &&
		     count_alike(survey, nic) > count_alike(survey, best)))
			best = nic;
	return best;
}

/* A probe takes several firmware commands, so slower NICs get one only if the faster fail it. */
static int keep_those_with_dc(struct survey *survey)
{
	const struct candidate *best;
	int err = 0;

	while (!err && (best = find_best(survey)) && best->kind == DV_NIC_MLX5 && !best->has_dc)
		LIST_FOR_EACH(nic, &survey->left, struct candidate, link)
			if (!err && merit(nic) == merit(best))
				err = probe_dc(nic);
	return err;
}

static void keep_one_network(struct survey *survey)
{
	const struct candidate *best = find_best(survey);

	LIST_FOR_EACH(nic, &survey->left, struct candidate, link) {
		const char *theirs = network_name(network_of(nic));
		const char *ours = network_name(network_of(best));
		const char *name = best->device->name;

		if (nic->kind != best->kind)
			pass_over(nic, "the host has EFA, which comes first");
		else if (nic->kind == DV_NIC_MLX5 && nic->gbps < best->gbps)
			pass_over(nic, "its %u Gb/s are slower than the %u of %s", nic->gbps,
				  best->gbps, name);
		else if (theirs != ours)
			pass_over(nic, "it is on %s, and %s on %s", theirs, name, ours);
		else if (network_of(nic) != network_of(best))
			pass_over(nic, "it is in another subnet or partition than %s", name);
		else if (merit(nic) < merit(best))
			pass_over(nic, "its GID is link-local, and that of %s is routable", name);
	}
}

static void keep_one_function_a_port(struct survey *survey)
{
	LIST_FOR_EACH(nic, &survey->left, struct candidate, link)
		LIST_FOR_EACH(other, &survey->left, struct candidate, link)
			if (nic->kind == DV_NIC_MLX5 && is_virtual_function_of(nic, other))
				pass_over(nic, "it is a virtual function on the port of %s",
					  other->device->name);
}

static void keep_nearest(struct survey *survey, const struct place *place)
{
	int most = 0;

	LIST_FOR_EACH(nic, &survey->left, struct candidate, link) {
		const int near = nearness(nic, place);

		most = MAX(most, near);
	}
	LIST_FOR_EACH(nic, &survey->left, struct candidate, link) {
		if (nearness(nic, place) < most)
			pass_over(nic, "others are nearer to %s", place->name);
		else
			snprintf(nic->why, sizeof(nic->why),
				 "no NIC that works on %s is faster, or as fast and nearer to %s",
				 network_name(network_of(nic)), place->name);
	}
}

/*
 * Numbers the endpoints that share these NICs, whatever started their processes: each locks the
 * sysfs folder of the first NIC that is still unlocked. Beyond that many, the process id must do.
 */
static unsigned int take_turn(struct choice *choice)
{
	unsigned int turn = 0;

	LIST_FOR_EACH(nic, &choice->survey.left, struct candidate, link) {
		const int fd = open(nic->device->ibdev_path, O_RDONLY | O_CLOEXEC);

		if (fd >= 0 && !flock(fd, LOCK_EX | LOCK_NB)) {
			choice->turn_fd = fd;
			return turn;
		}
		if (fd >= 0)
			close(fd);
		turn++;
	}
	return getpid();
}

/* Where more are left than an endpoint takes, each endpoint starts where the one before ended. */
static void take_share(struct choice *choice)
{
	struct survey *survey = &choice->survey;
	int left = 0, first = 0, position = 0;

	LIST_FOR_EACH(nic, &survey->left, struct candidate, link)
		left++;
	if (left > MAX_DEVICES)
		first = take_turn(choice) * MAX_DEVICES % left;
	LIST_FOR_EACH(nic, &survey->left, struct candidate, link) {
		if (left <= MAX_DEVICES || (position++ + left - first) % left < MAX_DEVICES)
			add_rail(choice, nic);
		else
			pass_over(nic, "it is left to the next endpoint: each takes %d of these %d",
				  MAX_DEVICES, left);
	}
}

static int take_best(struct choice *choice, const char *near_pci)
{
	struct survey *survey = &choice->survey;
	struct place place;
	int err = find_place(near_pci, &place);

	err = err ?: examine_all(survey);
	err = err ?: keep_those_with_dc(survey);
	if (!err) {
		keep_one_network(survey);
		keep_one_function_a_port(survey);
		keep_nearest(survey, &place);
		take_share(choice);
	}
	free(place.pci_path);
	return err;
}

static int choose(struct choice *choice, const struct dvl_attr *attr)
{
	size_t len;
	const char *names = read_setting("DVERBS_NICS", &len);
	int err;

	*choice = (struct choice){ .turn_fd = -1 };
	err = survey_begin(&choice->survey, attr);
	if (err)
		return err;
	if (attr->nics)
		return take_named(choice, "nics", attr->nics);
	if (!is_automatic(names, len))
		return take_named(choice, "DVERBS_NICS", names);
	return take_best(choice, attr->near_pci);
}

static void end_choice(struct choice *choice)
{
	survey_end(&choice->survey);
	if (choice->turn_fd >= 0)
		close(choice->turn_fd);
}

int devices_open(struct devices *devices, const struct dvl_attr *attr)
{
	struct choice choice;
	const int err = choose(&choice, attr);

	*devices = (struct devices){ 0 };
	if (!err && choice.count) {
		devices->network = network_of(choice.rails[0]);
		devices->turn_fd = choice.turn_fd;
		choice.turn_fd = -1;
	}
	for (int i = 0; !err && i < choice.count; i++) {
		struct candidate *nic = choice.rails[i];

		devices->list[devices->count++] = (struct device){ nic->context, path_of(nic) };
		nic->context = NULL;
	}
	end_choice(&choice);
	return err;
}

void devices_close(struct devices *devices)
{
	if (devices->count && devices->turn_fd >= 0)
		close(devices->turn_fd);
	while (devices->count)
		ibv_close_device(devices->list[--devices->count].context);
}

int devices_check_network(uint16_t ours, uint16_t theirs)
{
	if (ours == theirs)
		return 0;
	if (network_name(ours) == network_name(theirs))
		return refuse(-EHOSTUNREACH,
			      "the peer's NICs are in another InfiniBand subnet or partition");
	return refuse(-EHOSTUNREACH, "the peer's NICs are on %s, and ours on %s",
		      network_name(theirs), network_name(ours));
}

static struct dvl_nic report(const struct candidate *nic)
{
	struct dvl_nic row = {
		.rail = nic->rail,
		.numa_node = nic->numa_node,
		.gbps = nic->gbps,
		.pkey = nic->port.pkey,
		.port = nic->port.number,
		.gid_index = nic->port.gid.gid_index,
		.service_level = nic->port.service_level,
		.traffic_class = nic->port.traffic_class,
	};

	snprintf(row.name, sizeof(row.name), "%s", nic->device->name);
	snprintf(row.gid, sizeof(row.gid), "%s", gid_text(nic->port.gid.gid.raw).text);
	memcpy(row.why, nic->why, sizeof(row.why));
	return row;
}

/* What dvl_open() finds out about named NICs only as it sets them up. */
static int try_rails(const struct choice *choice)
{
	int err = 0;

	for (int i = 0; !err && i < choice->count; i++) {
		struct candidate *nic = choice->rails[i];

		if (nic->kind != choice->rails[0]->kind)
			return refuse(-EINVAL, "%s and %s are not both EFA or both mlx5",
				      choice->rails[0]->device->name, nic->device->name);
		if (nic->kind != DV_NIC_MLX5 || nic->has_dc)
			continue;
		err = probe_dc(nic);
		if (!err && !nic->has_dc)
			return refuse(-EOPNOTSUPP, "%s: %s", nic->device->name, nic->why);
	}
	return err;
}

int dvl_list_nics(const struct dvl_attr *attr, struct dvl_nic *nics, size_t room)
{
	struct dvl_attr known = { 0 };
	struct choice choice;
	int result;

	if (attr && !read_sized(&known, sizeof(known), attr, attr->size))
		return refuse(-E2BIG, "the dvl_attr needs a newer libdvlink");
	result = choose(&choice, &known) ?: try_rails(&choice) ?: choice.survey.count;
	for (int i = 0; i < result && (size_t)i < room; i++)
		nics[i] = report(&choice.survey.list[i]);
	end_choice(&choice);
	return result;
}
