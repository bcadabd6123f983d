#!/bin/sh
# Checks the matrix product on instruction sets that this machine lacks: emulated.sh [BUILD_FOLDER]
# Needs what tests/kernel/emulated.sh does.
set -eu

root=$(cd "$(dirname "$0")/../.." && pwd)
build=${1:-$root/build/emulated}
mkdir -p "$build"
build=$(cd "$build" && pwd)
cd "$root"

# link SET COMPILER ARGUMENT...
link() {
    set_name=$1
    shift
    "$@" -std=gnu11 -O2 -Wall -Wextra -Werror -ffp-contract=off -D_GNU_SOURCE \
        -DGEMM_SET="gemm_$set_name" -Iinclude -Isrc -Itests "src/kernel/gemm/$set_name.c" \
        src/kernel/gemm/gemm.c src/kernel/gemm/hifloat8.c src/kernel/gemm/layout.c \
        src/matmul/problem.c src/base/error.c src/base/sized.c src/base/text.c \
        tests/matmul/emulated.c tests/matmul/formats.c tests/matmul/kernels.c tests/matmul/trial.c \
        tests/support/check.c tests/support/random.c -lm -o "$build/gemm_$set_name"
}

echo "== The matrix product on NEON"
link neon aarch64-linux-gnu-gcc -static
qemu-aarch64 -cpu cortex-a53 "$build/gemm_neon"

# As with sanitizers, the specialised copies would take minutes to compile.
echo "== The matrix product on a model of AVX-512"
model="-Itests/matmul/avx512_model -Wno-psabi -DKERNEL_SANITIZED"
for integers in "" "-DINTEGER_SET=gemm_avx512_vnni src/kernel/gemm/avx512_vnni.c"; do
    # shellcheck disable=SC2086
    link avx512 "${CC:-cc}" $model $integers
    "$build/gemm_avx512"
done
