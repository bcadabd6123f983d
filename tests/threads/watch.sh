#!/bin/sh
# Runs COMMAND, whose programs are those of BUILD, and fails if ThreadSanitizer reports anything in
# any process. An exit status would not do: tests kill ranks, and swallow their output.
set -eu

if [ $# -lt 2 ]; then
    echo "usage: $0 BUILD COMMAND..." >&2
    exit 2
fi
build=$(realpath "$1")
reports=$build/reports
shift

# Tests fork beside threads, and ask for more memory than there is.
export TSAN_OPTIONS="log_path='$reports/race' log_exe_name=1 second_deadlock_stack=1 \
atexit_sleep_ms=0 die_after_fork=0 allocator_may_return_null=1"

# Before LLVM 18 it cannot start where the kernel spreads addresses widely.
prefix=
if setarch -R true 2>/dev/null; then
    prefix="setarch -R"
fi
# Its own thread keeps a test from making the user namespace in which it may make networks.
if ! unshare --net true 2>/dev/null && unshare --map-root-user true 2>/dev/null; then
    prefix="$prefix unshare --map-root-user"
fi

watch() {
    rm -rf "$reports"
    mkdir "$reports"
    $prefix "$@"
}

watch "$build/bin/thread_canary"
if ! grep -qs 'data race' "$reports"/*; then
    echo "ThreadSanitizer missed the race in thread_canary, so it would miss others." >&2
    exit 1
fi

status=0
watch "$@" || status=$?
if [ -n "$(ls "$reports")" ]; then
    tail -v -n +1 "$reports"/* >&2
    echo "ThreadSanitizer made the reports above, which are in $reports." >&2
    exit 1
fi
exit $status
