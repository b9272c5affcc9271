#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: compare.sh BUILD-FOLDER [count|time|scale|mpi]...
# Measures dvlink beside libfabric and UCX. The build needs the peers, as ./build.sh interop has.
set -eu

build=$1
shift
here=$(dirname "$0")
programs=$build/bench/link
peers=$(sed -n 's/^DVERBS_PEERS:[A-Z]*=//p' "$build/CMakeCache.txt")
figures=$(mktemp)
trap 'rm -f "$figures" "$figures.meeting"' EXIT

# Takes a heading, then a command that prints as count.sh does.
row() {
	printf '%-28s' "$1"
	shift
	"$@" >"$figures"
	awk '{ printf " %s: %s%s", $1, $2, $3 ? " (" $3 ")" : "" } END { print "" }' "$figures"
}

count() {
	printf '\nInstructions for a message at both ends, by bytes and batch; and for a page of a put\n'
	for run in efa:dvlink:nic efa:libfabric:efa efa:ucx:srd mlx5:dvlink:nic mlx5:ucx:rc_mlx5,ud_mlx5:aux \
		mlx5:ucx:dc_mlx5 efa:dvlink:shm efa:ucx:shm; do
		library=${run#*:}
		[ "${library%%:*}" = dvlink ] && provider=dverbs || provider=stock
		row "$run" "$build/bin/dverbs" run --sim "${run%%:*}" --provider "$provider" -- \
			"$here/../count.sh" "$programs/link-bench-${library%%:*}" count "${library#*:}"
	done
	for nic in efa mlx5; do
		row "$nic:dvlink" "$build/bin/dverbs" run --sim $nic -- "$here/../count.sh" "$programs/link-puts"
	done
}

# The libraries take turns, since a host changes its pace from one second to the next.
timing() {
	for _ in $(seq 21); do
		for library in dvlink ucx libfabric; do
			echo "$library $("$programs/link-bench-$library" time shm)"
		done
	done >"$figures"
	printf '\nShared memory, ns for 8 B, 1 KiB, 64 KiB and 1 MiB: best / median of 21 runs\n'
	for library in dvlink ucx libfabric; do
		printf '%-10s' $library
		for column in 2 3 4 5; do
			grep "^$library " "$figures" | cut -d' ' -f$column | sort -n |
				awk 'NR == 1 { best = $1 } NR == 11 { printf " %18s", best " / " $1 }'
		done
		echo
	done
}

scale() {
	printf '\nInstructions for a call, by how much is waiting\n'
	"$here/../count.sh" "$programs/link-growth" | cut -d' ' -f1,2 | paste - -
	each=$("$build/bin/dverbs" run --sim efa -- "$programs/link-idle-peers")
	echo "Bytes for each of 100,000 idle peers: $each"
}

# Takes the MPI, the NIC, an option of dverbs run, and settings. Only the first rank is counted.
mpi_row() {
	mpi=$1 nic=$2 option=$3 name=$4
	shift 4
	[ "$mpi" = openmpi ] && prefix=$peers/mpi || prefix=$peers/$mpi
	head -c 4 /dev/zero >"$figures.meeting"
	# shellcheck disable=SC2016 # each rank expands it
	row "$mpi:$nic:$name" "$build/bin/dverbs" run --sim "$nic" "$option" -- \
		env FI_DVLINK_SHM=0 OMPI_MCA_mpi_event_tick_rate=2000000000 "$@" \
		"$here/../../tests/support/offline.sh" "$here/../../tests/interop/mpi/launch.sh" "$prefix" 2 \
		sh -c '[ "${PMI_RANK:-$PMIX_RANK}" = 0 ] || shift; exec "$@"' sh \
		"$here/../count.sh" "$programs/link-bench-$mpi" "$figures.meeting"
}

mpi() {
	printf '\nInstructions for an MPI message at both ends, and in our libfabric provider\n'
	for mpi in openmpi mpich; do
		mpi_row "$mpi" efa --libfabric dvlink
		mpi_row "$mpi" efa --provider=stock efa FI_PROVIDER=efa MPIR_CVAR_CH4_NETMOD=ofi OMPI_MCA_pml=cm
		set -- MPIR_CVAR_CH4_NETMOD=ucx OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any \
			OMPI_MCA_pml_ucx_devices=any
		mpi_row "$mpi" efa --provider=stock ucx UCX_TLS=srd,self "$@"
		mpi_row "$mpi" mlx5 --libfabric dvlink
		mpi_row "$mpi" mlx5 --provider=stock ucx UCX_TLS=rc_mlx5,ud_mlx5:aux,self "$@"
	done
}

[ $# -gt 0 ] || set -- count time scale mpi
for part; do
	case $part in
	count | scale | mpi) $part ;;
	time) timing ;;
	*) echo "there is no part '$part'; the parts are count, time, scale and mpi" >&2 && exit 2 ;;
	esac
done
