/* SPDX-License-Identifier: BSD-2-Clause */
/* Calls that only some of the libraries under test export, found when the test runs. */
#ifndef TESTS_SUPPORT_LATE_H
#define TESTS_SUPPORT_LATE_H

#include <dlfcn.h>

#include <infiniband/verbs_recent.h>

/* A function that our headers declare; NULL if no loaded library has it. */
#define LATE(function) ((__typeof__(&(function)))dlsym(RTLD_DEFAULT, #function))

/* The same for the verbs below, which the system's header may or may not declare. */
#define LATE_VERB(verb) ((late_##verb *)dlsym(RTLD_DEFAULT, #verb))

struct ibv_comp_cntr;

typedef struct ibv_mr *late_ibv_reg_mr_ex(struct ibv_pd *, struct recent_mr_init_attr *);
typedef void *late_ibv_alloc_dmah(struct ibv_context *, void *attr);
typedef int late_ibv_query_port_speed(struct ibv_context *, uint32_t port, uint64_t *speed);
typedef int late__ibv_query_comp_cntr_caps(struct ibv_context *, struct recent_comp_cntr_caps *,
					   size_t size);
typedef struct ibv_comp_cntr *late_ibv_create_comp_cntr(struct ibv_context *,
							struct recent_comp_cntr_init_attr *);
typedef int late_ibv_destroy_comp_cntr(struct ibv_comp_cntr *);
typedef int late_ibv_qp_attach_comp_cntr(struct ibv_qp *, struct ibv_comp_cntr *,
					 struct recent_qp_attach_comp_cntr_attr *);
typedef int late_ibv_read_comp_cntr(struct ibv_comp_cntr *, uint64_t *value);
typedef int late_ibv_set_comp_cntr(struct ibv_comp_cntr *, uint64_t value);
typedef late_ibv_read_comp_cntr late_ibv_read_err_comp_cntr;
typedef late_ibv_set_comp_cntr late_ibv_set_err_comp_cntr, late_ibv_inc_comp_cntr,
	late_ibv_inc_err_comp_cntr;

#endif
