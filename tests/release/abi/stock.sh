#!/usr/bin/env bash
# usage: stock.sh FOLDER STOCK_PREFIX
# Our providers have each symbol of the stock ones, and our headers the layouts of theirs.
# shellcheck source=tests/release/abi/describe.sh
. "$(dirname "$0")/describe.sh"
here=$checkout/tests/release/abi

for nic in efa mlx5; do
	diff <(exports "$1/lib$nic.so.1" | grep -v @DVERBS_) <(exports "$2/lib/lib$nic.so.1") ||
		fail "the exports of our lib$nic (<) and the stock one (>) differ"
	diff <(objdump -p "$1/lib$nic.so.1" | grep -o " ${nic^^}_[0-9.]*$" | sort -u) \
		<(objdump -p "$2/lib/lib$nic.so.1" | grep -o " ${nic^^}_[0-9.]*$" | sort -u) ||
		fail "the versions of our lib$nic (<) and the stock one (>) differ"
done

cd "$checkout/include"
layouts . infiniband/*.h >"$scratch/ours"
layouts "$2/include" infiniband/{efadv,mlx5dv}.h >"$scratch/stock"
cd "$scratch"
prints '^efadv_device_attr.max_sq_wr ' cat ours
diff <(grep -i ^efadv_ ours) <(grep -i ^efadv_ stock) || fail "our efadv.h (<) is not stock's (>)"
! grep -i ^recent_ ours | sed -E -f "$here/recent.sed" | grep -vxFf stock ||
	fail "stock's headers have these otherwise, or under names that recent.sed lacks"
