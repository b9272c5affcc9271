#!/usr/bin/env bash
# usage: generate.sh calls FOLDER VERSION HEADER_FOLDER
#        generate.sh commands FOLDER VERSION DVERBS
# Doxygen makes the pages of the calls, and help2man those of the commands.
set -euo pipefail
here=$(realpath "$(dirname "$0")") kind=$1 folder=$2 version=$3 source=$4
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Takes the name of an overview page, the libraries to link, and headers. The first comment of the
# first header opens the overview.
interface() {
	local page input=$work/$1.h

	(cd "$source" && cat "${@:3}") | sed /SPDX-License/d | sed -Ef "$here/kernel-doc.sed" |
		sed "1s|\$|\\\\defgroup $1 $1\\n|; 0,\\|^ \\*/|s|| @{ */|; \$a/** @} */" >"$input"
	cat "$here/Doxyfile" - <<-END | doxygen -
		PROJECT_NUMBER = $version
		INPUT = $input
		OUTPUT_DIRECTORY = $work/$1
		ALIASES = "usage=\\par Usage^^Include \\<dverbs/$3\\> and link with $2. See $1(7)."
	END
	# Doxygen puts a group's title before its summary, which whatis(1) cannot read.
	for page in "$work/$1"/man/man3/dv*.3; do
		sed -z 's/\(\.SH NAME\n[^ ]*\) [^\n]*\n\.PP\n \\-/\1 \\-/' "$page" >"$folder/man3/${page##*/}"
	done
	sed '1s/ 3 / 7 /' "$folder/man3/$1.3" >"$folder/man7/$1.7"
	rm "$folder/man3/$1.3"
}

calls() {
	mkdir -p "$folder"/man{3,7}
	interface dverbs-direct "-ldverbs -libverbs" direct.h direct_types.h
	interface dverbs-gpu "-ldverbs -libverbs" gpu.cuh gpu_host.h
	interface dvlink -ldvlink link.h
}

# Takes a page's name, its summary and the related pages. The help text is on standard input.
command_page() {
	sed -E '1,/^$/ { s/^usage:/Usage:/; s/^ +dverbs/  or: dverbs/ }' >"$work/help"
	printf '[NAME]\n%s \\- %s\n[SEE ALSO]\n%s\n' "$@" >"$work/include"
	help2man --no-info --include "$work/include" --source "dverbs $version" \
		--version-string "$version" --help-option "$work/help" "$work/dverbs" \
		>"$folder/man1/$1.1"
}

commands() {
	local name summary related=""

	mkdir -p "$folder/man1"
	ln -s "$(command -v cat)" "$work/dverbs" # help2man wants a program of that name to ask
	while read -r name summary; do
		"$source" "$name" --help | command_page "dverbs-$name" "$summary" "dverbs(1)"
		related+="dverbs-$name(1), "
	done < <("$source" --help | grep '^  [a-z]')
	"$source" --help | command_page dverbs \
		"run, inspect and simulate the dverbs driver for EFA and mlx5 NICs" \
		"${related}dverbs-direct(7), dverbs-gpu(7), dvlink(7)"
}

rm -rf "$folder"
"$kind"
