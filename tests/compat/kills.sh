#!/bin/sh
# Kills the proxy's servers under an NCCL program of three ranks: kills.sh BUILD SEED KILLS
set -eu

bin=$(cd "$1/bin" && pwd)
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"
PLAIT_IFNAME=lo PLAIT_PROXY_SILENCE_MS=400 "$bin/plait" run -n 3 --nccl --proxy \
    "$bin/nccl_kills" seeded_kills "$2" "$3"
