# shellcheck shell=bash disable=SC2034 # the lists are for the scripts that source this
# What each step of build.sh needs, and how it gets it. Sourced.

build_packages=(build-essential cmake ninja-build pkg-config libibverbs-dev libjansson-dev
	ibverbs-providers ibverbs-utils libfabric-dev valgrind)
test_packages=(check perftest iproute2 jq bash-completion doxygen help2man librdmacm-dev
	infiniband-diags hwloc-nox libfabric-bin python3)
interop_packages=(qemu-system-x86 busybox-static
	python3-pyverbs python3-scapy libucx-dev ucx-utils rdmacm-utils fio)
lint_packages=(clang-format clang-tidy shellcheck flake8 mypy)
packaging_packages=(debhelper rpm elfutils doxygen help2man)
release_packages=(lintian rpmlint debootstrap abigail-tools clang git gcc-aarch64-linux-gnu
	libc6-dev-arm64-cross qemu-user)
fuzz_packages=(clang libclang-rt-dev)

# Each peer is a conda-forge environment: its folder's name, then what it holds.
peer_environments=(
	"rdma-core-53 rdma-core=53"
	"rdma-core-57 rdma-core=57"
	"rdma-core-59 rdma-core=59"
	"rdma-core-63 rdma-core=63"
	"rdma-core-65 rdma-core=65"
	"mpi rdma-core=65 libfabric=2.6 ucx=1.22 openmpi=5"
	"mpich rdma-core=65 libfabric=2.6 ucx=1.22 mpich=5"
)
cuda_environment="cuda cuda-version=13.0 cuda-nvcc-impl cuda-cuobjdump cuda-nvdisasm"

fail() {
	echo "build.sh: $*" >&2
	exit 1
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		echo "build.sh: this needs root, and there is no sudo" >&2
		return 1
	fi
}

install_packages() {
	local missing=() package

	if ! command -v dpkg-query >/dev/null; then
		echo "Without dpkg nothing is installed. This needs what Debian calls: $*"
		return
	fi
	for package; do
		grep -qx installed <(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	echo "Installing with apt-get: ${missing[*]}"
	# An update also fails for a source that has nothing to do with these.
	as_root sh -c 'apt-get -qq update; DEBIAN_FRONTEND=noninteractive apt-get -qq \
		-o DPkg::Lock::Timeout=600 install --no-install-recommends "$@"' sh "${missing[@]}" >/dev/null ||
		fail "have root run this, then try again:" \
			$'\n'"  apt-get update && apt-get install --no-install-recommends ${missing[*]}"
}

# Takes the folder that holds the peers, then environments.
install_peers() {
	local environment words

	for environment in "${@:2}"; do
		read -ra words <<<"$environment"
		[[ -e $1/${words[0]}/lib/libibverbs.so.1 || -e $1/${words[0]}/bin/nvcc ]] && continue
		command -v micromamba >/dev/null ||
			fail "the peers come from conda-forge through micromamba, which is not on the" \
				"PATH. Get it as https://mamba.readthedocs.io describes under" \
				"'Micromamba Installation', and run this again."
		echo "Installing with micromamba into $1/${words[0]}: ${words[*]:1}"
		micromamba create --quiet --yes --override-channels --channel conda-forge \
			--prefix "$1/${words[0]}" "${words[@]:1}"
	done
}
