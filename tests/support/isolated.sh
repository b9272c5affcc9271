#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: dverbs run --sim ... -- isolated.sh COMMAND...
# Runs a real client in a network namespace that holds only lo, and fails unless the providers
# that served it are the ones that `dverbs run` was asked for.
set -eu

log=$(mktemp)
trap 'rm -f "$log"' EXIT

[ "$(id -u)" = 0 ] && namespaces=-n || namespaces=-rn
# shellcheck disable=SC2016 # the inner shell expands it
DVERBS_SIM_PROVIDER_LOG=$log PATH=$PATH:/usr/sbin:/sbin \
	unshare "$namespaces" sh -c 'ip link set lo up && exec "$@"' sh "$@"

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
