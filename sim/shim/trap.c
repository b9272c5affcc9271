/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Trapping doorbell stores. The page is read-only, and the handler carries the store out in the
 * device process. The page is never opened, so no other thread's store can slip through.
 */
#include <shim/shim.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>

#define LABEL_MAGIC UINT64_C(0x6c6c6562726f6f64)

enum {
	SMALLEST_PAGE = 4096,
};

/* Each trapped page says what it is, so there is no table to keep in step with munmap and fork. */
struct label {
	uint64_t magic;
	uint64_t context;
	uint64_t key;
	uint64_t start;
};

static bool installed;
static struct sigaction programs_action;

/* Not by a load, since the page that faulted may not be readable. */
static bool read_label(uintptr_t address, struct label *label)
{
	struct iovec here = { label, sizeof(*label) };
	struct iovec there = { (void *)(address - address % SMALLEST_PAGE), sizeof(*label) };

	return syscall(SYS_process_vm_readv, syscall(SYS_gettid), &here, 1L, &there, 1L, 0L) ==
		       sizeof(*label) &&
	       label->magic == LABEL_MAGIC;
}

static bool forward_store(uintptr_t address, ucontext_t *context)
{
	static const char refusal[] = "dverbs: strict: a doorbell takes only plain stores\n";
	struct sim_request request = { .operation = SIM_STORE };
	struct sim_reply reply;
	struct label label;

	if (!read_label(address, &label))
		return false;
	request.thread = syscall(SYS_gettid);
	request.context = label.context;
	request.address = label.key;
	request.argument = address - label.start;
	request.length = shim_take_store(context, request.bytes);
	if (!request.length) {
		syscall(SYS_write, STDERR_FILENO, refusal, sizeof(refusal) - 1);
		return false;
	}
	shim_exchange(&request, &reply, NULL);
	return true;
}

static int set_action(int number, const struct sigaction *action, struct sigaction *old)
{
	return SHIM_NEXT(sigaction)(number, action, old);
}

static void pass_on(int number, siginfo_t *info, void *context)
{
	struct sigaction action = programs_action;

	if (action.sa_flags & SA_RESETHAND)
		programs_action = (struct sigaction){ .sa_handler = SIG_DFL };
	if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
		set_action(number, &action, NULL);
		/* A fault happens again on return; a signal that was sent does not. */
		if (info->si_code <= 0)
			raise(number);
	} else if (action.sa_flags & SA_SIGINFO) {
		action.sa_sigaction(number, info, context);
	} else {
		action.sa_handler(number);
	}
}

static void on_fault(int number, siginfo_t *info, void *context)
{
	int saved_errno = errno;
	bool taken =
		info->si_code == SEGV_ACCERR && forward_store((uintptr_t)info->si_addr, context);

	errno = saved_errno;
	if (!taken)
		pass_on(number, info, context);
}

void *shim_map_trap(void *address, size_t length, int flags, uint64_t context, uint64_t key)
{
	struct sigaction ours = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK };
	uint8_t *pages = mmap(address, length, PROT_READ | PROT_WRITE,
			      flags | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct label label = { LABEL_MAGIC, context, key, (uintptr_t)pages };

	if (pages == MAP_FAILED)
		return pages;
	for (size_t offset = 0; offset < length; offset += SMALLEST_PAGE)
		memcpy(pages + offset, &label, sizeof(label));
	if (!__atomic_exchange_n(&installed, true, __ATOMIC_ACQ_REL))
		set_action(SIGSEGV, &ours, &programs_action);
	if (mprotect(pages, length, PROT_READ)) {
		munmap(pages, length);
		return MAP_FAILED;
	}
	return pages;
}

/* A handler that the program installs later goes behind ours. */
SHIM_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction before = programs_action;

	if (number != SIGSEGV || !__atomic_load_n(&installed, __ATOMIC_ACQUIRE))
		return set_action(number, action, old);
	if (action)
		programs_action = *action;
	if (old)
		*old = before;
	return 0;
}

SHIM_EXPORT sighandler_t signal(int number, sighandler_t handler)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESTART };

	if (number != SIGSEGV)
		return SHIM_NEXT(signal)(number, handler);
	return sigaction(number, &action, &action) ? SIG_ERR : action.sa_handler;
}

/* Progress threads like to block every signal, and a blocked fault kills. */
static const sigset_t *without_faults(sigset_t *room, int how, const sigset_t *signals)
{
	if (!signals || how == SIG_UNBLOCK)
		return signals;
	*room = *signals;
	sigdelset(room, SIGSEGV);
	return room;
}

SHIM_EXPORT int pthread_sigmask(int how, const sigset_t *signals, sigset_t *old)
{
	sigset_t room;

	return SHIM_NEXT(pthread_sigmask)(how, without_faults(&room, how, signals), old);
}

SHIM_EXPORT int sigprocmask(int how, const sigset_t *signals, sigset_t *old)
{
	sigset_t room;

	return SHIM_NEXT(sigprocmask)(how, without_faults(&room, how, signals), old);
}
