# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# The first process of the emulated machine.
set -e
trap 'reboot -f' EXIT

/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
ip link set lo up
if [ -e /rdma_rxe.ko ]; then
	for module in crc32_generic dummy ib_core ib_uverbs udp_tunnel ip6_udp_tunnel rdma_rxe \
		configfs ib_cm iw_cm rdma_cm rdma_ucm; do
		insmod /$module.ko
	done
	ip address add 192.0.2.1/24 dev dummy0
	ip link set dummy0 arp on mtu 9000 up
	rdma link add rxe0 type rxe netdev dummy0
fi

uname -r
sh /command
echo "the program passed"
