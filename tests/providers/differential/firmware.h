/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A firmware that understands nothing. It takes the place of the kernel for each DEVX method, logs
 * the call byte by byte, and answers at random. So the providers can be compared on capabilities
 * and commands that the simulator does not model.
 */
#ifndef DIFFERENTIAL_FIRMWARE_H
#define DIFFERENTIAL_FIRMWARE_H

#include <stdbool.h>

/* Until it is set, every call goes to the simulator. */
extern bool firmware_answers;

#endif
