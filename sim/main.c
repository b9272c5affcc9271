/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The device process, which `dverbs run` starts. It prints the environment that clients need on
 * stdout, and serves them until stdin ends. Its status is 1 if a client broke a contract.
 */
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <core/loop.h>
#include <core/model.h>
#include <core/server.h>
#include <core/sysfs.h>
#include <core/text.h>
#include <protocol.h>

static char *folder;

static void set_seed(char *text)
{
	text = sim_text_next(&text, "");
	if (!sim_text_number(text, &sim_seed) || sim_seed > INT64_MAX)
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
}

static void parse_options(int argc, char **argv)
{
	static const struct option options[] = {
		{ "sim", required_argument, NULL, 'd' },
		{ "strict", no_argument, NULL, 'x' },
		{ "seed", required_argument, NULL, 's' },
		{ "fault", required_argument, NULL, 'f' },
		{ "trace", required_argument, NULL, 't' },
		{ 0 },
	};
	const char *trace = NULL;
	bool faults = false;
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		switch (option) {
		case 'd':
			sim_devices_create(optarg);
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
			trace = optarg;
			break;
		default:
			exit(2);
		}
	}
	if (!sim_device_at(0))
		sim_die("this program is a part of `dverbs run --sim`");
	if (faults && !sim_seeded)
		pick_seed();
	if (trace)
		sim_trace_open(trace);
}

static void remove_folder(void)
{
	sim_remove_tree(folder);
}

static void enter_new_folder(void)
{
	const char *parent = getenv("TMPDIR");
	char name[] = "dverbs-XXXXXX";

	if (!parent || !*parent)
		parent = P_tmpdir;
	if (chdir(parent) || !mkdtemp(name) || chdir(name) || !(folder = get_current_dir_name()))
		sim_die("cannot create a folder for the simulator in %s: %m", parent);
	atexit(remove_folder);
}

static void allow_many_files(void)
{
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
}

static void quit(struct sim_watch *watch)
{
	sim_watch_stop(watch);
	sim_loop_quit();
}

/* The terminal's signals are for the command; this process ends after it, and cleans up. */
static void watch_for_the_end(void)
{
	static struct sim_watch lifeline;
	static struct sim_watch termination;
	sigset_t signals;

	setsid();
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	sim_watch_start(&termination, signalfd(-1, &signals, SFD_CLOEXEC), true, quit);
	sim_watch_start(&lifeline, STDIN_FILENO, false, quit);
}

/* Each variable ends with a NUL, and an empty one ends the list. */
static void announce(void)
{
	printf("%s=%s%c", SIM_DIR_VARIABLE, folder, 0);
	printf("SYSFS_PATH=%s/sys%c", folder, 0);
	printf("DVERBS_SIM_PID=%d%c", getpid(), 0);
	if (sim_seeded)
		printf("DVERBS_SIM_SEED=%ju%c", (uintmax_t)sim_seed, 0);
	putchar(0);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	parse_options(argc, argv);
	allow_many_files();
	watch_for_the_end();
	enter_new_folder();
	sim_sysfs_create();
	sim_server_start();
	announce();

	sim_loop_run();

	sim_server_stop();
	sim_trace_flush();
	return sim_violation_count() ? 1 : 0;
}
