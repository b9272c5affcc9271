#!/usr/bin/env bash
# usage: baseline.sh FOLDER [--refresh]
# Holds libdverbs and libdvlink in FOLDER, and the constants of link.h, to baseline/.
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
# abidw sees only what an export refers to, which leaves out every flag. inline.sh has the others.
layouts "$checkout/include" dverbs/link.h | grep -Ei '^dvl_' >"$scratch/now/link.txt"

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
diff "$baseline/link.txt" "$scratch/now/link.txt" ||
	fail "a constant or a layout has changed. $advice"
