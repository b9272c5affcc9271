#!/usr/bin/env bash
# usage: man.sh FOLDER
# Each public call has a page, and the pages say what the headers and the help do.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"
cd "$1"

# A declaration or definition starts in the first column.
calls=$(grep -hoP '^[A-Za-z][^(=]*[ *]\Kdvl?_[a-z0-9_]+(?=\()' "$checkout"/include/dverbs/*.* |
	grep -v _internal_)
prints '^dv_sq_write$' echo "$calls"
prints '^dvl_send$' echo "$calls"
for call in $calls; do
	grep -q "^$call \\\\- [A-Z]" "calls/man3/$call.3" || fail "$call has no page, or no summary"
	grep -q "fB$call.fP (" "calls/man3/$call.3" || fail "the page of $call lacks its prototype"
done
prints '^0, .*EAGAIN' grep -A 3 'Return value' calls/man3/dv_sq_send.3
prints 'Include <dverbs/link.*ldvlink' cat calls/man3/dvl_send.3
prints '^dverbs-direct \\- The direct API' cat calls/man7/dverbs-direct.7
prints 'the local QP' cat calls/man7/dverbs-direct.7
prints '^\\fB\\-\\-strict\\fR$' cat commands/man1/dverbs-run.1

while read -r name section; do
	compgen -G "*/man$section/$name.$section" >/dev/null || fail "there is no page $name($section)"
done < <(grep -ohP '\bdv[a-z-]+\([17]\)' ./*/man?/* | tr '()' '  ' | sort -u)
