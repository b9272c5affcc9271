#!/usr/bin/env bash
# Each header of include/dverbs compiles alone as C11 and C++17, with gcc and clang.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"
cd "$checkout/include"

for header in dverbs/*.*h dverbs/*/*.h; do
	printf '#include <%s>\n#include <%s>\nextern int used;\n' "$header" "$header" \
		>"$scratch/${header//\//_}.c"
done
for nic in EFA MLX5; do
	printf '#define DV_NIC DV_NIC_%s\n#include <dverbs/direct.h>\n' $nic >"$scratch/only_$nic.c"
done
for compiler in gcc clang; do
	for language in c:c11 c++:c++17; do
		$compiler -x "${language%:*}" -std="${language#*:}" -fsyntax-only -I. -Werror -Wall \
			-Wextra -Wpedantic -Wshadow -Wundef "$scratch"/*.c
	done
done
