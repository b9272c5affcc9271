/* SPDX-License-Identifier: BSD-2-Clause */
/* What the EFA files of libdverbs share. struct nic says what most of them do. */
#ifndef DIRECT_EFA_H
#define DIRECT_EFA_H

#include "../internal.h"

#define EFA_SLOT_WORDS (sizeof(struct dv_slot) / sizeof(uint64_t))

/* poll.c */
void efa_arm(const struct dv_cq_state *cq);
void efa_expect(struct dv_qp_entry *entry);
enum entry_kind efa_identify(const struct dv_cq *cq, const char *at, uint32_t *qpn);
bool efa_take_any(const struct dv_qp_entry *entry, const char *at, struct dv_completion *out);

#endif
