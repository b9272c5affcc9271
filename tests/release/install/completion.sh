#!/usr/bin/env bash
# usage: completion.sh DVERBS
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"

PATH=$(dirname "$1"):$PATH
cd "$scratch"
touch trace.jsonl

# Prints the offers for a command line, on one line.
offers() (
	set +eu
	# shellcheck source=/dev/null
	. /usr/share/bash-completion/bash_completion
	# shellcheck source=tools/completion.bash
	. "$checkout/tools/completion.bash"
	COMP_WORDS=(dverbs "$@") COMP_CWORD=$# COMP_LINE="dverbs $*"
	COMP_POINT=${#COMP_LINE}
	_dverbs dverbs 2>/dev/null
	echo "${COMPREPLY[*]}"
)

prints '^enable explain$' offers e
prints '^--seed --sim --strict$' offers run --s
prints '^--trace$' offers run --strict --t
prints '^dverbs stock$' offers run --provider ''
prints '^efa,mlx5 .*efa,mlx5-roce' offers run --sim efa,ml
prints '^ud-loss$' offers run --fault ud
prints '^trace.jsonl$' offers run --trace t
prints '^efa mlx5$' offers enable --nic ''
prints '^ibv_devinfo( |$)' offers run --sim efa -- ibv_devin
