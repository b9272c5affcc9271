/* SPDX-License-Identifier: BSD-2-Clause */
/* Printing the answers of rdma_cm, without what may differ between hosts and runs. */
#ifndef TESTS_SIM_CM_TRANSCRIPT_H
#define TESTS_SIM_CM_TRANSCRIPT_H

#include "raw.h"

void say(const char *step, int error);
/* Waits for the next event. */
struct ucma_abi_event_resp say_event(const char *who, int channel);
struct ucma_abi_event_resp say_ud_event(const char *who, int channel);
/* Gives a real kernel the time to deliver, and says whether an event is waiting. */
void say_readable(const char *who, int channel);
/* For INIT, RTR and RTS. */
void say_qp_attrs(const char *who, struct id id);
/* The answers to each kind of query. */
void say_queries(const char *who, struct id id);
/* Destroys it. */
void say_events_read(const char *who, struct id id);

#endif
