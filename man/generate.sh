#!/usr/bin/env bash
# usage: generate.sh calls FOLDER VERSION DIRECT_H DIRECT_TYPES_H LINK_H
#        generate.sh commands FOLDER VERSION DVERBS
set -euo pipefail
here=$(dirname "$0") kind=$1 folder=$2 version=$3
date=$(date -u -d "@${SOURCE_DATE_EPOCH:-$EPOCHSECONDS}" +%F)

render() {
	awk -f "$here/roff.awk" -f "$here/$kind.awk" \
		-v folder="$folder" -v version="$version" -v date="$date" "$@"
}

calls() {
	mkdir -p "$folder/man3" "$folder/man7"
	render -v header=direct.h -v overview=dverbs-direct -v libraries="-ldverbs -libverbs" \
		-v summary="write descriptors and ring doorbells on EFA and mlx5 NICs" "$1" "$2"
	render -v header=link.h -v overview=dvlink -v libraries=-ldvlink \
		-v summary="messages, puts and gets over shared memory, EFA and mlx5" "$3"
}

commands() {
	local name summary related=""

	mkdir -p "$folder/man1"
	while read -r name summary; do
		"$1" "$name" --help |
			render -v name="dverbs-$name" -v summary="$summary" -v related="dverbs(1)"
		related+="dverbs-$name(1) "
	done < <("$1" --help | grep '^  [a-z]')
	"$1" --help | render -v name=dverbs -v related="${related}dverbs-direct(7) dvlink(7)" \
		-v summary="run, inspect and simulate the dverbs driver for EFA and mlx5 NICs"
}

rm -rf "$folder"
"$kind" "${@:4}"
