/* SPDX-License-Identifier: BSD-2-Clause */
/* An RDMA write through the direct API, from one buffer to another. It runs on EFA and on mlx5. */
#include <stdio.h>
#include <string.h>

#include <dverbs/direct.h>

static struct {
	char from[32], to[32];
} text = { "written by the NIC", "" };

/* Returns the status of the write's completion, or a negative errno. */
static int write_to_ourselves(struct ibv_pd *pd, const struct ibv_mr *mr)
{
	const struct dv_buf from = { (uintptr_t)text.from, sizeof(text.from), mr->lkey };
	const struct dv_remote to = { (uintptr_t)text.to, mr->rkey };
	struct dv_completion done = { 0 };
	struct dv_peer peer = { 0 };

	struct dv_queues_attr attr = { .send_depth = 64, .recv_depth = 64 };
	struct dv_queues q;
	int err = dv_queues_create(&q, pd, &attr); /* SRD on EFA, DC on mlx5 */

	if (!err)
		err = dv_peer_open(&peer, &q, &q.address); /* or another process's address */
	if (!err)
		err = dv_sq_write(&q.sq, &peer, from, to, 42, 0); /* stages a descriptor */
	if (!err)
		dv_sq_ring(&q.sq); /* one doorbell for all that is staged */
	while (!err)
		err = dv_cq_poll(&q.cq, &done, 1); /* 1 at last, with done.id == 42 */

	dv_queues_destroy(&q);
	dv_peer_close(&peer);
	if (err < 0)
		fprintf(stderr, "%s\n", dv_last_error());
	else if (done.status)
		fprintf(stderr, "%s\n", dv_explain(DV_NIC_ANY, done.status, done.vendor));
	return err < 0 ? err : done.status;
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	struct ibv_mr *mr = pd ? ibv_reg_mr(pd, &text, sizeof(text),
					    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)
			       : NULL;
	int failed;

	if (!mr) {
		fprintf(stderr, "no usable RDMA device; try: dverbs run --sim efa -- PROGRAM\n");
		return 1;
	}
	failed = write_to_ourselves(pd, mr);
	if (!failed)
		printf("%s: %s\n", ibv_get_device_name(devices[0]), text.to);
	ibv_dereg_mr(mr);
	ibv_dealloc_pd(pd);
	ibv_close_device(context);
	ibv_free_device_list(devices);
	return failed || strcmp(text.from, text.to) != 0;
}
