#!/usr/bin/env bash
# Installs what is missing, builds into build/, and runs one step.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=buildlib/prerequisites.sh
. buildlib/prerequisites.sh

usage="usage: ./build.sh STEP

  demo      list a simulated device, move checked data, and measure each path
  test      the test suites, on the distro's packages alone
  profiles  the same suites on more simulated devices, kernels and hosts
  costs     instruction counts, against those in bench/baseline
  interop   the tests against rdma-core 53 to 65, libfabric, UCX, both MPIs and nvcc from conda-forge
  gpu       the GPU API's kernels on this machine's GPU, against the simulator
  soak      the stress, fuzz and scale tests at full size
  sanitize  the test suites under ASan and UBSan, and the threaded ones under TSan
  fuzz      each fuzz target, briefly
  lint      clang-format, clang-tidy, shellcheck, flake8 and mypy
  packages  .deb and .rpm packages, into build/packages
  release   the packages, then their checks and those of the ABI and of aarch64; needs root

DVERBS_PEERS names a folder for the conda-forge peers instead of build/peers.
DVERBS_WERROR=ON makes compiler warnings errors."

peers=${DVERBS_PEERS:-$PWD/build/peers}
jobs=$(nproc)
quick_to_compile=(-DCMAKE_C_FLAGS_RELWITHDEBINFO='-O1 -g1')

# Takes a folder, then options for CMake. A folder that was configured by hand keeps its generator.
configure() {
	CMAKE_GENERATOR=Ninja cmake -S . -B "$1" -DDVERBS_TESTS=ON \
		-DDVERBS_WERROR="${DVERBS_WERROR:-OFF}" "${@:2}" >/dev/null
}

# Takes a folder, then targets.
build() {
	local command=(cmake --build "$1" --parallel "$jobs" ${2:+--target "${@:2}"})

	echo "Building in $1"
	if [[ -t 1 ]]; then
		"${command[@]}"
	else
		"${command[@]}" | sed '/^\[[ 0-9]/d' # a log needs no progress
	fi
}

# Takes a folder, then options for CTest.
run_tests() {
	# Most tests spend part of their time asleep.
	(cd "$1" && ctest -j $((jobs + 1)) --output-on-failure --no-tests=error "${@:2}")
}

heading() {
	printf '\n==== %s\n\n' "$*"
}

demo() {
	local dverbs=build/bin/dverbs

	install_packages "${build_packages[@]}"
	configure build
	build build dverbs-command bench-worker efa mlx5
	heading "The distro's ibv_devinfo, on simulated devices through our providers"
	$dverbs run --sim efa,mlx5 -- ibv_devinfo -v
	$dverbs run --sim efa,mlx5 -- $dverbs info
	heading "Two processes exchange data through verbs and the direct API"
	$dverbs run --sim efa,mlx5 -- $dverbs check
	heading "CPU cost of each operation on this machine, beside the distro's provider"
	$dverbs bench --rounds 30 post_send wr_write wr_write_x16 post_recv poll_send poll_empty
}

build_for_tests() {
	install_packages "${build_packages[@]}" "${test_packages[@]}"
	configure build
	build build
}

configure_with_peers() {
	install_packages "${build_packages[@]}" "${test_packages[@]}" "${interop_packages[@]}"
	install_peers "$peers" "${peer_environments[@]}" "$cuda_environment"
	tests/interop/kernel/fetch.sh "$peers/linux"
	tests/interop/mpi/fetch.sh "$peers/judges"
	configure build -DDVERBS_PEERS="$peers"
}

build_with_peers() {
	configure_with_peers
	build build
}

# Takes options for CTest.
fuzz() {
	install_packages "${build_packages[@]}" "${test_packages[@]}" "${fuzz_packages[@]}"
	configure build/fuzz -DCMAKE_C_COMPILER=clang -DDVERBS_FUZZ=ON "${quick_to_compile[@]}"
	build build/fuzz fuzzers
	run_tests build/fuzz -R '^fuzz' "$@"
}

sanitize() {
	install_packages "${build_packages[@]}" "${test_packages[@]}"
	configure build/asan -DDVERBS_SANITIZE=address,undefined "${quick_to_compile[@]}"
	build build/asan
	run_tests build/asan -LE 'profiles|interop|soak'
	configure build/tsan -DDVERBS_SANITIZE=thread "${quick_to_compile[@]}"
	build build/tsan test-stress link-suite link-cache efa mlx5
	run_tests build/tsan -R '^stress|^link-threads' -LE soak
}

gpu() {
	local nvcc nic program

	# Machines with GPUs often have no network, and tools that dpkg does not know of.
	{ hash cmake ninja && pkg-config --exists libibverbs jansson; } 2>/dev/null ||
		install_packages "${build_packages[@]}"
	if ! nvcc=$(command -v nvcc); then
		install_peers "$peers" "$cuda_environment"
		nvcc=$peers/cuda/bin/nvcc
	fi
	configure build -DDVERBS_TESTS=OFF
	build build dverbs-command dverbs efa mlx5
	tests/gpu/compile.sh "$nvcc" native "$PWD/build/lib" build/bin
	for nic in efa mlx5; do
		heading "Kernels on the GPU, against a simulated $nic"
		for program in gpu_write on_gpu; do
			timeout 240 build/bin/dverbs run --sim $nic --seed 1 -- build/bin/$program
		done
	done
}

# The benchmark's peers and the interop clients need their headers.
lint() {
	configure_with_peers
	install_packages "${lint_packages[@]}"
	buildlib/lint.sh build
}

(($# == 1)) || set -- ""
case ${1,,} in
demo | gpu | sanitize | lint)
	"${1,,}"
	;;
test)
	build_for_tests
	run_tests build -LE 'profiles|interop|soak'
	;;
profiles)
	build_for_tests
	run_tests build -L profiles
	;;
costs)
	build_for_tests
	bench/guard.sh build
	;;
interop)
	build_with_peers
	run_tests build -L interop
	;;
soak)
	build_with_peers
	run_tests build -L soak
	fuzz -L soak
	;;
fuzz)
	fuzz -LE soak
	;;
packages)
	buildlib/packages.sh
	;;
release)
	install_packages "${build_packages[@]}"
	configure build
	build build dverbs-command
	buildlib/release_checks.sh
	;;
-h | --help | help)
	echo "$usage"
	;;
*)
	echo "$usage" >&2
	exit 2
	;;
esac
