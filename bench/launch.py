"""Measures the time from starting a launcher until every rank has finished an all-reduce."""

import sys
import time
from collections.abc import Sequence

from bench.drivers import Drivers
from bench.process import BenchError, Command, run_for_records
from bench.results import Duel, Outcome, Point
from bench.rows import LAUNCH
from bench.settings import PLAIT_ON_LOOPBACK, Arena, Setting, Variables

PAIRS, QUICK_PAIRS = 9, 3


def measure_launch(drivers: Drivers, settings: Sequence[Setting], quick: bool) -> Outcome:
    """Each MPI runs with its first, plainest setting: tweaks only add to its start."""
    plainest = {s.peer: s for s in reversed(settings) if s.arena is Arena.SHARED_MEMORY}
    ours: Command = [drivers.plait, "run", "-n", str(LAUNCH.ranks), drivers.first_plait()]
    point = Point(0)
    for peer, setting in plainest.items():
        print(f"launch: {setting.name}", file=sys.stderr)
        theirs: Command = [*setting.mpirun(LAUNCH.ranks), drivers.first_mpi(peer)]
        pairs = [
            (_seconds(ours, PLAIT_ON_LOOPBACK), _seconds(theirs, setting.variables))
            for _ in range(1 + (QUICK_PAIRS if quick else PAIRS))
        ]
        plait_s, rival_s = zip(*pairs[1:], strict=True)  # the first pair fills the page cache
        point.finals.append(Duel.of(setting.name, plait_s, rival_s))
    return Outcome(LAUNCH, [point])


def _seconds(command: Command, variables: Variables) -> float:
    start = time.clock_gettime(time.CLOCK_MONOTONIC)
    ranks = run_for_records(command, variables, LAUNCH.ranks)
    if any(rank["sum"] != LAUNCH.ranks for rank in ranks):
        raise BenchError(f"a wrong sum from {command}: {ranks}")
    return max(float(rank["finished"]) for rank in ranks) - start
