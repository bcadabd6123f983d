"""Runs a test on several ranks, forked from this process so that PyTorch is imported once.

The ranks use a group that PyTorch has made from the name "plait".
"""

import faulthandler
import functools
import inspect
import multiprocessing
import os
import signal
import tempfile
import traceback
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

PATIENCE_S = 120
FORK = multiprocessing.get_context("fork")

torch.set_num_threads(1)  # OpenMP's threads do not survive a fork


def since(version):
    return pytest.mark.skipif(torch.__version__ < version, reason=f"new in PyTorch {version}")


class Rank(int):
    """A rank's number, with ways to meet the others that do not go through plait."""

    def __new__(cls, number, size, folder, gate):
        self = super().__new__(cls, number)
        self.size, self.folder, self.gate = size, Path(folder), gate
        return self

    def join(self, backend="plait", **options):
        options.setdefault("timeout", timedelta(seconds=PATIENCE_S))
        store = dist.FileStore(str(self.folder / "store"))
        dist.init_process_group(
            backend, store=store, rank=int(self), world_size=self.size, **options
        )

    def meet(self):
        self.gate.wait(PATIENCE_S)

    def die(self):
        os.kill(os.getpid(), signal.SIGKILL)


def _live(body, rank, backend):
    faulthandler.dump_traceback_later(PATIENCE_S, exit=True, file=2)
    try:
        if backend:
            rank.join(backend)
        body(rank)
        if dist.is_initialized():
            dist.destroy_process_group()
    except BaseException:
        (rank.folder / f"rank {rank:d}").write_text(traceback.format_exc())
        rank.gate.abort()
        os._exit(1)


def run(body, size, backend="plait", killed=()):
    with tempfile.TemporaryDirectory() as folder:
        gate = FORK.Barrier(size)
        ranks = [
            FORK.Process(target=_live, args=(body, Rank(r, size, folder, gate), backend))
            for r in range(size)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
        failures = sorted(Path(folder).glob("rank *"), key=os.path.getmtime)
        if failures:
            pytest.fail(f"first on {failures[0].name}: {failures[0].read_text()}", pytrace=False)
    statuses = [process.exitcode for process in ranks]
    assert statuses == [-signal.SIGKILL if r in killed else 0 for r in range(size)]


def ranks(size, **options):
    """The test's first argument becomes its Rank."""

    def decorate(body):
        @functools.wraps(body)
        def test(**arguments):
            run(functools.partial(body, **arguments), size, **options)

        test.__signature__ = inspect.Signature(
            list(inspect.signature(body).parameters.values())[1:]
        )
        return test

    return decorate
