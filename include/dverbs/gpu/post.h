/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How a kernel posts: reserve slots, write descriptors, and ring in the order of the slots.
 *
 * No simulator can show that a weaker fence is safe, so each sequence is one that ships:
 *
 *   EFA           eight 8-byte stores, system fence, 4-byte doorbell,    efa-dp-direct 0.0.1
 *                 system fence
 *   mlx5          16-byte stores, fence, wait for the turn, release,     UCX 1.22, gdaki
 *                 register, record, release, register, pass the turn
 *   mlx5, owned   the same without the first fence and the turn          DOCA GPUNetIO, exclusive
 *
 * efa-dp-direct has one owner for a queue, so on EFA a post waits for its turn before it stores
 * anything. The fences of mlx5 reach the GPU; for a ring in host memory they reach the system, as
 * in NVSHMEM's IBGDA. Where a CPU thread rings, the same stores go to host memory that it watches.
 */
#ifndef DVERBS_GPU_POST_H
#define DVERBS_GPU_POST_H

#include <dverbs/gpu/machine.h>
#include <dverbs/gpu_host.h>

struct dv_gpu_request {
	uint32_t op; /* enum dv_op */
	bool has_imm;
	bool has_value; /* send the first local.len bytes of @operand */
	bool is_flush;
	uint32_t imm;
	struct dv_buf local;
	struct dv_remote remote;
	uint64_t operand, compare;
};

/* The threads that post together: one, or the lanes of a warp. */
struct dv_gpu_team {
	const struct dv_gpu_queue *queue;
	bool warp, owned, block;
	bool leads;	/* this thread reserves and rings */
	bool posts;	/* this thread has a request */
	uint32_t rank;	/* among those that have */
	uint32_t count; /* of those */
	uint32_t first; /* their first slot */
};

DV_GPU_CALL bool dv_gpu_is_efa(const struct dv_gpu_queue *queue)
{
	const uint32_t named = DV_NIC;

	return named == DV_NIC_EFA || (named == DV_NIC_ANY && queue->nic == DV_NIC_EFA);
}

/* The flags for a post by one thread. A queue that a warp owns is shared among its lanes. */
DV_GPU_CALL uint32_t dv_gpu_alone(uint32_t flags)
{
	if (!(flags & DV_GPU_WARP))
		return flags;
	return flags & (DV_GPU_OWNED | DV_GPU_BLOCK) ? DV_GPU_BLOCK : 0;
}

DV_GPU_CALL struct dv_gpu_team dv_gpu_team_of(const struct dv_gpu_queue *queue, uint32_t flags,
					      bool posts)
{
	struct dv_gpu_team team = { queue, false, false, false, true, true, 0, 1, 0 };

	team.owned = flags & DV_GPU_OWNED;
	team.block = flags & (DV_GPU_OWNED | DV_GPU_BLOCK);
	if (flags & DV_GPU_WARP) {
		const uint32_t posting = dv_gpu_ballot(posts);

		team.warp = true;
		team.leads = dv_gpu_lane() == 0;
		team.posts = posts;
		team.rank = dv_gpu_count_bits(posting & ((1u << dv_gpu_lane()) - 1));
		team.count = dv_gpu_count_bits(posting);
	}
	return team;
}

DV_GPU_CALL void dv_gpu_sync(const struct dv_gpu_team *team)
{
	if (team->warp)
		dv_gpu_sync_warp();
}

/* Returns the count from before. An owner needs no atomic operation. */
DV_GPU_CALL uint32_t dv_gpu_advance(uint32_t *count, uint32_t by, const struct dv_gpu_team *team)
{
	uint32_t before;

	if (!team->owned)
		return team->warp ? dv_gpu_add(count, by, team->block)
				  : dv_gpu_step(count, by == 1, team->queue->all_ones, team->block);
	before = dv_gpu_load(count, true);
	dv_gpu_store(count, before + by, true);
	return before;
}

/*
 * Takes room first and slots second, so that a slot never has to be given back. Looking before
 * taking keeps threads that retry from holding the room below zero among themselves.
 */
DV_GPU_CALL int dv_gpu_reserve(struct dv_gpu_team *team)
{
	struct dv_gpu_counts *counts = team->queue->counts;
	const int32_t wanted = (int32_t)team->count;
	const int32_t room = (int32_t)dv_gpu_load(&counts->room, team->block);

	if (room < wanted)
		return room < -DV_GPU_FAILED_ROOM / 2 ? -EIO : -EAGAIN;
	if ((int32_t)dv_gpu_advance(&counts->room, -team->count, team) < wanted) {
		dv_gpu_advance(&counts->room, team->count, team);
		return -EAGAIN;
	}
	team->first = dv_gpu_advance(&counts->reserved, team->count, team);
	return 0;
}

