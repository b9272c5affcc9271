#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: breaks.sh RULE DVERBS PROGRAM
# The program's own checks pass, and --strict fails the run for RULE.
set -u

output=$("$2" run --sim mlx5,mlx5 --provider stock --strict -- "$3" 2>&1)
status=$?
echo "$output"
[ "$status" != 0 ] && echo "$output" | grep -q '^100%' && echo "$output" | grep -qF "[$1]"
