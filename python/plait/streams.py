"""Queues of work that runs in order."""

from collections.abc import Callable

from plait import _core
from plait._handle import Closeable


class Stream(Closeable):
    """An operation that is given a stream returns at once, and runs when the stream comes to it."""

    __slots__ = ()

    def __init__(self) -> None:
        self.handle = _core.stream_create()

    def synchronize(self, timeout: float | None = None) -> bool:
        """Returns whether all queued work has run, and raises its first failure."""
        return _core.stream_wait(self.handle, timeout)

    def done(self) -> bool:
        return self.synchronize(0)

    def call(self, function: Callable[[], object]) -> None:
        """Queues `function`, which runs on another thread and must not call plait."""
        _core.stream_call(self.handle, function)

    def close(self) -> None:
        """Waits for the queued work first, and raises its first failure."""
        if not self.closed:
            self.synchronize()
        super().close()
