#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: fetch.sh FOLDER
# Unpacks Debian's hpcc, and the tests in its source package of MPICH, into FOLDER. It installs
# nothing.
set -eu

[ ! -e "$1/hpcc" ] || exit 0
if ! grep -qx ID=debian /etc/os-release; then
	echo "hpcc and MPICH's tests come from Debian, so they are left out"
	exit 0
fi

echo "Unpacking hpcc and MPICH's tests into $1"
# shellcheck source=tests/support/debian.sh
. "$(dirname "$0")/../../support/debian.sh"
use_debian deb-src "$codename"
other_apt apt-get source --download-only mpich
(cd "$downloads" && apt-get -qq download hpcc libblas3)
mkdir -p "$1"
cd "$1"
mkdir -p mpich
tar -xf "$downloads"/mpich_*.orig.tar.* -C mpich --strip-components 3 --wildcards \
	'*/test/mpi/pt2pt' '*/test/mpi/rma' '*/test/mpi/util' '*/test/mpi/include' \
	'*/test/mpi/dtpools' '*/test/mpi/maint'
dpkg-deb --fsys-tarfile "$downloads"/libblas3_*.deb |
	tar -x --wildcards --transform 's|.*/||' '*/libblas.so.*'
dpkg-deb --fsys-tarfile "$downloads"/hpcc_*.deb |
	tar -x --wildcards --transform 's|.*/||' '*/_hpccinf.txt' '*/bin/hpcc'
