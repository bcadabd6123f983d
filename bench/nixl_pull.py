"""The work of `plait bench kv`, done by NIXL. Prints a JSON object for each block size.

Usage: nixl_pull.py POOL_BYTES TENSORS ITERATIONS BLOCK_BYTES...
It runs in an interpreter of its own, which has NIXL and NumPy. Only posting a transfer and waiting
for it are timed, not preparing it. Each way of driving NIXL is tried, and the fastest counts.
"""

import importlib
import json
import multiprocessing
import os
import sys
import time
from multiprocessing.connection import Connection
from statistics import median
from typing import Any

SHARE_PER_PULL = 4
PATIENCE_S = 60

nixl = importlib.import_module("nixl_cu12")
np = importlib.import_module("numpy")


class End:
    def __init__(self, name: str, pool: Any, pipe: Connection, progress_thread: bool) -> None:
        config = nixl.nixl_agent_config(enable_prog_thread=progress_thread, backends=["UCX"])
        self.agent = nixl.nixl_agent(name, config)
        self.base = pool.ctypes.data
        self.agent.register_memory([(self.base, pool.nbytes, 0, "")], "DRAM")
        pipe.send((self.agent.get_agent_metadata(), self.base))
        metadata, self.far_base = pipe.recv()
        self.far_name = self.agent.add_remote_agent(metadata)

    def prepare(self, far: bool, blocks: int, block_bytes: int) -> Any:
        table = np.zeros((blocks, 3), np.uint64)
        table[:, 0] = (self.far_base if far else self.base) + np.arange(blocks) * block_bytes
        table[:, 1] = block_bytes
        return self.agent.prep_xfer_dlist(
            self.far_name if far else "NIXL_INIT_AGENT", table, "DRAM"
        )


def hold(pool_bytes: int, pipe: Connection) -> None:
    """Without a progress thread the owner polls, which is what drives UCX then."""
    pool = np.arange(pool_bytes // 8, dtype=np.uint64)
    for progress_thread in (True, False):
        end = End(f"owner-{progress_thread}", pool, pipe, progress_thread)
        while not progress_thread and not pipe.poll():
            for _ in range(1000):
                end.agent.get_new_notifs()
        pipe.recv()
    os._exit(0)


def time_pulls(end: End, pool: Any, tensors: int, block_bytes: int, iterations: int) -> float:
    blocks = pool.nbytes // tensors // block_bytes
    local, remote = (end.prepare(far, tensors * blocks, block_bytes) for far in (False, True))
    orders = [np.random.default_rng(seed).permutation(blocks) for seed in (1, 2)]
    times = []
    for turn in range(iterations + 1):
        to, origin = (
            (np.arange(tensors)[:, None] * blocks + share).ravel().astype(np.int32)
            for share in (np.split(o, SHARE_PER_PULL)[turn % SHARE_PER_PULL] for o in orders)
        )
        transfer = end.agent.make_prepped_xfer("READ", local, to, remote, origin)
        start = time.perf_counter()
        state = end.agent.transfer(transfer)
        while state == "PROC" and time.perf_counter() - start < PATIENCE_S:
            state = end.agent.check_xfer_state(transfer)
        times.append(time.perf_counter() - start)
        words = block_bytes // 8
        if state != "DONE" or (pool[to * np.int64(words)] != origin * np.int64(words)).any():
            sys.exit(f"NIXL's transfer ended as {state}, or with wrong bytes")
        transfer.release()
    local.release()
    remote.release()
    return median(times[1:])


def main() -> None:
    pool_bytes, tensors, iterations, *sizes = map(int, sys.argv[1:])
    pipe, owners_pipe = multiprocessing.Pipe()
    owner = multiprocessing.Process(target=hold, args=(pool_bytes, owners_pipe), daemon=True)
    owner.start()
    owners_pipe.close()
    pool = np.ones(pool_bytes // 8, dtype=np.uint64)
    for progress_thread in (True, False):
        end = End(f"reader-{progress_thread}", pool, pipe, progress_thread=False)
        for size in sizes:
            seconds = time_pulls(end, pool, tensors, size, iterations)
            owner_mode = "progress thread" if progress_thread else "polling owner"
            print(json.dumps({"block": size, "seconds": seconds, "mode": owner_mode}), flush=True)
        pipe.send("done")
    owner.join()
    os._exit(0)  # NIXL can crash in its teardown


if __name__ == "__main__":
    main()
