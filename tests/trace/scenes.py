"""Plays the scenes of scenes.c, and runs plait trace on what they leave."""

import os
import re
import select
from contextlib import contextmanager

from harness import BIN, PATIENCE_S, PLAIT, finish, wait_until

RANKS = 3
SCENES = BIN / "trace_scenes"
DUMPING = {"PLAIT_TRACE_PREFIX": "dumps/rank"}


def play(box, scene, *options, status=0, **env):
    result = box.job(RANKS, "--grace", PATIENCE_S, *options, SCENES, scene, env=DUMPING | env)
    assert result.returncode == status, result.stderr
    return sorted((box.folder / "dumps").iterdir())


def trace(box, *words):
    """Its output has no pids or hosts, which differ from run to run."""
    result = box.run(PLAIT, "trace", *words)
    result.stdout = re.sub(r" \(pid \d+( on [^)]+)?\)", "", result.stdout)
    return result


@contextmanager
def hanging(box, scene, **env):
    """Gives the ranks' pids, with commas between."""
    job = box.start_job(RANKS, SCENES, scene, env=env)
    try:
        told = b""
        while told.count(b"\n") < RANKS:
            assert select.select([job.stdout], [], [], PATIENCE_S)[0], told
            chunk = os.read(job.stdout.fileno(), 4096)
            assert chunk, told
            told += chunk
        yield ",".join(re.findall(r"pid (\d+)", told.decode()))
    finally:
        job.terminate()
        finish(job)


def request_until(box, pids, expected, *words):
    """A call counts as held up only once it has waited for a while."""
    wait_until(lambda: all(e in trace(box, "--request", pids).stdout for e in expected))
    return trace(box, "--request", pids, *words)
