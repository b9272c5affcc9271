#!/usr/bin/env bash
# usage: check.sh SPOILER
# dverbs check, inside a run that has the profiles efa, mlx5 and mlx5-roce.
# shellcheck source=tests/tools/expect.sh
. "$(dirname "$0")/expect.sh"
spoiler=$1 worker=$(dirname "$DVERBS")/../lib/check-worker

passes_on_sound_devices() {
	local report pass

	report=$(trap '' CHLD && exec "$DVERBS" check) || fail "$report"
	for pass in 'stock +verbs +RC' 'stock +direct +DC' 'dverbs +verbs +RC' 'dverbs +direct +DC'; do
		prints '^2$' grep -Ec "$pass +ok.* fetch-add cmp-swap bad-rkey" <<<"$report"
	done
	prints 'dverbs +direct +SRD +ok.* write write\+imm read bad-rkey' echo "$report"
	prints '^3[0-9] passed, 0 failed' echo "$report"
}

# Takes what one pass over RC must say, then the trial and the byte for spoiler.c.
notices() {
	refuses "FAILED: $1" env LD_PRELOAD="$LD_PRELOAD:$spoiler" SPOILED_TRIAL="$2" SPOILED_BYTE="$3" \
		"$worker" mlx5_0 dverbs direct 1
}

passes_on_sound_devices
notices 'send: a message .* is none that was sent' 0 0
notices 'send: bytes beside a buffer' 0 -1
notices 'write: wrong bytes' 4 0
notices 'read: wrong bytes' 7 0
notices 'fetch-add: the word is' 8 0
refuses 'not the stock provider' "$worker" mlx5_0 stock verbs 1

expect 1 'FAILED afterwards' run --sim efa0 -- sh -c "LD_PRELOAD=\$LD_PRELOAD:$spoiler $DVERBS check"
expect 1 'FAILED: cannot register' run --sim efa:max_mr_size=4k,efa0 -- "$DVERBS" check ' EFA_0' efa_1
expect 1 'not run: the port is not active' run --sim efa0 --fault port-down=1 -- \
	sh -c "$DVERBS perf >/dev/null 2>&1 & until $DVERBS info | grep -q 'port down'; do :; done
		kill \$!; $DVERBS check"
DVERBS_NICS=efa_7 expect 1 "FAILED: dvlink cannot choose .* 'efa_7'" run --sim efa0 -- "$DVERBS" check
expect 2 "no device 'efa_7'" check efa_7
