"""Times Gloo's all-reduce and plait's in turns, with each rank in the network of a given process.

Usage: versus_gloo_hosts.py PID,PID,... BYTES...
"""

import ctypes
import json
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch_workloads import Workload
from versus_gloo import race, run_ranks

CLONE_NEWNET = 0x40000000


def enter_network_of(pid: str) -> None:
    with Path(f"/proc/{pid}/ns/net").open("rb") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), f"cannot enter the network of process {pid}")


def all_reduce(size: int, group: Any) -> Workload:
    x = torch.zeros(size // torch.float32.itemsize)
    return Workload(
        partial(dist.all_reduce, x, group=group), lambda: x, partial(x.fill_, dist.get_rank())
    )


def be_rank(holders: Sequence[str], sizes: Sequence[str], rank: int, store: str) -> None:
    enter_network_of(holders[rank])
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))  # which suits Gloo's threads
    dist.init_process_group("plait", f"file://{store}", rank=rank, world_size=len(holders))
    groups = {name: dist.new_group(backend=name) for name in ("plait", "gloo")}
    for size in sizes:
        times = race({name: all_reduce(int(size), group) for name, group in groups.items()})
        if rank == 0:
            print(json.dumps(times), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.set_num_threads(1)
    pids = sys.argv[1].split(",")
    run_ranks(len(pids), partial(be_rank, pids, sys.argv[2:]))
