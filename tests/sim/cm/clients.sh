#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-2-Clause
# usage: clients.sh CLIENT RUN-OPTION...
# Runs a server and a client of rdma_cm, unmodified, on the first two devices of the simulator. The
# trace must show that they met through rdma_cm and that their data crossed the devices.
# shellcheck disable=SC2317 # the clients are called by name
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"

server=192.0.2.1 client=192.0.2.2

# Takes what the trace says once the server is ready, the server's command, --, and the client's.
pair_after() {
	local ready=$1 command=() pid

	shift
	while [[ $1 != -- ]]; do
		command+=("$1")
		shift
	done
	"${command[@]}" &
	pid=$!
	until grep -q "$ready" "$TRACE"; do
		kill -0 $pid || fail "the server ended early"
		sleep 0.02
	done
	"${@:2}" || { kill $pid; fail "the client: ${*:2}"; }
	wait $pid || fail "the server: ${command[*]}"
}

pair() {
	pair_after '"name":"listen"' "$@"
}

# libfabric takes only addresses that it finds on an interface other than lo.
add_interfaces() {
	ip link add rdma0 type veth peer name rdma1
	ip address add $server/24 dev rdma0
	ip address add $client/24 dev rdma1
	ip link set rdma0 up
	ip link set rdma1 up
}

client_rping() {
	prints 'ping data: rdma-ping-19: ' \
		pair rping -s -V -C 20 -- rping -c -V -v -C 20 -I $client -a $server
}

client_rping_loopback() {
	prints 'ping data: rdma-ping-4: ' pair rping -s -q -V -C 5 -- rping -c -q -V -v -C 5 -a 127.0.0.1
}

client_ucmatose() {
	pair ucmatose -c 8 -m -- ucmatose -c 8 -m -t 32 -b $client -s $server
}

client_ucmatose_by_gid() {
	local gid=fe80::2:c9ff:fe00:1

	pair ucmatose -f gid -P ib -b $gid -- ucmatose -f gid -P ib -s $gid
}

client_udaddy() {
	pair udaddy -c 2 -- udaddy -c 2 -b $client -s $server
}

client_mckey() {
	pair_after '"name":"attach_mcast"' mckey -m 239.1.2.3 -b $server -- \
		mckey -m 239.1.2.3 -b $client -s -o
}

client_rdma_server() {
	prints 'rdma_client: end 0' pair rdma_server -- rdma_client -s $server
}

client_rstream() {
	local options=(-T verify -I 5 -C 4 -S 100000)

	pair rstream "${options[@]}" -b $server -- rstream "${options[@]}" -b $client -s $server
}

# Its server listens twice: see second_listen.c.
perftest() {
	local command=(env LD_PRELOAD="$LD_PRELOAD:$SECOND_LISTEN_LIBRARY" SECOND_LISTEN="$scratch/fifo"
		"$@" -R -F -n 20 -d mlx5_0)

	mkfifo "$scratch/fifo"
	pair "${command[@]}" -- "${command[@]}" "$server"
}

client_write_bw() {
	perftest ib_write_bw -q 2
}

client_read_bw() {
	perftest ib_read_bw
}

client_send_bw_ud() {
	perftest ib_send_bw -c UD -s 1024
}

client_fio() {
	local options=(--name=job --ioengine=rdma --port=4791 --bs=64k --size=2m --iodepth=4)

	prints 'WRITE: .* io=2048KiB' pair fio "${options[@]}" --rw=read -- \
		fio "${options[@]}" --rw=write --hostname=$server --verb=write
}

# It talks TCP first, and listens there before it turns to rdma_cm.
client_libfabric() {
	add_interfaces
	"$checkout/tests/support/pair.sh" fi_pingpong -p verbs -e msg -c -I 20 -S 4096
}

if [[ ${TRACE-} ]]; then
	"client_$1"
	exit
fi

export TRACE=$scratch/trace
"$DVERBS" run --trace "$TRACE" "${@:2}" -- "$checkout/tests/support/isolated.sh" "$0" "$1"
prints '"type":"(established|multicast_join)"' grep cm_event "$TRACE"
quietly grep -q '"event":"completion".*"status":0' "$TRACE"
