/* SPDX-License-Identifier: BSD-2-Clause */
/* Address handles. A descriptor names one by the number that the device gave it. */
#include "efa.h"

struct ibv_ah *efa_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct efa_ah *ah = allocate(sizeof(*ah), "an AH");
	struct uapi_efa_ah_resp reply = { 0 };

	if (!ah || cmd_create_ah(pd, &ah->ibv, attr, &(struct udata){ UDATA_OUT(&reply) })) {
		free(ah);
		return NULL;
	}
	ah->number = reply.ahn;
	return &ah->ibv;
}

int efa_destroy_ah(struct ibv_ah *ah)
{
	return free_unless(cmd_destroy_ah(ah), ah);
}
