#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# Runs the server and client forms of `dverbs perf` against each other, under isolated.sh.
set -eu

"$DVERBS" perf --listen 127.0.0.1:18515 | {
	read -r waiting
	echo "$waiting"
	"$DVERBS" perf --connect 127.0.0.1:18515 --verify --time 0 --max-size 100k
	cat
} | grep 'Every byte was verified'
