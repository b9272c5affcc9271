/* SPDX-License-Identifier: BSD-2-Clause */
/* Serving the shim. */
#ifndef SIM_CORE_SERVER_H
#define SIM_CORE_SERVER_H

/* Listens in the current directory. */
void sim_server_start(void);
/* Closes every context that is still open. */
void sim_server_stop(void);

#endif
