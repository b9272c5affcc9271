#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: on_nic.sh MEBIBYTES 'WORK...' RUN-OPTION... -- COMMAND...
# Runs a client, and has the device confirm that the traffic took no short cut through shared
# memory: its sends, writes and reads must add up to MEBIBYTES, and for each WORK, a regular
# expression such as "read", there must be a descriptor whose trace goes on like that after "op".
# A WORK in capitals is a firmware command that must have succeeded.
set -euf

mebibytes=$1 work=$2
shift 2
trace=$(mktemp)
trap 'rm -f "$trace"' EXIT

"$DVERBS" run --trace "$trace" "$@"

tr -d '"' <"$trace" | awk -v mebibytes="$mebibytes" -v work="$work" '
	BEGIN { kinds = split(work, wanted) }
	/^.event:descriptor.*,op:/ {
		for (i = 1; i <= kinds; i++)
			seen[i] += $0 ~ ",op:" wanted[i]
		sub(/remote:.[^}]*/, "")
		for (i = split($0, piece, /length:/); i > 1; i--)
			bytes += piece[i]
	}
	/^.event:command.*,operation:.*,status:0/ {
		for (i = 1; i <= kinds; i++)
			seen[i] += $0 ~ ",operation:" wanted[i] ","
	}
	END {
		printf "the device moved %.1f MiB, of at least %d\n", bytes / 2^20, mebibytes
		failed = bytes < mebibytes * 2^20
		for (i = 1; i <= kinds; i++) {
			printf "%s: %d times\n", wanted[i], seen[i]
			failed = failed || !seen[i]
		}
		exit failed
	}'
