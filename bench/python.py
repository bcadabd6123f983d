"""Measures what Python adds to a call, and how soon a wait hears Ctrl-C."""

import sys

from bench.drivers import SOURCES, Drivers
from bench.process import Command, run_for_records
from bench.results import Cost
from bench.settings import PLAIT_ON_LOOPBACK

OVERHEAD_LIMIT_US = 2.0
INTERRUPT_LIMIT_MS = 200.0


def measure_python(python: str, drivers: Drivers) -> list[Cost]:
    print("Python", file=sys.stderr)
    command: Command = [drivers.plait, "run", "-n", "2", python, SOURCES / "python_calls.py"]
    variables = PLAIT_ON_LOOPBACK | {"PYTHONPATH": str(drivers.build / "python")}
    (record,) = run_for_records([*command, drivers.c_calls()], variables, 1)
    costs = [
        Cost(f"Python's share of a call, {kind}", seconds * 1e6, OVERHEAD_LIMIT_US, " µs")
        for kind, seconds in record["overheads"].items()
    ]
    return [
        *costs,
        Cost("Ctrl-C, in the slowest wait", record["interrupt"] * 1e3, INTERRUPT_LIMIT_MS, " ms"),
    ]
