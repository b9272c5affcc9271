/* SPDX-License-Identifier: BSD-2-Clause */
/* What the simulator tells its user: the trace, and broken contracts. */
#ifndef SIM_CORE_REPORT_H
#define SIM_CORE_REPORT_H

#include <jansson.h>

#include <core/util.h>

struct sim_device;

extern bool sim_strict;
extern bool sim_tracing;

/*
 * Writes {"event": @event, "device": NAME} and the fields of a json_pack() object format. Events
 * are "doorbell", "descriptor", "completion" and "event". No field may hold a pointer, a pid or a
 * time: see sim_key_relative(). The arguments are evaluated only when there is a trace.
 */
#define sim_trace(device, event, ...)                                           \
	do {                                                                    \
		if (sim_tracing)                                                \
			sim_trace_write(device, event, json_pack(__VA_ARGS__)); \
	} while (0)

/* Takes over @fields. */
void sim_trace_write(const struct sim_device *device, const char *event, json_t *fields);
/* A new string of hexadecimal digits, for the "o" format. */
json_t *sim_json_hex(const void *bytes, size_t length);

/*
 * Under --strict, reports that a client broke the device's contract and makes the run fail;
 * otherwise does nothing. @rule is a short fixed name such as "wrong-phase", @queue reads like
 * "send queue of QP 3", and @descriptor, which may be NULL, is taken over.
 */
void sim_violation(const struct sim_device *device, const char *rule, const char *queue,
		   json_t *descriptor, const char *format, ...)
	__attribute__((format(printf, 5, 6)));

/*
 * Names the descriptor that is being executed, for violations that the core finds meanwhile, such
 * as unmapped memory. Set it back to NULL afterwards.
 */
struct sim_work {
	const char *queue;
	json_t *(*describe)(const struct sim_work *work);
};

extern const struct sim_work *sim_current_work;

/* For the main loop. */
/* As openat(). The first line gets the fields of @setup. */
void sim_trace_open(int folder, const char *path, json_t *setup);
void sim_trace_flush(void);
uint64_t sim_violation_count(void);

#endif
