"""One of two ranks, which alternate bursts of small all-reduces from Python and from C."""

import ctypes
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from statistics import median

import numpy as np
import plait
import torch

CALLS, PAIRS = 2000, 60


def time_python_calls(comm: plait.Communicator, array: object) -> float:
    comm.barrier()
    start = time.perf_counter()
    for _ in range(CALLS):
        comm.all_reduce(array)
    return (time.perf_counter() - start) / CALLS


def time_interrupt(wait: Callable[[plait.Communicator], object]) -> float:
    """The other rank of the communicator that `wait` gets never makes a call."""
    comms, sent = plait.init_all(2), []

    def interrupt() -> None:
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    try:
        threading.Timer(0.055, interrupt).start()
        wait(comms[0])
    except KeyboardInterrupt:
        return time.perf_counter() - sent[0]
    finally:
        comms[0].abort()
    raise RuntimeError("the wait ended by itself")


def wait_for_request(comm: plait.Communicator) -> None:
    with plait.background() as request:
        comm.barrier()
    request.wait()


def main() -> None:
    time_c_calls = ctypes.CDLL(sys.argv[1]).time_c_calls
    time_c_calls.restype = ctypes.c_double
    with plait.init() as comm:
        arrays = {"NumPy": np.zeros(2, np.float32), "PyTorch": torch.zeros(2)}
        overheads = {
            kind: median(time_python_calls(comm, array) - time_c_calls(CALLS) for _ in range(PAIRS))
            for kind, array in arrays.items()
        }
    if comm.rank == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        waits: list[Callable[[plait.Communicator], object]] = [
            lambda _: plait.init_rank(plait.unique_id(), 0, 2),
            lambda _: plait.join(plait.unique_id(), 1, 2),
            plait.Communicator.barrier,
            plait.Communicator.shrink,
            wait_for_request,
        ]
        print(json.dumps({"overheads": overheads, "interrupt": max(map(time_interrupt, waits))}))


if __name__ == "__main__":
    main()
