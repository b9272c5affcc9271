#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: trace.sh DVERBS BROKEN_POSTER FAULTS
# The trace shows each doorbell, WQE and completion, and a seed fixes the faults in it.
set -eu

dverbs=$1
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

trace() {
	name=$1
	shift
	"$dverbs" run --sim mlx5,mlx5 --provider stock --strict --trace "$folder/$name" "$@"
}

expect() {
	count=$(grep -c "$2" "$folder/sound" || true)
	[ "$count" = "$1" ] || { echo "$count lines, not $1, match $2" >&2; exit 1; }
}

CK_RUN_CASE=sound trace sound -- "$2"
expect 3 '"event":"doorbell","device":"mlx5_0","kind":"send"'
expect 1 '"kind":"blueflame".*"offset":2304,"value":"0000010800010003","size":64'
expect 3 '"event":"descriptor".*"op":"write".*"remote_offset":0,.*"offset":0,"length":8}'
expect 1 '"event":"completion".*"qp":256,"kind":"sent","index":2'

export CK_RUN_CASE=hidden
trace first --fault delay=0.3,rnr=0.3 --seed 1 -- "$3"
trace again --fault delay=0.3,rnr=0.3 --seed 1 -- "$3"
trace other --fault delay=0.3,rnr=0.3 --seed 2 -- "$3"
for name in first again other; do
	grep -E '"event":"(fault|descriptor|completion)"' "$folder/$name" >"$folder/$name.work"
done
grep -q '"kind":"delay"' "$folder/first.work"
grep -q '"kind":"rnr"' "$folder/first.work"
cmp "$folder/first.work" "$folder/again.work"
! cmp -s "$folder/first.work" "$folder/other.work"
