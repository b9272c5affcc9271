/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Threads of a kernel each write a row with RDMA, and then signal. It runs on EFA and on mlx5.
 *
 *   nvcc -arch=native gpu_write.cu -ldverbs -libverbs
 *
 * The rows are in mapped host memory, to keep it short. A real program registers GPU memory with
 * ibv_reg_dmabuf_mr().
 */
#include <stdio.h>

#include <dverbs/gpu.cuh>

enum {
	THREADS = 8,
	ROW_WORDS = 64,
};

struct rows {
	uint64_t from[THREADS][ROW_WORDS], to[THREADS][ROW_WORDS];
	uint64_t signal[THREADS];
	uint64_t wrong[THREADS];
};

struct job {
	struct dv_gpu_queue queue;
	struct dv_gpu_peer peer;
	struct rows *rows; /* the GPU's address */
	uint64_t addr;	   /* the NIC's */
	uint32_t lkey, rkey;
};

#define ADDR_OF(job, member) ((job)->addr + (uint64_t)((char *)&(member) - (char *)(job)->rows))

DV_GPU_CALL void exchange_row(const struct job *job, unsigned int me)
{
	struct rows *rows = job->rows;
	const struct dv_buf src = { ADDR_OF(job, rows->from[me]), sizeof(rows->from[me]),
				    job->lkey };
	const struct dv_remote dst = { ADDR_OF(job, rows->to[me]), job->rkey };
	const struct dv_remote signal = { ADDR_OF(job, rows->signal[me]), job->rkey };
	const struct dv_gpu_queue *queue = &job->queue;
	int err;

	while ((err = dv_gpu_write(queue, &job->peer, src, dst, 0)) == -EAGAIN)
		dv_gpu_poll(queue); /* frees the slots of what has completed */
	if (!err)
		err = dv_gpu_signal(queue, &job->peer, 1, signal, 0); /* follows the data */

	/* The receiver's part. Here it is the same thread. */
	if (!err)
		err = dv_gpu_wait_signal(queue, &rows->signal[me], 1, 0);
	for (int i = 0; !err && i < ROW_WORDS; i++)
		rows->wrong[me] += rows->to[me][i] != rows->from[me][i];
	if (err || dv_gpu_wait(queue, 0))
		rows->wrong[me]++;
}

#ifdef __CUDACC__
__global__ void exchange_rows(const __grid_constant__ struct job job)
{
	exchange_row(&job, threadIdx.x);
}

static int launch(const struct job *job)
{
	exchange_rows<<<1, THREADS>>>(*job);
	return cudaDeviceSynchronize() ? -EIO : 0;
}
#else
/* Without a GPU, the program that includes this file supplies both. */
static int dv_gpu_use_cuda(struct dv_gpu_memory *memory);
static int launch(const struct job *job);
#endif

static int run(struct ibv_pd *pd, const struct dv_gpu_memory *memory, struct job *job)
{
	static struct dv_queues_attr attr;
	static struct dv_peer peer;
	struct dv_queues queues;
	int err;

	attr.send_depth = attr.recv_depth = 16;
	err = dv_queues_create(&queues, pd, &attr);
	if (!err)
		err = dv_peer_open(&peer, &queues, &queues.address); /* or another process's */
	if (!err)
		err = dv_gpu_create(&job->queue, &queues, memory, 64, 0);
	if (!err) {
		dv_gpu_peer_init(&job->peer, &job->queue, &peer);
		err = launch(job);
	}
	if (!err)
		err = dv_gpu_check(&job->queue, NULL);

	if (err)
		fprintf(stderr, "error %d: %s\n", err, dv_last_error());
	dv_gpu_destroy(&job->queue);
	dv_peer_close(&peer);
	dv_queues_destroy(&queues);
	return err;
}

int main(void)
{
	static union {
		struct rows rows;
		char pages[1 << 16];
	} host __attribute__((aligned(1 << 16)));
	static struct job job;
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	struct ibv_mr *mr = pd ? ibv_reg_mr(pd, &host, sizeof(host),
					    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)
			       : NULL;
	struct dv_gpu_memory memory;
	void *on_gpu;
	int failed;

	if (!mr || dv_gpu_use_cuda(&memory) ||
	    memory.map(memory.context, &host, sizeof(host), false, &on_gpu)) {
		fprintf(stderr, "no usable %s\n", mr ? "GPU" : "RDMA device");
		return 1;
	}
	job.rows = (struct rows *)on_gpu;
	job.addr = (uintptr_t)&host;
	job.lkey = mr->lkey;
	job.rkey = mr->rkey;
	for (int i = 0; i < THREADS * ROW_WORDS; i++)
		host.rows.from[i / ROW_WORDS][i % ROW_WORDS] = i + 1;

	failed = run(pd, &memory, &job) != 0;
	for (int i = 0; i < THREADS; i++)
		failed |= host.rows.wrong[i] || !host.rows.signal[i];
	if (!failed)
		printf("%s: %d threads wrote a row each\n", ibv_get_device_name(devices[0]),
		       THREADS);
	memory.unmap(memory.context, &host);
	ibv_dereg_mr(mr);
	ibv_dealloc_pd(pd);
	ibv_close_device(context);
	ibv_free_device_list(devices);
	return failed;
}
