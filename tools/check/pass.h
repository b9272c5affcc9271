/* SPDX-License-Identifier: BSD-2-Clause */
/* What `dverbs check` and the program that runs one of its passes agree on. */
#ifndef CHECK_PASS_H
#define CHECK_PASS_H

/* The exit status of a pass that the provider or the device has no means for. */
enum {
	PASS_UNAVAILABLE = 77
};

/* In place of an API: dvlink on the NICs that it chooses, of which the device is one. */
#define PASS_CHOSEN_NICS "rails"

#endif
