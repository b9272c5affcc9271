/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Four to eight processes do all that dvlink offers, at random, while some leave, are killed or are
 * stopped. LINK_MODE is as in world.h, and LINK_SEEDS the number of rounds. A seed fixes each
 * process's choices, but not how they interleave.
 */
#include "ledger.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <support/random.h>

#include "../world.h"

enum {
	STEPS = 40000, /* of all ranks together, in a round */
	STAYERS =
		2, /* ranks that neither leave nor remove, so that all they get is accounted for */
};

static struct ledger *ledger;
static uint64_t random_state;

static int start_rank(void)
{
	const int number = ledger->rank_count;
	const uint64_t seed = test_random(&random_state);
	struct rank *rank = &ledger->ranks[number];
	pid_t pid;

	rank->may_leave = number >= STAYERS;
	if (mode_is("shm"))
		rank->flags = DVL_NO_NIC;
	else if (mode_is("nic") || number % 3 == 2)
		rank->flags = DVL_NO_SHM;
	ledger->rank_count++;
	pid = fork();
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		run_rank(ledger, number, seed);
	}
	rank->pid = pid;
	return number;
}

/* Returns whether it is gone. */
static bool reap(struct rank *rank, int options)
{
	int status;

	if (rank->pid && waitpid(rank->pid, &status, options) == rank->pid) {
		ck_assert_msg(!status || (rank->state == KILLED && WTERMSIG(status) == SIGKILL),
			      "rank %td ended with status %#x", rank - ledger->ranks, status);
		rank->pid = 0;
	}
	return !rank->pid;
}

static void disturb(struct rank *rank)
{
	enum rank_state running = RUNNING;

	if (test_random(&random_state) % 4 == 0 && rank->may_leave &&
	    atomic_compare_exchange_strong(&rank->state, &running, KILLED)) {
		kill(rank->pid, SIGKILL);
		ledger->deeds[DID_KILL]++;
		return;
	}
	kill(rank->pid, SIGSTOP);
	/* Now and then for longer than the endpoints' timeout. */
	usleep(test_random(&random_state) % 16 ? 20000 : 500000);
	kill(rank->pid, SIGCONT);
	ledger->deeds[DID_STOP]++;
}

static void run_traffic(int count)
{
	int live[MOST_AT_ONCE];
	unsigned int turns = 0;

	for (int i = 0; i < count; i++)
		live[i] = start_rank();
	for (uint64_t next = STEPS / 16; count && ledger->steps < STEPS;
	     test_pause(&turns, "the traffic")) {
		struct rank *victim = &ledger->ranks[live[test_random(&random_state) % count]];

		if (ledger->steps >= next && victim->pid) {
			next = ledger->steps + STEPS / 16;
			turns = 0;
			disturb(victim);
		}
		for (int i = 0; i < count; i++)
			if (reap(&ledger->ranks[live[i]], WNOHANG) &&
			    ledger->rank_count < MOST_RANKS)
				live[i] = start_rank();
	}
}

static bool is_owed(const struct entry *entry)
{
	const struct rank *from = &ledger->ranks[entry->from];
	/* One that closes cannot report that its namespace has left it no way to the peer. */
	const bool cut_off = from->state == CLOSING && from->in_own_namespace && mode_is("shm");
	const bool vouched = entry->status == 0 || (entry->injected && entry->status == UNDER_WAY &&
						    from->state != KILLED && !cut_off);

	return entry->written && vouched && ledger->ranks[entry->to].state == DRAINED &&
	       !was_removed(ledger, entry->from, entry->to, entry->session);
}

/* Returns whether it has come to rest, or left. */
static bool has_settled(struct rank *rank)
{
	return reap(rank, WNOHANG) || rank->state == DRAINED;
}

/* Returns how many messages and signals had to arrive. */
static uint32_t await_arrivals(void)
{
	unsigned int turns = 0;
	uint32_t owed = 0;
	char what[160];

	ledger->winding_down = true;
	for (uint32_t i = 0; i < ledger->rank_count; i++)
		while (!has_settled(&ledger->ranks[i]))
			test_pause(&turns, "a rank's operations");
	for (uint32_t i = 0; i < ledger->entry_count; i++) {
		const struct entry *entry = &ledger->entries[i];

		snprintf(what, sizeof(what), "%s %u, %u bytes from rank %d to %d, with status %d",
			 entry->is_put ? "signal" : "message", i, entry->len, entry->from,
			 entry->to, entry->status);
		while (is_owed(entry) && !entry->arrivals &&
		       !reap(&ledger->ranks[entry->to], WNOHANG))
			test_pause(&turns, what);
		owed += is_owed(entry);
	}
	ledger->over = true;
	for (uint32_t i = 0; i < ledger->rank_count; i++)
		reap(&ledger->ranks[i], 0);
	return owed;
}

static void check_order(void)
{
	uint64_t next[MOST_RANKS][MOST_RANKS] = { 0 };

	for (uint32_t i = 0; i < ledger->entry_count; i++) {
		const struct entry *entry = &ledger->entries[i];

		if (entry->is_put && entry->arrivals && entry->status == -ECANCELED)
			ck_abort_msg("put %u was cancelled, and gave its signal", i);
		/* One that is killed may not have noted all of an arrival. */
		if (entry->is_put || !entry->arrivals || ledger->ranks[entry->to].state == KILLED)
			continue;
		if (entry->receive < next[entry->from][entry->to])
			ck_abort_msg("message %u overtook an earlier one", i);
		next[entry->from][entry->to] = entry->receive;
	}
}

START_TEST(all_that_completed_arrives_whole_and_once)
{
	static const char *const names[DEEDS] = { "removals", "closes", "exits", "forks",
						  "unshares", "kills",	"stops", "cancels",
						  "flushes",  "puts",	"gets",	 "by shared memory",
						  "by NIC" };
	uint32_t owed;

	if (!mode_is("shm"))
		ibv_close_device(test_open_device(NULL)); /* asserts the provider */
	ledger = mmap(NULL, sizeof(*ledger), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	ck_assert_ptr_ne(ledger, MAP_FAILED);
	random_state = _i;
	run_traffic(4 + _i % (MOST_AT_ONCE - 3));
	owed = await_arrivals();
	check_order();
	printf("seed %d: %u ranks, %u of %u messages and signals owed", _i, ledger->rank_count,
	       owed, ledger->entry_count);
	for (int i = 0; i < DEEDS; i++)
		printf(", %u %s", ledger->deeds[i], names[i]);
	putchar('\n');
	ck_assert(owed && ledger->deeds[DID_PUT] && ledger->deeds[DID_GET]);
	ck_assert(mode_is("nic") || ledger->deeds[DID_USE_SHM]);
	ck_assert(mode_is("shm") || ledger->deeds[DID_USE_NIC]);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("dvlink at random");
	const int first = strtol(getenv("LINK_FIRST_SEED") ?: "1", NULL, 10);

	tcase_add_loop_test(test_add_case(suite, "processes", NULL, NULL),
			    all_that_completed_arrives_whole_and_once, first, first + seed_count());
	return suite;
}
