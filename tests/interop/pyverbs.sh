#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: pyverbs.sh efa|mlx5 RUN-OPTION...
# Runs rdma-core's own Python suite on the stock provider and then on ours, and prints the counts.
# No test may fail, be skipped for a reason that pyverbs_skips.txt lacks, or pass on stock alone.
set -eu

nic=$1
shift
here=$(cd "$(dirname "$0")" && pwd)
suite=/usr/share/doc/rdma-core/tests
[ -f $suite/run_tests.py ] || { echo "$suite is missing; python3-pyverbs holds it" >&2; exit 1; }

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R $suite "$work"
gunzip -r "$work/tests"

# unittest's report, as a line "passed|failed|skipped TEST [REASON]" for each test.
outcomes() {
	awk '
		function report(outcome, reason) {
			if (test)
				print outcome, test, reason
			test = ""
		}
		/^test_[^ ]* \(tests\./ {
			report("failed")
			test = $2
			gsub(/^\(tests\.|\)$/, "", test)
		}
		/(^|\.\.\. )ok$/ { report("passed") }
		/(^|\.\.\. )skipped ./ { sub(/^(.*\.\.\. )?skipped /, ""); report("skipped", $0) }
		END { report("failed") }'
}

# One test resets a DCI stream that has not failed, and expects the refusal that --strict reports.
broke_a_rule_on_purpose() {
	grep -q '^served by' "$1" && [ "$(grep -c 'dverbs: strict:' "$1")" = 1 ] &&
		grep -q 'dverbs: strict: .* no such stream in error' "$1"
}

complain() {
	! sed "s/^/$1: /" | grep . >&2
}

# The tests draw their attributes at random, and each must draw the same on both providers.
seeded_suite='
import random, runpy, sys, unittest
run = unittest.TestCase.run
unittest.TestCase.run = lambda test, *rest: random.seed(test.id()) or run(test, *rest)
sys.path.insert(0, sys.argv.pop(1))
runpy.run_path(sys.path[0] + "/run_tests.py", run_name="__main__")'

# rdma_cm finds the first device by this address. Both ends of the link stay in the namespace.
# shellcheck disable=SC2016 # the inner shell expands it
with_address='ip link add rdma0 type veth peer name rdma1 && ip address add 192.0.2.1/24 dev rdma0 &&
	ip link set rdma0 up && exec "$@"'

status=0
for provider in stock dverbs; do
	log=$work/$provider.log results=$work/$provider
	# pyverbs imports every call, so without --provider it would be handed to stock.
	"$DVERBS" run --provider $provider "$@" -- "$here/../support/isolated.sh" \
		sh -c "$with_address" sh \
		/usr/bin/python3 -c "$seeded_suite" "$work/tests" -v --dev "${nic}_0" >"$log" 2>&1 ||
		broke_a_rule_on_purpose "$log" || { tail -n 100 "$log" >&2; status=1; }
	outcomes <"$log" >"$results"
	grep -q "^Ran $(wc -l <"$results") tests" "$log" ||
		{ echo "$provider: the suite did not report each test" >&2; status=1; }
	awk -v who="$provider" '{ n[$1]++ } END {
		printf "%s: %d passed, %d failed, %d skipped\n", who, n["passed"], n["failed"], n["skipped"]
		exit n["failed"] || !n["passed"] }' "$results" || status=1

	sed -nE "s/^(both|$nic|$nic-$provider)[[:space:]]+//p" "$here/pyverbs_skips.txt" >"$work/allowed"
	grep ^skipped "$results" | grep -vEf "$work/allowed" | complain "$provider" || status=1
done
grep ^passed "$work/stock" | grep -vxFf "$work/dverbs" | complain "on stock alone" || status=1
exit $status
