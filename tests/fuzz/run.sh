#!/bin/sh
# Builds the fuzzers of the decoders in the folder BUILD, and runs each for SECONDS. The corpora
# stay in BUILD/corpus for the next run. A failing input is saved in BUILD/findings; give it to its
# fuzzer in BUILD/bin to see the failure again. Needs clang and its runtime (libclang-rt-dev).
set -eu

if [ $# -ne 2 ]; then
    echo "usage: $0 BUILD SECONDS" >&2
    exit 2
fi
build=$1
seconds=$2

cmake -S "$(dirname "$0")/../.." -B "$build" -DPLAIT_BUILD_TESTS=ON -DCMAKE_C_COMPILER=clang \
    -DCMAKE_C_FLAGS="-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all" >/dev/null
for fuzzer in fuzz_wire fuzz_transfer; do
    MAKEFLAGS=--no-print-directory cmake --build "$build" --target $fuzzer --parallel "$(nproc)"
    mkdir -p "$build/corpus/$fuzzer" "$build/findings"
    # An empty environment keeps the caller's PLAIT_* variables out.
    env -i PATH="$PATH" UBSAN_OPTIONS=print_stacktrace=1 "$build/bin/$fuzzer" \
        -max_total_time="$seconds" -max_len=1024 -len_control=0 -timeout=20 -use_value_profile=1 \
        -verbosity=0 -print_funcs=0 -print_final_stats=1 \
        -artifact_prefix="$build/findings/$fuzzer-" "$build/corpus/$fuzzer"
done
