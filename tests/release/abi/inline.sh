#!/usr/bin/env bash
# usage: inline.sh INCLUDE-FOLDER LIBDVERBS [--refresh]
# All that the direct API and the GPU API compile into programs is ABI. It may grow. Nothing of it may
# change or go without a new DV_LAYOUT_VERSION and soname, and --refresh accepts no such change either.
# shellcheck source=tests/release/abi/describe.sh
. "$(dirname "$0")/describe.sh"
baseline=$checkout/tests/release/abi/baseline/inline.txt

# Puts each function, macro or other declaration into a file of its own, without comments and spaces.
# Enums are left out, so that they can gain members.
split_declarations() {
	cc -fpreprocessed -dD -E -P -w -x c - | awk -v folder="$1" '
		!text && match($0, /(dv_[a-z0-9_]+(\(| \{)|define [A-Za-z0-9_]+)/) {
			name = substr($0, RSTART, RLENGTH)
			gsub(/define |[( {]/, "", name)
		}
		/^enum .*\{$/ { is_enum = 1 }
		{ line = $0; gsub(/[ \t]|\\$/, "", line); text = text line }
		/\\$/ { continued = 1; next }
		/^#(define|include|pragma)|^\}/ || continued || (/;$/ && text !~ /\{/) {
			if (!is_enum && text !~ /^#include/) {
				file = folder "/" name "." NR
				print text >file
				close(file)
			}
			text = is_enum = continued = ""
		}'
}

describe() {
	local header

	mkdir "$scratch/parts"
	while read -r header; do
		mkdir "$scratch/parts/${header//\//_}"
		split_declarations "$scratch/parts/${header//\//_}" <"$1/$header"
	done < <(cd "$1" && find dverbs -type f ! -name link.h)
	sha256sum "$scratch"/parts/*/* | sed -E 's|^(.{12}).*/(.*)\.[0-9]+$|\2 \1|'
	layouts "$1" dverbs/gpu.cuh | grep -Ei '^dv_'
}

layout=$(sed -n 's/^#define DV_LAYOUT_VERSION //p' "$1/dverbs/inline/layout.h")
prints "SONAME.*libdverbs.so.$layout]" readelf --dynamic "$2"
describe "$1" | sort -u >"$scratch/now"
read -r _ released <"$baseline"

((layout >= released)) || fail "DV_LAYOUT_VERSION has gone back from $released to $layout"
if ((layout == released)) && tail -n +2 "$baseline" | comm -23 - "$scratch/now" | grep .; then
	fail "programs have these compiled in. Raise DV_LAYOUT_VERSION, which is also the soname," \
		"say so in CHANGELOG.md, and run: ninja -C build abi-baseline"
fi
if [[ ${3-} == --refresh ]]; then
	echo "layout $layout" | cat - "$scratch/now" >"$baseline"
elif ((layout > released)) || ! tail -n +2 "$baseline" | cmp -s - "$scratch/now"; then
	fail "inline code has been added, or has a new layout. Record it: ninja -C build abi-baseline"
fi
