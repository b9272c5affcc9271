/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * This process's connection to the device process. It makes system calls directly, so that it is no
 * cancellation point, works in a signal handler, and stays out of sanitizers' sight.
 */
#include <shim/shim.h>

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/un.h>

#include <uring.h>

enum {
	UNLOCKED,
	LOCKED,
	CONTENDED,
	/* Above the numbers that shells and programs pick for themselves. */
	FIRST_QUIET_FD = 500,
};

static int lock_word;
static int socket_fd = -1;
static ino_t socket_inode;
static int ring_fd = -1; /* lives and ends with the connection */

const char *shim_folder(void)
{
	static char folder[PATH_MAX];
	const char *value;

	if (!folder[0] && (value = getenv(SIM_DIR_VARIABLE)))
		strncpy(folder, value, sizeof(folder) - 1);
	return folder[0] ? folder : NULL;
}

static void lock(void)
{
	if (__sync_bool_compare_and_swap(&lock_word, UNLOCKED, LOCKED))
		return;
	while (__atomic_exchange_n(&lock_word, CONTENDED, __ATOMIC_ACQUIRE) != UNLOCKED)
		syscall(SYS_futex, &lock_word, FUTEX_WAIT_PRIVATE, CONTENDED, NULL);
}

static void unlock(void)
{
	if (__atomic_exchange_n(&lock_word, UNLOCKED, __ATOMIC_RELEASE) == CONTENDED)
		syscall(SYS_futex, &lock_word, FUTEX_WAKE_PRIVATE, 1);
}

static ino_t inode_of(int fd)
{
	struct stat status;

	return syscall(SYS_fstat, fd, &status) ? 0 : status.st_ino;
}

/* The program may have closed the fd, and opened something else under its number. */
static bool is_connected(void)
{
	return socket_fd >= 0 && inode_of(socket_fd) == socket_inode;
}

/* The device process tells processes apart by their connections. */
static void forget_in_child(void)
{
	if (is_connected()) {
		syscall(SYS_close, socket_fd);
		syscall(SYS_close, ring_fd);
	}
	socket_fd = -1;
	lock_word = UNLOCKED;
}

__attribute__((constructor)) static void start(void)
{
	shim_folder();
	pthread_atfork(NULL, NULL, forget_in_child);
}

int shim_duplicate(int fd)
{
	return syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, FIRST_QUIET_FD);
}

static int move_aside(int fd)
{
	int moved = shim_duplicate(fd);

	if (moved < 0)
		return fd;
	syscall(SYS_close, fd);
	return moved;
}

/* By way of the folder's fd, since a socket's path may have only 107 bytes. */
static int dial(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int folder = syscall(SYS_openat, AT_FDCWD, shim_folder(), O_PATH | O_CLOEXEC);
	int fd = syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	snprintf(address.sun_path, sizeof(address.sun_path),
		 "/proc/thread-self/fd/%d/" SIM_SOCKET_NAME, folder);
	if (syscall(SYS_connect, fd, &address, sizeof(address))) {
		syscall(SYS_close, fd);
		fd = -1;
	}
	syscall(SYS_close, folder);
	return move_aside(fd);
}

static bool connect_if_needed(void)
{
	socklen_t size = sizeof(struct ucred);
	struct ucred device;

	if (is_connected())
		return true;
	ring_fd = -1;
	socket_fd = dial();
	if (socket_fd < 0)
		return false;
	socket_inode = inode_of(socket_fd);
	/* Yama lets only ancestors copy to and from a process, unless it names another. */
	if (!syscall(SYS_getsockopt, socket_fd, SOL_SOCKET, SO_PEERCRED, &device, &size))
		syscall(SYS_prctl, PR_SET_PTRACER, (long)device.pid, 0L, 0L, 0L);
	return true;
}

static int round_trip(const struct sim_request *request, struct sim_reply *reply, int *fd)
{
	struct sim_message message;
	struct cmsghdr *control;
	long length;

	sim_message_init(&message, reply);
	do
		length = syscall(SYS_sendto, socket_fd, request, sizeof(*request), MSG_NOSIGNAL,
				 NULL, 0L);
	while (length < 0 && errno == EINTR);
	if (length < 0)
		return EIO;
	do
		length = syscall(SYS_recvmsg, socket_fd, &message.header, MSG_CMSG_CLOEXEC);
	while (length < 0 && errno == EINTR);
	if (length != sizeof(*reply))
		return EIO;
	control = CMSG_FIRSTHDR(&message.header);
	if (control)
		memcpy(fd, CMSG_DATA(control), sizeof(*fd));
	else if (message.header.msg_flags & MSG_CTRUNC)
		return EMFILE;
	return reply->error;
}

/* Where pinning fails, the device goes on reaching the memory by its address. */
static void pin(struct sim_reply *reply)
{
	struct sim_request result = { .operation = SIM_PINNED, .argument = -1 };
	struct io_uring_params layout = { 0 };
	int no_fd;

	if (ring_fd < 0)
		ring_fd = move_aside(sim_uring_create(&layout));
	if (sim_uring_set_buffer(ring_fd, reply->value, reply->address, reply->length))
		result.argument = ring_fd;
	round_trip(&result, reply, &no_fd);
}

int shim_exchange(const struct sim_request *request, struct sim_reply *reply, int *fd)
{
	int saved_errno = errno;
	int received = -1;
	uint64_t signals = UINT64_MAX;
	int err = EIO;

	/*
	 * No handler runs in the middle of a system call or a store, so it may make either
	 * itself.
	 */
	syscall(SYS_rt_sigprocmask, SIG_BLOCK, &signals, &signals, sizeof(signals));
	lock();
	if (connect_if_needed())
		err = round_trip(request, reply, &received);
	if (!err && reply->action == SIM_PIN)
		pin(reply);
	unlock();
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &signals, NULL, sizeof(signals));
	if (fd)
		*fd = received;
	errno = saved_errno;
	return err;
}
