/* SPDX-License-Identifier: BSD-2-Clause */
#include "wqe.h"

#include <string.h>

enum {
	ON_UD = 1 << MLX5_UD,
	ON_UC = 1 << MLX5_UC,
	ON_RELIABLE = 1 << MLX5_RC | 1 << MLX5_XRC_SEND | 1 << MLX5_DCI,
	ON_ALL = ON_UD | ON_UC | ON_RELIABLE,

	UNITS_MASK = 0x3f,
	/* The opcode modifiers of a masked atomic. */
	MASKED_4_BYTES = 8,
	MASKED_8_BYTES = 9,
	/* The completion mode has two bits, of which verbs sets one. */
	KNOWN_FLAGS = DV_MLX5_CTRL_SOLICITED | DV_MLX5_CTRL_SIGNALED | DV_MLX5_CTRL_SIGNALED >> 1 |
		      DV_MLX5_CTRL_FENCE_MASK,
};

static const struct operation {
	const char *name;
	unsigned int transports;
	bool remote;
} operations[UINT8_MAX + 1] = {
	[DV_MLX5_OP_NOP] = { "nop", ON_ALL, false },
	[DV_MLX5_OP_SEND] = { "send", ON_ALL, false },
	[DV_MLX5_OP_SEND_IMM] = { "send_imm", ON_ALL, false },
	[DV_MLX5_OP_SEND_INV] = { "send_inv", ON_UC | ON_RELIABLE, false },
	[DV_MLX5_OP_WRITE] = { "write", ON_UC | ON_RELIABLE, true },
	[DV_MLX5_OP_WRITE_IMM] = { "write_imm", ON_UC | ON_RELIABLE, true },
	[DV_MLX5_OP_READ] = { "read", ON_RELIABLE, true },
	[DV_MLX5_OP_CMP_SWAP] = { "cmp_swap", ON_RELIABLE, true },
	[DV_MLX5_OP_FETCH_ADD] = { "fetch_add", ON_RELIABLE, true },
	[DV_MLX5_OP_MASKED_CMP_SWAP] = { "masked_cmp_swap", ON_RELIABLE, true },
	[DV_MLX5_OP_MASKED_FETCH_ADD] = { "masked_fetch_add", ON_RELIABLE, true },
	[MLX5_OP_DUMP] = { "dump", ON_ALL, false },
	[MLX5_OP_WAIT] = { "wait", ON_ALL, false },
	[DV_MLX5_OP_UMR] = { "umr", ON_UC | ON_RELIABLE, false },
};

