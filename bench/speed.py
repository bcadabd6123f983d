"""Measures the rows that compare the time of an operation.

Every setting of every MPI runs a short heat. At each size the closest rivals then run a longer
final, and only finals count: the lowest of many short, noisy ratios would mostly measure luck.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from bench.drivers import Drivers
from bench.machine import on_two_cores
from bench.process import run_for_records
from bench.results import Duel, Outcome, Point, closest_first
from bench.rows import Row
from bench.settings import Setting


@dataclass(frozen=True)
class Effort:
    seconds: float  # at each size, unless the pairs take longer
    pairs: int


HEAT = Effort(seconds=0.015, pairs=1)
FINAL = Effort(seconds=0.15, pairs=5)
QUICK_FINAL = Effort(seconds=0.1, pairs=3)
FINALISTS = 2

Entry = tuple[Row, Point]


def measure_speed(
    drivers: Drivers, rows: Sequence[Row], settings: Sequence[Setting], quick: bool
) -> list[Outcome]:
    """A quick run has no heats: all of `settings` go to the final."""
    outcomes = [Outcome(row, [Point(size) for size in row.sizes]) for row in rows]
    entries = [(outcome.row, point) for outcome in outcomes for point in outcome.points]
    for arena, ranks in dict.fromkeys((row.arena, row.ranks) for row in rows):
        rivals = [setting for setting in settings if setting.arena is arena]
        here = [(row, point) for row, point in entries if (row.arena, row.ranks) == (arena, ranks)]
        if not quick and len(rivals) > FINALISTS:
            for setting in rivals:
                runners = [(row, point) for row, point in here if not row.against_f32]
                for point, duel in _race(drivers, setting, runners, HEAT):
                    point.heats.append(duel)
        for setting in rivals:
            runners = [entry for entry in here if _in_final(entry, setting, rivals)]
            for point, duel in _race(drivers, setting, runners, QUICK_FINAL if quick else FINAL):
                point.finals.append(duel)
    return outcomes


def _in_final(entry: Entry, setting: Setting, rivals: Sequence[Setting]) -> bool:
    row, point = entry
    if row.against_f32:
        return setting is rivals[0]  # any MPI will do to start the ranks
    finalists = [duel.rival for duel in closest_first(point.heats)[:FINALISTS]]
    return not finalists or setting.name in finalists


def _race(
    drivers: Drivers, setting: Setting, entries: Sequence[Entry], effort: Effort
) -> list[tuple[Point, Duel]]:
    if not entries:
        return []
    ranks = entries[0][0].ranks
    stage = "heat" if effort is HEAT else "final"
    progress = f"{stage}, {setting.arena.value}, {ranks} ranks, {len(entries)} cases"
    print(f"{progress}: {setting.name}", file=sys.stderr)

    command = [*setting.mpirun(ranks), str(drivers.versus(setting.peer)), setting.driver_mode]
    command += [str(effort.seconds), str(effort.pairs)]
    command += [row.workload(point.size) for row, point in entries]
    if setting.arena.is_crowded:
        command = on_two_cores(command)
    records = run_for_records(command, setting.variables, len(entries))
    return [
        (point, Duel.of("plait f32" if row.against_f32 else setting.name, r["plait"], r["rival"]))
        for (row, point), r in zip(entries, records, strict=True)
    ]
