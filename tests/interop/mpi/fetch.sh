#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: fetch.sh FOLDER
# Unpacks Debian's hpcc, and the tests in its source package of MPICH, into FOLDER. It installs
# nothing, and leaves apt's own lists alone.
set -eu

[ ! -e "$1/hpcc" ] || exit 0
if ! grep -qx ID=debian /etc/os-release; then
	echo "hpcc and MPICH's tests come from Debian, so they are left out"
	exit 0
fi

echo "Unpacking hpcc and MPICH's tests into $1"
mkdir -p "$1"
cd "$1"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/none"

# shellcheck disable=SC2016 # apt expands these
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Label: Debian' \
	"Codename: $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" | sort -u >"$work/sources.list"
[ -s "$work/sources.list" ] || { echo "apt knows no Debian; run apt-get update" >&2; exit 1; }

with_sources() {
	apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts="$work/none" \
		-o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" "$@"
}

(
	cd "$work"
	with_sources update
	with_sources source --download-only mpich
	apt-get -qq download hpcc libblas3
)
mkdir -p mpich
tar -xf "$work"/mpich_*.orig.tar.* -C mpich --strip-components 3 --wildcards \
	'*/test/mpi/pt2pt' '*/test/mpi/rma' '*/test/mpi/util' '*/test/mpi/include' \
	'*/test/mpi/dtpools' '*/test/mpi/maint'
dpkg-deb --fsys-tarfile "$work"/libblas3_*.deb |
	tar -x --wildcards --transform 's|.*/||' '*/libblas.so.*'
dpkg-deb --fsys-tarfile "$work"/hpcc_*.deb |
	tar -x --wildcards --transform 's|.*/||' '*/_hpccinf.txt' '*/bin/hpcc'
