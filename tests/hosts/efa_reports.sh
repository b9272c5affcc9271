#!/usr/bin/env bash
# usage: efa_reports.sh EFA-MODEL
# What the simulated EFA tells of a program's mistakes without --strict, and what it traces.
# shellcheck source=tests/tools/expect.sh
. "$(dirname "$0")/../tools/expect.sh"
program=$1

# Takes the case to run, then options of dverbs run.
play() {
	CK_RUN_CASE=$1 "$DVERBS" run "${@:2}" -- "$program" 2>&1
}

# The first has a doorbell, and the second has none.
for entries in 16 512; do
	export CQ_ENTRIES=$entries
	prints "warning: .*all $entries entries.*cq-overrun" play overflow --sim efa
	report=$(POLL=1 play overflow --sim efa)
	[[ $report != *cq-overrun* ]] || fail "a CQ that is polled is said to overflow: $report"
done
prints 'hint: .*its 512 entries.*cq-overrun' play burst --sim efa

prints '^1$' grep -c 'hint: .*other hosts' <<<"$(play other-host --sim efa)"

quietly play destroy --sim efa --trace "$scratch/trace"
expect_json "$(cat "$scratch/trace")" \
	'map(select(.event == "completion") | [.queue, .status]) == [["sq", 1], ["rq", 1]]'
