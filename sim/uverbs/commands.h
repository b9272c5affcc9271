/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands that the kernel's core serves for every NIC. */
#ifndef SIM_UVERBS_COMMANDS_H
#define SIM_UVERBS_COMMANDS_H

#include <core/model.h>

extern const struct sim_command sim_device_commands[];
extern const struct sim_command sim_memory_commands[];
extern const struct sim_command sim_cq_commands[];
extern const struct sim_command sim_qp_commands[];
/* All of the above, then NULL. */
extern const struct sim_command *const sim_core_commands[];

/* Checks an address as the kernel's core does. Returns 0 or an errno. */
int sim_check_address(const struct sim_device *device, uint8_t port, bool is_global,
		      uint8_t sgid_index);

/* The attributes in the mask, for the trace. */
json_t *sim_qp_describe_change(const struct ib_uverbs_modify_qp *change);

#endif
