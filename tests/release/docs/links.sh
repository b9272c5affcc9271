#!/usr/bin/env bash
# usage: links.sh [FOLDER]
# Each link in the manual leads to a file and heading that exist, and the README lists each page.
# Without the FOLDER of an installed manual, this checks the checkout, and the copy for packages.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"

anchors() {
	sed -n 's/^##* //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'
}

check_links() {
	local page link file

	cd "$1"
	while IFS=: read -r page link; do
		file=$(dirname "$page")/${link%%#*}
		[[ $link != '#'* ]] || file=$page
		[[ -e $file ]] || fail "$1/$page links to $link, which is no file"
		[[ $link != *'#'* ]] || grep -qxF -e "${link#*#}" <(anchors "$file") ||
			fail "$1/$page links to $link, which is no heading"
	done < <(grep -HPo '\]\(\K[^):]+(?=\))' ./*.md docs/*.md)

	for page in "$checkout"/docs/*.md; do
		grep -qF "(docs/${page##*/})" README.md || fail "the README does not list docs/${page##*/}"
	done
}

check_links "${1:-$checkout}"
if (($# == 0)); then
	"$checkout/buildlib/manual.sh" "$scratch"
	check_links "$scratch"
fi
