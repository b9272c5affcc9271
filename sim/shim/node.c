/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The calls that take an open device node. To the kernel it is the read end of a pipe, so each of
 * them fails there first, and calls on other files cost nothing extra.
 */
#include <shim/shim.h>

#include <fcntl.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <rdma/rdma_user_ioctl_cmds.h>

static int fail(int error)
{
	errno = error;
	return -1;
}

/* Leaves errno as it was. */
static bool find_context(int fd, uint64_t *context)
{
	int saved_errno = errno;
	struct stat status;
	bool is_node = !syscall(SYS_fstat, fd, &status) && status.st_mode == SIM_NODE_MODE;

	errno = saved_errno;
	if (is_node)
		*context = status.st_ino;
	return is_node;
}

int shim_open_node(unsigned int index, int flags)
{
	struct sim_request request = { .operation = SIM_OPEN, .address = index };
	struct sim_reply reply;
	int fd;
	int err = shim_exchange(&request, &reply, &fd);

	if (err)
		return fail(err);
	if (!(flags & O_CLOEXEC))
		fcntl(fd, F_SETFD, 0);
	if (flags & O_NONBLOCK)
		fcntl(fd, F_SETFL, O_NONBLOCK);
	return fd;
}

void shim_disguise(struct stat *status, unsigned int index)
{
	status->st_mode = S_IFCHR | 0666;
	status->st_rdev = index == SIM_CM_NODE ? makedev(SIM_CM_MAJOR, SIM_CM_MINOR)
					       : makedev(SIM_NODE_MAJOR, SIM_FIRST_MINOR + index);
	status->st_size = 0;
}

SHIM_EXPORT int fstat(int fd, struct stat *status)
{
	int result = syscall(SYS_fstat, fd, status);

	if (!result && status->st_mode == SIM_NODE_MODE)
		shim_disguise(status, status->st_mtim.tv_nsec);
	return result;
}

SHIM_EXPORT int fstat64(int fd, struct stat64 *status)
{
	return fstat(fd, (struct stat *)status);
}

/* What programs built against glibc before 2.33 call. */
SHIM_EXPORT int __fxstat(int version, int fd, struct stat *status);
SHIM_EXPORT int __fxstat64(int version, int fd, struct stat *status)
	__attribute__((alias("__fxstat")));

int __fxstat(int version, int fd, struct stat *status)
{
	return fstat(fd, status);
}

/*
 * rdma_cm puts a byte in the pipe for each event. Reading it waits as the kernel would, with
 * O_NONBLOCK, signals and thread cancellation, and holds no lock meanwhile.
 */
static int run_command(int node, struct sim_request *request)
{
	struct sim_reply reply;
	int fd, err;
	char byte;

	while (!(err = shim_exchange(request, &reply, &fd)) && reply.action == SIM_WAIT)
		if (read(node, &byte, 1) < 0)
			return -1;
	if (err)
		return fail(err);
	shim_note_provider();
	if (reply.action == SIM_INSTALL_FD)
		memcpy((void *)(uintptr_t)reply.address, &fd, sizeof(fd));
	return 0;
}

SHIM_EXPORT int ioctl(int fd, unsigned long number, ...)
{
	struct sim_request request = { .operation = SIM_IOCTL };
	va_list arguments;
	void *argument;

	va_start(arguments, number);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	if ((uint32_t)number != RDMA_VERBS_IOCTL || !find_context(fd, &request.context))
		return SHIM_NEXT(ioctl)(fd, number, argument);
	request.address = (uintptr_t)argument;
	return run_command(fd, &request);
}

static void let_go(void *fd)
{
	int saved_errno = errno;

	syscall(SYS_close, *(int *)fd);
	errno = saved_errno;
}

/* As in the kernel, the file stays open to the end of the call if another thread closes it. */
static int run_holding_file(int node, struct sim_request *request)
{
	int held = shim_duplicate(node);
	int result;

	pthread_cleanup_push(let_go, &held);
	result = run_command(held < 0 ? node : held, request);
	pthread_cleanup_pop(true);
	return result;
}

