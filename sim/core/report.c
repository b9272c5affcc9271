/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/model.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	TRACE_VERSION = 1,
	MAX_PRINTED = 20,
	MAX_HINTS = 10,
	MAX_UNMODELLED = 32,
};

bool sim_strict;
bool sim_tracing;
const struct sim_work *sim_current_work;

static FILE *trace;
static uint64_t violations;

static const char *name_of(const struct sim_device *device)
{
	return device ? device->name : "rdma_cm";
}

/* One write of the whole line is several times faster than json_dumpf(). */
static void write_line(json_t *line)
{
	char *text = json_dumps(line, JSON_COMPACT | JSON_REAL_PRECISION(6));

	if (text) {
		fputs(text, trace);
		fputc('\n', trace);
	}
	free(text);
	json_decref(line);
}

void sim_trace_open(int folder, const char *path, json_t *setup)
{
	json_t *line = json_pack("{ss si}", "event", "start", "version", TRACE_VERSION);
	int fd = openat(folder, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);

	trace = fd < 0 ? NULL : fdopen(fd, "w");
	if (!trace)
		sim_die("cannot write the trace to %s: %m", path);
	sim_tracing = true;
	json_object_update(line, setup);
	write_line(line);
	sim_trace_flush();
}

void sim_trace_flush(void)
{
	if (!sim_tracing || (!fflush(trace) && !ferror(trace)))
		return;
	sim_tracing = false;
	sim_die("cannot write the trace: %m");
}

void sim_trace_write(const struct sim_device *device, const char *event, json_t *fields)
{
	json_t *line = json_pack("{ss ss}", "event", event, "device", name_of(device));

	json_object_update(line, fields);
	json_decref(fields);
	write_line(line);
}

json_t *sim_json_hex(const void *bytes, size_t length)
{
	static const char digits[] = "0123456789abcdef";
	const uint8_t *byte = bytes;
	char *text = sim_alloc(2 * length);
	json_t *string;

	for (size_t i = 0; i < length; i++) {
		text[2 * i] = digits[byte[i] >> 4];
		text[2 * i + 1] = digits[byte[i] & 0xf];
	}
	string = json_stringn_nocheck(text, 2 * length);
	free(text);
	return string;
}

json_t *sim_json_buffer(uint32_t key, uint64_t offset, uint32_t length)
{
	return json_pack("{sI sI sI}", "key", (json_int_t)key, "offset", (json_int_t)offset,
			 "length", (json_int_t)length);
}

json_t *sim_json_inline(const void *bytes, size_t length)
{
	return json_pack("{so}", "inline", sim_json_hex(bytes, length));
}

static void print_violation(const struct sim_device *device, const char *rule, const char *queue,
			    const json_t *descriptor, const char *text)
{
	const char *kind = sim_strict ? "strict" : "warning";
	char *decoded = descriptor ? json_dumps(descriptor, 0) : NULL;

	fprintf(stderr, "dverbs: %s: %s, %s: %s [%s]\n", kind, device->name, queue, text, rule);
	if (decoded)
		fprintf(stderr, "  descriptor: %s\n", decoded);
	if (violations == MAX_PRINTED)
		fprintf(stderr, "dverbs: %s: further reports go only to the trace\n", kind);
	free(decoded);
}

void sim_report_violation(const struct sim_device *device, const char *rule, const char *queue,
			  json_t *descriptor, const char *text)
{
	if (++violations <= MAX_PRINTED)
		print_violation(device, rule, queue, descriptor, text);
	sim_trace(device, "violation", "{ss ss ss sO*}", "rule", rule, "queue", queue, "text", text,
		  "descriptor", descriptor);
	json_decref(descriptor);
}

void sim_report_hint(const struct sim_device *device, const char *queue, const char *text)
{
	static unsigned int hints;

	if (hints == MAX_HINTS)
		return;
	fprintf(stderr, "dverbs: hint: %s, %s: %s\n", device->name, queue, text);
	if (++hints == MAX_HINTS)
		fputs("dverbs: hint: further hints are left out\n", stderr);
}

void sim_unmodelled(const struct sim_device *device, const char *text)
{
	static struct sim_text told[MAX_UNMODELLED];
	static unsigned int count;

	if (count == MAX_UNMODELLED)
		return;
	for (unsigned int i = 0; i < count; i++)
		if (!strcmp(told[i].chars, text))
			return;
	told[count++] = sim_text_of("%s", text);
	fprintf(stderr, "dverbs: hint: %s: the simulator does not model %s\n", name_of(device),
		text);
}

uint64_t sim_violation_count(void)
{
	return sim_strict ? violations : 0;
}
