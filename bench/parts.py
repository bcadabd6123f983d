"""The parts of the benchmark: which rows each has, and how it measures them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.drivers import Drivers
from bench.footprint import measure_footprint
from bench.hosts import measure_hosts
from bench.kv import KV_ROW_NAMES, measure_kv
from bench.launch import measure_launch
from bench.matmul import MATMUL_ROW_NAMES, measure_matmul
from bench.nccl import NCCL_ROW_NAMES, measure_nccl
from bench.peers import FAMILIES, find_peers
from bench.process import BenchError
from bench.python import measure_python
from bench.pytorch import TORCH_ROW_NAMES, measure_torch
from bench.recovery import measure_joins, measure_recovery
from bench.results import Findings, Outcome
from bench.rows import ACROSS_HOSTS, LAUNCH, RECOVERY_ROWS, ROWS, Row
from bench.settings import Arena, Setting, settings_of
from bench.speed import measure_speed
from bench.ucx import UCX_ROW_NAMES, measure_ucx


@dataclass(frozen=True)
class Request:
    drivers: Drivers
    rows: Sequence[str]
    sizes: Sequence[int] | None  # instead of each row's own
    peers: Sequence[str] | None  # parts of the names of the settings to race
    python: str
    link_mbit: int
    quick: bool

    def has_any(self, names: Sequence[str]) -> bool:
        return any(name in self.rows for name in names)

    def among(self, rows: Sequence[Row]) -> list[Row]:
        return [row for row in rows if row.name in self.rows]

    @property
    def races_gloo(self) -> bool:
        return not self.peers or "gloo" in self.peers


def _choose_settings(request: Request, rows: Sequence[Row]) -> list[Setting]:
    arenas = dict.fromkeys(row.arena for row in rows)
    peers = find_peers() if arenas else []
    chosen = []
    for arena in arenas:
        offered = [setting for peer in peers for setting in settings_of(peer, arena)]
        if request.peers:
            kept = [s for s in offered if any(part in s.name for part in request.peers)]
        else:
            kept = [s for s in offered if s.strong or not request.quick]
        may_be_alone = arena is Arena.RECOVERY or (arena is Arena.HOSTS and request.races_gloo)
        if not kept and not may_be_alone:
            names = ", ".join(setting.name for setting in offered)
            raise BenchError(f"--peers matches no setting for {arena.value}; there are {names}")
        chosen += kept
    return chosen


def _against(settings: Sequence[Setting]) -> Findings:
    return Findings(
        peers=sorted({f"{FAMILIES[s.peer.family]} {s.peer.version}" for s in settings}),
        settings={f"{s.arena.value} {s.name}": s.variables for s in settings},
    )


def _collectives(request: Request) -> Findings:
    rows = [row.at(request.sizes or row.sizes) for row in request.among(ROWS)]
    settings = _choose_settings(request, request.among([*ROWS, LAUNCH]))
    found = _against(settings)
    found.outcomes = measure_speed(request.drivers, rows, settings, request.quick)
    if LAUNCH.name in request.rows:
        found.outcomes.append(measure_launch(request.drivers, settings, request.quick))
    if "footprint" in request.rows:
        found.costs = measure_footprint(request.drivers)
    return found


def _recovery(request: Request) -> Findings:
    rows = request.among(RECOVERY_ROWS)
    settings = _choose_settings(request, rows)
    found = _against(settings)
    for row in rows:
        recovery = measure_recovery(request.drivers, row, settings, request.quick)
        if isinstance(recovery, Outcome):
            found.outcomes.append(recovery)
        else:
            found.timings.append(recovery)
        found.timings += measure_joins(request.drivers, row.ranks, request.quick)
    return found


def _pytorch(request: Request) -> Findings:
    found = Findings()
    if request.has_any(TORCH_ROW_NAMES):
        found.outcomes, gloo = measure_torch(
            request.python, request.drivers.build, request.rows, request.sizes, request.quick
        )
        found.peers = [gloo]
    if "python" in request.rows:
        found.costs = measure_python(request.python, request.drivers)
    return found


def _kv(request: Request) -> Findings:
    outcomes, costs, nixl = measure_kv(request.drivers, request.rows, request.sizes, request.quick)
    return Findings(outcomes, costs, peers=[nixl])


def _matmul(request: Request) -> Findings:
    build = request.drivers.build
    outcomes, peers = measure_matmul(request.python, build, request.rows, request.quick)
    return Findings(outcomes, peers=peers)


def _nccl(request: Request) -> Findings:
    return Findings(*measure_nccl(request.drivers, request.rows, request.sizes))


def _hosts(request: Request) -> Findings:
    drivers, sizes, quick = request.drivers, request.sizes, request.quick
    settings = _choose_settings(request, request.among([ACROSS_HOSTS]))
    found = _against(settings)
    if ACROSS_HOSTS.name in request.rows:
        python = request.python if request.races_gloo else None
        found.outcomes += measure_hosts(drivers, settings, python, sizes, request.link_mbit, quick)
    if request.has_any(UCX_ROW_NAMES):
        outcomes, ucx = measure_ucx(drivers, request.rows, sizes, quick)
        found.outcomes += outcomes
        found.peers.append(ucx)
    return found


@dataclass(frozen=True)
class Part:
    title: str
    row_names: Sequence[str]
    measure: Callable[[Request], Findings]


PARTS = (
    Part("Collectives", [*(row.name for row in ROWS), LAUNCH.name, "footprint"], _collectives),
    Part("Recovery", [row.name for row in RECOVERY_ROWS], _recovery),
    Part("PyTorch", [*TORCH_ROW_NAMES, "python"], _pytorch),
    Part("KV caches", KV_ROW_NAMES, _kv),
    Part("Fused matmul", MATMUL_ROW_NAMES, _matmul),
    Part("NCCL drop-in", NCCL_ROW_NAMES, _nccl),
    Part("Across hosts", [ACROSS_HOSTS.name, *UCX_ROW_NAMES], _hosts),
)
