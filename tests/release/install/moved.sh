#!/usr/bin/env bash
# usage: moved.sh BUILD LIBDIR
# Installs to one prefix, moves it to another, and uses everything there.
# shellcheck source=tests/release/install/consumer.sh
. "$(dirname "$0")/consumer.sh"

prefix=$scratch/moved
libdir=$prefix/$2
install_build "$1" "$scratch/first"
mv "$scratch/first" "$prefix"

prints "$libdir/dverbs/libefa.so.1 \(dverbs\)" \
	"$prefix/bin/dverbs" run --sim efa -- "$prefix/bin/dverbs" info
quietly "$prefix/bin/dverbs" run --sim mlx5 -- "$prefix/bin/dverbs" check
for program in "$prefix/bin/dverbs" "$libdir"/dverbs/*-worker "$libdir/libdvlink.so"; do
	prints "libdverbs.so.[0-9]+ => $prefix/" ldd "$program"
done

prints 'provider: dvlink' "$prefix/bin/dverbs" run --libfabric -- fi_info
prints "libdvlink.so.[0-9]+ => $prefix/" ldd "$libdir/libfabric/libdvlink-fi.so"

for nic in efa mlx5; do
	[[ $(readelf -d "$libdir/dverbs/$nic/lib$nic.so.1") != *PATH* ]] || fail "lib$nic has a RUNPATH"
	[[ ! -e $libdir/lib$nic.so.1 ]] || fail "lib$nic is on the loader's path"
done

cd "$prefix/include"
diff <(find . -type f -printf '%P\n' | sort) \
	<(cc -MM -I. -x c dverbs/{direct.h,gpu.cuh,link.h} | grep -o 'dverbs/[a-z0-9_/]*\.c\?u\?h' | sort -u) ||
	fail "the installed headers are not just the public ones and what they include"

cd "$scratch"
consume_with_cmake -DCMAKE_PREFIX_PATH="$prefix"
for library in dverbs dvlink; do
	read -ra flags <<<"$(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config --cflags --libs "lib$library")"
	cc -DOUTSIDE_THE_TREE "consumer/use_$library.c" "${flags[@]}" -o "use-$library"
done
LD_LIBRARY_PATH=$libdir run_consumers .
