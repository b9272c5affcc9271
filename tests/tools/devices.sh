#!/usr/bin/env bash
# dverbs info and dverbs check, inside a run that has the profiles efa:max_sge_rd=4, mlx5 and
# mlx5-roce.
# shellcheck source=tests/tools/expect.sh
. "$(dirname "$0")/expect.sh"

expect_json "$("$DVERBS" info --json)" '.[0].devices | sort_by(.name) |
	map([.name, .nic, .dverbs, (.provider | sub(".*/"; ""))]) == [
		["efa_0", "efa", true, "libefa.so.1"],
		["mlx5_0", "mlx5", true, "libmlx5.so.1"],
		["mlx5_1", "mlx5", true, "libmlx5.so.1"]] and
	.[0].limits.max_sge_rd == {device: 4, format: 1, effective: 1}'
expect_json "$("$DVERBS" run --provider stock -- "$DVERBS" info --json)" \
	'.[0].devices | length == 3 and all(.dverbs | not)'
expect 0 'max_sge_rd +4 +1 +1' info
expect 2 '^usage' info --jsn

report=$("$DVERBS" check) || { echo "$report"; exit 1; }
for pass in 'stock +verbs +RC' 'stock +direct +DC' 'dverbs +verbs +RC' 'dverbs +direct +DC'; do
	(($(grep -Ec "$pass +ok.* fetch-add cmp-swap bad-rkey" <<<"$report") == 2))
done
grep -Eq 'dverbs +direct +SRD +ok.* write write\+imm read bad-rkey' <<<"$report"
grep -Eq '^[0-9]+ passed, 0 failed' <<<"$report"
expect 2 "no device 'efa_7'" check efa_7

# A check that cannot fail would prove nothing.
expect 1 'FAILED' run --sim efa:max_mr_size=4k -- "$DVERBS" check EFA_0
