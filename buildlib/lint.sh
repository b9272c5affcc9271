#!/usr/bin/env bash
# Checks the format of all C, runs clang-tidy on it, and shellcheck on the scripts.
# Takes a configured build folder.
set -euo pipefail
cd "$(dirname "$0")/.."

git ls-files -z '*.c' '*.h' | xargs -0 clang-format --dry-run --Werror
git ls-files -z '*.sh' '*.bash' .ci/run | xargs -0 shellcheck --external-sources
git ls-files -z '*.c' |
	xargs -0 -n 4 -P "$(nproc)" clang-tidy --quiet -p "$1" 2> >(grep -v 'warnings\? generated' >&2)
echo "clang-format, shellcheck and clang-tidy found nothing"
