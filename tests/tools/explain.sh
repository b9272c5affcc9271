#!/usr/bin/env bash
# dverbs explain reads codes as people type them, and as the libraries log them.
# shellcheck source=tests/tools/expect.sh
. "$(dirname "$0")/expect.sh"

expect 0 '^IBV_WC_RETRY_EXC_ERR \(12\)$' explain 12
expect 0 'never acknowledged' explain ' ibv_wc_retry_exc_err '
expect 0 '^IBV_WC_RNR_RETRY_EXC_ERR' explain RNR_RETRY_EXC_ERR
expect 0 '^IBV_WC_REM_ACCESS_ERR' explain Remote access error
expect 0 '^IBV_WC_SUCCESS' explain success
expect 0 '^IBV_WC_WR_FLUSH_ERR \(5\)$' explain status 5
expect 0 '\(12\), vendor code 129 \(0x81\)' explain 12 0x81
expect 0 '\(12\), vendor code 129' explain $'12, 129\r'
expect 0 '\(12\), vendor code 129' explain 'IBV_WC_RETRY_EXC_ERR vendor_err=129'
expect 0 '^IBV_WC_RETRY_EXC_ERR' explain $'\e[1;31mtransport retry counter exceeded\e[0m'

# The same numbers on each NIC, and on an unknown one.
expect 0 'Create an AH' explain --nic efa 11 14
expect 0 'bad lkey' explain --nic MLX5 11 14
expect 0 '\(11\), vendor code 14' explain 11 14
expect 0 'never acknowledged' explain --nic efa 12 129
expect 0 '^IBV_WC_RETRY_EXC_ERR \(12\)$' explain --nic ' mlx5' 'prov_errno 12'
expect 0 'EFA vendor code 12' explain --nic efa 'prov_errno 12'
expect 1 'add --nic' explain 'prov_errno 12'
expect 1 'comes from mlx5' explain --nic efa 'synd 0x15 vend 0x81'

for text in 'ibv_create_qp failed with error 12' 1.5 '12 81h' '12 129 5' 'segmentation fault' ''; do
	expect 1 'names no completion status' explain "$text"
done
expect 1 '99999999999999999999 is too large' explain 12 99999999999999999999
expect 1 "libfabric's own" explain 'prov_errno 4100'
expect 1 'fourth row' explain 'mlx5: n1: got completion with error:'
expect 1 'the limit is 4096' explain "$(printf '%5000s' x)"
expect 1 'no status 99' explain 99
expect 2 'the NICs are efa and mlx5' explain --nic mlx4 12
expect 2 '^usage' explain

declare -A nic_names=([efa]='EFA ' [mlx5]='mlx5 ' [-]='')
while IFS=$'\t' read -r status vendor nic line; do
	case $status,$vendor in
	'#'*) ;;
	none,*) expect 1 '^dverbs: ' explain "$line" ;;
	*,-) expect 0 "^IBV_WC_[A-Z_]+ \($status\)$" explain "$line" ;;
	*) expect 0 "^IBV_WC_[A-Z_]+ \($status\), ${nic_names[$nic]}vendor code $vendor " explain "$line" ;;
	esac
done <"$checkout/tests/tools/log_lines.tsv"
