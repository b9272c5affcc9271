# shellcheck shell=bash
# Building and running the project in consumer/, outside the checkout. Sourced.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"

cp -r "$checkout/tests/release/install/consumer" "$scratch"

# Takes the folder of the programs.
run_consumers() {
	prints 'retry counter exceeded: .' "$1/use-dverbs"
	prints 'opened an endpoint' "$1/use-dvlink"
}

# Takes options for CMake.
consume_with_cmake() {
	quietly cmake -S "$scratch/consumer" -B "$scratch/build" "$@"
	quietly cmake --build "$scratch/build" --parallel "$(nproc)"
	run_consumers "$scratch/build"
}
