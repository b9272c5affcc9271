#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-2-Clause
# usage: guard.sh BUILD-FOLDER [--accept]
# Fails if a count of instructions is over 3% above its baseline, or if a call of dvlink costs 1.5
# times as much while much is waiting. --accept makes the counts the baseline.
set -euo pipefail

build=$1 here=$(dirname "$0")
dverbs=$build/bin/dverbs programs=$build/bench/link
compiler=$(sed -n 's/^CMAKE_C_COMPILER:[A-Z]*=//p' "$build/CMakeCache.txt")
baseline=$here/baseline/$("$compiler" -dumpmachine)-$("$compiler" -dumpversion).txt
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# Takes a NIC, a prefix for the names, and a program for count.sh.
count() {
	"$dverbs" run --sim "$1" -- "$here/count.sh" "${@:3}" | awk -v prefix="$2" '{ print prefix $1, $2 }'
}

count_on() {
	"$dverbs" bench --json --nic "$1" --rounds 1 2>/dev/null | jq --raw-output '
		select(.instructions and (.path == "verbs" or .path == "direct") and .case != "create_qp")
		| "\(.nic).\(.path).\(.case) \(.instructions)"'
	count "$1" "$1.dvlink." "$programs/link-bench-dvlink" count nic
	count "$1" "$1.dvlink." "$programs/link-puts"
}

count_on mlx5 >"$work/mlx5" &
{
	count_on efa
	count efa shm.dvlink. "$programs/link-bench-dvlink" count shm
} >"$work/efa"
"$here/count.sh" "$programs/link-growth" | cut -d' ' -f1,2 | paste - - >"$work/growth"
wait $!
sort "$work/efa" "$work/mlx5" >"$work/counts"

[[ ${2-} != --accept ]] || cp "$work/counts" "$baseline"
if [[ ! -e $baseline ]]; then
	echo "guard.sh: this compiler has no $baseline; run this on main with --accept" >&2
	exit 1
fi
awk '
	FILENAME == ARGV[1] { was[$1] = $2; next }
	FILENAME == ARGV[2] {
		if (!($1 in was) || $2 > was[$1] * 1.03)
			failed = failed sprintf("%s takes %s instructions, and took %s\n", $1, $2, was[$1])
		delete was[$1]
		next
	}
	$4 > $2 * 1.5 { failed = failed sprintf("%s takes %s instructions, but %s takes %s\n", $1, $2, $3, $4) }
	END {
		for (name in was)
			failed = failed name " was not counted\n"
		printf "%s", failed ? failed : "No count of instructions has risen\n"
		exit failed != ""
	}' "$baseline" "$work/counts" "$work/growth"
