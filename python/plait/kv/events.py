"""Transfers that are under way, and the news of those that have ended."""

import enum
from dataclasses import dataclass

from plait import _core
from plait.errors import Error
from plait.kv.keys import Key
from plait.streams import Stream


class Transfer:
    """It goes on whether or not anyone waits for it, for as long as its cache is open."""

    __slots__ = ("_cache", "handle")

    def __init__(self, handle: _core.Handle, cache: object = None) -> None:
        self.handle = handle
        self._cache = cache

    def wait(self, timeout: float | None = None) -> bool:
        """Returns whether it has ended, and raises its failure. It cancels nothing."""
        return _core.kv_wait(self.handle, timeout)

    def done(self) -> bool:
        return self.wait(0)

    def finish(self) -> None:
        """Like `wait`, but Ctrl-C cancels the transfer."""
        try:
            self.wait()
        except BaseException:
            self.cancel()
            raise

    def cancel(self) -> None:
        """Ends it without the peer's help. No byte changes here afterwards."""
        _core.kv_cancel(self.handle)

    def layers_ready(self, count: int, *, stream: Stream | None = None) -> None:
        """Lets a layered push send its first `count` layers: now, or when `stream` gets here."""
        _core.kv_layers_ready(self.handle, count, stream)


class EventKind(enum.IntEnum):
    ENDED = 1  # a transfer that this engine started
    PULLED = 2  # a peer's pull has ended
    PUSHED = 3  # a peer's push has ended; with no error its bytes are in place
    NOTE = 4
    CONSUMED = 5  # a request key has been pulled in full
    EXPIRED = 6  # a key's lease has run out
    LINKED = 7
    UNLINKED = 8  # with an error if the link broke


@dataclass(frozen=True)
class Event:
    kind: EventKind
    error: Error | None
    key: Key
    peer: int
    tag: int
    cache_id: int
    nbytes: int
    note: bytes
