#!/usr/bin/env bash
# usage: check.sh PATTERN [DEVICE...]
# No pass of dverbs check fails on the simulated host, and its report has a line like PATTERN.
# shellcheck source=tests/tools/expect.sh
. "$(dirname "$0")/../tools/expect.sh"

report=$("$DVERBS" check "${@:2}" 2>&1) || fail "$report"
prints "$1" echo "$report"
