#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-2-Clause
# usage: sequences.sh CUDA-PREFIX
# Compiles sequences.cu, and holds its stores and fences to sequences.txt. Prints the kernels' sizes.
# shellcheck source=tests/support/script.sh
. "$(dirname "$0")/../support/script.sh"
here=$checkout/tests/gpu
PATH=$1/bin:$PATH
nvcc=(nvcc -I"$checkout/include" -O3 -DNDEBUG -Werror all-warnings)

# For each kernel a line: its name, instructions and registers, then what it does to memory in order.
describe() {
	{ cuobjdump --dump-resource-usage "$1"; nvdisasm --print-code "$1"; } | awk '
		function flush() {
			if (repeats)
				accesses[kernel] = accesses[kernel] " " last (repeats > 1 ? "*" repeats : "")
			repeats = 0
		}
		$1 == "Function" { sub(/:/, "", $2); kernel = $2 }
		$1 ~ /^REG:/ { registers[kernel] = substr($1, 5) }
		/^\.text\./ { flush(); kernel = substr($1, 7, length($1) - 7) }
		$1 ~ /^\/\*[0-9a-f]+\*\/$/ {
			code = $2 ~ /^@/ ? $3 : $2
			sub(/;/, "", code)
			size[kernel] += code != "NOP"
			if (code !~ /^(ST[GL]?\.|MEMBAR|FENCE|CCTL|ATOM|RED\.|LDG?\..*STRONG)/)
				next
			gsub(/\.E(\.|$)/, ".", code)
			sub(/\.$/, "", code)
			if (code != last)
				flush()
			last = code
			repeats++
		}
		END {
			flush()
			# The last instruction is a branch that is never reached.
			for (kernel in size)
				print kernel, size[kernel] - 1, registers[kernel] accesses[kernel]
		}' | sort
}

for arch in sm_80 sm_90; do
	for nic in EFA MLX5 ANY; do
		"${nvcc[@]}" -arch=$arch -DDV_NIC=DV_NIC_$nic -cubin "$here/sequences.cu" -o "$scratch/cubin"
		describe "$scratch/cubin" | sed "s/^/$arch $nic /"
	done
done >"$scratch/kernels"

awk '{ printf "%s %-4s %-12s %4d instructions, %d registers\n", $1, $2, $3, $4, $5 }' "$scratch/kernels"
grep -v ' ANY ' "$scratch/kernels" | cut -d ' ' -f 1-3,6- |
	diff <(grep '^sm_' "$here/sequences.txt") - || fail "a store or a fence has changed"
[[ $(awk '/^sm_90 (EFA|MLX5) shared_write/ && $4 <= 125 && $5 <= 32' "$scratch/kernels" | wc -l) == 2 ]] ||
	fail "a shared write takes more than 125 instructions or 32 registers"

# By itself nvcc only warns of this, and leaves the statement out.
cat >"$scratch/trap.cu" <<-END
	#include <dverbs/gpu.cuh>
	inline int host_only(int x) { return x; }
	__host__ __device__ inline int either(int x) { return host_only(x); }
	__global__ void kernel(int *at) { *at = either(*at); }
END
compile=(nvcc -I"$checkout/include" -cubin "$scratch/trap.cu" -o "$scratch/cubin")
refuses 'error: calling a __host__ function' "${compile[@]}"
sed -i 1d "$scratch/trap.cu"
prints 'warning #20011' "${compile[@]}"
