/* SPDX-License-Identifier: BSD-2-Clause */
/* Serving the shim. */
#ifndef SIM_CORE_SERVER_H
#define SIM_CORE_SERVER_H

/* Returns when the last member of the fabric has left. The first is connected already. */
void sim_serve(int listener_fd, int founder_fd);

#endif
