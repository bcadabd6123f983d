"""Transfers that are under way, and the news of those that have ended."""

import enum
from dataclasses import dataclass
from typing import Self

from plait import _core
from plait._errors import Error
from plait._handle import NoConstructor
from plait._streams import Stream
from plait.kv._keys import Key


class Transfer(NoConstructor):
    """From `Cache.start_pull`, `Cache.start_push` or `Engine.notify`.

    It goes on whether or not anyone waits for it, for as long as its cache is open.
    """

    __slots__ = ("_cache", "_handle")

    _cache: object
    _handle: _core.Handle

    @classmethod
    def _from_handle(cls, handle: _core.Handle, cache: object = None) -> Self:
        self = cls.__new__(cls)
        self._handle, self._cache = handle, cache
        return self

    def wait(self, timeout: float | None = None) -> bool:
        """Returns whether it has ended, and raises its failure. It cancels nothing."""
        return _core.kv_wait(self._handle, timeout)

    def done(self) -> bool:
        """Like `wait`, but it does not wait."""
        return self.wait(0)

    def _finish(self) -> None:
        """Like `wait`, but Ctrl-C cancels the transfer."""
        try:
            self.wait()
        except BaseException:
            self.cancel()
            raise

    def cancel(self) -> None:
        """Ends it without the peer's help. No byte changes here afterwards."""
        _core.kv_cancel(self._handle)

    def layers_ready(self, count: int, *, stream: Stream | None = None) -> None:
        """Lets a layered push send its first `count` layers: now, or when `stream` gets here."""
        _core.kv_layers_ready(self._handle, count, stream)


class EventKind(enum.IntEnum):
    """What has happened."""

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
    """What `Engine.next_event` gives. `cache_id` is of this engine's cache."""

    kind: EventKind
    error: Error | None
    key: Key
    peer: int
    tag: int
    cache_id: int
    nbytes: int
    note: bytes
