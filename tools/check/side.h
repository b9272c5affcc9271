/* SPDX-License-Identifier: BSD-2-Clause */
/* One of the two processes of a conformance pass, and the API through which it talks. */
#ifndef CHECK_SIDE_H
#define CHECK_SIDE_H

#include <verbs_setup.h>

#include <dverbs/direct.h>

enum {
	DEPTH = 32,
	INLINE_BYTES = 32,
	REGION_BYTES = 4 << 20,
	PATIENCE_S = 30,
};

enum action {
	SEND,
	WRITE,
	READ,
	FETCH_ADD,
	CMP_SWAP
};

struct request {
	enum action action;
	bool has_imm, inlined;
	uint32_t imm;
	struct dv_buf local;
	struct dv_remote remote;
	uint64_t operand, compare, id;
};

struct side {
	const struct api *api;
	enum dv_transport transport;
	int partner; /* a socket to the other process */
	bool leads;
	bool can_sleep; /* the EFA driver of Linux 5.10 has no completion events */
	struct verbs_device device;
	uint8_t *region;
	struct dv_remote partner_region;
	struct dv_limits limits;
};

/* Each function ends the pass through fail() if the API refuses. */
struct api {
	const char *name;
	/* Sets the side's limits. Returns NULL, or why this pass cannot run here. */
	const char *(*open)(struct side *side);
	void (*close)(struct side *side);
	/* All of them under one doorbell. */
	void (*post)(struct side *side, const struct request *requests, uint32_t count);
	void (*receive)(struct side *side, struct dv_buf buffer, uint64_t id);
	bool (*poll)(struct side *side, struct dv_completion *done);
	/* Sleeps on the completion channel, unless there is a completion already. */
	bool (*sleep_and_poll)(struct side *side, struct dv_completion *done, int timeout_ms);
};

extern const struct api verbs_api, direct_api;

/* side.c */
__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);
/* Give the partner @size bytes and take as many. It also lets neither run ahead. */
void trade(struct side *side, const void *ours, void *theirs, size_t size);

/* Sleep briefly, and leave if the partner has. */
void nap(struct side *side);

struct outcome {
	uint64_t checked; /* bytes, by this side */
	char trials[256]; /* the names of those that ran, each after a space */
};

/* trials.c */
void run_trials(struct side *side, struct outcome *outcome);

/* dvlink.c: on the named NICs, or with NULL on those that dvlink chooses. Returns as open(). */
const char *run_dvlink(struct side *side, const char *nics, bool may_lack, struct outcome *outcome);

#endif
