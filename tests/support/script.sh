# shellcheck shell=bash
# For tests that are scripts. Sourcing it sets $checkout, and $scratch: a folder that goes at exit.
set -euo pipefail
export LC_ALL=C

# shellcheck disable=SC2034 # for the script that sources this
checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf --one-file-system "$scratch"' EXIT

fail() {
	echo "FAILED: $*" >&2
	exit 1
}

# Takes an extended regular expression, then a command that must succeed and print a match.
prints() {
	local output

	output=$("${@:2}" 2>&1) || fail "${*:2}"$'\n'"$(tail -n 40 <<<"$output")"
	grep -Eq -e "$1" <<<"$output" || fail "no '$1' from ${*:2}"$'\n'"$output"
}

# The same for a command that must fail.
refuses() {
	local output

	! output=$("${@:2}" 2>&1) || fail "it succeeded: ${*:2}"$'\n'"$output"
	grep -Eq -e "$1" <<<"$output" || fail "no '$1' from ${*:2}"$'\n'"$output"
}

# Runs a command, and shows its output only if it fails.
quietly() {
	prints '' "$@"
}

# Takes a build folder and a prefix. Naming the one component spares install_manifest.txt, which
# lists the user's own installation and may belong to root.
install_build() {
	quietly cmake --install "$1" --prefix "$2" --component Unspecified
}
