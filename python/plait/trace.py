"""The flight recorder, which keeps each communicator's latest calls for `plait trace`."""

import json
import os
from typing import Any

from plait import _core

__all__ = ["dump", "fetch", "set_prefix"]


def set_prefix(prefix: str | os.PathLike[str] | None) -> None:
    """Sends dumps to files whose names start so. None goes back to PLAIT_TRACE_PREFIX."""
    _core.trace_set_prefix(None if prefix is None else os.fsencode(prefix))


def dump() -> None:
    """Writes this process's dump now."""
    _core.trace_dump()


def fetch(pid: int | None = None) -> dict[str, Any]:
    """The dump of a process of this user and host, whatever it is doing; by default, this one's."""
    found: dict[str, Any] = json.loads(_core.trace_request(os.getpid() if pid is None else pid))
    return found
