"""Times KV-cache pulls beside a memcpy, a bare socket and NIXL."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from bench.drivers import Drivers
from bench.network import Host, make_network
from bench.process import Command, run, run_for_records
from bench.results import Cost, Duel, Outcome, Point
from bench.rows import KIB, Row
from bench.settings import PLAIT_ON_LOOPBACK

POOL_BYTES, TENSORS = 1 << 30, 64
BLOCKS = (4 * KIB, 32 * KIB, 256 * KIB)
NIXL_VERSION = "1.5.1"
SUBMIT_MS_LIMIT = 1.0
GROWTH_LIMIT = 3.0  # from 10^4 to 10^6, which leaves the CPU's caches

NIXL_ON_LOOPBACK = {
    "UCX_NET_DEVICES": "lo",
    "NIXL_LOG_LEVEL": "WARN",
    "AWS_EC2_METADATA_DISABLED": "true",
}
# The fastest that were found for each link.
NIXL_SETTINGS = {
    "local": {"UCX_TLS": "all"},
    "tcp": {
        "UCX_TLS": "tcp",
        "UCX_TCP_TX_SEG_SIZE": "256k",
        "UCX_TCP_RX_SEG_SIZE": "1m",
        "UCX_TCP_NODELAY": "n",
    },
}


@dataclass(frozen=True)
class Way:
    name: str
    title: str
    flags: Sequence[str]
    link: str
    nixl_goal: float
    baseline_goal: float | None


WAYS = (
    Way("kv_allocated", "KV pull, allocated cache", (), "local", 2.0, 0.9),
    Way("kv_registered", "KV pull, registered memory", ("--registered",), "local", 1.3, None),
    Way("kv_tcp", "KV pull, TCP", ("--tcp",), "tcp", 2.0, 0.8),
)
KV_ROW_NAMES = [*(way.name for way in WAYS), "kv_costs"]

Records = list[dict[str, Any]]


def _nixl_python() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    prefix = cache / "plait" / "peers" / f"nixl-{NIXL_VERSION}"
    python, done = prefix / "bin" / "python", prefix / "installed"
    if not done.exists():
        print(f"Installing NIXL {NIXL_VERSION} from PyPI into {prefix}", file=sys.stderr)
        run([sys.executable, "-m", "venv", prefix])
        # It asks for PyTorch too, which host memory does not need.
        run([python, "-m", "pip", "install", "--no-deps", f"nixl-cu12=={NIXL_VERSION}", "numpy"])
        done.touch()
    return python


def _time_nixl(host: Host, link: str, blocks: Sequence[int]) -> Records:
    script = Path(__file__).with_name("nixl_pull.py")
    numbers = map(str, (POOL_BYTES, TENSORS, 3, *blocks))
    variables = NIXL_ON_LOOPBACK | NIXL_SETTINGS[link]
    command: Command = [*host.enter(), _nixl_python(), script, *numbers]
    return run_for_records(command, variables, 2 * len(blocks))


def _time_plait(host: Host, drivers: Drivers, way: Way, blocks: Sequence[int]) -> Records:
    sizes = [f"--pool={POOL_BYTES}", f"--tensors={TENSORS}", *(f"--block={b}" for b in blocks)]
    command = [str(drivers.plait), "bench", "kv", "--json", "--iters=7", *way.flags, *sizes]
    return run_for_records([*host.enter(), *command], PLAIT_ON_LOOPBACK, len(blocks))


def _against_nixl(block: int, ours: Sequence[Records], theirs: Sequence[Records]) -> Point:
    def seconds(rounds: Sequence[Records], mode: str | None) -> list[float]:
        records = (record for records in rounds for record in records)
        return [r["seconds"] for r in records if r["block"] == block and r.get("mode") == mode]

    modes = sorted({record["mode"] for record in theirs[0]})
    duels = [Duel.of(f"NIXL, {m}", seconds(ours, None), seconds(theirs, m)) for m in modes]
    return Point(block, finals=duels)


def _against_baseline(block: int, ours: Sequence[Records]) -> Point:
    records = [record for records in ours for record in records if record["block"] == block]
    ratio, plait_s, baseline_s = (
        median(record[field] for record in records) for field in ("ratio", "seconds", "baseline_s")
    )
    return Point(
        block, finals=[Duel(records[0]["baseline"], ratio, plait_s, baseline_s, len(ours))]
    )


def _measure_costs(drivers: Drivers) -> list[Cost]:
    command = [str(drivers.plait), "bench", "kv", "--json", "--costs", "--iters=7"]
    least, middle, most = run_for_records(command, PLAIT_ON_LOOPBACK, 3)
    return [
        Cost("KV, submitting 100,000 blocks", middle["submit_s"] * 1e3, SUBMIT_MS_LIMIT, " ms"),
        *(
            Cost(
                f"KV, cost of a {thing} at 10^6 over 10^4",
                most[f"{thing}_s"] / least[f"{thing}_s"],
                GROWTH_LIMIT,
                "×",
            )
            for thing in ("block", "key")
        ),
    ]


def measure_kv(
    drivers: Drivers, names: Sequence[str], sizes: Sequence[int] | None, quick: bool
) -> tuple[list[Outcome], list[Cost], str]:
    """Returns the outcomes, the costs, and the peer's name."""
    blocks = sizes or BLOCKS
    ways = [way for way in WAYS if way.name in names]
    ours: dict[str, list[Records]] = {way.name: [] for way in ways}
    theirs: dict[str, list[Records]] = {way.link: [] for way in ways}
    # NIXL carries cloud SDKs for back ends that are not used here, so it gets no way out.
    with make_network(1) as network:
        (host,) = network.hosts
        for link in list(theirs) * (1 if quick else 2):
            print(f"KV pulls, {link}", file=sys.stderr)
            theirs[link].append(_time_nixl(host, link, blocks))
            for way in (way for way in ways if way.link == link):
                ours[way.name].append(_time_plait(host, drivers, way, blocks))

    outcomes = []
    for way in ways:
        row = Row(way.name, f"{way.title}, against NIXL", way.nixl_goal, sizes=blocks)
        points = [_against_nixl(block, ours[way.name], theirs[way.link]) for block in blocks]
        outcomes.append(Outcome(row, points))
        if way.baseline_goal is not None:
            points = [_against_baseline(block, ours[way.name]) for block in blocks]
            rival = points[0].best.rival
            title = f"{way.title}, against a bare {rival}"
            row = Row(f"{way.name}_{rival}", title, way.baseline_goal, sizes=blocks)
            outcomes.append(Outcome(row, points))
    return outcomes, _measure_costs(drivers) if "kv_costs" in names else [], f"NIXL {NIXL_VERSION}"
