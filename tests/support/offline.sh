#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: offline.sh COMMAND...
# Runs a program that may listen on every address, in a network namespace that holds only lo.
# That has the simulated RoCE ports' subnet too, as a real host has a route to its peers.
set -eu

[ "$(id -u)" = 0 ] && namespaces=-n || namespaces=-rn
# shellcheck disable=SC2016 # the inner shell expands it
PATH=$PATH:/usr/sbin:/sbin exec unshare "$namespaces" sh -c '
	ip link set lo up && ip route add local 192.0.2.0/24 dev lo && exec "$@"' sh "$@"