DV_GPU_CALL void dv_gpu_await_turn(const struct dv_gpu_team *team)
{
	while (!team->owned && dv_gpu_load(&team->queue->counts->rung, team->block) != team->first)
		dv_gpu_pause();
}

DV_GPU_CALL void dv_gpu_efa_store(const struct dv_gpu_queue *queue, const struct dv_gpu_peer *peer,
				  const struct dv_gpu_request *request, uint32_t slot)
{
	const uint32_t index = slot & queue->slot_mask;
	char *to = queue->ring + index * (uint64_t)DV_EFA_WQE_SIZE;
	uint64_t word[DV_EFA_WQE_WORDS];
	struct dv_efa_request efa;

	efa.head = index | dv_efa_phase((slot & (queue->slot_mask + 1)) != 0);
	efa.id_high = 0;
	efa.op = request->op == DV_OP_READ ? DV_EFA_OP_READ : DV_EFA_OP_WRITE;
	efa.op |= request->has_imm ? DV_EFA_CTRL1_IMM : 0;
	efa.imm = request->imm;
	efa.address = peer->efa;
	efa.remote_addr = request->remote.addr;
	efa.rkey = request->remote.rkey;
	efa.addr = request->local.addr;
	efa.len_key = dv_len_key(request->local.len, request->local.lkey);
	/* A descriptor of this size cannot hold the bytes of a write. */
	if (request->has_value) {
		dv_gpu_put64(&queue->scratch[index], request->operand);
		efa.addr = queue->scratch_addr + index * sizeof(uint64_t);
		efa.len_key = dv_len_key(request->local.len, queue->scratch_lkey);
	}
	dv_efa_encode(word, DV_EFA_WQE_WORDS, &efa);
	DV_UNROLL
	for (int i = 0; i < DV_EFA_WQE_WORDS; i++)
		dv_gpu_put64(to + i * sizeof(uint64_t), word[i]);
}

/* A warp needs several doorbells if the device's batch is shorter than it. */
DV_GPU_CALL void dv_gpu_efa_post(const struct dv_gpu_queue *queue, const struct dv_gpu_peer *peer,
				 const struct dv_gpu_request *request,
				 const struct dv_gpu_team *team)
{
	const uint32_t batch = team->warp ? queue->batch : 1;

	if (team->leads)
		dv_gpu_await_turn(team);
	for (uint32_t from = 0; from < team->count; from += batch) {
		const uint32_t to = from + batch < team->count ? from + batch : team->count;

		dv_gpu_sync(team);
		if (team->posts && team->rank >= from && team->rank < to) {
			dv_gpu_efa_store(queue, peer, request, team->first + team->rank);
			dv_gpu_fence(true);
		}
		dv_gpu_sync(team);
		if (team->leads) {
			dv_gpu_put32(queue->doorbell, (uint16_t)(team->first + to));
			dv_gpu_fence(true);
		}
	}
}

DV_GPU_CALL uint32_t dv_gpu_mlx5_op(const struct dv_gpu_request *request)
{
	if (request->op == DV_OP_WRITE)
		return request->has_imm ? DV_MLX5_OP_WRITE_IMM : DV_MLX5_OP_WRITE;
	if (request->op == DV_OP_READ)
		return DV_MLX5_OP_READ;
	return request->op == DV_OP_FETCH_ADD ? DV_MLX5_OP_FETCH_ADD : DV_MLX5_OP_CMP_SWAP;
}

DV_GPU_CALL void dv_gpu_mlx5_store(const struct dv_gpu_queue *queue, const struct dv_gpu_peer *peer,
				   const struct dv_gpu_request *request, uint32_t slot)
{
	struct dv_mlx5_unit unit[DV_GPU_MLX5_SLOT_BLOCKS * DV_MLX5_BLOCK_UNITS], *payload;
	char *to = queue->ring + (slot & queue->slot_mask) * sizeof(unit);
	const struct dv_gpu_peer address = *peer;
	struct dv_mlx5_request mlx5;

	mlx5.head = dv_mlx5_head(queue->qpn, slot * DV_GPU_MLX5_SLOT_BLOCKS & DV_MLX5_INDEX_MASK);
	mlx5.op = dv_gpu_mlx5_op(request);
	mlx5.flags = DV_MLX5_CTRL_SIGNALED;
	mlx5.imm = dv_swap32(request->imm);
	mlx5.address_units = DV_MLX5_FULL_ADDRESS;
	mlx5.address = NULL;
	mlx5.remote_addr = request->remote.addr;
	mlx5.rkey = request->remote.rkey;
	mlx5.swap_add = request->operand;
	mlx5.compare = request->compare;
	mlx5.inlined = request->has_value;
	mlx5.len_key = dv_len_key(request->local.len, request->local.lkey);
	payload = dv_mlx5_encode_header(unit, unit + DV_MLX5_BLOCK_UNITS, &mlx5,
					dv_mlx5_units(&mlx5));
	DV_UNROLL
	for (int i = 0; i < DV_MLX5_FULL_ADDRESS; i++)
		unit[1 + i] = address.mlx5[i];
	if (request->has_value)
		dv_mlx5_put(payload,
			    dv_swap32(request->local.len | DV_MLX5_INLINE) | request->operand << 32,
			    request->operand >> 32);
	else
		dv_mlx5_put_packed_data(payload, request->local.addr, mlx5.len_key);
	DV_UNROLL
	for (uint32_t i = 0; i <= dv_mlx5_header_units(&mlx5); i++)
		dv_gpu_put128(to + i * sizeof(*unit), unit[i].word[0], unit[i].word[1]);
}

