#!/bin/sh
# Runs the kernel checks on CPUs that this machine is not: emulated.sh [BUILD_FOLDER]
# Needs an x86-64 host, qemu-user and the aarch64-linux-gnu cross compiler.
set -eu

root=$(cd "$(dirname "$0")/../.." && pwd)
build=${1:-$root/build/emulated}
kernel=$root/src/kernel
tests=$root/tests/kernel
cc=${CC:-cc}

if [ "$(uname -m)" != x86_64 ]; then
    echo "$0: needs an x86-64 host; on this one, 'make test' checks the native kernels" >&2
    exit 1
fi
for tool in "$cc" aarch64-linux-gnu-gcc qemu-aarch64 qemu-x86_64; do
    if ! command -v "$tool" >/dev/null; then
        echo "$0: $tool is missing; 'make test-emulated' installs it" >&2
        exit 1
    fi
done
mkdir -p "$build"

# compile COMPILER ARGUMENT...
compile() {
    "$@" -std=gnu11 -O2 -Wall -Wextra -Werror -ffp-contract=off -D_GNU_SOURCE \
        -I"$root/include" -I"$root/src"
}

# link PROGRAM COMPILER KERNEL_FILE...
link() {
    program=$1
    shift
    compile "$@" "$kernel/plain.c" "$root/src/base/dtype.c" "$tests/emulated.c" "$tests/checks.c" \
        "$tests/trial.c" "$tests/reference.c" -lm -o "$build/$program"
}

echo "== NEON"
link aarch64 aarch64-linux-gnu-gcc -static "$kernel/kernel.c" "$kernel/neon.c"
qemu-aarch64 -cpu cortex-a53 "$build/aarch64" neon avx2 avx512

compile "$cc" -c "$kernel/avx2.c" -mavx2 -mf16c -o "$build/avx2.o"
compile "$cc" -c "$kernel/avx512.c" -mavx512f -mavx512bw -mavx512dq -mavx512vl -o "$build/avx512.o"
link x86_64 "$cc" "$kernel/kernel.c" "$build/avx2.o" "$build/avx512.o"

echo "== An x86 CPU with no AVX"
qemu-x86_64 -cpu Nehalem "$build/x86_64" plain avx2 avx512 neon

echo "== An x86 CPU with AVX2 and no AVX-512"
qemu-x86_64 -cpu Nehalem,+xsave,+avx,+avx2,+f16c "$build/x86_64" avx2 avx512 neon

echo "== AVX-512, on a model of its instructions"
compile "$cc" -c "$kernel/avx512.c" -I"$tests/avx512_model" -Wno-psabi -o "$build/avx512_model.o"
link avx512_model "$cc" -include "$tests/avx512_model/cpu.h" "$kernel/kernel.c" "$build/avx2.o" \
    "$build/avx512_model.o"
"$build/avx512_model" avx512 avx2 neon
