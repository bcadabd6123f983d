"""Measures what plait costs a rank in memory, and in CPU time while it waits."""

import sys

from bench.drivers import Drivers
from bench.process import Command, run_for_records
from bench.results import Cost
from bench.rows import (
    FOOTPRINT_RANKS,
    IDLE_PERCENT_LIMIT,
    MEMORY_MIB_LIMIT,
    MIB,
    OTHER_OPERATIONS,
    SIZES,
)
from bench.settings import PLAIT_ON_LOOPBACK


def measure_footprint(drivers: Drivers) -> list[Cost]:
    print(f"footprint, {FOOTPRINT_RANKS} ranks", file=sys.stderr)
    workloads = [f"all_reduce:malloc:f32:{size}" for size in SIZES]
    workloads += [f"{name}:malloc:f32:{32 * MIB}" for name in (*OTHER_OPERATIONS, "send_recv")]
    command: Command = [drivers.plait, "run", "-n", str(FOOTPRINT_RANKS), drivers.footprint()]
    ranks = run_for_records([*command, *workloads], PLAIT_ON_LOOPBACK, FOOTPRINT_RANKS)
    idle_percent = 100 * max(rank["idle_share"] for rank in ranks)
    memory_mib = max(rank["memory_bytes"] for rank in ranks) / MIB
    return [
        Cost("idle wait, share of a core", idle_percent, IDLE_PERCENT_LIMIT, "%"),
        Cost(f"memory per rank, {FOOTPRINT_RANKS} ranks", memory_mib, MEMORY_MIB_LIMIT, " MiB"),
    ]
