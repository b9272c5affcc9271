#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: compare.sh BUILD-FOLDER [count|time|scale]...
# Measures dvlink beside libfabric and UCX, where the build has them. Counting needs valgrind.
set -eu

build=$1
shift
programs=$build/bench/link
profile=$(mktemp)
trap 'rm -f "$profile"' EXIT

# usage: instructions LIBRARY TRANSPORT BATCH [BYSTANDERS]
instructions() {
	library=$1
	shift
	case $1 in
	shm) device=efa ;;
	*) device=${1%+*} ;;
	esac
	[ "$library" = dvlink ] && provider=dverbs || provider=stock
	messages=$("$build/bin/dverbs" run --sim "$device" --provider "$provider" -- \
		valgrind --quiet --tool=callgrind --callgrind-out-file="$profile" \
		--toggle-collect='counted_*' "$programs/link-bench-$library" count "$@")
	awk -v messages="$messages" '/^summary:/ { printf "%.0f", $2 / messages }' "$profile"
}

count() {
	printf '\nInstructions for an 8-byte send, its receive and their completions\n'
	printf '%-20s %8s %8s\n' '' singly 'by 16'
	for pair in dvlink:efa libfabric:efa dvlink:mlx5 dvlink:mlx5+options ucx:mlx5; do
		[ -x "$programs/link-bench-${pair%:*}" ] || continue
		singly=$(instructions "${pair%:*}" "${pair#*:}" 1)
		batched=$(instructions "${pair%:*}" "${pair#*:}" 16)
		printf '%-20s %8s %8s\n' "$pair" "$singly" "$batched"
	done
}

# usage: spread PAIR COLUMN SORT-OPTION
spread() {
	grep "^$1 " "$profile" | cut -d' ' -f"$2" | sort -n"$3" |
		awk '{ run[NR] = $1 } END { printf "%s / %s / %s", run[1], run[int((NR + 1) / 2)], run[NR] }'
}

# The libraries take turns, since a host changes its pace from one second to the next.
timing() {
	pairs=
	for pair in dvlink:shm ucx:shm libfabric:shm libfabric:lnx dvlink:shm+wake ucx:shm+wake; do
		[ ! -x "$programs/link-bench-${pair%:*}" ] || pairs="$pairs $pair"
	done
	for _ in $(seq 21); do
		for pair in $pairs; do
			figures=$("$programs/link-bench-${pair%:*}" time "${pair#*:}")
			echo "$pair $figures"
		done
	done >"$profile"
	printf '\nShared memory, best / median / worst of 21 runs\n'
	printf '%-20s %18s %20s\n' '' '8 B, ns' '1 MiB, GB/s'
	for pair in $pairs; do
		printf '%-20s %18s %20s\n' "$pair" "$(spread "$pair" 2 '')" "$(spread "$pair" 3 r)"
	done
}

scale() {
	echo
	for posted in 10 10000; do
		each=$(instructions dvlink shm 1 "$posted")
		echo "Instructions for a message with $posted other receives posted: $each"
	done
	each=$("$build/bin/dverbs" run --sim efa -- "$programs/link-idle-peers")
	echo "Bytes for each of 100,000 idle peers: $each"
}

[ $# -gt 0 ] || set -- count time scale
for part; do
	case $part in
	count) count ;;
	time) timing ;;
	scale) scale ;;
	*) echo "there is no part '$part'; the parts are count, time and scale" >&2 && exit 2 ;;
	esac
done
