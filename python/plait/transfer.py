"""One-way pairs: a sender and a receiver that need no communicator.

Beside messages, a pair reads and writes memory that the other process has registered, with no call
from that process.
"""

import enum
from collections.abc import Iterable
from typing import NamedTuple

from plait import _core
from plait._handle import Closeable, milliseconds
from plait.streams import Stream
from plait.types import ArrayLike


class Role(enum.IntEnum):
    RECEIVER = 0
    SENDER = 1


class Link(enum.IntEnum):
    AUTO = 0
    LOCAL = 1  # shared memory
    NETWORK = 2  # TCP or UCX


class Access(enum.IntEnum):
    """What other processes may do with memory."""

    READ_WRITE = 0
    READ_ONLY = 1
    WRITE_ONLY = 2
    NONE = 3  # for KV caches only


class Extent(NamedTuple):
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

    __slots__ = ("descriptor",)

    def __init__(self, array: ArrayLike, access: Access = Access.READ_ONLY) -> None:
        self.handle, self.descriptor = _core.segment_register(_core.view(array), access)


class Pair(Closeable):
    """Making one waits for the other end, which has the other role. Any thread may use it."""

    __slots__ = ("link",)

    def __init__(
        self,
        root: bytes,
        role: Role,
        *,
        timeout: float | None = None,
        link: Link = Link.AUTO,
        checksum: bool = False,
    ) -> None:
        self.handle, used = _core.pair_create(root, role, milliseconds(timeout), link, checksum)
        self.link = Link(used)

    def check(self) -> None:
        """Raises why the pair has ended, or the first failure of a queued operation."""
        _core.pair_check(self.handle)

    def send(self, array: ArrayLike, *, stream: Stream | None = None) -> None:
        _core.pair_send(self.handle, array, stream)

    def recv(self, array: ArrayLike, *, stream: Stream | None = None) -> None:
        _core.pair_recv(self.handle, array, stream)

    def open(self, descriptor: bytes) -> Extent:
        """Makes a segment of the other end addressable."""
        return Extent(*_core.pair_import(self.handle, descriptor))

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
        _core.pair_batch(self.handle, is_write, addresses, lengths, tuple(views), stream)
