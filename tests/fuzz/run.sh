#!/bin/sh
# Builds the fuzzers of the decoders in the folder BUILD, and runs each, or those named, for SECONDS.
# The corpora stay in BUILD/corpus for the next run. A failing input is saved in BUILD/findings; give
# it to its fuzzer in BUILD/bin to see the failure again. Once it is mended, put it with the samples
# in tests/fuzz/inputs, which each run starts from. Needs clang and its runtime (libclang-rt-dev).
set -eu

if [ $# -lt 2 ] || ! [ "$2" -ge 1 ] 2>/dev/null; then
    echo "usage: $0 BUILD SECONDS [NAME]..." >&2
    exit 2
fi
here=$(cd "$(dirname "$0")" && pwd)
build=$1
seconds=$2
shift 2
names=${*:-$(cd "$here" && echo fuzz_*.c | sed 's/fuzz_//g; s/\.c//g')}

cmake -S "$here/../.." -B "$build" -DPLAIT_BUILD_TESTS=ON -DCMAKE_C_COMPILER=clang \
    -DCMAKE_C_FLAGS="-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all" >/dev/null
for name in $names; do
    fuzzer=fuzz_$name
    MAKEFLAGS=--no-print-directory cmake --build "$build" --target "$fuzzer" --parallel "$(nproc)"
    mkdir -p "$build/corpus/$fuzzer" "$build/findings"
    longest=1024
    if [ -d "$here/inputs/$name" ]; then
        cp "$here/inputs/$name"/* "$build/corpus/$fuzzer"
        longest=4096
    fi
    # An empty environment keeps the caller's PLAIT_* variables out.
    env -i PATH="$PATH" UBSAN_OPTIONS=print_stacktrace=1 "$build/bin/$fuzzer" \
        -max_total_time="$seconds" -max_len=$longest -len_control=0 -timeout=20 -use_value_profile=1 \
        -verbosity=0 -print_funcs=0 -print_final_stats=1 -close_fd_mask=3 \
        -artifact_prefix="$build/findings/$fuzzer-" "$build/corpus/$fuzzer"
done
