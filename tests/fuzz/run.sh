#!/bin/sh
# Builds the fuzzer of the wire decoders in the folder BUILD, and runs it for SECONDS. The corpus
# stays in BUILD/corpus for the next run. A failing input is saved in BUILD/findings; give it to
# BUILD/bin/fuzz_wire to see the failure again. Needs clang and its runtime (libclang-rt-dev).
set -eu

if [ $# -ne 2 ]; then
    echo "usage: $0 BUILD SECONDS" >&2
    exit 2
fi
build=$1
seconds=$2

cmake -S "$(dirname "$0")/../.." -B "$build" -DPLAIT_BUILD_TESTS=ON -DCMAKE_C_COMPILER=clang \
    -DCMAKE_C_FLAGS="-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all" >/dev/null
MAKEFLAGS=--no-print-directory cmake --build "$build" --target fuzz_wire --parallel "$(nproc)"

mkdir -p "$build/corpus" "$build/findings"
# An empty environment keeps the caller's PLAIT_* variables out.
exec env -i PATH="$PATH" UBSAN_OPTIONS=print_stacktrace=1 "$build/bin/fuzz_wire" \
    -max_total_time="$seconds" -max_len=1024 -len_control=0 -timeout=20 -use_value_profile=1 -verbosity=0 \
    -print_funcs=0 -print_final_stats=1 -artifact_prefix="$build/findings/" "$build/corpus"
