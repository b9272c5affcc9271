#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: count.sh PROGRAM ARGUMENT...
# Runs a program that uses counted.h under callgrind, and prints a line for each case: its name,
# the instructions of one operation, and how many of those were in the libfabric provider.
set -eu

profile=$(mktemp)
trap 'rm -f "$profile"' EXIT

valgrind --quiet --tool=callgrind --callgrind-out-file="$profile" --combine-dumps=yes \
	--compress-strings=no --compress-pos=no --instr-atstart=no --toggle-collect='counted_*' "$@"
awk '
	/^desc: Trigger: Client Request:/ { operations = $5; name = $6; ours = 0 }
	/^ob=/ { in_provider = /libdvlink-fi/ }
	/^calls=/ { getline; next }
	/^[0-9]/ && in_provider { ours += $2 }
	/^totals:/ && name {
		if (!(name in least))
			order[++cases] = name
		if (!(name in least) || $2 / operations < least[name]) {
			least[name] = $2 / operations
			share[name] = ours / operations
		}
		name = ""
	}
	END {
		for (i = 1; i <= cases; i++)
			printf "%s %.0f %.0f\n", order[i], least[order[i]], share[order[i]]
	}' "$profile"