SHIM_EXPORT ssize_t write(int fd, const void *bytes, size_t length)
{
	ssize_t written = SHIM_NEXT(write)(fd, bytes, length);
	struct sim_request request;
	uint64_t context;

	if (written >= 0 || errno != EBADF || !find_context(fd, &context))
		return written;
	request = (struct sim_request){
		.operation = SIM_WRITE,
		.context = context,
		.address = (uintptr_t)bytes,
		.length = length,
	};
	return run_holding_file(fd, &request) ? -1 : (ssize_t)length;
}

/* Signal handlers write, and may not be the first to: looking a symbol up is not safe there. */
__attribute__((constructor)) static void find_write(void)
{
	int saved_errno = errno;

	if (write(-1, "", 0))
		errno = saved_errno;
}

static void *map_directly(void *address, size_t length, int protection, int flags, int fd,
			  off_t offset)
{
	return (void *)syscall(SYS_mmap, address, length, (long)protection, (long)flags, (long)fd,
			       offset);
}

static void *map_region(void *address, size_t length, int protection, int flags, uint64_t context,
			off_t key)
{
	struct sim_request request = {
		.operation = SIM_MMAP,
		.context = context,
		.address = key,
		.length = length,
		.argument = protection,
	};
	struct sim_reply reply;
	int fd;
	int err = flags & MAP_SHARED ? shim_exchange(&request, &reply, &fd) : EINVAL;

	if (err) {
		errno = err;
		return MAP_FAILED;
	}
	if (reply.action == SIM_MAP_TRAP)
		return shim_map_trap(address, length, flags & MAP_FIXED, context, key);
	address = map_directly(address, length, protection, flags, fd, reply.value);
	syscall(SYS_close, fd);
	return address;
}

/*
 * UCX, Open MPI and libfabric watch memory by overwriting the mmap that dlsym() finds with one that
 * makes the system call itself. So there are two: this one for dlsym(), and the next for callers
 * that were linked against libc's version of the name.
 */
SHIM_EXPORT void *mmap_by_name(void *address, size_t length, int protection, int flags, int fd,
			       off_t offset);
SHIM_EXPORT void *mmap_by_link(void *address, size_t length, int protection, int flags, int fd,
			       off_t offset);
__asm__(".symver mmap_by_name, mmap@@DVERBS_SHIM");
#ifdef __x86_64__
__asm__(".symver mmap_by_link, mmap@GLIBC_2.2.5");
#else
__asm__(".symver mmap_by_link, mmap@GLIBC_2.17");
#endif

void *mmap_by_name(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	static __thread bool inside __attribute__((tls_model("initial-exec")));
	uint64_t context;
	void *mapping;

	if (fd >= 0 && !(flags & MAP_ANONYMOUS) && find_context(fd, &context))
		return map_region(address, length, protection, flags, context, offset);
	/* Looking up the next mmap can allocate, and an allocator may map. */
	if (inside)
		return map_directly(address, length, protection, flags, fd, offset);
	inside = true;
	mapping = SHIM_NEXT(mmap)(address, length, protection, flags, fd, offset);
	inside = false;
	return mapping;
}

void *mmap_by_link(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	__typeof__(mmap) *volatile perhaps_overwritten = mmap_by_name;
	uint64_t context;

	if (fd >= 0 && !(flags & MAP_ANONYMOUS) && find_context(fd, &context))
		return map_region(address, length, protection, flags, context, offset);
	return perhaps_overwritten(address, length, protection, flags, fd, offset);
}

SHIM_EXPORT void *mmap64(void *address, size_t length, int protection, int flags, int fd,
			 off64_t offset) __attribute__((alias("mmap_by_link")));

/* libibverbs reads sysfs only if RDMA netlink fails. */
SHIM_EXPORT int socket(int domain, int type, int protocol)
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA && shim_folder())
		return fail(EPROTONOSUPPORT);
	return SHIM_NEXT(socket)(domain, type, protocol);
}
