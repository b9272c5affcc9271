# shellcheck shell=bash
# Describing libraries and headers as text. Sourced.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"

# What a library defines, as name@@VERSION, or name@VERSION for an old one.
exports() {
	nm --dynamic --defined-only --with-symbol-versions "$1" | awk '$2 != "A" { print $3 }' | sort
}

# The constants and struct layouts of headers, one a line. Takes a folder, then headers in it.
layouts() {
	printf '#include <%s>\n' "${@:2}" |
		cc -c -g -fno-eliminate-unused-debug-types -I"$1" -x c - -o "$scratch/types.o"
	readelf --debug-dump=info "$scratch/types.o" | awk -f "$checkout/tests/release/abi/layouts.awk" | sort -u
}
