/* SPDX-License-Identifier: BSD-2-Clause */
/* The RDMA devices that `dverbs info` and `dverbs check` find. */
#ifndef TOOLS_DEVICES_H
#define TOOLS_DEVICES_H

#include "text.h"

/* An object for each device, as `dverbs info --json` prints them. */
json_t *describe_devices(void);
/* For each NIC, whether `dverbs enable` is in force. */
json_t *describe_host(void);
/* Whether dvlink would take the device as a rail. */
bool is_chosen(const json_t *device);
/* Says on stderr that there are none, and how to try @command on the simulator. */
void suggest_simulator(const char *command);

#endif
