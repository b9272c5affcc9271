/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks the firmware for the card's general capabilities. */
#include "caps.h"

#include <dlfcn.h>
#include <infiniband/mlx5dv.h>

#include "../internal.h"

enum {
	QUERY_HCA_CAP = 0x100,
	CURRENT_GENERAL_CAPS = 1,
	COMPACT_ADDRESS_VECTOR = 0x200, /* a bit of the reply, counted from the top of byte 0 */
};

bool mlx5_has_short_av(const struct provider *provider, struct ibv_context *context)
{
	typeof(&mlx5dv_devx_general_cmd) run = dlsym(provider->library, "mlx5dv_devx_general_cmd");
	const dv_be32 command[4] = { dv_swap32(QUERY_HCA_CAP << 16),
				     dv_swap32(CURRENT_GENERAL_CAPS) };
	struct {
		uint8_t status[16];
		uint8_t caps[4096];
	} reply = { 0 };

	return run && !run(context, command, sizeof(command), &reply, sizeof(reply)) &&
	       reply.caps[COMPACT_ADDRESS_VECTOR / 8] & 0x80 >> COMPACT_ADDRESS_VECTOR % 8;
}
