#!/usr/bin/env bash
# Builds the .deb and .rpm packages into build/packages, each from its own copy of the sources.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=buildlib/prerequisites.sh
. buildlib/prerequisites.sh

version=$(sed -n 's/^project(dverbs VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt)
packages=$PWD/build/packages
sources=dverbs-$version

check_versions() {
	grep -q "^dverbs ($version) " <(head -n 1 debian/changelog) ||
		fail "debian/changelog does not start with version $version"
	grep -qx "Version: $version" redhat/dverbs.spec ||
		fail "redhat/dverbs.spec does not have version $version"
}

pack_sources() {
	tar -czf "$work/$sources.tar.gz" --exclude=./build --exclude-vcs --exclude-tag-all=CMakeCache.txt \
		--transform "s|^\.|$sources|S" .
}

build_deb() {
	tar -C "$work" -xf "$work/$sources.tar.gz"
	(cd "$work/$sources" && dpkg-buildpackage --build=binary --no-sign --no-pre-clean)
	mv "$work"/*.deb "$packages"
}

# On Debian, rpm knows of no installed package.
build_rpm() {
	rpmbuild -bb --nodeps --define "_topdir $work/rpm" --define "_sourcedir $work" \
		--define "_buildhost dverbs" --define "_docdir_fmt %%{NAME}" redhat/dverbs.spec
	mv "$work"/rpm/RPMS/*/*.rpm "$packages"
}

check_versions
install_packages "${build_packages[@]}" "${packaging_packages[@]}"
# Outside the checkout, whose path may hold a space that neither builder can take.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf "$packages"
mkdir -p "$packages"
pack_sources

declare -A builders
for format in deb rpm; do
	echo "Building the .$format packages"
	"build_$format" >"$work/$format.log" 2>&1 &
	builders[$format]=$!
done
for format in deb rpm; do
	wait "${builders[$format]}" && continue
	wait
	tail -n 40 "$work/$format.log" >&2
	fail "the .$format packages did not build"
done
ls -1 build/packages/*
