"""Measures how long a group takes to get over a death, and to take a rank in.

Each figure needs a job of its own, so the two libraries take turns, a job at a time.
"""

import signal
import sys
from collections.abc import Sequence
from statistics import median

from bench.drivers import Drivers
from bench.machine import on_two_cores
from bench.process import BenchError, run_for_records
from bench.results import Duel, Outcome, Point, Timing
from bench.rows import Row
from bench.settings import PLAIT_ON_LOOPBACK, Setting, Variables

TURNS, QUICK_TURNS = 9, 3
STATUSES = (0, 128 + signal.SIGKILL)  # a launcher may pass on the victim's
NO_RIVAL = (
    "no rival: ULFM needs Open MPI 5, which --peers leaves out or, "
    "with no micromamba on PATH, cannot be fetched"
)


def measure_recovery(
    drivers: Drivers, row: Row, settings: Sequence[Setting], quick: bool
) -> Outcome | Timing:
    """From SIGKILL to the slowest survivor's next all-reduce. With no rival, plait's time alone."""
    rivals = [setting for setting in settings if setting.arena is row.arena]
    names = ", ".join(setting.name for setting in rivals)
    print(f"{row.name}: {names or NO_RIVAL}", file=sys.stderr)
    ours = [str(drivers.plait), "run", "-n", str(row.ranks), "--grace", "60"]
    ours.append(str(drivers.recovery_plait()))

    plait_s = []
    rival_s: list[list[float]] = [[] for _ in rivals]
    for _ in range(QUICK_TURNS if quick else TURNS):
        plait_s.append(_slowest(ours, PLAIT_ON_LOOPBACK, row.ranks - 1))
        for setting, times in zip(rivals, rival_s, strict=True):
            theirs = [*setting.mpirun(row.ranks), str(drivers.recovery_mpi(setting.peer))]
            times.append(_slowest(theirs, setting.variables, row.ranks - 1))
    if not rivals:
        return Timing(f"{row.title} (no ULFM)", median(plait_s))
    duels = [Duel.of(s.name, plait_s, times) for s, times in zip(rivals, rival_s, strict=True)]
    return Outcome(row, [Point(0, finals=duels)])


def measure_joins(drivers: Drivers, ranks: int, quick: bool) -> list[Timing]:
    """From the call, with the newcomer's process already running, to the first all-reduce."""
    timings = []
    for way, title in (
        ("grow", f"grow by one to {ranks} ranks"),
        ("replace", f"replace one of {ranks} ranks"),
    ):
        command = [str(drivers.joining()), way, str(ranks)]
        times = [
            _slowest(command, PLAIT_ON_LOOPBACK, ranks)
            for _ in range(QUICK_TURNS if quick else TURNS)
        ]
        timings.append(Timing(title, median(times)))
    return timings


def _slowest(command: list[str], variables: Variables, ranks: int) -> float:
    records = run_for_records(on_two_cores(command), variables, ranks, STATUSES)
    if any(record["sum"] != ranks for record in records):
        raise BenchError(f"a wrong sum from {command}: {records}")
    return max(float(record["seconds"]) for record in records)