#define FLAW(name, code, rule, text) \
	static const struct mlx5_wqe_flaw name = { DV_MLX5_ERR_##code, rule, text }

FLAW(bad_opcode, LOCAL_QP_OP, "bad-opcode", "this type of QP has no such operation");
FLAW(cut_short, LOCAL_QP_OP, "bad-size", "its size leaves out a segment that the operation needs");
FLAW(inline_overflows, LOCAL_QP_OP, "bad-size", "its inline data runs past its end");
FLAW(inline_target, LOCAL_QP_OP, "bad-inline", "a read or an atomic cannot have inline data");
FLAW(long_read, LOCAL_QP_OP, "too-many-sges", "a read takes at most 512 bytes: 30 SGEs on RC");
FLAW(external_list, LOCAL_QP_OP, "bad-opcode", "only UMRs with a whole, inline list are simulated");
FLAW(atomic_length, LOCAL_LENGTH, "bad-length",
     "an atomic needs a buffer of 8 bytes, or of 4 with modifier 8");
FLAW(atomic_size, LOCAL_QP_OP, "bad-length", "a masked atomic has 4 or 8 bytes: modifier 8 or 9");

struct reader {
	const uint8_t *next;
	size_t left;
};

static bool take(struct reader *reader, void *segment, size_t size)
{
	if (size > reader->left)
		return false;
	memcpy(segment, reader->next, size);
	reader->next += size;
	reader->left -= size;
	return true;
}

static void append(struct mlx5_list *list, struct mlx5_segment segment)
{
	list->at[list->count++] = segment;
	list->len += segment.len;
}

struct mlx5_segment mlx5_decode_pointer(const struct dv_mlx5_data *data)
{
	uint32_t len = dv_swap32(data->len) & ~DV_MLX5_INLINE;

	return (struct mlx5_segment){ .addr = dv_swap64(data->addr),
				      .len = len ? len : UINT32_C(1) << 31,
				      .lkey = dv_swap32(data->lkey) };
}

static const struct mlx5_wqe_flaw *decode_data(struct mlx5_wqe *wqe, struct reader *reader)
{
	bool gathers = wqe->opcode != DV_MLX5_OP_READ && !mlx5_op_is_atomic(wqe->opcode);
	struct dv_mlx5_data data;

	while (take(reader, &data, sizeof(data))) {
		const uint8_t *bytes = reader->next - sizeof(data) + DV_MLX5_INLINE_HEADER;
		uint32_t len = dv_swap32(data.len) & ~DV_MLX5_INLINE;
		size_t more = (DV_MLX5_INLINE_HEADER + (size_t)len - 1) & -sizeof(data);

		if (!(dv_swap32(data.len) & DV_MLX5_INLINE)) {
			append(&wqe->list, mlx5_decode_pointer(&data));
			continue;
		}
		if (more > reader->left)
			return &inline_overflows;
		if (len && !gathers)
			return &inline_target;
		if (len)
			append(&wqe->list, (struct mlx5_segment){ .inlined = bytes, .len = len });
		reader->next += more;
		reader->left -= more;
	}
	return NULL;
}

/* The marker lies where a plain entry has its key. Cards give out no such key, but we do. */
static bool take_repeated_list(struct mlx5_wqe *wqe, struct reader reader)
{
	struct dv_mlx5_repeat header;
	struct dv_mlx5_stride entry;

	if (!take(&reader, &header, sizeof(header)) ||
	    dv_swap32(header.marker) != DV_MLX5_UMR_REPEAT || !header.rounds || !header.count ||
	    dv_swap16(header.count) > reader.left / sizeof(entry))
		return false;
	wqe->rounds = dv_swap32(header.rounds);
	while (wqe->list.count < dv_swap16(header.count) && take(&reader, &entry, sizeof(entry)))
		append(&wqe->list, (struct mlx5_segment){ .addr = dv_swap64(entry.addr),
							  .len = dv_swap16(entry.len),
							  .lkey = dv_swap32(entry.lkey),
							  .stride = dv_swap16(entry.stride) });
	return true;
}

/* What lies past the key's length is padding, which stock fills with zeros only in part. */
static void take_plain_list(struct mlx5_wqe *wqe, struct reader reader)
{
	bool sets_length = dv_swap64(wqe->umr.set) & DV_MLX5_UMR_SET_LEN;
	struct dv_mlx5_data data;

	while (take(&reader, &data, sizeof(data))) {
		append(&wqe->list, mlx5_decode_pointer(&data));
		if (sets_length && wqe->list.len >= dv_swap64(wqe->mkey.len))
			break;
	}
}

static const struct mlx5_wqe_flaw *decode_umr(struct mlx5_wqe *wqe, struct reader *reader)
{
	size_t list_size;

	if (!take(reader, &wqe->umr, sizeof(wqe->umr)) ||
	    !take(reader, &wqe->mkey, sizeof(wqe->mkey)))
		return &cut_short;
	list_size = (size_t)dv_swap16(wqe->umr.list_units) * DV_MLX5_UNIT_SIZE;
	if (list_size && (!(wqe->umr.flags & DV_MLX5_UMR_INLINE) ||
			  (wqe->umr.flags & DV_MLX5_UMR_LIST_OFFSET && wqe->umr.list_offset)))
		return &external_list;
	if (list_size > reader->left)
		return &cut_short;
	reader->left = list_size;
	wqe->rounds = 1;
	if (!take_repeated_list(wqe, *reader))
		take_plain_list(wqe, *reader);
	return NULL;
}

static const struct mlx5_wqe_flaw *decode_wait(struct mlx5_wqe *wqe, struct reader *reader)
{
	dv_be32 words[4];

	if (!take(reader, words, sizeof(words)))
		return &cut_short;
	wqe->wait_index = dv_swap32(words[2]);
	wqe->wait_cqn = dv_swap32(words[3]);
	return NULL;
}

static bool decode_address(struct mlx5_wqe *wqe, struct reader *reader,
			   enum mlx5_transport transport)
{
	struct dv_mlx5_xrc xrc;

	if (transport == MLX5_XRC_SEND) {
		if (!take(reader, &xrc, sizeof(xrc)))
			return false;
		wqe->srqn = dv_swap32(xrc.srqn) & DV_MLX5_NUMBER_MASK;
	} else if (transport == MLX5_UD || transport == MLX5_DCI) {
		if (!take(reader, &wqe->av, DV_MLX5_AV_SHORT_SIZE))
			return false;
		wqe->short_av = !(dv_swap32(wqe->av.dest) & DV_MLX5_AV_FULL);
		if (!wqe->short_av)
			return take(reader, (uint8_t *)&wqe->av + DV_MLX5_AV_SHORT_SIZE,
				    sizeof(wqe->av) - DV_MLX5_AV_SHORT_SIZE);
	}
	return true;
}

static size_t operand_size(const struct mlx5_wqe *wqe)
{
	return mlx5_op_is_masked(wqe->opcode) && wqe->modifier == MASKED_4_BYTES ? sizeof(uint32_t)
										 : sizeof(uint64_t);
}

/* An add has two operands and a masked compare-and-swap four, padded to a whole unit. */
static bool decode_atomic(struct mlx5_wqe *wqe, struct reader *reader)
{
	size_t size = operand_size(wqe), count = wqe->opcode == DV_MLX5_OP_MASKED_CMP_SWAP ? 4 : 2;
	uint64_t operands[4] = { 0, 0, UINT64_MAX, UINT64_MAX };
	uint8_t bytes[sizeof(operands)];

	if (!take(reader, bytes,
		  count * size > DV_MLX5_UNIT_SIZE ? sizeof(bytes) : DV_MLX5_UNIT_SIZE))
		return false;
	for (size_t i = 0; i < count; i++) {
		dv_be64 word = 0;

		memcpy((uint8_t *)&word + sizeof(word) - size, bytes + i * size, size);
		operands[i] = dv_swap64(word);
	}
	wqe->swap_add = operands[0];
	wqe->compare = operands[1];
	wqe->swap_mask = operands[2];
	wqe->compare_mask = operands[3];
	wqe->carry_stops = wqe->opcode == DV_MLX5_OP_MASKED_FETCH_ADD ? operands[1] : 0;
	return true;
}

static bool decode_operands(struct mlx5_wqe *wqe, struct reader *reader)
{
	struct dv_mlx5_remote remote = { 0 };

	if (mlx5_op_has_remote(wqe->opcode) && !take(reader, &remote, sizeof(remote)))
		return false;
	wqe->remote_addr = dv_swap64(remote.addr);
	wqe->rkey = dv_swap32(remote.rkey);
	return !mlx5_op_is_atomic(wqe->opcode) || decode_atomic(wqe, reader);
}

static void decode_control(struct mlx5_wqe *wqe, const uint8_t *bytes)
{
	struct dv_mlx5_ctrl ctrl;
	uint32_t index_op, qpn_units;

	memcpy(&ctrl, bytes, sizeof(ctrl));
	index_op = dv_swap32(ctrl.index_op);
	qpn_units = dv_swap32(ctrl.qpn_units);
	memset(wqe, 0, offsetof(struct mlx5_wqe, list.at));
	wqe->bytes = bytes;
	wqe->modifier = index_op >> 24;
	wqe->index = index_op >> 8;
	wqe->opcode = index_op;
	wqe->qpn = qpn_units >> 8;
	wqe->units = qpn_units & UNITS_MASK;
	wqe->flags = ctrl.flags;
	wqe->stream = ctrl.stream[0] << 8 | ctrl.stream[1];
	wqe->imm = ctrl.imm;
	wqe->reserved = NULL;
	/* UCX leaves the other reserved fields stale, so devices ignore those. */
	if (wqe->modifier && !mlx5_op_is_masked(wqe->opcode))
		wqe->reserved = "the opcode modifier";
	else if (qpn_units & UINT8_MAX & ~UNITS_MASK)
		wqe->reserved = "the two bits above the size";
	else if (ctrl.flags & ~KNOWN_FLAGS)
		wqe->reserved = "the control flags";
}

unsigned int mlx5_wqe_blocks(const struct dv_mlx5_ctrl *ctrl)
{
	unsigned int units = dv_swap32(ctrl->qpn_units) & UNITS_MASK;

	return units ? (units + DV_MLX5_BLOCK_UNITS - 1) / DV_MLX5_BLOCK_UNITS : 1;
}

const struct mlx5_wqe_flaw *mlx5_decode_wqe(struct mlx5_wqe *wqe, const uint8_t *bytes,
					    enum mlx5_transport transport)
{
	struct reader reader = { .next = bytes + DV_MLX5_UNIT_SIZE };
	const struct mlx5_wqe_flaw *flaw;

	decode_control(wqe, bytes);
	if (!wqe->units)
		return &cut_short;
	reader.left = (wqe->units - 1) * DV_MLX5_UNIT_SIZE;
	if (!(operations[wqe->opcode].transports & 1U << transport))
		return &bad_opcode;
	if (wqe->opcode == DV_MLX5_OP_NOP)
		return NULL;
	if (wqe->opcode == DV_MLX5_OP_UMR)
		return decode_umr(wqe, &reader);
	if (wqe->opcode == MLX5_OP_WAIT)
		return decode_wait(wqe, &reader);
	if (wqe->opcode == MLX5_OP_DUMP)
		return decode_data(wqe, &reader);
	if (mlx5_op_is_masked(wqe->opcode) && wqe->modifier != MASKED_4_BYTES &&
	    wqe->modifier != MASKED_8_BYTES)
		return &atomic_size;
	if (!decode_address(wqe, &reader, transport) || !decode_operands(wqe, &reader))
		return &cut_short;
	flaw = decode_data(wqe, &reader);
	if (flaw)
		return flaw;
	if (wqe->opcode == DV_MLX5_OP_READ && wqe->units > DV_MLX5_MAX_READ_UNITS)
		return &long_read;
	if (mlx5_op_is_atomic(wqe->opcode) && wqe->list.len != operand_size(wqe))
		return &atomic_length;
	return NULL;
}

void mlx5_decode_receive(struct mlx5_list *list, const uint8_t *bytes, size_t size)
{
	struct reader reader = { bytes, size };
	struct dv_mlx5_data data;

	list->count = 0;
	list->len = 0;
	while (take(&reader, &data, sizeof(data)) && dv_swap32(data.lkey) != DV_MLX5_END_LKEY)
		append(list, mlx5_decode_pointer(&data));
}

bool mlx5_wqe_signature_holds(const struct mlx5_wqe *wqe)
{
	uint8_t sum = 0;

	for (unsigned int i = 0; i < wqe->units * DV_MLX5_UNIT_SIZE; i++)
		sum ^= wqe->bytes[i];
	return sum == UINT8_MAX;
}

bool mlx5_op_is_atomic(uint8_t opcode)
{
	return opcode == DV_MLX5_OP_CMP_SWAP || opcode == DV_MLX5_OP_FETCH_ADD ||
	       mlx5_op_is_masked(opcode);
}

bool mlx5_op_is_masked(uint8_t opcode)
{
	return opcode == DV_MLX5_OP_MASKED_CMP_SWAP || opcode == DV_MLX5_OP_MASKED_FETCH_ADD;
}

bool mlx5_op_needs_devx(uint8_t opcode)
{
	return mlx5_op_is_masked(opcode) || opcode == MLX5_OP_DUMP || opcode == MLX5_OP_WAIT;
}

bool mlx5_op_has_remote(uint8_t opcode)
{
	return operations[opcode].remote;
}

const char *mlx5_op_name(uint8_t opcode)
{
	return operations[opcode].name ? operations[opcode].name : "unknown";
}

const char *mlx5_transport_name(enum mlx5_transport transport)
{
	static const char *const names[] = {
		[MLX5_RC] = "RC",
		[MLX5_UC] = "UC",
		[MLX5_UD] = "UD",
		[MLX5_XRC_SEND] = "XRC send",
		[MLX5_XRC_RECV] = "XRC receive",
		[MLX5_DCI] = "DCI",
		[MLX5_DCT] = "DCT",
	};

	return names[transport];
}
