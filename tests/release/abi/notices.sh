#!/usr/bin/env bash
# usage: notices.sh LIBDVERBS
# inline.sh notices what would break a program that is already compiled, and nothing else.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"

# Takes a header and a script for sed.
check_edited() {
	rm -rf "$scratch/include"
	cp -r "$checkout/include" "$scratch"
	sed -Ei "$2" "$scratch/include/dverbs/$1"
	! cmp -s {"$checkout","$scratch"}/include/dverbs/"$1" || fail "the edit changed nothing"
	"$checkout/tests/release/abi/inline.sh" "$scratch/include" "$library"
}

library=$1
refuses 'Raise DV_LAYOUT_VERSION' check_edited hw/mlx5_encode.h 's/\(uint16_t\)count/(uint8_t)count/'
refuses 'Raise DV_LAYOUT_VERSION' check_edited gpu/queue.h 's/= 1 << 30/= 1 << 29/'
refuses 'libdverbs.so.99' check_edited inline/layout.h 's/(define DV_LAYOUT_VERSION) .*/\1 99/'
quietly check_edited inline/post.h 's|/\* |/* Indeed. |; s/ = /  =  /'
