"""Measures what the NCCL drop-in adds to a call, and what its proxy costs.

The proxy's race with Gloo is among the PyTorch rows.
"""

import sys
import tempfile
from collections.abc import Sequence
from statistics import median

from bench.drivers import SOURCES, Drivers
from bench.machine import on_two_cores
from bench.process import run_for_records
from bench.results import Cost, Duel, Outcome, Point
from bench.rows import MIB, Row
from bench.settings import PLAIT_ON_LOOPBACK

SIZES = (16 * MIB, 128 * MIB)
PROXY_ROWS = (
    Row("proxy", "all-reduce by proxy, against direct", 0.5, 0.5, SIZES),
    Row("proxy_in_place", "all-reduce by proxy, in place, against direct", 0.5, 0.5, SIZES),
)
NCCL_ROW_NAMES = ["nccl_call", *(row.name for row in PROXY_ROWS), "proxy_pause"]
CALL_TURNS, KILLS = 101, 25
CALL_LIMIT_NS, PAUSE_LIMIT_MS = 50.0, 50.0


def measure_nccl(
    drivers: Drivers, names: Sequence[str], sizes: Sequence[int] | None
) -> tuple[list[Outcome], list[Cost]]:
    print("the NCCL drop-in and its proxy", file=sys.stderr)
    variables = PLAIT_ON_LOOPBACK | {"BENCH_NCCL": str(drivers.nccl)}
    turns = run_for_records([drivers.nccl_call()], variables, CALL_TURNS)
    added_ns = 1e9 * median(turn["nccl"] - turn["plait"] for turn in turns)

    sizes = sizes or SIZES
    with tempfile.TemporaryDirectory() as folder:
        command = [str(drivers.plait), "run", "-n", "2", sys.executable, "-B"]
        command += [str(SOURCES / "nccl_proxy.py"), folder, str(KILLS), *map(str, sizes)]
        *records, last = run_for_records(
            on_two_cores(command), variables, len(PROXY_ROWS) * len(sizes) + 1
        )
    duels = (Duel.of("the drop-in alone", r["proxy"], r["direct"]) for r in records)
    outcomes = [
        Outcome(row, [Point(size, finals=[next(duels)]) for size in sizes]) for row in PROXY_ROWS
    ]
    costs = {
        "nccl_call": Cost("what the NCCL drop-in adds to a call", added_ns, CALL_LIMIT_NS, " ns"),
        "proxy_pause": Cost(
            f"pause for a killed server, worst of {KILLS}",
            1e3 * max(last["pauses"]),
            PAUSE_LIMIT_MS,
            " ms",
        ),
    }
    return (
        [outcome for outcome in outcomes if outcome.row.name in names],
        [cost for name, cost in costs.items() if name in names],
    )
