#!/usr/bin/env bash
# Checks the format of all C, runs clang-tidy on it, shellcheck on the scripts,
# and flake8 and mypy on Python.
# Takes a configured build folder.
set -euo pipefail
cd "$(dirname "$0")/.."

git ls-files -z '*.c' '*.h' '*.cu' '*.cuh' | xargs -0 clang-format --dry-run --Werror
git ls-files -z '*.sh' '*.bash' .ci/run | xargs -0 shellcheck --external-sources
git ls-files -z '*.py' | xargs -0 flake8 --max-line-length 100
git ls-files -z '*.py' | xargs -0 mypy --cache-dir "$1/mypy" --no-error-summary
git ls-files -z '*.c' |
	xargs -0 -n 4 -P "$(nproc)" clang-tidy --quiet -p "$1" 2> >(grep -v 'warnings\? generated' >&2)
echo "clang-format, shellcheck, flake8, mypy and clang-tidy found nothing"
