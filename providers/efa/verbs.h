/* SPDX-License-Identifier: BSD-2-Clause */
/* The verbs that this provider implements itself. */
#ifndef EFA_VERBS_H
#define EFA_VERBS_H

#include <providers/common/ops.h>

/* clang-format off */
#define FOR_EACH_VERB(X) \
	X(query_device_ex) X(free_context) X(alloc_pd) X(alloc_parent_domain) X(alloc_td) \
	X(create_ah) X(destroy_ah) \
	X(create_cq_ex) X(destroy_cq) X(poll_cq) X(req_notify_cq) X(cq_event) \
	X(create_qp) X(create_qp_ex) X(modify_qp) X(query_qp) X(query_qp_data_in_order) \
	X(destroy_qp) X(post_send) X(post_recv) \
	X(create_comp_cntr) X(read_comp_cntr) X(set_comp_cntr) X(inc_comp_cntr) \
	X(read_err_comp_cntr) X(set_err_comp_cntr) X(inc_err_comp_cntr)
/* clang-format on */

#define DECLARE_VERB(name) VERB_TYPE(name) efa_##name;
FOR_EACH_VERB(DECLARE_VERB)

#endif
