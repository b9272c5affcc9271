#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: boot.sh KERNEL-FOLDER COMMAND [FILE...]
# Runs a line of shell in an emulated machine that has no network. The programs and libraries
# that are named, or in a named folder, have the same paths there, and so has all that they need. A
# kernel with modules gets a soft RoCE device on a dummy link.
set -eu

kernel=$1 command=$2
shift 2
PATH=$PATH:/usr/sbin:/sbin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/root/bin" "$work/root/dev" "$work/root/proc" "$work/root/sys" "$work/root/tmp"

cp "$(command -v busybox)" "$(command -v rdma)" "$work/root/bin"
find "$@" -maxdepth 2 ! -type d -executable >"$work/files"
xargs -d '\n' cp --parents -P -t "$work/root" <"$work/files"
# ldd fails for a file that needs no library.
xargs -d '\n' -a "$work/files" ldd "$(command -v rdma)" 2>/dev/null |
	sed -n 's|^[^/]*\(/[^ ]*\) (.*|\1|p' | xargs -d '\n' realpath -s | sort -u |
	grep -vxFf "$work/files" | xargs -d '\n' cp --parents -L -t "$work/root"
find "$kernel" -maxdepth 1 -name '*.ko' -exec cp -t "$work/root" {} +
cp "$(dirname "$0")/init.sh" "$work/root"
echo "$command" >"$work/root/command"
(cd "$work/root" && find . | busybox cpio -o -H newc >../initrd 2>/dev/null)

qemu-system-x86_64 -accel tcg -nic none -nodefaults -display none -no-reboot -m 512 \
	-serial "file:$work/console" -kernel "$kernel/vmlinuz" -initrd "$work/initrd" \
	-append 'console=ttyS0 quiet panic=-1 rdinit=/bin/busybox -- sh /init.sh'
cat "$work/console"
grep -q '^the program passed' "$work/console"
