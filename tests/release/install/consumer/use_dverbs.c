/* SPDX-License-Identifier: BSD-2-Clause */
/* Needs the inline header, libdverbs and libibverbs. */
#include <stdio.h>

#include <dverbs/direct.h>

#if defined(OUTSIDE_THE_TREE) && __has_include(<infiniband/verbs_recent.h>)
#error "the include/infiniband of dverbs shadows the distro's"
#endif

int main(void)
{
	printf("%s: %s\n", ibv_wc_status_str(IBV_WC_RETRY_EXC_ERR),
	       dv_explain(DV_NIC_ANY, IBV_WC_RETRY_EXC_ERR, 0));
	return 0;
}
