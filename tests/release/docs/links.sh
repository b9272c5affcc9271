#!/usr/bin/env bash
# Each link in the manual leads to a file and heading that exist, and the README lists each page.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"
cd "$checkout"

anchors() {
	sed -n 's/^##* //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'
}

while IFS=: read -r page link; do
	file=$(dirname "$page")/${link%%#*}
	[[ $link != '#'* ]] || file=$page
	[[ -e $file ]] || fail "$page links to $link, which is no file"
	[[ $link != *'#'* ]] || grep -qxF -e "${link#*#}" <(anchors "$file") ||
		fail "$page links to $link, which is no heading"
done < <(grep -Po '\]\(\K[^):]+(?=\))' README.md docs/*.md)

for page in docs/*.md; do
	grep -qF "($page)" README.md || fail "the README does not list $page"
done
