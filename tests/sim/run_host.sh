#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-2-Clause
# usage: run_host.sh DVERBS
# What programs find in sysfs, and the profiles that stand for whole hosts.
# shellcheck disable=SC2016 # the inner shells expand these
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../support/script.sh"

dverbs=$1
PATH=$PATH:/usr/sbin:/sbin

# Takes what --sim does and a script, and prints the script's output on one line.
on() {
	"$dverbs" run --provider stock --sim "$1" -- bash -ec "$2" | xargs -d '\n' | tr -s ' \t' ' '
}

class=/sys/class/infiniband
address='[0-9a-f]{4}:c1:00.0'
names='ibv_devices | awk "NR > 2 { print \$1 }"'

prints "^(\.\./)+bus/pci/drivers/mlx5_core /sys/bus/pci/drivers/efa$" on mlx5,efa \
	"readlink $class/mlx5_0/device/driver; realpath $class/efa_0/device/driver"
prints "^/sys/devices/pci[0-9a-f]{4}:c1/$address 0x1d0f 0xefa1 1 0x15b3 0$" on mlx5,efa:numa=1 "
	pci=\$(realpath $class/efa_0/device)
	echo \$pci
	cat \$pci/vendor /sys/bus/pci/devices/\${pci##*/}/device \$pci/numa_node
	cat $class/mlx5_0/device/{vendor,numa_node}"
prints '^character special file$' on efa 'stat -c %F /dev/infiniband/uverbs0'

# The host's own PCI devices stay, at the places that they really have.
host_pci='for pci in /sys/bus/pci/devices/*; do
	[ ! -e $pci ] || [ -e $pci/infiniband ] || { realpath $pci; cat $pci/vendor; }
done'
[[ $(on efa "$host_pci") == "$(bash -c "$host_pci" | xargs)" ]] || fail "the host's PCI devices"

prints "CA 'mlx5_0' CA type: MT4123 .* State: Active .* Rate: 200 Base lid: 1 .* InfiniBand \
CA 'mlx5_1' .* State: Down Physical state: Disabled .* Ethernet$" on mlx5,mlx5-roce:down ibstat
prints "'efa_0' .* 4: ACTIVE .* 100 Gb/sec .*'mlx5_0' .* 400 Gb/sec \(4X NDR\) link_layer: InfiniBand" \
	on efa,mlx5:gbps=400 ibstatus
prints "PCI [0-9a-f:]*c0:00.0 \(InfiniBand\) OpenFabrics \"mlx5_0\" .*\
PCI [0-9a-f:]*c1:00.0 \(Ethernet\) OpenFabrics \"efa_0\"" on mlx5,efa lstopo-no-graphics

prints '^rdmap79s0 rdmap80s0 .* rdmap201s0 32 16 0 16 1$' on p5 \
	"$names; ls $class | wc -l; cat $class/*/device/numa_node | sort | uniq -c"
prints 'PCIBridge( PCIBridge PCI [0-9a-f:.]* \(Ethernet\) OpenFabrics "rdmap(79|8.)s0"){4} PCIBridge PCI [0-9a-f:]*53:00.0 \(3D\) ' \
	on p5 lstopo-no-graphics
prints '^mlx5_2$' on mixed "ls $class/mlx5_3/device/physfn/infiniband"
prints '^ibp115s0f0 ibp116s0f0( rdmap[0-9]+s0){8}$' on p6 "$names"
prints '^mlx5_0 mlx5_1 mlx5_2 mlx5_3 mlx5_4 mlx5_5 mlx5_6 1 1: DOWN 6 4: ACTIVE 2 Ethernet 5 Inf' on mixed \
	"$names; for file in state link_layer; do cat $class/*/ports/1/\$file | sort | uniq -c; done"

# A host's setting goes to the devices that have it.
prints '^2 2$' on p6:max_qp=64:blueflame=0:read=0,efa,efa \
	"ibv_devinfo -v | grep -c 'max_qp:\s*256$'; ls $class | grep -c ^ibp"
refuses "setting 'blueflame'" on p5:blueflame=0 true
prints '^32$' on mixed:memlock=32k 'ulimit -l'