/*
 * The register takes the index of the next free block, so ringing reads no WQE. The first ring
 * starts the NIC early. The second is for a NIC that has dropped the first and reads the record.
 */
DV_GPU_CALL void dv_gpu_mlx5_post(const struct dv_gpu_queue *queue, const struct dv_gpu_peer *peer,
				  const struct dv_gpu_request *request,
				  const struct dv_gpu_team *team)
{
	const uint32_t next = (team->first + team->count) * DV_GPU_MLX5_SLOT_BLOCKS;
	const uint64_t doorbell = dv_mlx5_ctrl_qpn(queue->qpn) | dv_mlx5_ctrl_index(next);
	const bool system = queue->system_fences;

	if (team->posts)
		dv_gpu_mlx5_store(queue, peer, request, team->first + team->rank);
	if (team->warp || !team->owned)
		dv_gpu_fence(system);
	dv_gpu_sync(team);
	if (!team->leads)
		return;
	dv_gpu_await_turn(team);
	dv_gpu_release(system);
	dv_gpu_put_register(queue->doorbell, doorbell);
	dv_gpu_store_system(queue->record, dv_mlx5_record(next));
	dv_gpu_release(system);
	dv_gpu_put_register(queue->doorbell, doorbell);
}

DV_GPU_CALL int dv_gpu_admit(const struct dv_gpu_queue *queue, const struct dv_gpu_request *request,
			     struct dv_gpu_team *team)
{
	const bool atomic = request->op == DV_OP_FETCH_ADD || request->op == DV_OP_CMP_SWAP;
	const bool misfit = team->posts && (atomic ? request->local.len != DV_MLX5_ATOMIC_SIZE
						   : request->local.len > queue->max_rdma);
	int err = 0;

	if (atomic && (dv_gpu_is_efa(queue) || !(queue->caps & DV_CAN_ATOMIC)))
		return -EOPNOTSUPP;
	if (team->warp ? dv_gpu_ballot(misfit) != 0 : misfit)
		return -EMSGSIZE;
	if (!team->warp)
		return dv_gpu_reserve(team);
	dv_gpu_sync(team); /* other lanes may have polled */
	if (team->leads && team->count)
		err = dv_gpu_reserve(team);
	team->first = dv_gpu_from_first_lane(team->first);
	return dv_gpu_from_first_lane(err);
}

DV_GPU_CALL int dv_gpu_post(const struct dv_gpu_queue *queue, const struct dv_gpu_peer *peer,
			    const struct dv_gpu_request *request, uint32_t flags)
{
	struct dv_gpu_team team = dv_gpu_team_of(queue, flags, peer != NULL);
	const int err = dv_gpu_admit(queue, request, &team);

	if (err || !team.count)
		return err;
	if (dv_gpu_is_efa(queue))
		dv_gpu_efa_post(queue, peer, request, &team);
	else
		dv_gpu_mlx5_post(queue, peer, request, &team);
	if (team.leads) {
		if (request->op != DV_OP_WRITE && !request->is_flush) {
			dv_gpu_store(&queue->counts->last_read, team.first + team.count,
				     team.block);
			dv_gpu_release(
				false); /* or the next post's value might land before this one */
		}
		dv_gpu_store(&queue->counts->rung, team.first + team.count, team.block);
	}
	dv_gpu_sync(&team);
	return 0;
}

DV_GPU_CALL struct dv_gpu_request dv_gpu_request_of(enum dv_op op, struct dv_buf local,
						    struct dv_remote remote)
{
	const struct dv_gpu_request request = { (uint32_t)op, false,  false, false, 0,
						local,	      remote, 0,     0 };

	return request;
}

DV_GPU_CALL int dv_gpu_post_value(const struct dv_gpu_queue *queue, const struct dv_gpu_peer *peer,
				  uint64_t value, uint32_t len, struct dv_remote dst,
				  uint32_t flags)
{
	const struct dv_buf none = { 0, len, 0 };
	struct dv_gpu_request request = dv_gpu_request_of(DV_OP_WRITE, none, dst);

	request.has_value = true;
	request.operand = value;
	return dv_gpu_post(queue, peer, &request, flags);
}

#endif
