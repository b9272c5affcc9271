#!/usr/bin/env bash
# usage: baseline.sh FOLDER [--refresh]
# Holds libdverbs and libdvlink in FOLDER, and what their headers compile into programs, to baseline/.
# shellcheck source=tests/release/abi/describe.sh
. "$(dirname "$0")/describe.sh"
baseline=$checkout/tests/release/abi/baseline

mkdir "$scratch/now"
for name in dverbs dvlink; do
	prints debug_info readelf --sections "$1/lib$name.so"
	abidw --headers-dir "$checkout/include/dverbs" --drop-private-types --exported-interfaces-only \
		--no-architecture --no-corpus-path --no-comp-dir-path --no-elf-needed --no-show-locs \
		--short-locs --type-id-style hash --out-file "$scratch/now/lib$name.abi" "$1/lib$name.so"
done
# abidw sees only what an export refers to, which leaves out every flag.
layouts "$checkout/include" dverbs/{direct,link}.h | grep -Ei '^dvl?_' | grep -Eiv '^dv_(efa|mlx5)_' \
	>"$scratch/now/headers.txt"

if [[ ${2-} == --refresh ]]; then
	mkdir -p "$baseline"
	cp "$scratch"/now/* "$baseline"
	exit
fi

advice="If programs built before still run, accept it with: ninja -C build abi-baseline"
for name in dverbs dvlink; do
	abidiff "$baseline/lib$name.abi" "$scratch/now/lib$name.abi" ||
		fail "the ABI of lib$name has changed. $advice"
done
diff "$baseline/headers.txt" "$scratch/now/headers.txt" ||
	fail "a constant or a layout has changed. $advice"
