"""Times all-reduces with and without the proxy, in turns, and then the pause for a killed server.

Usage: plait run -n 2 python3 nccl_proxy.py FOLDER KILLS BYTES...
"""

import ctypes
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from nccl_binding import Nccl

RANK, RANKS = int(os.environ["PLAIT_RANK"]), 2
PAIRS, BURST = 9, 3
FILLER = 0x3C  # in each byte of the input


def shared_id(nccl: Nccl, path: Path) -> bytes:
    if RANK == 0:
        draft = path.with_suffix(".draft")
        draft.write_bytes(nccl.unique_id())
        draft.rename(path)
    while not path.exists():
        time.sleep(0.001)
    return path.read_bytes()


def own_server() -> int:
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            pid, name, _, parent, *_ = stat.read_text().split()
            if name == "(plait-proxy)" and int(parent) == os.getpid():
                return int(pid)
    raise RuntimeError("this rank has no server")


def main(folder: str, kills: str, *sizes: str) -> None:
    nccl = Nccl()
    comms = {
        way: nccl.join(shared_id(nccl, Path(folder, way)), RANK, RANKS, proxy=way == "proxy")
        for way in ("proxy", "direct")
    }
    send, recv, word = (nccl.allocate(max(8, *map(int, sizes))) for _ in range(3))
    barrier = nccl.all_reduce(comms["direct"], word, word, 4)

    def timed(way: str, target: int, size: int, first: Callable[[], object] = lambda: 0) -> float:
        call = nccl.all_reduce(comms[way], send, target, size)
        ctypes.memset(send, FILLER, size)
        expected = RANKS * ctypes.c_float.from_address(send).value
        ctypes.memset(recv + size - 4, 0, 4)
        barrier()
        start = time.perf_counter()
        first()
        call()
        seconds = time.perf_counter() - start
        if ctypes.c_float.from_address(target + size - 4).value != expected:
            raise RuntimeError("a wrong sum")
        return seconds

    def settled(way: str, target: int, size: int) -> float:
        """After calls of its own, since the other way may have driven the buffer from the cache."""
        return [timed(way, target, size) for _ in range(BURST)][-1]

    records: list[object] = []
    for target in (recv, send):
        for size in map(int, sizes):
            pairs = [{way: settled(way, target, size) for way in comms} for _ in range(PAIRS)]
            records.append({way: [pair[way] for pair in pairs] for way in comms})

    timed("proxy", recv, 8)
    pauses = []
    for _ in range(int(kills)):
        server = own_server()
        kill = partial(os.kill, server, signal.SIGKILL if RANK == 0 else 0)
        pauses.append(timed("proxy", recv, 8, kill))
    if RANK == 0:
        print("\n".join(map(json.dumps, [*records, {"pauses": pauses}])))


if __name__ == "__main__":
    main(*sys.argv[1:])
