#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-2-Clause
# usage: compare.sh COMMAND...
# The command runs script.c, perhaps on a console. Its answers must be those in kernel.txt.
set -euo pipefail

"$@" | tr -d '\r' | sed -n '/^# Malformed/,/^# The end/p' | diff -u "$(dirname "$0")/kernel.txt" -
