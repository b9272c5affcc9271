/* SPDX-License-Identifier: BSD-2-Clause */
/* What the generations of EFA report. Only 0xefa1 is well documented; the others start from it. */
#include <efa/efa.h>

#define SETTING(name, initial, min, max, our_choice, help)                                        \
	{                                                                                         \
#name, offsetof(struct efa_device, set.name), initial, min, max, help, our_choice \
	}
#define KNOWN(name, initial, min, max, help) SETTING(name, initial, min, max, false, help)
#define CHOSEN(name, initial, min, max, help) SETTING(name, initial, min, max, true, help)

#define GIB (UINT64_C(1) << 30)

const struct sim_setting efa_setting_table[] = {
	KNOWN(part_id, 0xefa1, 0, 0xffff, "PCI device id"),
	KNOWN(gbps, 100, 1, 3200, "link speed, which is only reported"),
	KNOWN(max_qp, 256, 1, 32768, "queue pairs"),
	KNOWN(max_cq, 512, 1, 65535, "completion queues"),
	KNOWN(max_cqe, 32768, 1, 1 << 22, "entries of a CQ"),
	KNOWN(max_pd, 256, 1, 65535, "protection domains"),
	KNOWN(max_ah, 1024, 1, 65534, "address handles with different PDs or GIDs"),
	KNOWN(max_mr, 262144, 1, 524288, "registrations"),
	KNOWN(max_mr_size, 96 * GIB, 1, INT64_MAX, "bytes of a registration"),
	KNOWN(max_sq_wr, 4096, 1, 32768, "entries of a send queue"),
	KNOWN(max_rq_wr, 32768, 1, 32768, "descriptors of a receive queue"),
	CHOSEN(min_sq_wr, 16, 0, 32768, "fewest entries of a send queue; 0: no such rule"),
	CHOSEN(max_llq_size, 256 << 10, 64, 4 << 20, "bytes of a send queue"),
	CHOSEN(max_tx_batch, 16, 0, 65535, "64-byte units between two doorbells; 0: no limit"),
	KNOWN(max_sq_sge, 2, 1, 16, "SGEs of a send"),
	KNOWN(max_rq_sge, 3, 1, EFA_MAX_RECV_SGE, "SGEs of a receive"),
	KNOWN(max_sge_rd, 1, 0, 16, "SGEs of a read or write, as reported"),
	KNOWN(max_msg_sz, 8928, 256, 65535 - DV_EFA_UD_PREFIX, "bytes of a send"),
	KNOWN(max_rdma_size, GIB, 0, 2 * GIB, "bytes of a read or write"),
	KNOWN(inline_buf_size, 32, 0, DV_EFA_MAX_INLINE, "inline bytes in a 64-byte descriptor"),
	CHOSEN(inline_buf_size_ex, 0, 0, DV_EFA_WIDE_MAX_INLINE,
	       "inline bytes in a 128-byte descriptor; 0: there are none"),
	CHOSEN(sub_cqs, 1, 1, EFA_MAX_SUB_CQS, "rings in each CQ"),
	CHOSEN(cq_doorbell, EFA_UNSET, 0, 1,
	       "CQs without a channel have a doorbell too; unless set, small ones, and all under "
	       "--strict"),
	CHOSEN(qpn_generations, 0, 0, 1, "the high bits of a QP number change when it is reused"),
	KNOWN(read, 1, 0, 1, "RDMA read"),
	KNOWN(write, 1, 0, 1, "RDMA write"),
	KNOWN(rnr_retry, 1, 0, 1, "the RNR retry count can be set"),
	CHOSEN(cq_events, 1, 0, 1, "completion channels"),
	CHOSEN(polling_128, 0, 0, 1, "reports that data arrives in order within 128 bytes"),
	KNOWN(unsolicited, 0, 0, 1, "a write with immediate can do without a receive"),
	KNOWN(cq_ext_mem, 0, 0, 1, "CQs in the program's own memory"),
	CHOSEN(req_id_64, 0, 0, 1, "64-bit request ids in send queues"),
	KNOWN(counters, 0, 0, 65535, "completion counters"),
	KNOWN(counter_ops, 0x37, 0, UAPI_CNTR_OP_ALL, "the operations that they can count"),
	KNOWN(gpu_pointers, 0, 0, 1, "ibv_reg_mr takes device memory, as with Amazon's driver"),
	CHOSEN(empty_needs_key, 0, 0, 1,
	       "a request without bytes needs a valid lkey, unless it is inline"),
	CHOSEN(late_rdma, 20, 0, 100,
	       "with a seed, the percentage of reads and writes that are late"),
	CHOSEN(hang, 0, 0, INT64_MAX,
	       "the request at which the device stops, without a sign; 0: never"),
	KNOWN(port_events, 1, 0, 1, "the port reports a lost link, which no real EFA does"),
	{ 0 },
};

#define FIRMWARE_2026 "unsolicited:cq_ext_mem"
#define THIRD_GENERATION FIRMWARE_2026 ":gbps=200:counters=512"

const struct sim_profile efa_profiles[] = {
	{ "efa", "0xefa1 (p5) with read and write", "" },
	{ "efa0", "0xefa0, without RDMA; its limits and 4 sub-CQs are our choice",
	  "part_id=0xefa0:read=0:write=0:max_rdma_size=0:sub_cqs=4" },
	{ "efa0-read", "0xefa0 (p4d), which reads but does not write",
	  "part_id=0xefa0:write=0:sub_cqs=4" },
	{ "efa1", "0xefa1 with later firmware: unsolicited receives, external CQ memory",
	  FIRMWARE_2026 },
	{ "efa2", "0xefa2 (p5en), which adds counters; its limits are our choice",
	  THIRD_GENERATION ":part_id=0xefa2" },
	{ "efa3", "0xefa3 (g7e), unknown to rdma-core 44; all but max_mr is our choice",
	  THIRD_GENERATION ":part_id=0xefa3:max_mr=524288" },
	{ "efa-newest", "no real part: efa2 with every further feature that the model has",
	  THIRD_GENERATION
	  ":part_id=0xefa2:inline_buf_size_ex=80:max_llq_size=512k:req_id_64:polling_128" },
	{ 0 },
};
