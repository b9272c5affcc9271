#!/usr/bin/env bash
# usage: exports.sh FOLDER
# Each library exports only versioned names of its own, and needs nothing unforeseen.
# shellcheck source=tests/release/abi/describe.sh
. "$(dirname "$0")/describe.sh"

declare -A prefixes=([efa]='efadv|dverbs_provider' [mlx5]='_*mlx5dv|dverbs_provider' [dverbs]=dv
	[dvlink]=dvl)

for name in "${!prefixes[@]}"; do
	library=$1/lib$name.so
	! exports "$library" | grep -v @ || fail "lib$name has exports without a version"
	! exports "$library" | grep -Ev "^(${prefixes[$name]})_" || fail "lib$name leaks these"
	! objdump -p "$library" | grep NEEDED | grep -Ev ' (ld-linux|lib(c|dl|pthread|rt|ibverbs|dverbs)\.so)' ||
		fail "lib$name needs more than libc and libibverbs"
	! nm --dynamic --undefined-only --with-symbol-versions "$library" |
		grep -E '@IBVERBS_(PRIVATE|1\.(1[5-9]|[2-9][0-9]))' ||
		fail "lib$name would not load on rdma-core 39"
done
