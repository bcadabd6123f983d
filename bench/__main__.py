"""The command line of the benchmark."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.chart import as_svg
from bench.drivers import Drivers
from bench.footprint import measure_footprint
from bench.hosts import LINK_MBIT, measure_hosts
from bench.kv import KV_ROW_NAMES, measure_kv
from bench.launch import measure_launch
from bench.machine import describe_machine
from bench.matmul import MATMUL_ROW_NAMES, measure_matmul
from bench.nccl import NCCL_ROW_NAMES, measure_nccl
from bench.peers import FAMILIES, find_peers
from bench.process import BenchError
from bench.python import measure_python
from bench.pytorch import TORCH_ROW_NAMES, measure_torch
from bench.recovery import measure_joins, measure_recovery
from bench.report import as_json, as_markdown, detail_table, summary_table
from bench.results import Outcome, Results, Timing
from bench.rows import ACROSS_HOSTS, KIB, LAUNCH, MIB, RECOVERY_ROWS, ROWS
from bench.settings import Arena, Setting, settings_of
from bench.speed import measure_speed
from bench.ucx import UCX_ROW_NAMES, measure_ucx

MPI_ROWS = (*ROWS, LAUNCH, *RECOVERY_ROWS, ACROSS_HOSTS)
ROW_NAMES = [*(row.name for row in MPI_ROWS), "footprint", "python"]
ROW_NAMES += TORCH_ROW_NAMES
ROW_NAMES += MATMUL_ROW_NAMES
ROW_NAMES += NCCL_ROW_NAMES
ROW_NAMES += UCX_ROW_NAMES
ROW_NAMES += KV_ROW_NAMES


def row_list(text: str) -> list[str]:
    for name in text.split(","):
        if name not in ROW_NAMES:
            raise argparse.ArgumentTypeError(f"no row {name!r}; there are {', '.join(ROW_NAMES)}")
    return text.split(",")


def size_list(text: str) -> list[int]:
    sizes = []
    for word in text.split(","):
        match = re.fullmatch(r"(\d+)([KM]?)", word.upper())
        size = int(match[1]) * {"": 1, "K": KIB, "M": MIB}[match[2]] if match else 0
        if size < 8 or size % 4 != 0:
            raise argparse.ArgumentTypeError(f"{word!r} is not a size such as 8, 4K or 16M")
        sizes.append(size)
    return sizes


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m bench",
        description="Times plait beside Open MPI and MPICH. Lists are separated by commas.",
    )
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"), help="plait's build folder; results go there")
    add("--rows", type=row_list, default=ROW_NAMES, help=f"any of: {', '.join(ROW_NAMES)}")
    add("--sizes", type=size_list, help="instead of each row's own, such as 8,4K,16M")
    add("--peers", help="only settings whose names contain one of these, such as mpich-5,ucx")
    add("--python", default=sys.executable, help="an interpreter that has PyTorch")
    add("--link-mbit", type=int, default=LINK_MBIT, help="the rate of each link between hosts")
    add("--quick", action="store_true", help="short runs, against the strongest settings only")
    return parser.parse_args()


def races_gloo(wanted: str | None) -> bool:
    return not wanted or "gloo" in wanted.split(",")


def choose_settings(arenas: set[Arena], wanted: str | None, quick: bool) -> list[Setting]:
    peers = find_peers() if arenas else []
    chosen = []
    for arena in (arena for arena in Arena if arena in arenas):
        offered = [setting for peer in peers for setting in settings_of(peer, arena)]
        if wanted:
            kept = [s for s in offered if any(part in s.name for part in wanted.split(","))]
        else:
            kept = [s for s in offered if s.strong or not quick]
        may_be_alone = arena is Arena.RECOVERY or (arena is Arena.HOSTS and races_gloo(wanted))
        if not kept and not may_be_alone:
            names = ", ".join(setting.name for setting in offered)
            raise BenchError(f"--peers matches no setting for {arena.value}; there are {names}")
        chosen += kept
    return chosen


def describe_conditions(settings: Sequence[Setting], others: Sequence[str], quick: bool) -> str:
    peers = sorted({f"{FAMILIES[s.peer.family]} {s.peer.version}" for s in settings})
    parts = [describe_machine(), ", ".join([*peers, *others]), "a quick run" if quick else ""]
    return "; ".join(part for part in parts if part) + "."


def measure(options: argparse.Namespace) -> Results:
    drivers = Drivers(options.build.resolve())
    if not (drivers.build / "lib" / "libplait.so").exists():
        raise BenchError(f"{options.build} holds no libplait.so; run make first")
    rows = [row.at(options.sizes or row.sizes) for row in ROWS if row.name in options.rows]
    arenas = {row.arena for row in MPI_ROWS if row.name in options.rows}
    settings = choose_settings(arenas, options.peers, options.quick)

    outcomes = measure_speed(drivers, rows, settings, options.quick)
    if LAUNCH.name in options.rows:
        outcomes.append(measure_launch(drivers, settings, options.quick))
    if ACROSS_HOSTS.name in options.rows:
        python = options.python if races_gloo(options.peers) else None
        outcomes += measure_hosts(
            drivers, settings, python, options.sizes, options.link_mbit, options.quick
        )
    timings: list[Timing] = []
    for row in (row for row in RECOVERY_ROWS if row.name in options.rows):
        recovery = measure_recovery(drivers, row, settings, options.quick)
        if isinstance(recovery, Outcome):
            outcomes.append(recovery)
        else:
            timings.append(recovery)
        timings += measure_joins(drivers, row.ranks, options.quick)
    costs = measure_footprint(drivers) if "footprint" in options.rows else []
    costs += measure_python(options.python, drivers) if "python" in options.rows else []
    others: list[str] = []  # peers beside the MPIs
    if set(TORCH_ROW_NAMES) & set(options.rows):
        torch_outcomes, gloo = measure_torch(
            options.python, drivers.build, options.rows, options.sizes, options.quick
        )
        outcomes, others = outcomes + torch_outcomes, [*others, gloo]
    if set(NCCL_ROW_NAMES) & set(options.rows):
        nccl_outcomes, nccl_costs = measure_nccl(drivers, options.rows, options.sizes)
        outcomes, costs = outcomes + nccl_outcomes, costs + nccl_costs
    if set(KV_ROW_NAMES) & set(options.rows):
        kv_outcomes, kv_costs, nixl = measure_kv(
            drivers, options.rows, options.sizes, options.quick
        )
        outcomes, costs, others = outcomes + kv_outcomes, costs + kv_costs, [*others, nixl]
    if set(UCX_ROW_NAMES) & set(options.rows):
        ucx_outcomes, ucx = measure_ucx(drivers, options.rows, options.sizes, options.quick)
        outcomes, others = outcomes + ucx_outcomes, [*others, ucx]
    if set(MATMUL_ROW_NAMES) & set(options.rows):
        matmul_outcomes, libraries = measure_matmul(
            options.python, drivers.build, options.rows, options.quick
        )
        outcomes, others = outcomes + matmul_outcomes, [*others, *libraries]
    variables = {f"{s.arena.value} {s.name}": s.variables for s in settings}
    return Results(
        describe_conditions(settings, others, options.quick), outcomes, costs, timings, variables
    )


def main() -> None:
    options = parse_arguments()
    try:
        results = measure(options)
    except BenchError as error:
        sys.exit(f"bench: {error}")

    folder = options.build / "bench"
    folder.mkdir(exist_ok=True)
    for suffix, render in (("json", as_json), ("md", as_markdown), ("svg", as_svg)):
        (folder / f"results.{suffix}").write_text(render(results), encoding="utf-8")
    if results.outcomes:
        print(f"\n{detail_table(results)}")
    print(f"\n{summary_table(results)}\n\n{results.conditions}")
    print(f"Wrote results.json, results.md and results.svg in {folder}")


if __name__ == "__main__":
    main()
