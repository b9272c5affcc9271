/* SPDX-License-Identifier: BSD-2-Clause */
/* What the keys in a WQE open: registrations, indirect keys and the null key. */
#ifndef SIM_MLX5_KEYS_H
#define SIM_MLX5_KEYS_H

#include "queues.h"

enum {
	MLX5_KEY_TAG_MASK = 0xff,
	MLX5_MAX_INDIRECTION = 4,
	MLX5_CHANGES_MEMORY =
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
};

/* The kinds of sim_key. */
enum {
	MLX5_KEY_DIRECT,
	MLX5_KEY_WINDOW_1 = IBV_MW_TYPE_1,
	MLX5_KEY_WINDOW_2 = IBV_MW_TYPE_2,
	MLX5_KEY_INDIRECT,
};

/* A part of an indirect key. It names its memory by key, as the device does, so dies with that. */
struct mlx5_key_entry {
	uint64_t start; /* within one round of the list */
	uint64_t length;
	uint64_t address;
	uint32_t key;
	uint32_t stride; /* how far the address moves with each round */
};

/* A memory window, or a key that a DEVX command made. */
struct mlx5_key {
	struct sim_object object;
	struct sim_key key;
	bool free;
	bool takes_umrs;
	bool peer_may_invalidate;
	uint32_t qpn;
	uint32_t capacity;   /* of the list, in units of 16 bytes */
	uint64_t entry_size; /* KSM: every entry has this length. Else 0 */

	struct mlx5_key_entry *entries;
	uint32_t count;
	uint32_t rounds;
	uint64_t round_length;
};

/*
 * A range of memory that the device has checked. An indirect key can cut one into millions of
 * pieces, so such a range has no @memory, and its pieces are looked up as they are copied.
 */
struct mlx5_span {
	const struct sim_memory *memory;
	uint64_t offset; /* in @memory, or an address of @key */
	uint64_t length;
	const struct sim_key *key;
};

struct mlx5_spans {
	unsigned int count;
	struct mlx5_span at[DV_MLX5_MAX_UNITS];
};

/* keys.c. @access is IBV_ACCESS_*, or 0 for a local read. With a NULL @qp, any QP will do. */
bool mlx5_resolve(const struct mlx5_qp *qp, const struct sim_pd *pd, uint32_t key, uint32_t access,
		  uint64_t address, uint64_t len, struct mlx5_span *span);
/* Resolves the first @len bytes of a local list. @wqe backs its inline segments, if any. */
bool mlx5_resolve_list(const struct mlx5_qp *qp, const struct sim_pd *pd,
		       const struct mlx5_list *list, uint64_t len, uint32_t access,
		       const struct sim_memory *wqe, struct mlx5_spans *spans);
/* Points @spans at bytes of our own, through @memory. */
void mlx5_spans_of(struct mlx5_spans *spans, struct sim_memory *memory, void *bytes, size_t len);
enum sim_copy_result mlx5_copy_part(const struct mlx5_spans *to, uint64_t to_offset,
				    const struct mlx5_spans *from, uint64_t from_offset,
				    uint64_t len);
/* All of @from, to @skip bytes into @to. */
enum sim_copy_result mlx5_copy(const struct mlx5_spans *to, uint64_t skip,
			       const struct mlx5_spans *from);

/* umr.c */
extern const struct sim_command mlx5_window_commands[];
/* NULL unless @key, which may be NULL, is an indirect key of @pd. */
struct mlx5_key *mlx5_indirect_key(const struct sim_key *key, const struct sim_pd *pd);
/* Gives @key its place in the device's table. Returns 0 or ENOMEM. */
int mlx5_key_add(struct mlx5_key *key, struct sim_pd *pd, unsigned int kind);
void mlx5_key_set_tag(struct mlx5_key *key, uint8_t tag);
/* @granted has the bits of a key context. */
void mlx5_key_set_access(struct mlx5_key *key, uint8_t granted);
void mlx5_key_set_list(struct mlx5_key *key, const struct mlx5_segment *list, uint32_t count,
		       uint32_t rounds);
int mlx5_run_umr(const struct mlx5_qp *qp, const struct mlx5_wqe *wqe);
bool mlx5_invalidate_remotely(const struct mlx5_qp *qp, const struct sim_pd *pd, uint32_t value);

#endif
