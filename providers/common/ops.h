/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a provider implements. The members are those of libibverbs' private table in rdma-core 65,
 * in its order; older releases lack some, and libibverbs.c closes the gaps. A NULL member keeps
 * libibverbs' default, mostly EOPNOTSUPP. Those that no provider of ours has are left untyped.
 */
#ifndef PROVIDERS_OPS_H
#define PROVIDERS_OPS_H

#include <infiniband/verbs_recent.h>

struct verbs_ops {
	int (*advise_mr)(struct ibv_pd *, enum ibv_advise_mr_advice, uint32_t flags,
			 struct ibv_sge *, uint32_t count);
	void *alloc_buf;
	struct ibv_dm *(*alloc_dm)(struct ibv_context *, struct ibv_alloc_dm_attr *);
	void *(*alloc_dmah)(void *first, void *attr);
	struct ibv_mw *(*alloc_mw)(struct ibv_pd *, enum ibv_mw_type);
	struct ibv_mr *(*alloc_null_mr)(struct ibv_pd *);
	struct ibv_pd *(*alloc_parent_domain)(struct ibv_context *,
					      struct ibv_parent_domain_init_attr *);
	struct ibv_pd *(*alloc_pd)(struct ibv_context *);
	struct ibv_td *(*alloc_td)(struct ibv_context *, struct ibv_td_init_attr *);
	void (*async_event)(struct ibv_context *, struct ibv_async_event *);
	void *attach_counters_point_flow;
	int (*attach_mcast)(struct ibv_qp *, const union ibv_gid *, uint16_t lid);
	int (*bind_mw)(struct ibv_qp *, struct ibv_mw *, struct ibv_mw_bind *);
	int (*close_xrcd)(struct ibv_xrcd *);
	void (*cq_event)(struct ibv_cq *);
	struct ibv_ah *(*create_ah)(struct ibv_pd *, struct ibv_ah_attr *);
	struct recent_comp_cntr *(*create_comp_cntr)(struct ibv_context *,
						     struct recent_comp_cntr_init_attr *);
	void *(*create_counters)(void *first, void *attr);
	struct ibv_cq *(*create_cq)(struct ibv_context *, int cqe, struct ibv_comp_channel *,
				    int vector);
	struct ibv_cq_ex *(*create_cq_ex)(struct ibv_context *, struct ibv_cq_init_attr_ex *);
	void *(*create_flow)(void *first, void *attr);
	void *(*create_flow_action_esp)(void *first, void *attr);
	struct ibv_qp *(*create_qp)(struct ibv_pd *, struct ibv_qp_init_attr *);
	struct ibv_qp *(*create_qp_ex)(struct ibv_context *, struct ibv_qp_init_attr_ex *);
	void *(*create_rwq_ind_table)(void *first, void *attr);
	struct ibv_srq *(*create_srq)(struct ibv_pd *, struct ibv_srq_init_attr *);
	struct ibv_srq *(*create_srq_ex)(struct ibv_context *, struct ibv_srq_init_attr_ex *);
	void *(*create_wq)(void *first, void *attr);
	void *dealloc_dmah;
	int (*dealloc_mw)(struct ibv_mw *);
	int (*dealloc_pd)(struct ibv_pd *);
	int (*dealloc_td)(struct ibv_td *);
	int (*dereg_mr)(struct ibv_mr *);
	int (*destroy_ah)(struct ibv_ah *);
	int (*destroy_comp_cntr)(struct recent_comp_cntr *);
	void *destroy_counters;
	int (*destroy_cq)(struct ibv_cq *);
	void *destroy_flow;
	void *destroy_flow_action;
	int (*destroy_qp)(struct ibv_qp *);
	void *destroy_rwq_ind_table;
	int (*destroy_srq)(struct ibv_srq *);
	void *destroy_wq;
	int (*detach_mcast)(struct ibv_qp *, const union ibv_gid *, uint16_t lid);
	int (*dm_export_dmabuf_fd)(struct ibv_dm *);
	void *free_buf;
	void (*free_context)(struct ibv_context *);
	int (*free_dm)(struct ibv_dm *);
	int (*get_srq_num)(struct ibv_srq *, uint32_t *number);
	struct ibv_dm *(*import_dm)(struct ibv_context *, uint32_t handle);
	struct ibv_mr *(*import_mr)(struct ibv_pd *, uint32_t handle);
	struct ibv_pd *(*import_pd)(struct ibv_context *, uint32_t handle);
	int (*inc_comp_cntr)(struct recent_comp_cntr *, uint64_t amount);
	int (*inc_err_comp_cntr)(struct recent_comp_cntr *, uint64_t amount);
	int (*modify_cq)(struct ibv_cq *, struct ibv_modify_cq_attr *);
	void *modify_flow_action_esp;
	int (*modify_qp)(struct ibv_qp *, struct ibv_qp_attr *, int mask);
	int (*modify_qp_rate_limit)(struct ibv_qp *, struct ibv_qp_rate_limit_attr *);
	int (*modify_srq)(struct ibv_srq *, struct ibv_srq_attr *, int mask);
	void *modify_wq;
	struct ibv_qp *(*open_qp)(struct ibv_context *, struct ibv_qp_open_attr *);
	struct ibv_xrcd *(*open_xrcd)(struct ibv_context *, struct ibv_xrcd_init_attr *);
	int (*poll_cq)(struct ibv_cq *, int count, struct ibv_wc *);
	int (*post_recv)(struct ibv_qp *, struct ibv_recv_wr *, struct ibv_recv_wr **bad);
	int (*post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **bad);
	void *post_srq_ops;
	int (*post_srq_recv)(struct ibv_srq *, struct ibv_recv_wr *, struct ibv_recv_wr **bad);
	int (*qp_attach_comp_cntr)(struct ibv_qp *, struct recent_comp_cntr *,
				   struct recent_qp_attach_comp_cntr_attr *);
	int (*query_comp_cntr_caps)(struct ibv_context *, struct recent_comp_cntr_caps *,
				    size_t size);
	int (*query_device_ex)(struct ibv_context *, const struct ibv_query_device_ex_input *,
			       struct ibv_device_attr_ex *, size_t size);
	int (*query_ece)(struct ibv_qp *, struct ibv_ece *);
	int (*query_port)(struct ibv_context *, uint8_t port, struct ibv_port_attr *);
	int (*query_port_speed)(struct ibv_context *, uint32_t port, uint64_t *speed);
	int (*query_qp)(struct ibv_qp *, struct ibv_qp_attr *, int mask, struct ibv_qp_init_attr *);
	int (*query_qp_data_in_order)(struct ibv_qp *, enum ibv_wr_opcode, uint32_t flags);
	int (*query_rt_values)(struct ibv_context *, struct ibv_values_ex *);
	int (*query_srq)(struct ibv_srq *, struct ibv_srq_attr *);
	int (*read_comp_cntr)(struct recent_comp_cntr *, uint64_t *value);
	void *read_counters;
	int (*read_err_comp_cntr)(struct recent_comp_cntr *, uint64_t *value);
	struct ibv_mr *(*reg_dm_mr)(struct ibv_pd *, struct ibv_dm *, uint64_t offset,
				    size_t length, unsigned int access);
	struct ibv_mr *(*reg_dmabuf_mr)(struct ibv_pd *, uint64_t offset, size_t length,
					uint64_t iova, int fd, int access);
	struct ibv_mr *(*reg_mr)(struct ibv_pd *, void *addr, size_t length, uint64_t iova,
				 int access);
	struct ibv_mr *(*reg_mr_ex)(struct ibv_pd *, struct recent_mr_init_attr *);
	int (*req_notify_cq)(struct ibv_cq *, int solicited_only);
	int (*rereg_mr)(struct ibv_mr *, int flags, struct ibv_pd *, void *addr, size_t length,
			int access);
	int (*resize_cq)(struct ibv_cq *, int cqe);
	int (*set_comp_cntr)(struct recent_comp_cntr *, uint64_t value);
	int (*set_ece)(struct ibv_qp *, struct ibv_ece *);
	int (*set_err_comp_cntr)(struct recent_comp_cntr *, uint64_t value);
	void (*unimport_dm)(struct ibv_dm *);
	void (*unimport_mr)(struct ibv_mr *);
	void (*unimport_pd)(struct ibv_pd *);
};

/* Declares a function for that slot. */
#define VERB_TYPE(name) __typeof__(*((struct verbs_ops *)0)->name)

#endif
