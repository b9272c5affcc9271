/* SPDX-License-Identifier: BSD-2-Clause */
/* Plain verbs set-up on either NIC and either provider. */
#include "verbs_setup.h"

#include <dlfcn.h>

#include <infiniband/efadv.h>

#define FUNCTION(context, name) ((typeof(&(name)))provider_symbol(context, #name))

const char *provider_file(struct ibv_context *context)
{
	Dl_info file;

	return dladdr(context->ops.post_send, &file) ? file.dli_fname : "unknown";
}

static void *provider_symbol(struct ibv_context *context, const char *name)
{
	void *library = dlopen(provider_file(context), RTLD_LAZY | RTLD_NOLOAD);
	void *symbol = library ? dlsym(library, name) : NULL;

	if (library)
		dlclose(library);
	return symbol;
}

const struct dv_provider_ext *provider_extension(struct ibv_context *context)
{
	typeof(&dverbs_provider_ext) get = FUNCTION(context, dverbs_provider_ext);

	return get ? get(DV_PROVIDER_EXT_VERSION) : NULL;
}

bool is_efa(struct ibv_context *context)
{
	return FUNCTION(context, efadv_query_device);
}

uint64_t reliable_operations(struct ibv_context *context)
{
	const uint64_t writes = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	const uint64_t atomics =
		IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	uint64_t ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
	struct ibv_device_attr device = { 0 };
	struct efadv_device_attr efa = { 0 };

	if (!is_efa(context)) {
		ibv_query_device(context, &device);
		return ops | writes | IBV_QP_EX_WITH_RDMA_READ | (device.atomic_cap ? atomics : 0);
	}
	FUNCTION(context, efadv_query_device)(context, &efa, sizeof(efa));
	if (efa.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ)
		ops |= IBV_QP_EX_WITH_RDMA_READ;
	return efa.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE ? ops | writes : ops;
}

struct ibv_qp *create_reliable_qp(struct ibv_qp_init_attr_ex *attr)
{
	struct efadv_qp_init_attr srd = { .driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD };
	struct ibv_context *context = attr->pd->context;
	typeof(&efadv_create_qp_ex) create_srd = FUNCTION(context, efadv_create_qp_ex);

	attr->qp_type = create_srd ? IBV_QPT_DRIVER : IBV_QPT_RC;
	return create_srd ? create_srd(context, attr, &srd, sizeof(srd))
			  : ibv_create_qp_ex(context, attr);
}

int path_to_self(struct ibv_context *context, struct ibv_ah_attr *path)
{
	struct ibv_port_attr port;
	struct ibv_gid_entry entry;
	int err = ibv_query_port(context, 1, &port);

	if (err)
		return err;
	*path = (struct ibv_ah_attr){
		.grh.hop_limit = 1,
		.dlid = port.lid,
		.is_global = port.link_layer != IBV_LINK_LAYER_INFINIBAND,
		.port_num = 1,
	};
	/* A RoCE port lists its routed GIDs last. */
	for (int i = 1; port.link_layer == IBV_LINK_LAYER_ETHERNET && i < port.gid_tbl_len; i++)
		if (!ibv_query_gid_ex(context, 1, i, &entry, 0))
			path->grh.sgid_index = i;
	return ibv_query_gid(context, 1, path->grh.sgid_index, &path->grh.dgid) ? errno : 0;
}

int connect_qp(struct ibv_qp *qp, const struct ibv_ah_attr *path, uint32_t peer_qpn)
{
	static const int datagram_steps[] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0,
					      IBV_QP_SQ_PSN };
	static const int rc_steps[] = {
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC,
	};
	const int *steps = qp->qp_type == IBV_QPT_RC ? rc_steps : datagram_steps;
	struct ibv_qp_attr attr = {
		.path_mtu = IBV_MTU_1024,
		.qkey = SETUP_QKEY,
		.dest_qp_num = peer_qpn,
		.qp_access_flags =
			IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
		.ah_attr = *path,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = 1,
		.port_num = 1,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	int err = 0;

	for (int step = 0; step < 3 && !err; step++) {
		attr.qp_state = IBV_QPS_INIT + step;
		err = ibv_modify_qp(qp, &attr, IBV_QP_STATE | steps[step]);
	}
	return err;
}
