"""What was measured."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean, median

from bench.rows import Row


@dataclass(frozen=True)
class Duel:
    """plait against one rival at one size. A ratio above 1 means that plait is faster."""

    rival: str
    ratio: float
    plait_s: float
    rival_s: float
    pairs: int

    @staticmethod
    def of(rival: str, plait_s: Sequence[float], rival_s: Sequence[float]) -> "Duel":
        ratios = [theirs / ours for ours, theirs in zip(plait_s, rival_s, strict=True)]
        return Duel(rival, median(ratios), median(plait_s), median(rival_s), len(ratios))


def closest_first(duels: Sequence[Duel]) -> list[Duel]:
    """Rivals are ranked by ratio: times from different runs are not comparable."""
    return sorted(duels, key=lambda duel: duel.ratio)


@dataclass
class Point:
    size: int
    heats: list[Duel] = field(default_factory=list)
    finals: list[Duel] = field(default_factory=list)

    @property
    def best(self) -> Duel:
        return closest_first(self.finals)[0]


@dataclass(frozen=True)
class Outcome:
    row: Row
    points: Sequence[Point]

    @property
    def ratio(self) -> float:
        return geometric_mean(point.best.ratio for point in self.points)

    @property
    def lowest(self) -> float:
        return min(point.best.ratio for point in self.points)

    @property
    def met(self) -> bool:
        return self.ratio >= self.row.goal and self.lowest >= (self.row.floor or 0)


@dataclass(frozen=True)
class Cost:
    title: str
    value: float
    limit: float
    unit: str

    @property
    def met(self) -> bool:
        return self.value < self.limit


@dataclass(frozen=True)
class Timing:
    """A time of plait's that has no rival."""

    title: str
    seconds: float


@dataclass
class Findings:
    """Of one part of the benchmark."""

    outcomes: list[Outcome] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    peers: list[str] = field(default_factory=list)  # with their versions
    settings: dict[str, dict[str, str]] = field(default_factory=dict)  # each one's variables


@dataclass
class Results:
    conditions: str
    parts: dict[str, Findings] = field(default_factory=dict)  # by title
