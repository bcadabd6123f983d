"""Pairs and segments."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass

from plait import _core
from plait._handle import Closeable, milliseconds
from plait._streams import Stream
from plait._types import ArrayLike


class Role(enum.IntEnum):
    """Which end of a pair a process is."""

    RECEIVER = 0
    SENDER = 1


class Link(enum.IntEnum):
    """What may join two processes. AUTO is LOCAL where that works."""

    AUTO = 0
    LOCAL = 1  # shared memory
    NETWORK = 2  # TCP or UCX


class Access(enum.IntEnum):
    """What other processes may do with memory."""

    READ_WRITE = 0
    READ_ONLY = 1
    WRITE_ONLY = 2
    NONE = 3  # for KV caches only


@dataclass(frozen=True)
class Extent:
    """A segment, in its owner's address space."""

    address: int
    nbytes: int


Batch = Iterable[tuple[int, Iterable[ArrayLike]]]
"""Addresses in imported segments, each with the arrays that the bytes from there on pair with."""


def root() -> bytes:
    """Names one pair, of which this process must be an end. Carry it as you would a password."""
    return _core.pair_root()


class Segment(Closeable):
    """Opens an array to whoever has both `descriptor` and a pair with this process."""

    __slots__ = {
        "descriptor": "48 bytes for `Pair.import_segment`. They hold the key to the array."
    }

    def __init__(self, array: ArrayLike, *, access: Access = Access.READ_ONLY) -> None:
        self._handle, self.descriptor = _core.segment_register(_core.view(array), access)


class Pair(Closeable):
    """Making one waits for the other end, which has the other role. Any thread may use it."""

    __slots__ = {"link": "The kind in use: LOCAL or NETWORK."}

    def __init__(
        self,
        root: bytes,
        role: Role,
        *,
        timeout: float | None = None,
        link: Link = Link.AUTO,
        checksum: bool = False,
    ) -> None:
        self._handle, used = _core.pair_create(root, role, milliseconds(timeout), link, checksum)
        self.link = Link(used)

    def check(self) -> None:
        """Raises why the pair has ended, or the first failure of a queued operation."""
        _core.pair_check(self._handle)

    def send(self, array: ArrayLike, *, stream: Stream | None = None) -> None:
        """The sender's messages meet the receiver's receives in order."""
        _core.pair_send(self._handle, array, stream)

    def recv(self, array: ArrayLike, *, stream: Stream | None = None) -> None:
        """The message must have the type and the number of elements of `array`."""
        _core.pair_recv(self._handle, array, stream)

    def import_segment(self, descriptor: bytes) -> Extent:
        """Makes a segment of the other end addressable."""
        return Extent(*_core.pair_import(self._handle, descriptor))

    def read(self, batch: Batch, *, stream: Stream | None = None) -> None:
        """The receiver fills its arrays from the sender's segments."""
        self._move(False, batch, stream)

    def write(self, batch: Batch, *, stream: Stream | None = None) -> None:
        """The sender writes its arrays into the receiver's segments."""
        self._move(True, batch, stream)

    def _move(self, is_write: bool, batch: Batch, stream: Stream | None) -> None:
        addresses, lengths = [], []
        views: list[_core.Array] = []
        for address, arrays in batch:
            before = len(views)
            views += map(_core.view, arrays)
            addresses.append(address)
            lengths.append(len(views) - before)
        _core.pair_batch(self._handle, is_write, addresses, lengths, tuple(views), stream)
