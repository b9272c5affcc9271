/* SPDX-License-Identifier: BSD-2-Clause */
/* The hex dumps of a failed mlx5 CQE that rdma-core, the kernel and DPDK print. */
#include <stdlib.h>

#include <common/wc_status.h>

#include "explain.h"

#define WORD "[0-9a-f]{8}"
#define BYTE " +[0-9a-f]{2}"
#define FOUR BYTE BYTE BYTE BYTE
#define HEADING "mlx5.*got completion with error|dump error cqe|dump_cqe|cqe_dump|mlx5 error cqe"

/* A dump has four rows of 16 bytes. All that we need is in the last. */
enum {
	ROWS = 4,
	ROW_BYTES = 16,
	VENDOR_BYTE = 6,
	SYNDROME_BYTE = 7,
	OPCODE_BYTE = 15, /* its upper half */
};

/* Reads pairs of hex digits, with or without spaces between them. */
static void read_row(const char *digits, uint8_t *row)
{
	for (int i = 0; i < ROW_BYTES; i++, digits += 2) {
		while (*digits == ' ')
			digits++;
		row[i] = strtoul((char[]){ digits[0], digits[1], 0 }, NULL, 16);
	}
}

static bool take_last_row(const char *digits, struct failure *failure)
{
	uint8_t row[ROW_BYTES];
	int opcode;

	read_row(digits, row);
	opcode = row[OPCODE_BYTE] >> 4;
	if ((opcode != DV_MLX5_CQE_SEND_ERROR && opcode != DV_MLX5_CQE_RECV_ERROR) ||
	    !row[SYNDROME_BYTE])
		return false;
	*failure = (struct failure){ DV_NIC_MLX5, dv_mlx5_wc_status(row[SYNDROME_BYTE]),
				     row[VENDOR_BYTE], NULL };
	return true;
}

/* Four words a row, from rdma-core and older kernels. */
static bool read_words(const char *text, struct failure *failure)
{
	for (int rows = 1;; rows++) {
		const struct span row =
			find_match(text, "\\b" WORD " +" WORD " +" WORD " +" WORD "\\b");

		if (!row.start)
			return false;
		if (rows % ROWS == 0 && take_last_row(row.start, failure))
			return true;
		text = row.end;
	}
}

/* Sixteen bytes a row, each row after its offset. */
static bool read_bytes(const char *text, struct failure *failure)
{
	const struct span row = find_last_group(text, "\\b00000030:(" FOUR FOUR FOUR FOUR ")\\b");

	return row.start && take_last_row(row.start, failure);
}

void read_cqe_dump(const char *text, struct failure *failure)
{
	struct failure found = *failure;
	const bool headed = matches(text, HEADING);

	/* With no heading, only a syndrome that mlx5 defines tells a CQE from any 64 bytes. */
	if ((read_words(text, &found) || read_bytes(text, &found)) &&
	    (headed || (found.status != IBV_WC_GENERAL_ERR && !matches(text, "00000040:"))))
		*failure = found;
	else if (headed)
		failure->refusal = "the codes are in the fourth row of the dump; give all its rows";
}
