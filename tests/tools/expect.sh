# shellcheck shell=bash
# Assertions for the tests of the dverbs command, which is $DVERBS. Sourced.
set -euo pipefail

# Takes an exit status, an extended regular expression for the output, then dverbs' arguments.
expect() {
	local output status=0

	output=$("$DVERBS" "${@:3}" 2>&1) || status=$?
	if ((status != $1)) || ! grep -Eq -- "$2" <<<"$output"; then
		printf 'dverbs %s: expected status %s and /%s/, but got %s:\n%s\n' "${*:3}" "$1" "$2" \
			"$status" "$output" >&2
		exit 1
	fi
}

# Takes JSON, then a jq filter that must be true of it.
expect_json() {
	if ! jq --slurp --exit-status "$2" <<<"$1" >/dev/null; then
		printf 'this does not hold: %s\n%s\n' "$2" "$1" >&2
		exit 1
	fi
}
