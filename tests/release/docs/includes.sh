#!/usr/bin/env bash
# Each #include of a file of ours keeps to the folder table of docs/architecture.md.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"
cd "$checkout"

# Every folder that the build puts on a search path. A file's own top folder comes before these.
searched=(include kernel-headers lib sim tools/common tests . tools)

# Takes a file, and what follows an #include in it. Sets path to that file of ours, or to nothing.
resolve() {
	local name=${2:1:-1} folders=("${1%%/*}" "${searched[@]}") folder

	[[ $2 == '<'* ]] || folders=("${1%/*}" "${folders[@]}")
	for folder in "${folders[@]}"; do
		path=$folder/$name
		[[ -f $path ]] || continue
		[[ $path != *./* ]] || path=$(realpath --relative-to=. "$path")
		return
	done
	path=
	[[ $2 == '<'* ]] || fail "$1 includes $2, which is in none of: ${folders[*]}"
}

# Takes a path, then prefixes.
begins_with_any() {
	local prefix

	for prefix in "${@:2}"; do
		[[ $1 != "$prefix"* ]] || return 0
	done
	return 1
}

# Takes a folder, then what else it may include.
check_folder() {
	local file included path

	while IFS=: read -r file included; do
		resolve "$file" "$included"
		[[ ! $path ]] || begins_with_any "$path" "$@" || fail "$file may not include $path"
	done < <(grep -rPo --include='*.[ch]' '^\s*#\s*include\s*\K[<"][^>"]*[>"]' "$1")
}

listed=()
while IFS='|' read -r _ folders _ allowed _; do
	read -ra allowed <<<"$allowed"
	for folder in $folders; do
		check_folder "$folder" "${allowed[@]}"
		listed+=("$folder")
	done
done < <(grep '^| `' docs/architecture.md | tr -d '`,')

while read -r file; do
	begins_with_any "$file" "${listed[@]}" || fail "the table has no row for $file"
done < <(find bench common examples include kernel-headers lib providers sim tools -name '*.[ch]')
