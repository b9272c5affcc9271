#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: exports.sh NM PROVIDER OUTPUT
# Writes OUTPUT.c and OUTPUT.map, which give a stand-in the exports and versions of the provider.
set -eu

# Old binutils need that option. llvm-nm lacks it, and always prints versions.
"$1" --dynamic --defined-only --with-symbol-versions "$2" >"$3.txt" 2>/dev/null ||
	"$1" --dynamic --defined-only "$2" >"$3.txt"
awk -v map="$3.map" '
	BEGIN {
		print "#include <providers/common/preload/stand_in.h>"
		hidden = "local: jump_*;"
	}
	{ parts = split($3, part, /@+/) }
	$2 == "A" {
		print part[1] " { " hidden " };" >map
		hidden = ""
	}
	$2 == "T" && parts == 2 {
		printf "JUMP(%d, \"%s\", \"%s\", \"%s\")\n", NR, part[1], $3 ~ /@@/ ? "@@" : "@", part[2]
	}' "$3.txt" >"$3.c"
