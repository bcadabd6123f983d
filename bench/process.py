"""Runs the programs that the benchmark builds and measures."""

import json
import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

TIMEOUT_S = 600

Command = Sequence[str | Path]


class BenchError(Exception):
    """A failure whose text is all that the user needs."""


def run(
    command: Command, variables: Mapping[str, str] | None = None, statuses: Sequence[int] = (0,)
) -> str:
    """Returns the command's output. `variables` add to this process's environment."""
    words = [str(word) for word in command]
    added = dict(variables or {})
    with subprocess.Popen(
        words,
        env={**os.environ, **added},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        try:
            output, errors = child.communicate(timeout=TIMEOUT_S)
        except subprocess.TimeoutExpired:
            child.terminate()  # unlike a kill, this lets a launcher end its ranks
            output, errors = child.communicate()
            errors += f"\nstopped after {TIMEOUT_S} s"
    if child.returncode not in statuses:
        line = shlex.join([f"{name}={value}" for name, value in added.items()] + words)
        raise BenchError(f"status {child.returncode} from\n{line}\n{output[-500:]}{errors}")
    return output


def run_for_records(
    command: Command, variables: Mapping[str, str], expected: int, statuses: Sequence[int] = (0,)
) -> list[dict[str, Any]]:
    """Returns the JSON object on each line of output, whatever label a launcher put before it."""
    output = run(command, variables, statuses)
    records = [json.loads(line[line.index('{"') :]) for line in output.splitlines() if '{"' in line]
    if len(records) != expected:
        raise BenchError(f"{len(records)} records instead of {expected} from {command}:\n{output}")
    return records
