"""What the classes that stand for the C library's objects share."""

import math
from typing import Self

from plait import _core
from plait.errors import ArgumentError


class Closeable:
    """Closed by `close`, by the end of a `with` block, or when it is collected."""

    __slots__ = ("__weakref__", "handle")

    handle: _core.Handle

    def close(self) -> None:
        """Calls that other threads have begun finish first. Closing again does nothing."""
        _core.close(self.handle)

    @property
    def closed(self) -> bool:
        return _core.is_closed(self.handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def milliseconds(seconds: float | None, name: str = "timeout") -> int:
    """A duration as the library takes it, where 0 stands for the default."""
    if seconds is None:
        return 0
    if not 0 < seconds < math.inf:
        raise ArgumentError(f"`{name}` is {seconds}; give a positive number of seconds, or None")
    return math.ceil(seconds * 1000)
