#!/usr/bin/env bash
# usage: fences.sh FOLDER OBJDUMP
# Holds the compiled libraries in FOLDER to the rules in fences.txt.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"
here=$checkout/tests/release/arch

status=0
for library in libefa.so libmlx5.so libdverbs.so libdirect-paths.so; do
	"$2" --disassemble --line-numbers --inlines --no-show-raw-insn --section=.text "$1/$library" |
		awk -v library="$library" -f "$here/fences.awk" - "$here/fences.txt" || status=1
done
exit $status
