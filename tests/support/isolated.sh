#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: dverbs run --sim ... -- isolated.sh COMMAND...
# Runs a real client in a network namespace that holds only lo, and fails unless the providers
# that served it are the ones that `dverbs run` was asked for.
set -eu

log=$(mktemp)
trap 'rm -f "$log"' EXIT

DVERBS_SIM_PROVIDER_LOG=$log "$(dirname "$0")/offline.sh" "$@"

[ -s "$log" ] || { echo "no provider served $*" >&2; exit 1; }
[ "$DVERBS_PROVIDER" = stock ] && expected=stock || expected=dverbs
sort -u "$log" | while read -r file; do
	case :$DVERBS_PRELOADED: in
	*:"$file":*) served=dverbs ;;
	*) served=stock ;;
	esac
	echo "served by $served: $file"
	[ "$served" = "$expected" ] || { echo "expected $expected" >&2; exit 1; }
done
