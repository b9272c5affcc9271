/* SPDX-License-Identifier: BSD-2-Clause */
#include <fabric.h>

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <core/report.h>
#include <core/server.h>
#include <core/sysfs.h>
#include <core/tree.h>
#include <protocol.h>

#define SETUP_FILE "setup.json"

/* Relative to the folder, which is the current directory. */
static const struct sockaddr_un socket_address = { AF_UNIX, SIM_SOCKET_NAME };
static const char *own_folder;

static char *path_in_tmp(const char *name)
{
	const char *tmp = getenv("TMPDIR");
	char *parent = realpath(tmp && *tmp ? tmp : P_tmpdir, NULL);
	char *path;

	if (!parent || asprintf(&path, "%s/dverbs-%u%s%s", parent, geteuid(), name ? "-" : ".",
				name ? name : "XXXXXX") < 0)
		sim_die("cannot use %s for the simulator's files: %m",
			tmp && *tmp ? tmp : P_tmpdir);
	free(parent);
	return path;
}

/* Whoever starts, joins or removes a fabric holds this lock. -1 if the folder has just gone. */
static int lock_folder(const char *folder)
{
	int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	if (fd < 0 && errno == ENOENT)
		return -1;
	if (fd < 0 || fstat(fd, &status) || status.st_uid != geteuid() ||
	    (status.st_mode & (S_IRWXG | S_IRWXO)))
		sim_die("%s is not a folder of yours alone, so it cannot hold a fabric", folder);
	if (!flock(fd, LOCK_EX) && !fstat(fd, &status) && status.st_nlink && !fchdir(fd))
		return fd;
	close(fd);
	return -1;
}

static int connect_to_device(void)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (!connect(fd, (const struct sockaddr *)&socket_address, sizeof(socket_address)))
		return fd;
	close(fd);
	return -1;
}

static void remove_own_folder(void)
{
	if (lock_folder(own_folder) >= 0)
		sim_tree_remove(own_folder);
	own_folder = NULL;
}

/* Unless another run has started a new fabric there. */
static void remove_abandoned_folder(const char *folder)
{
	int lock = lock_folder(folder);

	if (lock >= 0 && connect_to_device() < 0)
		sim_tree_remove(folder);
	close(lock);
}

/* It may outlive the run that started it, so it lets go of that one's stdin and stdout. */
static void become_device(const struct sim_fabric *fabric, int listener, int founder)
{
	int nothing = open("/dev/null", O_RDWR);
	struct rlimit files;

	dup2(nothing, STDIN_FILENO);
	dup2(nothing, STDOUT_FILENO);
	close(nothing);
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	own_folder = fabric->folder;
	atexit(remove_own_folder);
	sim_serve(listener, founder);
	exit(0);
}

static void remove_unfinished_folder(void)
{
	if (own_folder)
		sim_tree_remove(own_folder);
}

static int prepare_folder(const struct sim_fabric *fabric, int home)
{
	int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	own_folder = fabric->folder;
	atexit(remove_unfinished_folder);
	if (!fabric->setup)
		sim_die("no fabric '%s' is running; --sim starts one", fabric->name);
	/* What a killed fabric of this name left. */
	unlink(SIM_SOCKET_NAME);
	sim_tree_remove("sys");
	sim_tree_remove("dev");

	sim_sysfs_create();
	if (json_dump_file(fabric->setup, SETUP_FILE, 0) ||
	    bind(listener, (const struct sockaddr *)&socket_address, sizeof(socket_address)) ||
	    listen(listener, SOMAXCONN))
		sim_die("cannot set the simulator up in %s: %m", fabric->folder);
	if (fabric->trace)
		sim_trace_open(home, fabric->trace, fabric->setup);
	own_folder = NULL;
	return listener;
}

static void found(struct sim_fabric *fabric, int lock, int home)
{
	int listener = prepare_folder(fabric, home);
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) ||
	    (fabric->pid = fork()) < 0)
		sim_die("cannot start the simulator: %m");
	if (!fabric->pid) {
		close(lock);
		close(home);
		close(ends[0]);
		become_device(fabric, listener, ends[1]);
	}
	close(listener);
	close(ends[1]);
	fabric->connection = ends[0];
	fabric->is_child = true;
}

static bool ask(const struct sim_fabric *fabric, enum sim_operation operation,
		struct sim_reply *reply)
{
	struct sim_request request = { .operation = operation };

	return send(fabric->connection, &request, sizeof(request), MSG_NOSIGNAL) > 0 &&
	       recv(fabric->connection, reply, sizeof(*reply), 0) == sizeof(*reply);
}

/* False if the fabric was just ending. */
static bool enter(struct sim_fabric *fabric)
{
	struct sim_reply reply;
	json_t *running;
	bool agrees;

	if (!ask(fabric, SIM_JOIN, &reply)) {
		close(fabric->connection);
		return false;
	}
	fabric->pid = reply.value;
	running = json_load_file(SETUP_FILE, 0, NULL);
	if (fabric->setup && fabric->any_seed)
		json_object_set(fabric->setup, "seed", json_object_get(running, "seed"));
	agrees = !fabric->setup || json_equal(fabric->setup, running);
	json_decref(fabric->setup);
	fabric->setup = running;
	if (fabric->trace || !agrees)
		sim_die("the fabric '%s' is running already, %s; to join it as it is, give "
			"--fabric alone",
			fabric->name, agrees ? "so a trace cannot start" : "with other options");
	return true;
}

void sim_fabric_join(struct sim_fabric *fabric)
{
	int home = open(".", O_PATH | O_CLOEXEC);

	fabric->folder = path_in_tmp(fabric->name);
	do {
		int lock;

		if (fabric->name ? mkdir(fabric->folder, S_IRWXU) && errno != EEXIST
				 : !mkdtemp(fabric->folder))
			sim_die("cannot create %s for the simulator: %m", fabric->folder);
		fabric->connection = -1;
		lock = lock_folder(fabric->folder);
		if (lock < 0)
			continue;
		fabric->connection = connect_to_device();
		if (fabric->connection < 0)
			found(fabric, lock, home);
		close(lock);
	} while (!fabric->is_child && (fabric->connection < 0 || !enter(fabric)));
	close(home);
}

/* Says whether the device process came to an orderly end, as far as this process can tell. */
static bool await_end(const struct sim_fabric *fabric, bool expected)
{
	struct sim_reply unused;
	int status = 0;

	while (recv(fabric->connection, &unused, sizeof(unused), 0) > 0)
		continue;
	if (fabric->is_child)
		waitpid(fabric->pid, &status, 0);
	if (WIFSIGNALED(status))
		fprintf(stderr, "dverbs: the simulator died: %s\n", strsignal(WTERMSIG(status)));
	else if (!expected)
		fputs("dverbs: the simulator ended before the command\n", stderr);
	remove_abandoned_folder(fabric->folder);
	return expected && !status;
}

enum sim_verdict sim_fabric_leave(struct sim_fabric *fabric)
{
	struct sim_reply reply = { 0 };
	bool answered;

	/* The command may have stopped it. */
	kill(fabric->pid, SIGCONT);
	answered = ask(fabric, SIM_LEAVE, &reply);
	if (!reply.length && !await_end(fabric, answered))
		return SIM_BROKEN;
	if (reply.value && !fabric->is_child)
		fprintf(stderr,
			"dverbs: strict: a contract was broken; the run that started '%s' has the "
			"report\n",
			fabric->name);
	return reply.value ? SIM_VIOLATED : SIM_CLEAN;
}
