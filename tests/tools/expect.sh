# shellcheck shell=bash
# Assertions for the tests of the dverbs command, which is $DVERBS. Sourced.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../support/script.sh"

# Takes an exit status, an extended regular expression for the output, then dverbs' arguments.
expect() {
	local output status=0

	output=$("$DVERBS" "${@:3}" 2>&1) || status=$?
	if ((status != $1)) || ! grep -Eq -- "$2" <<<"$output"; then
		fail "dverbs ${*:3}: expected status $1 and /$2/, but got $status:"$'\n'"$output"
	fi
}

# Takes JSON, then a jq filter that must be true of it.
expect_json() {
	jq --slurp --exit-status "$2" <<<"$1" >/dev/null || fail "this does not hold: $2"$'\n'"$1"
}
