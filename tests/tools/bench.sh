#!/usr/bin/env bash
# dverbs bench runs and checks every case. What the figures come to is no test's business.
# shellcheck source=tests/tools/expect.sh
. "$(dirname "$0")/expect.sh"

rows=$("$DVERBS" bench --json --time-only --rounds 1)
for nic in efa mlx5; do
	expect_json "$rows" "map(select(.nic == \"$nic\" and .ns > 0)) |
		(map(select(.path == \"verbs\").case) | length >= 35) and
		(map(select(.path == \"direct\").case) | contains([\"wr_write_x16\", \"poll_empty\"])) and
		all(select(.path == \"stock\").library | test(\"rdmav\"))"
done
# valgrind cannot run a sanitizer's runtime.
if [[ $1 == count ]]; then
	expect_json "$("$DVERBS" bench --json --nic EFA --rounds 1 poll_empty)" \
		'length > 2 and all(.instructions > 0)'
fi
expect 0 '^post_recv +\|.* [0-9.]+x' bench --nic efa --time-only --rounds 1 Post_Recv
expect 2 "no case 'post'; the cases are wr_write" bench post
expect 2 'the NICs are efa and mlx5' bench --nic mlx4
expect 2 'from 1 to' bench --rounds 0
