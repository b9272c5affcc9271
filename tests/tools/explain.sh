#!/usr/bin/env bash
# dverbs explain reads codes as people type them, and as the libraries log them.
# shellcheck source=tests/tools/expect.sh
. "$(dirname "$0")/expect.sh"

expect 0 '^IBV_WC_RETRY_EXC_ERR \(12\)$' explain 12
expect 0 'never acknowledged' explain ' ibv_wc_retry_exc_err '
expect 0 '^IBV_WC_RNR_RETRY_EXC_ERR' explain IBV_WC_RNR_RETRY_EXC_ERR
expect 0 'vendor code 129 \(0x81\)' explain 12 0x81
expect 0 'vendor code 129' explain $'12, 129\r'
expect 0 'Create an AH' explain 11 14
expect 0 'bad lkey' explain --nic MLX5 11 14

expect 0 '^IBV_WC_RETRY_EXC_ERR \(12\), vendor code 129' explain \
	'NET/IB : Got completion from peer 10.0.0.2<4711> with error 12, opcode 0, len 0, vendor err 129 (Recv)'
expect 0 '^IBV_WC_LOC_PROT_ERR \(4\), vendor code 81' explain \
	'NET/IB: Got completion from peer 10.0.0.2<4711> with status=4 opcode=129 len=7 vendor err 81 (Send)'
expect 0 '^IBV_WC_REM_ACCESS_ERR \(10\), mlx5 vendor code 136' explain \
	'ib_mlx5_log.c:179  Remote access error on mlx5_0:1/IB (synd 0x13 vend 0x88 hw_synd 0/0)'
expect 0 '^IBV_WC_RETRY_EXC_ERR \(12\), vendor code 129' explain \
	'send completion with error: transport retry counter exceeded [qpn=0x1a wrid=0x1 vendor_err=0x81]'
expect 0 'used to answer' explain 'err: Input/output error (5), prov_errno: Unresponsive receiver (13)'
expect 0 'security group' explain 'NET/OFI Request 0x7f10 completed with error. RC: 113. Error: 15 (Unreachable remote)'
expect 0 '^IBV_WC_RETRY_EXC_ERR \(12\)$' explain 'prov_errno: transport retry counter exceeded (12)'
expect 0 '^IBV_WC_RETRY_EXC_ERR \(12\)$' explain --nic ' mlx5' 'prov_errno 12'
expect 0 '^IBV_WC_RETRY_EXC_ERR \(12\), vendor code 129' explain 'Failed status 12: wr_id 0 syndrom 0x81'
expect 0 '^IBV_WC_RETRY_EXC_ERR \(12\), mlx5' explain \
	'with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) vendor_err=129 hca mlx5_0'
expect 0 '^IBV_WC_RETRY_EXC_ERR' explain 'Transport retry count exceeded (synd 0x15 vend 0x81)'
expect 0 '^IBV_WC_GENERAL_ERR' explain 'send completion with error: general error [qpn=0x1a]'
expect 0 '^IBV_WC_SUCCESS' explain success
expect 0 '^IBV_WC_WR_FLUSH_ERR \(5\)$' explain status 5

# Words and numbers that only look like a status.
expect 0 '^IBV_WC_RETRY_EXC_ERR' explain 'Fatal error in MPI_Send: unsuccessful, status 12'
for text in '3: NCCL WARN timeout' 'ibv_create_qp failed with error 12' 'Fatal error in MPI_Init' \
	'poll: Success' 1.5 '12 81h' '12 129 5' 'segmentation fault' ''; do
	expect 1 'names no completion status' explain "$text"
done
expect 1 '99999999999999999999 is too large' explain 12 99999999999999999999
expect 1 "libfabric's own" explain 'prov_errno 4126'
expect 1 'no status 99' explain 99
expect 2 'the NICs are efa and mlx5' explain --nic mlx4 12
expect 2 '^usage' explain
