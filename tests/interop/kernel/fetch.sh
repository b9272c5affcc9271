#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: fetch.sh FOLDER
# Unpacks Debian's kernel, and the modules of soft RoCE and rdma_cm, into FOLDER. It installs nothing.
set -euf

[ ! -e "$1/vmlinuz" ] || [ ! -e "$1/rdma_ucm.ko" ] || exit 0
if ! grep -qx ID=debian /etc/os-release || [ "$(dpkg --print-architecture)" != amd64 ]; then
	echo "The check against a real kernel needs Debian on x86-64, so it is left out"
	exit 0
fi

package=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" { print $2; exit }')
[ -n "$package" ] || { echo "apt knows no linux-image-amd64; run apt-get update" >&2; exit 1; }
echo "Unpacking $package into $1"
mkdir -p "$1"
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
