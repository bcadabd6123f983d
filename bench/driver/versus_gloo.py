"""Times Gloo and plait in turns, in the same two processes, and prints a record for each case.

Usage: versus_gloo.py CORE,CORE PLACEMENT[,PLACEMENT] OPERATION:TYPE:BYTES...
"""

import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.distributed as dist
from torch_workloads import RANKS, Workload, workload_of

BURST_S = 0.008
CASE_S = 0.3
FEWEST_PAIRS, MOST_PAIRS = 3, 15


def slowest(seconds: Sequence[float]) -> list[float]:
    dist.all_reduce(both := torch.tensor(seconds, dtype=torch.float64), dist.ReduceOp.MAX)
    return both.tolist()


def burst(workload: Workload, calls: int) -> float:
    """The time of one call. Inputs are written afresh before each, as real programs do."""
    dist.barrier()
    total = 0.0
    for _ in range(calls):
        workload.prepare()
        start = time.perf_counter()
        workload.run()
        total += time.perf_counter() - start
    return total / calls


def race(workloads: dict[str, Workload]) -> dict[str, list[float]]:
    calls = {}
    for name, workload in workloads.items():
        burst(workload, workload.warm_up)
        (seconds,) = slowest([burst(workload, 1)])
        calls[name] = (max(1, int(BURST_S / seconds)), seconds)
    pair_s = sum(count * seconds for count, seconds in calls.values())
    pairs = max(FEWEST_PAIRS, *(w.fewest_pairs for w in workloads.values()))
    times: dict[str, list[float]] = {name: [] for name in workloads}
    for _ in range(max(pairs, min(MOST_PAIRS, int(CASE_S / pair_s)))):
        for name, workload in workloads.items():
            times[name].append(burst(workload, calls[name][0]))
    ours, theirs = (workload.result() for workload in workloads.values())
    torch.testing.assert_close(ours, theirs)
    return {name: slowest(seconds) for name, seconds in times.items()}


def be_rank(cores: str, placement: str, cases: Sequence[str], rank: int, store: str) -> None:
    if placement == "pinned+batch":  # as under `taskset` and `chrt -b 0`; threads inherit both
        os.sched_setaffinity(0, {int(cores.split(",")[rank])})
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    dist.init_process_group("plait", f"file://{store}", rank=rank, world_size=RANKS)
    groups = {name: dist.new_group(backend=name) for name in ("plait", "gloo")}
    for case in cases:
        times = race({name: workload_of(case, group) for name, group in groups.items()})
        if rank == 0:
            print(json.dumps({"case": case, "placement": placement, **times}), flush=True)
    dist.destroy_process_group()


def run_ranks(count: int, body: Callable[[int, str], None]) -> None:
    """Forks the ranks, each of which gets its number and the path of their store."""
    fork = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        ranks = [fork.Process(target=body, args=(r, f"{folder}/s")) for r in range(count)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
    if any(process.exitcode for process in ranks):
        sys.exit("a rank failed")


def main(cores: str, placements: str, *cases: str) -> None:
    torch.set_num_threads(1)
    for placement in placements.split(","):
        run_ranks(RANKS, partial(be_rank, cores, placement, cases))
    print(json.dumps({"torch": torch.__version__}))


if __name__ == "__main__":
    main(*sys.argv[1:])
