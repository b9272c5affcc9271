#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: exports.sh OUR-LIBRARY STOCK-LIBRARY MANUAL
# Every export of the stock library is one of ours, at the same version, and is named in the manual.
set -eu

exports() {
	nm -D --defined-only "$1" | awk '$3 ~ /mlx5dv_/ { print $3 }'
}

ours=$(exports "$1")
stock=$(exports "$2")
[ -n "$stock" ]
status=0
for symbol in $stock; do
	name=${symbol%%@*}
	echo "$ours" | grep -qxF "$symbol" || { echo "missing: $symbol"; status=1; }
	grep -qF "\`${name#*mlx5dv_}\`" "$3" || { echo "not in the manual: $name"; status=1; }
done
exit $status
