#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: compare.sh COMPARER DRIVER PROFILE STOCK-RELEASE SEED CALLS [EXEMPTION...]
# Runs a differential driver on the stock provider and on ours, each on a strict simulated device,
# and compares the two logs and the two traces. $DVERBS is the dverbs command; with KEEP set to a
# folder, the four files are left there.
set -eu

comparer=$1 driver=$2 profile=$3
export DIFFERENTIAL_RELEASE="$4" DIFFERENTIAL_SEED="$5" DIFFERENTIAL_CALLS="$6"
shift 6

files=${KEEP:-$(mktemp -d)}
[ -n "${KEEP:-}" ] || trap 'rm -rf "$files"' EXIT

echo "seed $DIFFERENTIAL_SEED, $DIFFERENTIAL_CALLS calls on $profile"
status=0
for provider in stock dverbs; do
	DIFFERENTIAL_LOG=$files/$provider.log "$DVERBS" run --sim "$profile" --strict \
		--seed "$DIFFERENTIAL_SEED" --provider $provider --trace "$files/$provider.trace" \
		-- "$driver" >"$files/output" 2>&1 ||
		{ cat "$files/output"; echo "the run on $provider failed"; status=1; }
done
"$comparer" "$files/stock.log" "$files/dverbs.log" || status=1
"$comparer" "$files/stock.trace" "$files/dverbs.trace" "$@" || status=1
exit $status
