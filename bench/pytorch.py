"""Measures the PyTorch back end beside Gloo, both through torch.distributed."""

import sys
from collections.abc import Sequence
from pathlib import Path

from bench.drivers import SOURCES, Drivers
from bench.machine import cores
from bench.process import BenchError, run_for_records
from bench.results import Duel, Outcome, Point
from bench.rows import KIB, MIB, SIZES, Row
from bench.settings import MALLOC, PLAIT_ON_LOOPBACK

SMALL, LARGE = (8, 4 * KIB, 64 * KIB), (128 * KIB, MIB, 16 * MIB, 128 * MIB)
OTHER_SIZES = (8, 64 * KIB, 8 * MIB)
OTHER_OPERATIONS = {
    "async_all_reduce": "asynchronous all-reduce",
    "coalesced_all_reduce": "coalesced all-reduce",
    "sparse_all_reduce": "sparse all-reduce",
    "reduce": "reduce",
    "broadcast": "broadcast",
    "all_gather": "all-gather",
    "all_gather_list": "all-gather, list",
    "reduce_scatter": "reduce-scatter",
    "all_to_all": "all-to-all",
    "gather": "gather",
    "scatter": "scatter",
    "send_recv": "send/receive, round trip",
}


def _row(name: str, title: str, sizes: Sequence[int] = (0,)) -> Row:
    return Row(f"torch_{name}", f"PyTorch {title}", 1, floor=1, sizes=sizes, operation=name)


TORCH_ROWS = (
    *(
        Row(f"torch_{name}_{t}", f"PyTorch {t} all-reduce, {name}", goal, goal, sizes, dtype=t)
        for t in ("f32", "bf16")
        for name, goal, sizes in (("small", 15, SMALL), ("large", 3, LARGE))
    ),
    *(_row(name, title, OTHER_SIZES) for name, title in OTHER_OPERATIONS.items()),
    Row("proxy_gloo", "all-reduce by proxy, against Gloo", 1, 1, SIZES, "proxy_all_reduce"),
    _row("barrier", "barrier"),
    _row("ddp", "DDP, a step"),
    _row("decode", "tensor parallelism, a token"),
)
TORCH_ROW_NAMES = [row.name for row in TORCH_ROWS]

# Gloo is at its best when the thread that it wakes does not take the core from the caller. Ranks
# that are left alone can do better where there are cores to spare.
PLACEMENTS = ("pinned+batch", "unpinned")


def measure_torch(
    python: str, build: Path, names: Sequence[str], sizes: Sequence[int] | None, quick: bool
) -> tuple[list[Outcome], str]:
    """Also returns the peer's name and version."""
    if len(cores()) < 2:
        raise BenchError("the PyTorch rows need two cores")
    rows = [row for row in TORCH_ROWS if row.name in names]
    outcomes = [
        Outcome(row, [Point(size) for size in (sizes if sizes and any(row.sizes) else row.sizes)])
        for row in rows
    ]
    entries = [(outcome.row, point) for outcome in outcomes for point in outcome.points]
    placements = PLACEMENTS[: 1 if quick else None]
    print(f"PyTorch, {len(entries)} cases: gloo+{', gloo+'.join(placements)}", file=sys.stderr)

    command = [python, str(SOURCES / "versus_gloo.py")]
    command += [",".join(map(str, cores()[:2])), ",".join(placements)]
    command += [f"{row.operation}:{row.dtype}:{point.size}" for row, point in entries]
    variables = MALLOC | PLAIT_ON_LOOPBACK | {"GLOO_SOCKET_IFNAME": "lo"}
    variables["BENCH_NCCL"] = str(Drivers(build).nccl)
    variables["PYTHONPATH"] = str(build / "python")
    *records, last = run_for_records(command, variables, len(placements) * len(entries) + 1)
    for (_, point), record in zip(entries * len(placements), records, strict=True):
        point.finals.append(Duel.of(f"gloo+{record['placement']}", record["plait"], record["gloo"]))

    return outcomes, f"Gloo of PyTorch {last['torch']}"
