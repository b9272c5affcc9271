/* SPDX-License-Identifier: BSD-2-Clause */
/* What the verbs and direct paths share. */
#ifndef BENCH_DEVICE_H
#define BENCH_DEVICE_H

#include <verbs_setup.h>

#include "path.h"

/* Also settles @setup's senders and library. It exits on failure. */
void open_device(struct verbs_device *device, struct setup *setup);
__attribute__((cold)) _Noreturn void fail_completion(int status);

extern const struct path verbs_path, direct_path;

#endif
