#!/bin/sh
# Builds and runs the device tests and the benchmark on a real GPU; it fails where there is none.
# Usage: run.sh BUILD_FOLDER [FOLDER_FROM_PACK_SH]. It needs no Python, and with the second folder
# no network.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$1

if [ -n "${2:-}" ]; then
    packed=$(cd "$2" && pwd)
    export PATH="$PATH:$packed/bin"
    export PKG_CONFIG_LIBDIR="$packed/lib/pkgconfig"
    export LD_LIBRARY_PATH="$packed/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
fi
# cuBLAS lies in the toolkit, where the loader may not look. The nvcc on the path may be a script.
toolkit=$(nvcc --dryrun -E -x cu /dev/null 2>&1 | sed -n 's/^#\$ TOP=//p' | head -1)
if [ -n "$toolkit" ]; then
    export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$toolkit/lib64:$toolkit/lib"
fi

# shellcheck disable=SC2086 # one word per flag
cmake -S "$root" -B "$build" -DPLAIT_BUILD_TESTS=ON \
    -DPLAIT_TEST_PARTS='device;doubles;gpu;matmul;ondevice;support' ${CMAKE_FLAGS:-} >/dev/null
MAKEFLAGS=--no-print-directory cmake --build "$build" --target gpu_programs -j "${JOBS:-$(nproc)}"

"$build/bin/plait" info | sed -n '/^devices/,/^$/p'
if ! "$build/bin/plait" info | grep -q '^  cuda:0 '; then
    echo "There is no GPU to test, for the reason above. make test runs the same tests on doubles." >&2
    exit 1
fi
status=0
ctest --test-dir "$build" -C gpu -L gpu --output-on-failure --no-tests=error || status=1
"$build/bin/gpu_bench" || status=1
exit $status
