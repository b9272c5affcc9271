/* SPDX-License-Identifier: BSD-2-Clause */
/* dverbs run: a command on our providers or the stock ones, with or without the simulator. */
#include "run.h"

#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <common/util.h>

#include "commands.h"
#include "text.h"

enum {
	GRACE_SECONDS = 2,
	SIGNAL_STATUS = 128,
};

static const char usage[] =
	"usage: dverbs run [OPTION...] -- COMMAND...\n"
	"\n"
	"Runs COMMAND and its children on our providers, and changes nothing on the host.\n"
	"Static and setuid programs get neither our providers nor the simulator.\n"
	"\n"
	"  --provider dverbs|stock     whose providers COMMAND gets. The default, auto, is ours\n"
	"                              unless it imports a call that only stock has\n"
	"  --libfabric                 have MPI and other users of libfabric run on dvlink\n"
	"  --sim PROFILE[,PROFILE...]  one simulated device for each, such as efa or mlx5;\n"
	"                              PROFILE:name=value:name=value changes its settings\n"
	"  --fabric NAME               share the devices with your other runs of this name\n"
	"\n"
	"With --sim:\n"
	"  --strict                    trap every doorbell, and fail on a broken device contract\n"
	"  --seed N                    reorder what may be reordered, and repeat random choices\n"
	"  --fault KIND[=VALUE],...    inject faults, such as ud-loss=1% or port-down=1000\n"
	"  --trace FILE                write commands, descriptors and completions as JSON Lines\n"
	"\n"
	"`--sim help`, `--sim PROFILE:help` and `--fault help` list the choices.\n"
	"\n"
	"The exit status is that of COMMAND, or else:\n"
	"  1         COMMAND succeeded, but broke a rule of --strict\n"
	"  2         an option is wrong\n"
	"  125       the simulator failed, or the providers cannot be preloaded\n"
	"  126, 127  COMMAND cannot be executed, or was not found\n"
	"  128+N     signal N ended COMMAND\n";

struct plan {
	const char *provider; /* NULL without --provider */
	bool libfabric;
	bool has_devices;
	bool strict;
	bool lists_faults;
	const char *needs_sim; /* an option that was given, and makes no sense without --sim */
	char **sim_arguments;
	size_t sim_argument_count;
	char **command;
};

static void parse_options(int argc, char **argv, struct plan *plan)
{
	static const struct option options[] = {
		{ "provider", required_argument, NULL, 'p' },
		{ "libfabric", no_argument, NULL, 'l' },
		{ "sim", required_argument, NULL, 'd' },
		{ "strict", no_argument, NULL, 'x' },
		{ "seed", required_argument, NULL, 's' },
		{ "fault", required_argument, NULL, 'f' },
		{ "trace", required_argument, NULL, 't' },
		{ "fabric", required_argument, NULL, 'n' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int index = 0;

	for (int first = optind, option;
	     (option = getopt_long(argc, argv, "+h", options, &index)) != -1; first = optind) {
		if (option == 'h' || option == '?')
			exit_with_usage(usage, option);
		if (option == 'p') {
			plan->provider = parse_provider(optarg);
			continue;
		}
		if (option == 'l') {
			plan->libfabric = true;
			continue;
		}
		plan->strict |= option == 'x';
		plan->lists_faults |= option == 'f' && is_word(optarg, "help");
		plan->has_devices |= option == 'd';
		if (option != 'd' && option != 'n')
			plan->needs_sim = options[index].name;
		/* The device process understands these, and reports what is wrong with them. */
		while (first < optind)
			plan->sim_arguments[++plan->sim_argument_count] = argv[first++];
	}
	plan->command = argv + optind;
}

static void need_command(char **command)
{
	if (!command[0])
		errx(EXIT_USAGE, "run needs a command, as in: dverbs run --sim efa -- ibv_devinfo");
}

static void execute(char **command)
{
	execvp(command[0], command);
	err(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, "cannot run '%s'", command[0]);
}

static pid_t start_command(char **command, const sigset_t *mask)
{
	pid_t pid = fork();

	if (pid < 0)
		err(EXIT_RUN_FAILED, "cannot run '%s'", command[0]);
	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sigprocmask(SIG_SETMASK, mask, NULL);
	execute(command);
	return 0;
}

/* A key of the terminal signals the command too. A hangup may come to us alone. */
static bool comes_from_a_key(const siginfo_t *info)
{
	return info->si_code == SI_KERNEL &&
	       (info->si_signo == SIGINT || info->si_signo == SIGQUIT);
}

/*
 * Passes signals on until the command ends. Without a simulator its calls fail, but a poll of a
 * ring cannot, so it is then given a moment to end by itself.
 */
static int supervise(pid_t command, struct simulator *simulator, const sigset_t *signals)
{
	const struct timespec grace = { .tv_sec = GRACE_SECONDS };
	int next_resort = SIGTERM;
	siginfo_t info;
	int status;

	while (waitpid(command, &status, WNOHANG) != command) {
		int number =
			sigtimedwait(signals, &info, simulator_is_gone(simulator) ? &grace : NULL);

		if (number < 0 && errno == EAGAIN) {
			kill(command, next_resort);
			next_resort = SIGKILL;
		} else if (number > 0 && number != SIGCHLD && !comes_from_a_key(&info)) {
			kill(command, number);
		}
	}
	return WIFEXITED(status) ? WEXITSTATUS(status) : SIGNAL_STATUS + WTERMSIG(status);
}

static int run_simulated(const struct plan *plan)
{
	static const int passed_on[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
					 SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD };
	struct simulator simulator;
	sigset_t signals;
	sigset_t before;
	const char *seed;
	int verdict;
	int status;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++)
		sigaddset(&signals, passed_on[i]);
	signal(SIGCHLD, SIG_DFL);
	simulator_start(&simulator, plan->sim_arguments);
	/* Only now, so that `dverbs run --sim help` lists the profiles. */
	need_command(plan->command);
	run_preload(plan->provider, true);
	/* A trapped store is read out of the registers, which valgrind otherwise updates late. */
	if (plan->strict)
		run_put_first(
			"VALGRIND_OPTS",
			"--px-default=allregs-at-mem-access --px-file-backed=allregs-at-mem-access",
			" ");
	sigprocmask(SIG_BLOCK, &signals, &before);
	status = supervise(start_command(plan->command, &before), &simulator, &signals);
	verdict = simulator_stop(&simulator);
	if (!status || verdict == EXIT_RUN_FAILED)
		status = verdict;
	seed = getenv("DVERBS_SIM_SEED");
	if (status && seed)
		warnx("this run failed with --seed %s", seed);
	return status;
}

int run_command(int argc, char **argv)
{
	struct plan plan = { .sim_arguments = calloc(argc + 1, sizeof(char *)) };
	int status;

	if (!plan.sim_arguments)
		err(EXIT_RUN_FAILED, "run");
	parse_options(argc, argv, &plan);
	if (plan.needs_sim && !plan.has_devices && !plan.lists_faults)
		errx(EXIT_USAGE, "--%s needs --sim", plan.needs_sim);
	if (plan.libfabric && plan.command[0])
		run_choose_libfabric(plan.command[0]);
	if (!plan.sim_argument_count) {
		need_command(plan.command);
		/* Inside another run, its simulator stays. */
		run_preload(plan.provider, getenv("DVERBS_SIM_DIR"));
		execute(plan.command);
	}
	status = run_simulated(&plan);
	free(plan.sim_arguments);
	return status;
}
