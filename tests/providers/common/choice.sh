#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: dverbs run --sim efa -- choice.sh
# DVERBS_PROVIDER counts as people type it, and a value that means nothing is named.
set -eu

# usage: expect VALUE PATTERN COUNT
expect() {
	found=$(DVERBS_PROVIDER=$1 "$DVERBS" info --json 2>&1 | grep -cE "$2") || true
	[ "$found" = "$3" ] || { echo "with '$1', $found lines match $2"; exit 1; }
}

stock='libefa-rdmav[0-9]+\.so'
expect stock "$stock" 1
expect " Stock$(printf '\r')" "$stock" 1
expect 'DVERBS ' "$stock|^dverbs:" 0
expect '' "$stock|^dverbs:" 0
expect 'stock please' "$stock" 0
expect stok '^dverbs: DVERBS_PROVIDER is "stok".* efa ' 1
