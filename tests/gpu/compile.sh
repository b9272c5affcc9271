#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: compile.sh NVCC ARCH LIBRARY-FOLDER OUTPUT-FOLDER
# Builds the example and the test that need a GPU to run.
set -eu

checkout=$(realpath "$(dirname "$0")/../..")
for source in examples/gpu_write.cu tests/gpu/on_gpu.cu; do
	"$1" -arch="$2" -O3 -Werror all-warnings -I"$checkout/include" "$checkout/$source" \
		-L"$3" -Xlinker -rpath="$3" -ldverbs -libverbs -o "$4/$(basename "$source" .cu)"
done
