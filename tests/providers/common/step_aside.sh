#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: dverbs run --sim efa -- step_aside.sh SYSTEM-LIBDIR COMMAND...
# Runs the command on a libibverbs of a private ABI that we do not know, which it makes by renaming
# the symbol version in copies of the system's libraries. Our preloaded provider must say so, and
# pass the command's efadv calls on to the stock one.
set -eu

system=$1
shift
copies=$(mktemp -d)
trap 'rm -rf "$copies"' EXIT

copy() {
	LC_ALL=C sed 's/IBVERBS_PRIVATE_[0-9][0-9]/IBVERBS_PRIVATE_99/' "$1" >"$copies/${1##*/}"
}
copy "$system/libibverbs.so.1"
copy "$system/librdmacm.so.1"
[ ! -e "$system/libhns.so.1" ] || copy "$system/libhns.so.1" # newer perftest links it
copy "$system"/libibverbs/libefa-rdmav*.so

status=0
LD_LIBRARY_PATH=$copies RDMAV_DRIVERS=$copies/libefa "$@" >"$copies/output" 2>&1 || status=$?
# The system's other providers do not load into the copy, of which it complains.
grep -v "^libibverbs: Warning: couldn't load driver" "$copies/output"
[ $status = 0 ]
grep -q '^dverbs: leaving efa devices to the stock provider.*private ABI' "$copies/output"
grep -q "^served by stock: $copies/" "$copies/output"
