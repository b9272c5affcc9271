#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: offline.sh COMMAND...
# Runs a program that may listen on every address, in a network namespace that holds only lo.
set -eu

[ "$(id -u)" = 0 ] && namespaces=-n || namespaces=-rn
# shellcheck disable=SC2016 # the inner shell expands it
PATH=$PATH:/usr/sbin:/sbin exec unshare "$namespaces" sh -c 'ip link set lo up && exec "$@"' sh "$@"
