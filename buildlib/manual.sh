#!/usr/bin/env bash
# usage: manual.sh FOLDER
# Copies the manual to FOLDER for a package, with each source file that it links to.
set -euo pipefail
folder=$(realpath -m "$1")
cd "$(dirname "$0")/.."

while IFS=: read -r page link; do
	file=$(realpath --relative-to=. "$(dirname "$page")/$link")
	find "$file" -type f -exec install -D -m 644 {} "$folder/{}" \;
done < <(echo .:README.md; grep -HPo '\]\(\K[^):#]+(?=[)#])' ./*.md docs/*.md | sort -u)
