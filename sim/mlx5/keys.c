/* SPDX-License-Identifier: BSD-2-Clause */
/* From a key and an address to memory, and copying between such ranges. */
#include "keys.h"

#include <sys/mman.h>

/* Behind the null key. Pages that are only read cost nothing, and written ones are given back. */
static struct sim_memory nowhere;

static void open_null_key(uint64_t len, struct sim_span *piece)
{
	if (!nowhere.local) {
		void *pages = mmap(NULL, MLX5_MAX_MESSAGE, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

		if (pages == MAP_FAILED)
			sim_die("cannot reserve address space for the null key: %m");
		sim_memory_from_local(&nowhere, pages, MLX5_MAX_MESSAGE);
	}
	*piece = (struct sim_span){ &nowhere, 0, MIN(len, nowhere.length) };
}

static const char *objection(const struct mlx5_key *key, const struct mlx5_qp *qp, uint32_t access,
			     uint64_t address, uint64_t len)
{
	uint64_t offset = address - key->key.iova;

	if (key->free)
		return "is not bound, or was invalidated";
	if (qp && key->qpn != DV_MLX5_MKEY_ANY_QP && key->qpn != qp->base.number)
		return "is bound to another QP";
	if (access & ~key->key.access)
		return "lacks the access flag that this takes";
	if (address < key->key.iova || !sim_fits(offset, len, key->key.length))
		return "does not cover all of the buffer";
	if (!key->count || offset / key->round_length >= key->rounds)
		return "is longer than its list";
	return NULL;
}

static const struct mlx5_key_entry *entry_at(const struct mlx5_key *key, uint64_t offset)
{
	uint32_t low = 0, high = key->count;

	while (high - low > 1) {
		uint32_t middle = (low + high) / 2;

		if (key->entries[middle].start <= offset)
			low = middle;
		else
			high = middle;
	}
	return &key->entries[low];
}

/* Finds as much of the range's start as lies in one piece of memory. */
static bool first_piece(const struct mlx5_qp *qp, const struct sim_pd *pd, uint32_t value,
			uint32_t access, uint64_t address, uint64_t len, struct sim_span *piece)
{
	struct sim_device *device = pd->object.context->device;

	for (int depth = 0; value != MLX5_NULL_KEY; depth++) {
		const struct mlx5_key *key = mlx5_indirect_key(sim_key_find(device, value), pd);
		const struct mlx5_key_entry *entry;
		uint64_t round, offset;
		const char *why;

		if (!key)
			return sim_key_resolve(pd, value, access, address, len, piece);
		why = depth == MLX5_MAX_INDIRECTION ? "lies under too many indirect keys"
						    : objection(key, qp, access, address, len);
		if (why) {
			sim_explain("the indirect key %#x on %s %s", value, device->name, why);
			return false;
		}
		round = (address - key->key.iova) / key->round_length;
		offset = (address - key->key.iova) % key->round_length;
		entry = entry_at(key, offset);
		offset -= entry->start;
		value = entry->key;
		address = entry->address + round * entry->stride + offset;
		len = MIN(len, entry->length - offset);
		/* Remote rights are those of the outermost key. */
		access = access & MLX5_CHANGES_MEMORY ? IBV_ACCESS_LOCAL_WRITE : 0;
	}
	open_null_key(len, piece);
	return true;
}

bool mlx5_resolve(const struct mlx5_qp *qp, const struct sim_pd *pd, uint32_t key, uint32_t access,
		  uint64_t address, uint64_t len, struct mlx5_span *span)
{
	struct sim_span piece;

	if (!first_piece(qp, pd, key, access, address, len, &piece))
		return false;
	if (piece.length == len) {
		*span = (struct mlx5_span){ piece.memory, piece.offset, len, NULL };
		return true;
	}
	for (uint64_t done = piece.length; done < len; done += piece.length) {
		if (!first_piece(qp, pd, key, access, address + done, len - done, &piece))
			return false;
	}
	*span = (struct mlx5_span){ NULL, address, len,
				    sim_key_find(pd->object.context->device, key) };
	return span->key;
}

bool mlx5_resolve_list(const struct mlx5_qp *qp, const struct sim_pd *pd,
		       const struct mlx5_list *list, uint64_t len, uint32_t access,
		       const struct sim_memory *wqe, struct mlx5_spans *spans)
{
	for (spans->count = 0; len; spans->count++) {
		const struct mlx5_segment *segment = &list->at[spans->count];
		struct mlx5_span *span = &spans->at[spans->count];
		uint64_t part = MIN(len, segment->len);

		if (segment->inlined)
			*span = (struct mlx5_span){ wqe, segment->inlined - wqe->local, part,
						    NULL };
		else if (!mlx5_resolve(qp, pd, segment->lkey, access, segment->addr, part, span))
			return false;
		len -= part;
	}
	return true;
}

void mlx5_spans_of(struct mlx5_spans *spans, struct sim_memory *memory, void *bytes, size_t len)
{
	sim_memory_from_local(memory, bytes, len);
	spans->count = 1;
	spans->at[0] = (struct mlx5_span){ memory, 0, len, NULL };
}

static bool piece_at(const struct mlx5_spans *spans, uint64_t offset, uint64_t len,
		     struct sim_span *piece)
{
	for (const struct mlx5_span *span = spans->at; span < spans->at + spans->count; span++) {
		if (offset >= span->length) {
			offset -= span->length;
			continue;
		}
		*piece = (struct sim_span){ span->memory, span->offset + offset,
					    MIN(len, span->length - offset) };
		return span->memory || first_piece(NULL, span->key->pd, span->key->value, 0,
						   piece->offset, piece->length, piece);
	}
	return false;
}

enum sim_copy_result mlx5_copy_part(const struct mlx5_spans *to, uint64_t to_offset,
				    const struct mlx5_spans *from, uint64_t from_offset,
				    uint64_t len)
{
	struct sim_span source, target;

	for (uint64_t done = 0; done < len; done += target.length) {
		enum sim_copy_result result;

		if (!piece_at(from, from_offset + done, len - done, &source))
			return SIM_COPY_BAD_SOURCE;
		if (!piece_at(to, to_offset + done, source.length, &target))
			return SIM_COPY_BAD_TARGET;
		source.length = target.length;
		result = sim_copy(&target, 1, 0, &source, 1);
		if (target.memory == &nowhere)
			madvise(nowhere.local, target.length, MADV_DONTNEED);
		if (result != SIM_COPIED)
			return result;
	}
	return SIM_COPIED;
}

enum sim_copy_result mlx5_copy(const struct mlx5_spans *to, uint64_t skip,
			       const struct mlx5_spans *from)
{
	uint64_t len = 0;

	for (unsigned int i = 0; i < from->count; i++)
		len += from->at[i].length;
	return mlx5_copy_part(to, skip, from, 0, len);
}
