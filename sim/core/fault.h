/* SPDX-License-Identifier: BSD-2-Clause */
/* Seeded choices and injected faults. */
#ifndef SIM_CORE_FAULT_H
#define SIM_CORE_FAULT_H

#include <core/report.h>

struct sim_device;

/* Keep a stream for each queue, so that its choices do not depend on how processes interleave. */
struct sim_random {
	uint64_t state;
};

extern uint64_t sim_seed;
extern bool sim_seeded; /* --seed or --fault was given: unordered transports should shuffle */

void sim_random_init(struct sim_random *random, const struct sim_device *device, uint64_t stream);
uint64_t sim_random_below(struct sim_random *random, uint64_t bound);

enum sim_fault {
	/* Drawn by the model for each message. */
	SIM_FAULT_REORDER,
	SIM_FAULT_DELAY,
	SIM_FAULT_UD_LOSS,     /* drop a datagram */
	SIM_FAULT_RNR,	       /* this attempt finds no receive */
	SIM_FAULT_UNREACHABLE, /* the peer does not answer */
	SIM_FAULT_CM_LOSS,
	SIM_FAULT_CM_REJECT,
	/* Counted by the core. */
	SIM_FAULT_PORT_DOWN,
	SIM_FAULT_FATAL,
	SIM_FAULT_COMMAND,
	SIM_FAULT_COUNT,
};

/* Traces the fault if it strikes. */
bool sim_fault_strikes(struct sim_device *device, struct sim_random *random, enum sim_fault fault);
/* Draws REORDER and DELAY. Returns how long to hold the message and what must stay behind it. */
uint64_t sim_fault_hold_ns(struct sim_device *device, struct sim_random *random);
/*
 * Call as each request is about to be carried out. It may take the port down, or fail the
 * device.
 */
void sim_fault_count_request(struct sim_device *device);

/* For the core. */
void sim_faults_parse(const char *spec);
json_t *sim_faults_describe(void);
bool sim_fault_fails_command(struct sim_device *device);

#endif
