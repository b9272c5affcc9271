#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: fetch.sh FOLDER
# Unpacks Debian's kernel, and the modules of soft RoCE and rdma_cm, into FOLDER, and Debian 11's
# Linux 5.10, the oldest that we support, into FOLDER/oldest. It installs nothing.
set -euf

[ ! -e "$1/oldest/vmlinuz" ] || exit 0
if ! grep -qx ID=debian /etc/os-release || [ "$(dpkg --print-architecture)" != amd64 ]; then
	echo "The check against a real kernel needs Debian on x86-64, so it is left out"
	exit 0
fi

package=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" { print $2; exit }')
[ -n "$package" ] || { echo "apt knows no linux-image-amd64; run apt-get update" >&2; exit 1; }
echo "Unpacking $package into $1"
# shellcheck source=tests/support/debian.sh
. "$(dirname "$0")/../../support/debian.sh"
mkdir -p "$1/oldest"
cd "$1"
apt-get -qq download "$package"

set -- '*/vmlinuz-*'
for module in crc32_generic dummy ib_core ib_uverbs udp_tunnel ip6_udp_tunnel rdma_rxe \
	configfs ib_cm iw_cm rdma_cm rdma_ucm; do
	set -- "$@" "*/$module.ko*"
done
set +f
dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x --wildcards --transform 's|.*/||' "$@"
rm "$package"_*.deb
find . -name '*.ko.xz' -exec unxz --force {} +
mv vmlinuz-* vmlinuz

use_debian deb bullseye
other_apt apt-get download \
	"$(other_apt apt-cache show linux-image-amd64 | sed -n 's/^Depends: \(linux-image-5[^ ]*\).*/\1/p')"
dpkg-deb --fsys-tarfile "$downloads"/linux-image-*.deb | tar -xO --wildcards '*/vmlinuz-*' >oldest/part
mv oldest/part oldest/vmlinuz
