/* SPDX-License-Identifier: BSD-2-Clause */
/* The names and texts that libraries and the kernel print for a completion's status. */
#include <stdio.h>
#include <string.h>

#include <dverbs/hw/efa_format.h>

#include "explain.h"
#include "text.h"

/* How much else a line must hold before a text counts as a status. */
enum evidence {
	NOTHING,	 /* only RDMA software says this */
	RDMA_WORD,	 /* other software might */
	COMPLETION_WORD, /* RDMA software says it of other things too */
};

#define RDMA_WORDS                                                                              \
	"\\b(cqe?|wc|wqe|qpn?|wr_?id|ucx|nccl|completion|slice|prov_err(no)?|isert?|srpt?)\\b|" \
	"rdma|ibv?_|verbs|mlx[45]|rtrs|cq_read|vend(or)?[ _]err|completed with error"
/* Other software has unresponsive receivers too. */
#define LIBFABRIC_WORDS                                                                            \
	"\\b(efa|ofi|cqe?|nccl)\\b|\\b(efa|ofi|fi|mtl|btl)_|libfabric|\\bmpi|prov_err|completion|" \
	"completed"
/* A status text follows one of these, and then a colon, a bracket or "status". */
#define COMPLETION_WORDS                                                                  \
	"\\b(send|recv|receive|read|write|work|rdma|cq|[rt]x) completion[^:]* "           \
	"(with error|status|failed)|got completion|\\b(wc|cqe?) error|"                   \
	"error (on cq|wqe)\\b|for (cqe|slice|wr_id)\\b|\\bwc(->|[. _])status|cq_readerr|" \
	"request[^:]* completed with error|vend(or)?[ _]err"

#define STATUS(name, ...) [IBV_WC_##name] = { #name, __VA_ARGS__ }

/* Beside the texts of libibverbs are those of the kernel, UCX and Open MPI, where they differ. */
static const struct status {
	const char *name;
	enum evidence needs;
	const char *texts[4];
} statuses[] = {
	STATUS(SUCCESS, COMPLETION_WORD, { 0 }),
	STATUS(LOC_LEN_ERR, RDMA_WORD, { 0 }),
	STATUS(LOC_QP_OP_ERR, NOTHING, { "local QP operation err" }),
	STATUS(LOC_EEC_OP_ERR, NOTHING, { 0 }),
	STATUS(LOC_PROT_ERR, RDMA_WORD, { 0 }),
	STATUS(WR_FLUSH_ERR, NOTHING, { "WR flushed" }),
	STATUS(MW_BIND_ERR, RDMA_WORD,
	       { "memory bind operation error", "memory window bind error" }),
	STATUS(BAD_RESP_ERR, RDMA_WORD, { 0 }),
	STATUS(LOC_ACCESS_ERR, RDMA_WORD, { 0 }),
	STATUS(REM_INV_REQ_ERR, NOTHING, { 0 }),
	STATUS(REM_ACCESS_ERR, RDMA_WORD, { 0 }),
	STATUS(REM_OP_ERR, RDMA_WORD, { 0 }),
	STATUS(RETRY_EXC_ERR, NOTHING,
	       { "transport retry count exceeded", "InfiniBand retry count between" }),
	STATUS(RNR_RETRY_EXC_ERR, NOTHING,
	       { "Receive-no-ready retry count exceeded", "\"receiver not ready\" retry count",
		 "receiver not ready retry exceeded error" }),
	STATUS(LOC_RDD_VIOL_ERR, NOTHING, { 0 }),
	STATUS(REM_INV_RD_REQ_ERR, NOTHING, { 0 }),
	STATUS(REM_ABORT_ERR, COMPLETION_WORD, { "operation aborted", "remote side aborted" }),
	STATUS(INV_EECN_ERR, NOTHING, { 0 }),
	STATUS(INV_EEC_STATE_ERR, NOTHING, { 0 }),
	STATUS(FATAL_ERR, COMPLETION_WORD, { 0 }),
	STATUS(RESP_TIMEOUT_ERR, RDMA_WORD, { 0 }),
	STATUS(GENERAL_ERR, COMPLETION_WORD, { 0 }),
};

