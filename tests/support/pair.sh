#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: isolated.sh pair.sh TOOL ARGUMENT...
# Starts the tool as a server, and once it listens, again with 127.0.0.1 as its client.
set -eu

listening() {
	grep -qs '^ *[0-9]*: [0-9A-F:]* [0:]* 0A' /proc/net/tcp /proc/net/tcp6
}

"$@" &
server=$!
trap 'kill "$server" 2>/dev/null' EXIT

until listening; do
	kill -0 "$server"
	sleep 0.02
done
"$@" 127.0.0.1
trap - EXIT
wait "$server"
