"""Runs PyTorch's own distributed_test suite on Gloo and on plait, and compares.

Usage: suite.py FOLDER [TEST...]. Gloo's results are kept in FOLDER, for each release of PyTorch.
"""

import importlib
import json
import os
import sys
import tempfile
import unittest
from collections import Counter
from pathlib import Path

import torch
import torch.distributed as dist
from job import FORK

# The suite picks its tests as it is imported, so plait gets exactly those that Gloo gets.
FEW_RANKS, MANY_RANKS = "3", "8"  # the tests of subgroups need many
os.environ.update(BACKEND="gloo", WORLD_SIZE=MANY_RANKS, GLOO_SOCKET_IFNAME="lo", PLAIT_IFNAME="lo")
os.environ["INIT_METHOD"] = "file://"  # each test gets its own path later
suite = importlib.import_module("torch.testing._internal.distributed.distributed_test")
importlib.import_module("torch._dynamo")  # or every rank of many tests would


class AlsoGloo(str):
    """Some tests set up their models only if they find that name."""

    __hash__ = str.__hash__

    def __eq__(self, other):
        return other in ("gloo", str(self))


class Tests(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        self._start_processes(FORK.Process)

    def run_test(self, *arguments):
        assert dist.group.WORLD.name() == os.environ["BACKEND"]
        super().run_test(*arguments)


def run_on(ranks, name):
    os.environ["WORLD_SIZE"] = ranks
    suite.INIT_METHOD = f"file://{tempfile.mkdtemp()}/store"
    test = getattr(Tests, name)
    if getattr(test, "__unittest_skip_why__", "").startswith("Only MPI supports"):
        test.__unittest_skip__ = False  # all-to-all
    Tests(name).run(result := unittest.TestResult())
    return result


def outcome_of(name, log):
    result = run_on(FEW_RANKS, name)
    if any("small world size" in reason for _, reason in result.skipped):
        result = run_on(MANY_RANKS, name)
    for _, text in result.errors + result.failures:
        print(text, file=log, flush=True)
    return "skipped" if result.skipped else "passed" if result.wasSuccessful() else "failed"


def run_all(backend, names, folder):
    suite.BACKEND, os.environ["BACKEND"] = AlsoGloo(backend), backend
    terminal, outcomes = os.dup(2), {}
    with (folder / f"{backend}.log").open("w") as log:
        os.dup2(log.fileno(), 2)
        for name in names:
            print(f"==== {name}", file=log, flush=True)
            outcomes[name] = outcome_of(name, log)
            if outcomes[name] != "skipped":
                print(f"{backend}: {name} {outcomes[name]}", flush=True)
    os.dup2(terminal, 2)
    return outcomes


def main(folder, *wanted):
    folder = Path(folder).resolve() / f"torch-{torch.__version__}"
    folder.mkdir(parents=True, exist_ok=True)
    names = wanted or unittest.defaultTestLoader.getTestCaseNames(Tests)
    Tests.setUpClass()

    kept = folder / "gloo.json"
    gloo = json.loads(kept.read_text()) if kept.exists() else {}
    gloo |= run_all("gloo", [name for name in names if name not in gloo], folder)
    kept.write_text(json.dumps(gloo, indent=1))
    plait = run_all("plait", names, folder)

    print(f"\nPyTorch {torch.__version__}; logs are in {folder}")
    for backend, outcomes in (("Gloo", gloo), ("plait", plait)):
        counts = Counter(outcomes[name] for name in names)
        print(f"{backend}:", ", ".join(f"{counts[o]} {o}" for o in ("passed", "failed", "skipped")))
    behind = [name for name in names if gloo[name] == "passed" and plait[name] != "passed"]
    if behind or "passed" not in plait.values():
        sys.exit(f"These pass with Gloo only: {' '.join(behind)}" if behind else "Nothing ran.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        main(*sys.argv[1:])
