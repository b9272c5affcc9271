/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The simulator, as `dverbs run` starts it. On the socket that is its stdin it sends the
 * environment that clients need, and it stays a member of the fabric until that socket is closed.
 */
#include <ctype.h>
#include <fcntl.h>
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include <core/model.h>
#include <core/text.h>
#include <fabric.h>
#include <protocol.h>

enum {
	MAX_NAME = 64,
};

static struct sim_fabric fabric;

static void set_seed(char *text)
{
	text = sim_text_next(&text, "");
	if (!sim_text_number(text, &sim_seed))
		sim_die("--seed is '%s'; give a number from 0 to %jd", text, (intmax_t)INT64_MAX);
	sim_seeded = true;
}

static void pick_seed(void)
{
	uint32_t seed = 0;

	if (getrandom(&seed, sizeof(seed), 0) < 0)
		sim_die("cannot pick a seed: %m");
	sim_seed = seed;
	sim_seeded = true;
	fabric.any_seed = true;
}

static void set_name(char *text)
{
	char *name = sim_text_next(&text, "");
	size_t length = 0;

	while (isalnum((unsigned char)name[length]) ||
	       (name[length] && strchr("._-", name[length])))
		length++;
	if (!length || length > MAX_NAME || name[length])
		sim_die("--fabric is '%s'; give up to %d letters, digits, dots, dashes or "
			"underscores",
			name, MAX_NAME);
	for (char *letter = name; *letter; letter++)
		*letter = tolower((unsigned char)*letter);
	fabric.name = name;
}

static void parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "sim", required_argument, NULL, 'd' },
		{ "strict", no_argument, NULL, 'x' },
		{ "seed", required_argument, NULL, 's' },
		{ "fault", required_argument, NULL, 'f' },
		{ "trace", required_argument, NULL, 't' },
		{ "fabric", required_argument, NULL, 'n' },
		{ 0 },
	};
	const char **specs = sim_alloc(argc * sizeof(*specs));
	size_t spec_count = 0;
	bool faults = false;
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		switch (option) {
		case 'd':
			specs[spec_count++] = optarg;
			break;
		case 'x':
			sim_strict = true;
			break;
		case 's':
			set_seed(optarg);
			break;
		case 'f':
			sim_faults_parse(optarg);
			faults = true;
			break;
		case 't':
			if (!strcmp(optarg, "-"))
				sim_die("--trace takes a file, which may be /dev/stdout");
			fabric.trace = optarg;
			break;
		case 'n':
			set_name(optarg);
			break;
		default:
			exit(SIM_BROKEN);
		}
	}
	/* Only now, since --strict changes their defaults. */
	for (size_t i = 0; i < spec_count; i++)
		sim_devices_create(specs[i]);
	free(specs);
	if (faults && !sim_seeded)
		pick_seed();
}

/* Each variable ends with a NUL, and an empty one ends the list. */
static void announce(void)
{
	const json_t *seed = json_object_get(fabric.setup, "seed");

	dprintf(STDIN_FILENO, "%s=%s%cSYSFS_PATH=%s/sys%cDVERBS_SIM_PID=%d%c", SIM_DIR_VARIABLE,
		fabric.folder, 0, fabric.folder, 0, fabric.pid, 0);
	if (json_is_integer(seed))
		dprintf(STDIN_FILENO, "DVERBS_SIM_SEED=%jd%c", (intmax_t)json_integer_value(seed),
			0);
	dprintf(STDIN_FILENO, "%c", 0);
}

/*
 * Programs size their buffers by `ulimit -l`, so the command must find the simulated limit there.
 * It inherits that from `dverbs run`, which is waiting for this process.
 */
static void show_memlock_limit(void)
{
	json_t *devices = json_object_get(fabric.setup, "devices");
	struct rlimit limit;
	const char *name;
	json_t *settings;

	if (prlimit(getppid(), RLIMIT_MEMLOCK, NULL, &limit))
		return;
	json_object_foreach(devices, name, settings) {
		rlim_t bytes = json_integer_value(json_object_get(settings, "memlock"));

		if (bytes)
			limit = (struct rlimit){ MIN(limit.rlim_cur, bytes),
						 MIN(limit.rlim_max, bytes) };
	}
	prlimit(getppid(), RLIMIT_MEMLOCK, &limit, NULL);
}

static void wait_for_either_end(void)
{
	struct pollfd ends[] = { { .fd = STDIN_FILENO, .events = POLLIN },
				 { .fd = fabric.connection, .events = POLLIN } };

	while (poll(ends, ARRAY_SIZE(ends), -1) < 0 && errno == EINTR)
		continue;
}

/* A socket that took the number of a closed stderr would get the reports. */
static void fill_standard_streams(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close(fd);
}

/*
 * Signals from a terminal, or that a scheduler sends to every process of a job, are for the
 * command. The simulator serves it to its end, and then cleans up.
 */
static void leave_signals_to_command(void)
{
	static const int numbers[] = { SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE };

	setsid();
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		signal(numbers[i], SIG_IGN);
}

int main(int argc, char **argv)
{
	fill_standard_streams();
	parse_options(argc, argv);
	if (sim_device_at(0))
		fabric.setup = json_pack("{sb so? so so}", "strict", sim_strict, "seed",
					 sim_seeded ? json_integer(sim_seed) : NULL, "faults",
					 sim_faults_describe(), "devices", sim_devices_describe());
	else if (!fabric.name)
		sim_die("this program is a part of `dverbs run --sim`");

	leave_signals_to_command();
	sim_fabric_join(&fabric);
	show_memlock_limit();
	announce();
	wait_for_either_end();
	return sim_fabric_leave(&fabric);
}
