#!/usr/bin/env bash
# Builds the packages, and runs the checks that need root or tools beyond those of the tests.
# Takes the folder of a finished ordinary build, by default build. DVERBS_OLD_PACKAGES may name
# a folder with the packages of an earlier release, to upgrade from.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=buildlib/prerequisites.sh
. buildlib/prerequisites.sh

native=$(realpath "${1:-build}")
packages=$PWD/build/packages

run_linters() {
	lintian --fail-on error,warning --tag-display-limit 0 "$packages"/*.deb
	rpmlint --strict --rpmlintrc redhat/dverbs.rpmlintrc "$packages"/*.rpm
}

# Runs a command beside the others; finish shows its output.
start() {
	"${@:2}" >"$work/$1.log" 2>&1 &
	running[$1]=$!
}

finish() {
	local name

	for name; do
		if wait "${running[$name]}"; then
			echo "passed by ${SECONDS}s: $name"
		else
			cat "$work/$name.log"
			failed+=("$name")
		fi
	done
}

as_root true
install_packages "${build_packages[@]}" "${packaging_packages[@]}" "${release_packages[@]}"
work=$(mktemp -d)
trap 'wait; as_root rm -rf --one-file-system "$work"' EXIT
declare -A running
failed=()

start root as_root tests/release/install/make_root.sh "$work/root"
start packages buildlib/packages.sh
start headers tests/release/abi/headers.sh
start abi-baseline tests/release/abi/baseline.sh "$native/lib"
start fetch-content tests/release/install/fetched.sh
start aarch64 tests/release/arch/aarch64.sh "$work/aarch64" "$native/bin/dverbs"
finish root packages
if ((${#failed[@]} == 0)); then
	start package-lint run_linters
	start package-life as_root tests/release/install/packaged.sh "$work/root" "$packages" \
		"${DVERBS_OLD_PACKAGES:-}"
	finish package-lint package-life
fi
finish headers abi-baseline fetch-content aarch64
((${#failed[@]} == 0)) || fail "these checks failed: ${failed[*]}"
