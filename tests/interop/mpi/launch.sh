#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: launch.sh PREFIX RANKS COMMAND...
# Starts a job with the Open MPI or MPICH in PREFIX, on a host with fewer cores than ranks. It turns
# off MPI's own shared memory, and chooses no transport. With ODD_RANKS_REMOTE=1, dvlink reaches
# every other rank by NIC, as it would those of another host.
set -eu

prefix=$1 ranks=$2
shift 2
if [ "${ODD_RANKS_REMOTE-}" ]; then
	# shellcheck disable=SC2016 # each rank expands it
	set -- sh -c 'FI_DVLINK_SHM=$((1 - ${PMI_RANK:-$PMIX_RANK} % 2)) exec "$@"' sh "$@"
fi
export UCX_TLS="${UCX_TLS-^sm}" FI_EFA_ENABLE_SHM_TRANSFER=0

if [ -e "$prefix/bin/ompi_info" ]; then
	exec "$prefix/bin/mpirun" -n "$ranks" --allow-run-as-root --map-by :oversubscribe \
		--bind-to none --host localhost --prtemca prte_if_include lo \
		--mca mpi_yield_when_idle 1 --mca btl ^sm "$@"
fi
export MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_PROGRESS_THROTTLE=1 \
	MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=16
exec "$prefix/bin/mpiexec" -n "$ranks" -hosts 127.0.0.1 "$@"
