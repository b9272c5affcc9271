#!/usr/bin/env bash
# usage: man.sh FOLDER
# Each public call has a page, and the pages say what the headers and the help do.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"
cd "$1"

for call in $(grep -ho 'dvl\?_[a-z0-9_]*' "$checkout"/buildlib/libdv*.map | grep -v _internal_) \
	$(sed -nE 's/^(DV_ALWAYS_INLINE|static inline) [^(]*(dv_[a-z0-9_]+)\(.*/\2/p' \
		"$checkout/include/dverbs/direct.h"); do
	prints "^$call \\\\- [a-z]" cat "calls/man3/$call.3"
done
prints '^0, \\-EAGAIN' grep -A 1 'RETURN VALUE' calls/man3/dv_sq_send.3
prints '^struct dv_completion \{' cat calls/man7/dverbs-direct.7
prints '^\\fB\\-\\-strict\\fR$' cat commands/man1/dverbs-run.1

while read -r name section; do
	compgen -G "*/man$section/$name.$section" >/dev/null || fail "there is no page $name($section)"
done < <(sed -n 's/\\//g; s/^\.BR \(.*\) (\(.\)).*/\1 \2/p' ./*/man?/* | sort -u)
