/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks the kernel which interconnects serve a memory region. */
#include "efa.h"

static_assert((int)UAPI_EFA_MR_RECV_IC_VALID == EFADV_MR_ATTR_VALIDITY_RECV_IC_ID &&
		      (int)UAPI_EFA_MR_READ_IC_VALID == EFADV_MR_ATTR_VALIDITY_RDMA_READ_IC_ID &&
		      (int)UAPI_EFA_MR_RDMA_RECV_IC_VALID == EFADV_MR_ATTR_VALIDITY_RDMA_RECV_IC_ID,
	      "efadv and the kernel number the interconnects alike");

int efa_describe_mr(struct ibv_mr *mr, struct efadv_mr_attr *attr)
{
	uint16_t *const ids[] = { &attr->recv_ic_id, &attr->rdma_read_ic_id,
				  &attr->rdma_recv_ic_id };
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_MR, UAPI_EFA_METHOD_MR_QUERY);
	int err;

	*attr = (struct efadv_mr_attr){ 0 };
	uverbs_handle(&call, UAPI_EFA_ATTR_MR_HANDLE, mr->handle);
	uverbs_out_bytes(&call, UAPI_EFA_ATTR_MR_VALIDITY, &attr->ic_id_validity, sizeof(uint16_t));
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		uverbs_out_bytes(&call, UAPI_EFA_ATTR_MR_RECV_IC + i, ids[i], sizeof(uint16_t));
	err = uverbs_ioctl(mr->context, &call);

	attr->ic_id_validity &= (1 << ARRAY_SIZE(ids)) - 1;
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		if (!(attr->ic_id_validity & 1 << i))
			*ids[i] = 0;
	return uverbs_result(err, "query the MR");
}
