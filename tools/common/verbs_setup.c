/* SPDX-License-Identifier: BSD-2-Clause */
/* Plain verbs set-up on either NIC and either provider. */
#include "verbs_setup.h"

#include <dlfcn.h>
#include <string.h>

#include <common/port.h>
#include <common/qp_states.h>
#include <common/verb_error.h>
#include <infiniband/efadv.h>

const char *setup_error(void)
{
	return own_error()->text;
}

const char *provider_file(struct ibv_context *context)
{
	Dl_info file;

	return dladdr(context->ops.post_send, &file) ? file.dli_fname : "unknown";
}

void *provider_symbol(struct ibv_context *context, const char *name)
{
	void *library = dlopen(provider_file(context), RTLD_LAZY | RTLD_NOLOAD);
	void *symbol = library ? dlsym(library, name) : NULL;

	if (library)
		dlclose(library);
	return symbol;
}

const struct dv_provider_ext *provider_extension(struct ibv_context *context)
{
	typeof(&dverbs_provider_ext) get = PROVIDER_FUNCTION(context, dverbs_provider_ext);

	return get ? get(DV_PROVIDER_EXT_VERSION) : NULL;
}

bool is_efa(struct ibv_context *context)
{
	return PROVIDER_FUNCTION(context, efadv_query_device);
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
	PROVIDER_FUNCTION(context, efadv_query_device)(context, &efa, sizeof(efa));
	if (efa.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ)
		ops |= IBV_QP_EX_WITH_RDMA_READ;
	return efa.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE ? ops | writes : ops;
}

struct ibv_qp_init_attr_ex usual_qp_attr(struct ibv_pd *pd, struct ibv_cq *cq, uint32_t depth,
					 uint32_t max_inline, uint64_t operations)
{
	return (struct ibv_qp_init_attr_ex){
		.qp_type = IBV_QPT_UD,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { depth, depth, 1, 1, max_inline },
		.comp_mask =
			IBV_QP_INIT_ATTR_PD | (operations ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.pd = pd,
		.send_ops_flags = operations,
	};
}

struct ibv_qp *create_reliable_qp(struct ibv_qp_init_attr_ex *attr)
{
	struct efadv_qp_init_attr srd = { .driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD };
	struct ibv_context *context = attr->pd->context;
	typeof(&efadv_create_qp_ex) create_srd = PROVIDER_FUNCTION(context, efadv_create_qp_ex);

	attr->qp_type = create_srd ? IBV_QPT_DRIVER : IBV_QPT_RC;
	return create_srd ? create_srd(context, attr, &srd, sizeof(srd))
			  : ibv_create_qp_ex(context, attr);
}

/* As the libraries would choose it. */
static int find_own_port(struct ibv_context *context, struct port *port)
{
	struct dv_queues_attr attr = { 0 };
	union ibv_gid gid;

	return read_port_settings(&attr, &gid) ?: choose_port(context, &attr, port);
}

int path_to_self(struct ibv_context *context, struct ibv_ah_attr *path)
{
	struct port port;
	const int err = find_own_port(context, &port);

	if (!err)
		*path = path_to_own_port(&port);
	return err;
}

struct ibv_qp_attr usual_qp_settings(const struct ibv_ah_attr *path, uint32_t peer_qpn)
{
	return (struct ibv_qp_attr){
		.path_mtu = IBV_MTU_1024,
		.qkey = SETUP_QKEY,
		.dest_qp_num = peer_qpn,
		.qp_access_flags =
			IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
		.ah_attr = *path,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = 1,
		.port_num = path->port_num ?: 1,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
}

int connect_qp(struct ibv_qp *qp, const struct ibv_ah_attr *path, uint32_t peer_qpn)
{
	struct ibv_qp_attr settings = usual_qp_settings(path, peer_qpn);
	enum qp_kind kind;
	struct port port;
	const int err =
		find_qp_kind(qp, is_efa(qp->context), &kind) ?: find_own_port(qp->context, &port);

	if (err)
		return err;
	settings.pkey_index = port.pkey_index;
	return start_qp(qp, kind, &settings, kind == QP_DCT ? IBV_QPS_RTR : IBV_QPS_RTS);
}

int open_verbs_context(struct ibv_context **context, const char *name, bool stock)
{
	struct ibv_device **list, **at;
	int err = try_create(at = list = ibv_get_device_list(NULL), "list the devices");

	*context = NULL;
	if (!list)
		return err;
	while (name && *at && strcmp(ibv_get_device_name(*at), name) != 0)
		at++;
	err = *at ? try_create(*context = ibv_open_device(*at), "open the device")
		  : refuse(-ENODEV, "there is no device %s", name ?: "at all");
	ibv_free_device_list(list);
	if (!*context || !provider_extension(*context) == stock)
		return err;
	err = refuse(-ENODEV, "%s serves the device, and is not %s provider",
		     provider_file(*context), stock ? "the stock" : "our");
	ibv_close_device(*context);
	*context = NULL;
	return err;
}

static int register_memory(struct verbs_device *device, void *memory, size_t size)
{
	const uint64_t ops = device->operations;
	const int access =
		IBV_ACCESS_LOCAL_WRITE |
		(ops & IBV_QP_EX_WITH_RDMA_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0) |
		(ops & IBV_QP_EX_WITH_RDMA_READ ? IBV_ACCESS_REMOTE_READ : 0) |
		(ops & IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD ? IBV_ACCESS_REMOTE_ATOMIC : 0);
	const int err = try_create(device->pd = ibv_alloc_pd(device->context), "create a PD");

	return err
		       ?: try_create(device->mr = ibv_reg_mr(device->pd, memory, size, access),
				     "register memory");
}

int open_verbs_device(struct verbs_device *device, const char *name, bool stock, void *memory,
		      size_t size)
{
	int err;

	*device = (struct verbs_device){ 0 };
	err = open_verbs_context(&device->context, name, stock);
	if (err)
		return err;
	device->operations = reliable_operations(device->context);
	err = path_to_self(device->context, &device->path) ?: register_memory(device, memory, size);
	if (err)
		close_verbs_device(device);
	return err;
}

void close_verbs_device(struct verbs_device *device)
{
	if (device->mr)
		ibv_dereg_mr(device->mr);
	if (device->pd)
		ibv_dealloc_pd(device->pd);
	if (device->context)
		ibv_close_device(device->context);
	*device = (struct verbs_device){ 0 };
}
