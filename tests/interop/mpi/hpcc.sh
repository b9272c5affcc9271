#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-2-Clause
# usage: hpcc.sh JUDGES OPEN-MPI
# Runs the HPC Challenge benchmark on four ranks. It must pass its own checks of every result.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../../support/script.sh"

cd "$scratch"
# A matrix of 300 rows, where the example has 1,000.
sed '/ Ns$/s/^1000/300/' "$1/_hpccinf.txt" >hpccinf.txt
LD_LIBRARY_PATH=$2/lib:$1 "$checkout/tests/interop/mpi/launch.sh" "$2" 4 "$1/hpcc"
prints '^Success=1$' cat hpccoutf.txt
for result in HPL_N=300 CommWorldProcs=4 MPIRandomAccess_Errors=0 MPIRandomAccess_LCG_Errors=0; do
	prints "^$result\$" cat hpccoutf.txt
done
! grep -w FAILED hpccoutf.txt || fail "a residual is too large"
