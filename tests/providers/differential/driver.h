/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A driver makes seeded random calls, valid and invalid, and logs each result. Run once on each
 * provider, it must give the same log and the same simulator trace. This part suits any NIC.
 *
 * Nothing that differs between two runs may reach the log or a descriptor: register memory with an
 * iova, and log no pointer. A choice may depend on an earlier result, as those must be equal too.
 */
#ifndef DIFFERENTIAL_DRIVER_H
#define DIFFERENTIAL_DRIVER_H

#include <stdint.h>

#include <support/fixture.h>

/* The rdma-core release of the stock provider; a driver leaves out what that lacks. */
extern int stock_release;
/* How many calls the run is to make. */
extern uint64_t calls_wanted;

struct step {
	void (*run)(void);
	uint32_t weight; /* 0 ends the table */
};

/* Each NIC's half defines these. nic_finish() checks that the run covered what it should. */
void nic_start(struct ibv_context *context);
extern const struct step nic_steps[];
void nic_finish(void);

/* The compiler may evaluate arguments and initialisers in any order, but does so alike each run. */
uint64_t random_bits(void);
uint32_t random_below(uint32_t bound);
bool one_in(uint32_t chances);
#define PICK(...)                                           \
	({                                                  \
		const int64_t choices[] = { __VA_ARGS__ };  \
		choices[random_below(TEST_COUNT(choices))]; \
	})

/* Counts one call into the provider, and logs a line about it. */
__attribute__((format(printf, 1, 2))) void log_call(const char *format, ...);
/* Logs a call that creates an object, with errno if there is none. Returns object. */
void *log_created(const char *call, void *object);
/* These log without counting a call. The bytes must hold no padding that was left unset. */
void log_bytes(const char *name, const void *bytes, size_t length);
void log_digest(const char *name, const void *bytes, size_t length);

/*
 * Both take up to max completions, log each in full and pass it to seen, and return the number
 * taken or a negative errno. The extended form reads the fields that wc_flags names.
 */
typedef void completion_hook(const struct ibv_wc *wc, struct ibv_cq_ex *extended);
int poll_plain(struct ibv_cq *cq, int max, completion_hook *seen);
int poll_extended(struct ibv_cq_ex *cq, uint64_t wc_flags, int max, completion_hook *seen);

/* Ends the run: for what must hold on any provider. */
#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
_Noreturn void give_up(const char *file, int line, const char *condition);

#endif
