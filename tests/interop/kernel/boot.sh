#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: boot.sh KERNEL-FOLDER PROGRAM
# Runs a program in an emulated machine that has no network, only a soft RoCE device on a dummy link.
set -eu

kernel=$1 program=$2
PATH=$PATH:/usr/sbin:/sbin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/root/bin" "$work/root/dev" "$work/root/proc" "$work/root/sys" "$work/root/tmp"

# Takes a program, and its name in the guest.
add_program() {
	cp "$1" "$work/root/bin/$2"
	ldd "$1" 2>/dev/null | grep -o '/[^ ]*' | xargs -r cp --parents -L -t "$work/root"
}

add_program "$(command -v busybox)" busybox
add_program "$(command -v rdma)" rdma
add_program "$program" program
cp "$kernel"/*.ko "$(dirname "$0")/init.sh" "$work/root"
(cd "$work/root" && find . | busybox cpio -o -H newc >../initrd 2>/dev/null)

qemu-system-x86_64 -accel tcg -nic none -nodefaults -display none -no-reboot -m 256 \
	-serial "file:$work/console" -kernel "$kernel/vmlinuz" -initrd "$work/initrd" \
	-append 'console=ttyS0 quiet panic=-1 rdinit=/bin/busybox -- sh /init.sh'
cat "$work/console"
grep -q '^the program passed' "$work/console"
