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

CQ_ENTRIES=16 prints 'warning: .*all 16 entries.*cq-overrun' play overflow --sim efa
CQ_ENTRIES=128 prints 'hint: .*its 128 entries.*cq-overrun' play overflow --sim efa
report=$(CQ_ENTRIES=256 play overflow --sim efa)
[[ $report != *cq-overrun* ]] || fail "a CQ with room is said to overflow: $report"

prints '^1$' grep -c 'hint: .*other hosts' <<<"$(play other-host --sim efa)"

quietly play destroy --sim efa:destroy_flushes --trace "$scratch/trace"
expect_json "$(cat "$scratch/trace")" \
	'map(select(.event == "completion") | [.queue, .status]) == [["sq", 1], ["rq", 1]]'
