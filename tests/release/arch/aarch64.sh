#!/usr/bin/env bash
# usage: aarch64.sh FOLDER DVERBS
# Cross-compiles into FOLDER and reads the fences. Then the providers and the direct API run under
# qemu-user, against the simulator of the native command DVERBS.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"

mkdir -p "$1"
sysroot=$(realpath "$1")/sysroot build=$(realpath "$1")/build dverbs=$2
libraries=$sysroot/usr/lib/aarch64-linux-gnu

# With package lists of its own, so that the machine gains no second architecture.
fetch_libraries() (
	local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
		-o Dir::State::Lists="$scratch/lists" -o Dir::Cache="$scratch/cache"
		-o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)")

	cd "$scratch"
	mkdir -p lists/partial cache
	quietly "${apt[@]}" update
	quietly "${apt[@]}" download libibverbs{1,-dev} librdmacm{1,-dev} libnl{,-route}-3-{200,dev} \
		libjansson{4,-dev} check libsubunit{0,-dev}
	for package in ./*.deb; do
		dpkg-deb --extract "$package" unpacked
	done
	mv unpacked "$sysroot"
)

cross_compile() {
	export PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_LIBDIR=$libraries/pkgconfig
	quietly cmake -S "$checkout" -B "$build" -G Ninja -DCMAKE_SYSTEM_NAME=Linux \
		-DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc \
		-DCMAKE_EXE_LINKER_FLAGS="-Wl,-rpath-link,$search_path" -DDVERBS_WERROR=ON
	quietly ninja -C "$build" -j "$(nproc)" efa mlx5 direct-paths test-direct test-stress link-suite
}

# Takes a profile and a test program. --strict needs process_vm_readv, which qemu-user lacks.
emulate() {
	echo "Under qemu: $2 on $1"
	prints '^100%' timeout 300 "$dverbs" run --sim "$1" -- env -u LD_PRELOAD \
		CK_EXCLUDE_TAGS=long STRESS_OPERATIONS=5000 \
		qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$search_path" \
		-E LD_PRELOAD="$(printf '%s:' "$build"/lib/lib{dverbs-shim.so,efa.so.1,mlx5.so.1})" \
		"$build/tests/$2"
}

search_path=$libraries:$sysroot/lib/aarch64-linux-gnu
[[ -d $sysroot ]] || fetch_libraries
cross_compile
"$checkout/tests/release/arch/fences.sh" "$build/lib" aarch64-linux-gnu-objdump
for nic in efa mlx5; do
	emulate $nic direct/test-direct
	emulate $nic providers/common/test-stress
done
CK_RUN_CASE=golden emulate efa link/link-suite
