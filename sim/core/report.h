/* SPDX-License-Identifier: BSD-2-Clause */
/* What the simulator tells its user: the trace, broken contracts, and hints. */
#ifndef SIM_CORE_REPORT_H
#define SIM_CORE_REPORT_H

#include <jansson.h>

#include <core/util.h>

struct sim_device;

/* In the trace and sim_unmodelled(), a NULL device stands for rdma_cm. */

extern bool sim_strict;
extern bool sim_tracing;

/*
 * Writes {"event": @event, "device": NAME} and the fields of a json_pack() object format. The
 * manual lists the events, and the fields that all models share. No field may hold a pointer, a
 * pid or a time: see sim_key_relative(). The arguments are evaluated only when there is a trace.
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
/* The two kinds of entry in a descriptor's list of buffers. */
json_t *sim_json_buffer(uint32_t key, uint64_t offset, uint32_t length);
json_t *sim_json_inline(const void *bytes, size_t length);

/*
 * Reports that a client broke the device's contract, which under --strict makes the run fail.
 * @rule is a short fixed name such as "wrong-phase", @queue reads like "send queue of QP 3", and
 * @descriptor, which may be NULL, is taken over.
 */
#define sim_violation(device, rule, queue, descriptor, ...) \
	sim_report_violation(device, rule, queue, descriptor, SIM_TEXT(__VA_ARGS__))
void sim_report_violation(const struct sim_device *device, const char *rule, const char *queue,
			  json_t *descriptor, const char *text);
/* Points at what breaks no rule, but is probably why the program hangs or fails. */
#define sim_hint(device, queue, ...) sim_report_hint(device, queue, SIM_TEXT(__VA_ARGS__))
void sim_report_hint(const struct sim_device *device, const char *queue, const char *text);

/*
 * Says that the simulator refuses what a real NIC would do, once for each text. The text completes
 * "the simulator does not model".
 */
void sim_unmodelled(const struct sim_device *device, const char *text);

/* The descriptor that is being executed, for what the core finds meanwhile; else NULL. */
struct sim_work {
	const struct sim_device *device;
	const char *queue;
	json_t *(*describe)(const struct sim_work *work);
};

extern const struct sim_work *sim_current_work;

/* Under --strict, hints at why the current work goes wrong. */
#define sim_explain(...)                                                                          \
	do {                                                                                      \
		if (sim_strict && sim_current_work)                                               \
			sim_hint(sim_current_work->device, sim_current_work->queue, __VA_ARGS__); \
	} while (0)

/* For the main loop. */
/* As openat(). The first line gets the fields of @setup. */
void sim_trace_open(int folder, const char *path, json_t *setup);
void sim_trace_flush(void);
/* Those that make a run fail. */
uint64_t sim_violation_count(void);

#endif
