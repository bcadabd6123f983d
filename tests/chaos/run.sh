#!/bin/sh
# Runs three soaks side by side: of all parts together, of a KV server, and of the NCCL proxy.
# With MINUTES the first runs for that long, and the other two repeat with new seeds meanwhile.
set -eu

if [ $# -lt 3 ] || [ $# -gt 4 ] || ! [ "${4:-1}" -ge 1 ] 2>/dev/null; then
    echo "usage: $0 BUILD SEED ROUNDS [MINUTES], in whole numbers" >&2
    exit 2
fi
build=$1
first_seed=$2
seconds=$((${4:-0} * 60))
end=$(($(date +%s) + seconds))

# Timed batches are short, so that all three end at about the same time.
if [ $seconds -gt 0 ]; then
    limits="1000000000 0 $seconds"
    batch=100
else
    limits=$3
    batch=$3
fi

# repeat NAME COMMAND...
repeat() {
    name=$1
    shift
    seed=$first_seed
    while report=$("$@" "$seed" "$batch"); do
        echo "$name, seed $seed: $(echo "$report" | grep -v played)"
        [ "$(date +%s)" -lt $end ] || return 0
        seed=$((seed + 1))
    done
    echo "$name failed; to repeat it: $* $seed $batch" >&2
    return 1
}

# A pipeline, since Ctrl-C would not reach commands in the background.
failed=$(mktemp)
trap 'rm "$failed"' EXIT
exec 3>&1
# shellcheck disable=SC2086
{ "$build/bin/chaos" "$first_seed" $limits >&3 || echo "all parts" >>"$failed"; } |
    { repeat "KV server" "$build/bin/kv_chaos" >&3 || echo "KV server" >>"$failed"; } |
    { repeat proxy "$(dirname "$0")/../compat/kills.sh" "$build" || echo proxy >>"$failed"; }

if [ -s "$failed" ]; then
    sed 's/^/This soak failed: /' "$failed" >&2
    exit 1
fi
echo "All three soaks passed."
