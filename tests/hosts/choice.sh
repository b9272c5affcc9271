#!/usr/bin/env bash
# Which NICs dvlink chooses on each kind of host, and why, as dverbs info tells it.
# shellcheck source=tests/tools/expect.sh
. "$(dirname "$0")/../tools/expect.sh"

# Takes a host, the NICs that it must choose, then patterns for what the report must say.
chooses() {
	local report pattern

	report=$("$DVERBS" run --sim "$1" -- "$DVERBS" info) || fail "$report"
	for pattern in "^dvlink would choose $2\.$" "${@:3}"; do
		prints "$pattern" echo "$report"
	done
}

# CPUs may be on any NUMA node, so a GPU or a NIC says where "near" is.
DVERBS_NEAR_PCI=0000:53:00.0 chooses p5 'rdmap79s0 rdmap80s0 rdmap81s0 rdmap82s0' \
	'others are nearer to 0000:53:00.0'
DVERBS_NEAR_PCI=' 00000000:CA:00.0' chooses p5 'rdmap198s0 rdmap199s0 rdmap200s0 rdmap201s0'
DVERBS_NEAR_PCI=53:00.1 chooses p5 'no NIC' 'would fail: there is no PCI device 0000:53:00.1'
DVERBS_NEAR_PCI=gpu0 chooses efa 'no NIC' "'gpu0' is no PCI address"
chooses p6 '(rdmap[0-9]+s0 ?)+' 'the host has EFA'
DVERBS_NEAR_PCI=17:00.0 chooses mixed mlx5_2 '25 Gb/s are slower than the 200' 'port 1 is down' \
	'virtual function on the port of mlx5_2'
DVERBS_NEAR_PCI=ca:00.0 chooses mixed mlx5_4

chooses mlx5:vf mlx5_0
chooses mlx5-roce:gbps=200,mlx5 mlx5_1 'it is on Ethernet with IPv4, and mlx5_1 on InfiniBand'
chooses mlx5:dc=0,mlx5:bond,mlx5-roce:roce_off,mlx5:gbps=100 mlx5_3 'refuses DC: cannot create the QP' \
	'refuses DC: cannot create a DC target' 'RoCE may be off'
chooses mlx5:gbps=56,mlx5-roce,mlx5-roce:subnet=1 'mlx5_1 mlx5_2' 'GID 3 \(192.0.2.2\).* class 106'
chooses mlx5:subnet=1,mlx5,mlx5 'mlx5_1 mlx5_2' 'another subnet or partition than mlx5_1'
chooses mlx5:pkey=0x8005:pkey_index=3,mlx5 mlx5_0 'P_Key 0x8005' 'another subnet or partition'
chooses mlx5-roce:ipv4=0,mlx5-roce:ipv4=0:ipv6 mlx5_1 'is link-local' '\(2001:db8::2\)'

DVERBS_NICS=$' MLX5_1,\tmlx5_0\r' chooses mlx5:gbps=100,mlx5,efa 'mlx5_0 mlx5_1' \
	'rail 1: DVERBS_NICS names it' 'DVERBS_NICS does not name it'
DVERBS_NICS=mlx5_9 chooses mlx5 'no NIC' "no NIC named 'mlx5_9', as in DVERBS_NICS"
DVERBS_NICS=mlx5_0 chooses mlx5:dc=0,mlx5 'no NIC' 'would fail: mlx5_0: it refuses DC'
DVERBS_NICS=mlx5_2,mlx5_1 chooses mixed 'no NIC' 'would fail: port 1 of mlx5_1 is down'
DVERBS_NICS=mlx5_0,efa_0 chooses mlx5,efa 'no NIC' 'would fail: mlx5_0 and efa_0 are not both'
DVERBS_GID=192.0.2.2 chooses mlx5-roce,mlx5-roce mlx5_1 'no such GID as 192.0.2.2'
DVERBS_PKEY=0x8009 chooses mlx5,mlx5 'no NIC' 'would fail: .* not in the partition'
DVERBS_SERVICE_LEVEL=3 DVERBS_TRAFFIC_CLASS=0 chooses mlx5-roce mlx5_0 'level 3, traffic class 0'

expect_json "$("$DVERBS" run --sim mlx5:down,mlx5:numa=1 -- "$DVERBS" info --json)" \
	'.[0].devices | map(.dvlink) | .[0] == {rail: null, why: "port 1 is down"} and
	(.[1] | del(.why)) == {rail: 0, port: 1, gid: "fe80::2:c9ff:fe00:2", gid_index: 0, pkey: 65535,
		service_level: 0, traffic_class: 0, gbps: 200, numa_node: 1}'
