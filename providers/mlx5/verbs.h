/* SPDX-License-Identifier: BSD-2-Clause */
/* The verbs that this provider implements, each declared with the type of its slot in ops.h. */
#ifndef MLX5_VERBS_H
#define MLX5_VERBS_H

#include <providers/common/ops.h>

/* clang-format off */
#define FOR_EACH_VERB(X) \
	X(query_device_ex) X(query_rt_values) X(free_context) \
	X(alloc_pd) X(import_pd) X(alloc_td) X(dealloc_td) X(alloc_parent_domain) \
	X(alloc_null_mr) X(unimport_mr) X(bind_mw) \
	X(alloc_dm) X(free_dm) X(import_dm) X(unimport_dm) X(dm_export_dmabuf_fd) \
	X(create_ah) X(destroy_ah) \
	X(create_cq_ex) X(resize_cq) X(destroy_cq) X(poll_cq) X(req_notify_cq) X(cq_event) \
	X(create_srq) X(create_srq_ex) X(get_srq_num) X(destroy_srq) X(post_srq_recv) \
	X(create_qp) X(create_qp_ex) X(open_qp) X(destroy_qp) X(modify_qp) \
	X(modify_qp_rate_limit) X(query_qp) X(query_qp_data_in_order) X(query_ece) X(set_ece) \
	X(post_send) X(post_recv)
/* clang-format on */

#define DECLARE_VERB(name) VERB_TYPE(name) mlx5_##name;
FOR_EACH_VERB(DECLARE_VERB)

#endif