/* How the texts of libfabric's efa provider begin, from 1.16 on. The first that is found counts. */
static const struct efa_text {
	uint8_t code;
	bool certain;
	const char *words;
} efa_texts[] = {
	{ DV_EFA_FLUSHED, true, "Flushed during queue pair destroy" },
	{ DV_EFA_INTERNAL_ERROR, true, "Internal queue pair error" },
	{ DV_EFA_BAD_LKEY, true, "Invalid local key (LKEY)" },
	{ DV_EFA_BAD_LKEY, true, "Local key (LKEY) invalid" },
	{ DV_EFA_BAD_LKEY, true, "Local memory registration is invalid" },
	{ DV_EFA_BAD_RKEY, true, "Destination ENI is down" },
	{ DV_EFA_BAD_RKEY, true, "not registered or does not match remote IOVA" },
	{ DV_EFA_BAD_RKEY, true, "Remote memory registration is invalid" },
	{ DV_EFA_BAD_DEST_QP, true, "Bad queue pair (QP) number" },
	{ DV_EFA_BAD_DEST_QP, true, "Invalid receiver queue pair number" },
	{ DV_EFA_RNR, true, "Destination resource not ready" },
	{ DV_EFA_RECV_TOO_SHORT, true, "Receiver scatter-gather list (SGL) too short" },
	{ DV_EFA_RECV_TOO_SHORT, true, "Remote scatter-gather list too short" },
	{ DV_EFA_BAD_RESPONSE, true, "Unexpected status received from remote" },
	{ DV_EFA_BAD_RESPONSE, true, "Unexpected status returned by responder" },
	{ DV_EFA_PEER_WENT_SILENT, true, "Unresponsive receiver" },
	{ DV_EFA_PEER_WENT_SILENT, true, "Unresponsive remote" },
	{ DV_EFA_UNKNOWN_TO_PEER, true, "Invalid address handle on remote" },
	{ DV_EFA_UNKNOWN_TO_PEER, true, "No valid address handle at remote side" },
	{ DV_EFA_PEER_UNREACHABLE, true, "Unreachable remote - never received a response" },
	{ DV_EFA_PEER_UNREACHABLE, true, "Unreachable remote (never received a response)" },
	{ DV_EFA_BAD_AH, true, "Invalid address handle (local)" },
	{ DV_EFA_UNSUPPORTED_OP, false, "Invalid operation type" },
	{ DV_EFA_UNSUPPORTED_OP, false, "Unsupported operation type" },
	{ DV_EFA_BAD_AH, false, "Invalid address handle" },
	{ DV_EFA_BAD_RKEY, false, "Invalid address" },
	{ DV_EFA_REMOTE_ABORT, false, "Connection was reset by remote peer" },
	{ DV_EFA_REMOTE_ABORT, false, "Receiver connection aborted" },
	{ DV_EFA_RNR, false, "Receiver not ready" },
	{ DV_EFA_PEER_UNREACHABLE, false, "Unreachable remote" },
	{ DV_EFA_FEATURE_MISMATCH, false, "Remote feature mismatch" },
	{ DV_EFA_TOO_LONG, false, "Message too long" },
};

const char *status_name(long status)
{
	return statuses[status].name;
}

/* The texts of @status, from 0 on, and then NULL. */
static const char *status_text(int status, int index)
{
	return index ? statuses[status].texts[index - 1] : ibv_wc_status_str(status);
}

long status_called(const char *text)
{
	const char *name = find_match(text, "^\\s*(ibv?_)?wc_").end ?: text;

	for (int status = 0; status < (int)COUNT(statuses); status++) {
		if (is_word(name, statuses[status].name))
			return status;
		for (int i = 0; status_text(status, i); i++)
			if (is_word(text, status_text(status, i)))
				return status;
	}
	return UNKNOWN;
}

static bool has_constant(const char *line, const struct status *status)
{
	static const char *const prefixes[] = { "IBV_WC_", "IB_WC_", "WC_", "" };
	char constant[32];

	/* A bare FATAL_ERR could be anyone's. */
	for (size_t i = 0; i < COUNT(prefixes) - (status->needs == COMPLETION_WORD); i++) {
		snprintf(constant, sizeof(constant), "%s%s", prefixes[i], status->name);
		if (find_words(line, constant))
			return true;
	}
	return false;
}

static bool follows_completion_word(const char *line, const char *text)
{
	const struct span before = find_match(line, COMPLETION_WORDS);
	const char *at = before.start ? find_words(before.end, text) : NULL;

	while (at && at > line && at[-1] == ' ')
		at--;
	return at && (strchr(":=(", at[-1]) || (at - line >= 6 && !strncmp(at - 6, "status", 6)));
}

static bool has_text(const char *line, const char *text, enum evidence needs)
{
	if (!find_words(line, text))
		return false;
	return needs == NOTHING || follows_completion_word(line, text) ||
	       (needs == RDMA_WORD && matches(line, RDMA_WORDS));
}

/* Success is left out: a line that holds it is an assertion that failed, or perror(). */
long find_status_text(const char *line)
{
	for (int status = IBV_WC_SUCCESS + 1; status < (int)COUNT(statuses); status++) {
		if (has_constant(line, &statuses[status]))
			return status;
		for (int i = 0; status_text(status, i); i++)
			if (has_text(line, status_text(status, i), statuses[status].needs))
				return status;
	}
	/* UCX and SPDK, on a CQE of mlx5. */
	return matches(line, "\\bqp 0x[0-9a-f]+ wqe\\[[0-9]+\\] is flushed") ? IBV_WC_WR_FLUSH_ERR
									     : UNKNOWN;
}

long find_efa_text(const char *line, bool *certain)
{
	*certain = false;
	for (size_t i = 0; i < COUNT(efa_texts); i++) {
		const char *at = find_words(line, efa_texts[i].words);

		if (at) {
			*certain = efa_texts[i].certain && (at == line + strspn(line, " ") ||
							    matches(line, LIBFABRIC_WORDS));
			return efa_texts[i].code;
		}
	}
	return UNKNOWN;
}
