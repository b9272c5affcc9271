#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-2-Clause
# usage: tools.sh DVERBS PROVIDER-FOLDER
# Whom the provider answers, what it logs, and what `dverbs run --libfabric` sets.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../support/script.sh"

dverbs=$1 folder=$(realpath "$2")
unset FI_PROVIDER FI_PROVIDER_PATH
present=("$dverbs" run -- env "FI_PROVIDER_PATH=$folder")
chosen=("$dverbs" run --libfabric)

prints 'provider: dvlink' "${chosen[@]}" -- fi_info
prints 'provider: dvlink' "${present[@]}" fi_info -p DVLink
prints 'provider: dvlink' "${present[@]}" FI_PROVIDER=udp,dvlink fi_info
prints 'dvlink.*declined: neither FI_PROVIDER' "${present[@]}" FI_LOG_LEVEL=info fi_info
everyone=$("${present[@]}" FI_PROVIDER=^udp fi_info)
[[ $everyone != *dvlink* ]] || fail "it answered without being named"

logged=("${chosen[@]}" -- env FI_LOG_LEVEL=warn)
refuses 'declined: caps has .*FI_HMEM' "${logged[@]}" fi_info -c 'FI_MSG|FI_HMEM'
refuses "FI_DVLINK_SHM is 'maybe'" "${logged[@]}" FI_DVLINK_SHM=maybe fi_info
refuses 'efa_7' "${chosen[@]}" --sim efa -- env FI_LOG_LEVEL=warn FI_DVLINK_NICS=efa_7 fi_info
prints FI_REMOTE_COMM "${chosen[@]}" --sim efa -- env 'FI_DVLINK_SHM= No ' fi_info -v

# Other providers stay on the search path: the user's, or those of a libfabric beside the program.
mkdir -p "$scratch/bin" "$scratch/lib/libfabric"
cp "$(command -v printenv)" "$scratch/bin/mpirun"
prints "^@$folder:/one:/two\$" env FI_PROVIDER_PATH=@/one:/two "${chosen[@]}" -- \
	"${chosen[@]}" -- printenv FI_PROVIDER_PATH
prints "^$folder:$scratch/lib/libfabric:$(pkg-config --variable=libdir libfabric)/libfabric\$" \
	env "PATH=$scratch/bin:$PATH" "${chosen[@]}" -- mpirun FI_PROVIDER_PATH
