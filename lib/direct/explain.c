/* SPDX-License-Identifier: BSD-2-Clause */
/* The cause of each failed completion, and what to do about it. */
#include "internal.h"

static const char *const by_status[] = {
	[IBV_WC_SUCCESS] = "The request succeeded.",
	[IBV_WC_LOC_LEN_ERR] =
		"The message is longer than the port allows, or than the receive's buffer. "
		"Compare its length with max_msg_sz and with the receives that were posted; UD "
		"needs 40 bytes more.",
	[IBV_WC_LOC_QP_OP_ERR] =
		"The NIC rejected the descriptor itself. Check that the QP's type has this "
		"operation, and that nothing overwrote the send queue.",
	[IBV_WC_LOC_EEC_OP_ERR] = "This belongs to reliable datagrams, which neither NIC has.",
	[IBV_WC_LOC_PROT_ERR] =
		"A local buffer is not covered by its lkey. Check the range, that the region is "
		"still registered in the QP's PD, and that a receive or read target has "
		"IBV_ACCESS_LOCAL_WRITE.",
	[IBV_WC_WR_FLUSH_ERR] =
		"The request did not run, because its QP had already failed or was shut down. "
		"Look for the first completion with another status, here or at the peer; then "
		"reset the QP.",
	[IBV_WC_MW_BIND_ERR] =
		"A memory window could not be bound or invalidated. Check that the region has "
		"IBV_ACCESS_MW_BIND and covers the window, and that a type 2 window was free.",
	[IBV_WC_BAD_RESP_ERR] =
		"The peer's answer did not fit the request. Check that both QPs are connected to "
		"each other and that neither was reset alone.",
	[IBV_WC_LOC_ACCESS_ERR] =
		"A peer's write with immediate hit memory here that its rkey does not open. Check "
		"the address and rkey that you gave it.",
	[IBV_WC_REM_INV_REQ_ERR] =
		"The peer refused the request. Its receive buffer is too short, its QP does not "
		"allow the operation, or an atomic is not aligned to 8 bytes; check those there.",
	[IBV_WC_REM_ACCESS_ERR] =
		"The rkey does not open that range at the peer. Check address and length, that the "
		"region is still registered, and that it and the peer's QP allow remote access.",
	[IBV_WC_REM_OP_ERR] =
		"The peer could not carry the request out, often because its receive has a bad "
		"lkey. Read the failed completion on its side.",
	[IBV_WC_RETRY_EXC_ERR] =
		"The peer never acknowledged. It has exited, its QP has failed or is not yet in "
		"RTR, or the path is wrong; check its log, then LID or GID index, QP number, PSN "
		"and MTU, and raise the timeout on a congested network.",
	[IBV_WC_RNR_RETRY_EXC_ERR] =
		"The peer had no receive posted, and the retries ran out. Post receives earlier, "
		"or set rnr_retry to 7 to wait for ever.",
	[IBV_WC_LOC_RDD_VIOL_ERR] = "This belongs to reliable datagrams, which neither NIC has.",
	[IBV_WC_REM_INV_RD_REQ_ERR] =
		"The destination QP does not exist or has failed. The peer has probably exited or "
		"recreated it; exchange addresses again.",
	[IBV_WC_REM_ABORT_ERR] = "The peer broke the operation off, as when its QP is reset or "
				 "destroyed midway. Read its log, then send again.",
	[IBV_WC_INV_EECN_ERR] = "This belongs to reliable datagrams, which neither NIC has.",
	[IBV_WC_INV_EEC_STATE_ERR] = "This belongs to reliable datagrams, which neither NIC has.",
	[IBV_WC_FATAL_ERR] = "The device has failed. Read the kernel log, and reopen it.",
	[IBV_WC_RESP_TIMEOUT_ERR] = "The peer does not answer. Check that its process and host "
				    "are alive, and that the network lets the traffic through.",
	[IBV_WC_GENERAL_ERR] = "The NIC reported a code that has no verbs status. Look the vendor "
			       "code up with its maker, and read the kernel log.",
};

/* Where EFA's code says more than the status. */
static const char *const by_efa_code[] = {
	[DV_EFA_FLUSHED] =
		"The request was outstanding when its QP failed or was destroyed, or when any "
		"address handle of its PD and GID was. Keep them until the requests complete.",
	[DV_EFA_INTERNAL_ERROR] = "The device failed inside the QP. Read the kernel log, and "
				  "reset or recreate the QP.",
	[DV_EFA_UNSUPPORTED_OP] = "This device or QP type lacks the operation. Check the device's "
				  "capabilities; read and write need SRD.",
	[DV_EFA_BAD_AH] = "The address handle is destroyed, or belongs to another PD. Create it "
			  "in the QP's PD and keep it until the request completes.",
	[DV_EFA_RECV_TOO_SHORT] = "The peer's receive buffer is shorter than the message. Post "
				  "longer receives there, or send less.",
	[DV_EFA_BAD_RESPONSE] = "The peer's device answered with a status that ours does not "
				"know. Compare the driver and instance types of the two hosts.",
	[DV_EFA_PEER_WENT_SILENT] = "The peer used to answer and has stopped. Check whether its "
				    "process or instance has died.",
	[DV_EFA_UNKNOWN_TO_PEER] =
		"The target of a read or write holds no address handle for this device. Create an "
		"AH for the initiator's GID at the target, in the target QP's PD, before it "
		"starts.",
	[DV_EFA_PEER_UNREACHABLE] =
		"The peer has never answered. Check its GID, that both instances are in one "
		"subnet, and that their security group allows all traffic to and from itself.",
	[DV_EFA_FEATURE_MISMATCH] =
		"The peer lacks a feature that the request needs, or has not enabled it. Create "
		"both QPs with the same flags, such as unsolicited write receive. Reads between a "
		"0xefa0 device and a later one always fail; send the data instead.",
};

const char *dv_explain(enum dv_nic nic, int status, int vendor)
{
	if (nic == DV_NIC_EFA && vendor > 0 && vendor < (int)ARRAY_SIZE(by_efa_code) &&
	    by_efa_code[vendor])
		return by_efa_code[vendor];
	if (nic == DV_NIC_EFA && vendor > 0 && vendor <= UINT8_MAX)
		status = dv_efa_wc_status(vendor);
	if (nic == DV_NIC_MLX5 && status == IBV_WC_REM_ABORT_ERR &&
	    (vendor == DV_MLX5_VENDOR_PAGE_FAULT || vendor == DV_MLX5_VENDOR_BAD_PSN))
		return "A page fault or a lost packet cut the message short, and its sender will "
		       "send it again. Post the receive again.";
	if (status < 0 || status >= (int)ARRAY_SIZE(by_status))
		return "That is no completion status; they run from 0 to 21.";
	return by_status[status];
}

const char *dv_last_error(void)
{
	return newest_error()->text;
}
