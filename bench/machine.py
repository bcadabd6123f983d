"""Facts about the machine under test."""

import os
import platform
import re
from pathlib import Path


def cores() -> list[int]:
    """One usable CPU of each physical core."""
    by_core: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        by_core.setdefault(siblings.read_text(), cpu)
    return list(by_core.values())


def on_two_cores(command: list[str]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cores()[:2])), *command]


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model.group(1) if model else platform.machine()}, {len(cores())} cores"
