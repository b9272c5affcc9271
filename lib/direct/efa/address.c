/* SPDX-License-Identifier: BSD-2-Clause */
/* A destination, as an EFA descriptor holds it. */
#include "efa.h"

#include <infiniband/efadv.h>

int efa_encode_peer(struct dv_peer *peer, const struct dv_queue_state *queue, struct ibv_ah *ah,
		    uint32_t qpn, uint64_t key)
{
	typeof(&efadv_query_ah) query_ah = PROVIDER_FUNCTION(&queue->cq->provider, efadv_query_ah);
	struct efadv_ah_attr attr;
	int err = try_verb(query_ah(ah, &attr, sizeof(attr)), "query the address handle");

	if (err)
		return err;
	if (qpn > UINT16_MAX)
		return refuse(-EINVAL, "QP number %u has more than EFA's 16 bits", qpn);
	peer->efa = dv_efa_address_of(qpn, attr.ahn, key);
	return 0;
}
