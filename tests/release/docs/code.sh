#!/usr/bin/env bash
# Each block of C in the manual quotes an example or a public header, or else compiles alone.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"
cd "$checkout"

# All on one line, so that indentation and wrapping do not count.
flatten() {
	cat "$@" | tr -s ' \t\n' ' '
}

awk -v folder="$scratch" '
	/^ *```/ && block { close(block); block = ""; next }
	/^ *```c *$/ {
		block = folder "/" ++count ".c"
		print "#line " FNR + 1 " \"" FILENAME "\"" >block
		next
	}
	block { print >block }' README.md docs/*.md
compgen -G "$scratch/*.c" >/dev/null || fail "the manual has no code"

sources=" $(flatten examples/*.[ch] include/dverbs/*.h)"
includes=()
for header in errno.h poll.h stdio.h stdlib.h string.h dverbs/direct.h dverbs/link.h; do
	includes+=(-include "$header")
done
status=0
for block in "$scratch"/*.c; do
	[[ $sources == *"$(tail -n +2 "$block" | flatten -)"* ]] ||
		cc -fsyntax-only -Wall -Werror -Wno-unused -Iinclude "${includes[@]}" "$block" || status=1
done
exit $status
