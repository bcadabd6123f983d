"""Communicators: how they are made, their operations, and changes of their members."""

import os
from array import array as typed_array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypedDict, Unpack

from plait import _core
from plait._devices import Device
from plait._errors import ArgumentError, UsageError
from plait._handle import Closeable, NoConstructor, milliseconds
from plait._streams import Stream
from plait._types import ArrayLike, Op, Order, Path

ANY_SOURCE = -1

Counts = Sequence[int]


class CommOptions(TypedDict, total=False):
    """For a new communicator. What is left out comes from its parent, or from PLAIT_* variables."""

    name: str | None  # shown in errors
    timeout: float | None  # the deadline of each operation, in seconds
    order: Order
    device: Device | None  # this rank's; by default the accelerator that the thread has selected
    buffer_name: str | None  # those that share it, on one device, share a stream and staging memory


def _options(
    name: str | None = None,
    timeout: float | None = None,
    order: Order = Order.DEFAULT,
    device: Device | None = None,
    buffer_name: str | None = None,
) -> tuple[str | None, int, int, Device | None, str | None]:
    return name, milliseconds(timeout), order, device, buffer_name


@dataclass(frozen=True)
class Member:
    """What `Communicator.member` says of a rank."""

    host: int  # ranks that share memory have the same
    original_rank: int  # before any shrinks
    path: Path  # between it and this rank


@dataclass(frozen=True)
class ShrinkReport:
    """How many collectives of the old communicator were finished."""

    finished_by_all: int
    finished_here: int  # may be one more


class Receipt(NoConstructor):
    """What `Communicator.recv` returns."""

    __slots__ = ("_source",)

    _source: "typed_array[int]"

    @property
    def source(self) -> int:
        """The sender's rank, once the receive is done."""
        if self._source[0] == ANY_SOURCE:
            raise UsageError("nothing has been received yet; wait for the group or the stream")
        return self._source[0]


class Communicator(NoConstructor, Closeable):
    """One rank's handle on a group of ranks. `plait.init` and its kin make one.

    All ranks make the same collective calls in the same order. Arrays are contiguous, of any shape,
    and counted in elements; where `out` may be None, the call is then in place.
    """

    __slots__ = {
        "name": "Shown in errors.",
        "original_size": "The size before the shrinks that led to it.",
        "rank": "This rank's number, from 0.",
        "shrink_report": "A ShrinkReport if `shrink` made it, else None.",
        "size": "The number of ranks.",
        "vendor": "'nccl' or 'hccl' if the group has a communicator of that library, else None.",
    }

    name: str
    original_size: int
    rank: int
    shrink_report: ShrinkReport | None
    size: int
    vendor: str | None

    @classmethod
    def _from_handle(cls, handle: _core.Handle, shrink_report: ShrinkReport | None = None) -> Self:
        self = cls.__new__(cls)
        self._handle = handle
        self.rank, self.size, self.name, self.original_size, self.vendor = _core.describe_comm(
            handle
        )
        self.shrink_report = shrink_report
        return self

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        state = ", closed" if self.closed else ""
        return f"<plait.Communicator{name}, rank {self.rank} of {self.size}{state}>"

    @property
    def device(self) -> Device:
        """The device that this rank was made for."""
        return Device._from_handle(_core.comm_device(self._handle))

    @property
    def stream(self) -> Stream:
        """Where collectives on device memory take turns. Only the first to set it has a say."""
        return Stream._from_handle(_core.comm_get_stream(self._handle))

    @stream.setter
    def stream(self, stream: Stream) -> None:
        _core.comm_set_stream(self._handle, stream)

    # Collectives

    def all_reduce(
        self,
        array: ArrayLike,
        out: ArrayLike = None,
        *,
        op: int = Op.SUM,
        stream: Stream | None = None,
    ) -> None:
        """Every rank gets the reduction of all ranks' arrays."""
        _core.all_reduce(self._handle, array, out, op, stream)

    def reduce(
        self,
        array: ArrayLike,
        out: ArrayLike = None,
        *,
        root: int = 0,
        op: int = Op.SUM,
        stream: Stream | None = None,
    ) -> None:
        """Only `root` gets the reduction."""
        _core.reduce(self._handle, array, out, op, root, stream)

    def broadcast(
        self,
        array: ArrayLike,
        out: ArrayLike = None,
        *,
        root: int = 0,
        stream: Stream | None = None,
    ) -> None:
        """Every rank gets the root's array."""
        _core.broadcast(self._handle, array, out, root, stream)

    def all_gather(
        self,
        array: ArrayLike,
        out: ArrayLike,
        *,
        counts: Counts | None = None,
        offsets: Counts | None = None,
        stream: Stream | None = None,
    ) -> None:
        """Block r of every `out` gets rank r's array. Without `counts`, blocks are equal."""
        if counts is None and offsets is None:
            _core.all_gather(self._handle, array, out, stream)
        else:
            _core.all_gather_v(self._handle, array, out, counts, offsets, stream)

    def reduce_scatter(
        self,
        array: ArrayLike,
        out: ArrayLike,
        *,
        op: int = Op.SUM,
        counts: Counts | None = None,
        offsets: Counts | None = None,
        stream: Stream | None = None,
    ) -> None:
        """Rank r gets the reduction of block r of every array."""
        if counts is None and offsets is None:
            _core.reduce_scatter(self._handle, array, out, op, stream)
        else:
            _core.reduce_scatter_v(self._handle, array, out, counts, offsets, op, stream)

    def all_to_all(
        self,
        array: ArrayLike,
        out: ArrayLike = None,
        *,
        send_counts: Counts | None = None,
        recv_counts: Counts | None = None,
        send_offsets: Counts | None = None,
        recv_offsets: Counts | None = None,
        stream: Stream | None = None,
    ) -> None:
        """Block q of rank r's array becomes block r of rank q's `out`."""
        if send_counts is recv_counts is send_offsets is recv_offsets is None:
            _core.all_to_all(self._handle, array, out, stream)
        else:
            _core.all_to_all_v(
                self._handle,
                array,
                out,
                send_counts,
                send_offsets,
                recv_counts,
                recv_offsets,
                stream,
            )

    def gather(
        self,
        array: ArrayLike,
        out: ArrayLike = None,
        *,
        root: int = 0,
        stream: Stream | None = None,
    ) -> None:
        """Block r of the root's `out` gets rank r's array. The others need no `out`."""
        _core.gather(self._handle, array, out, root, stream)

    def scatter(
        self, array: ArrayLike, out: ArrayLike, *, root: int = 0, stream: Stream | None = None
    ) -> None:
        """Rank r gets block r of the root's array. The others may pass None for it."""
        _core.scatter(self._handle, array, out, root, stream)

    def barrier(self, *, stream: Stream | None = None) -> None:
        """Done once every rank has reached it."""
        _core.barrier(self._handle, stream)

    def premul_sum(self, scalar: ArrayLike) -> int:
        """An operator that sums each rank's input times that rank's `scalar`.

        `scalar` is an array of one element, of the type that will be reduced.
        """
        return _core.op_create_premul_sum(self._handle, scalar)

    def free_op(self, op: int) -> None:
        """Frees what `premul_sum` gave. Calls that use it may still be queued."""
        _core.op_destroy(self._handle, op)

    # Messages

    def send(
        self, array: ArrayLike, to: int, *, tag: int = 0, stream: Stream | None = None
    ) -> None:
        """It may wait for the receive: two ranks that both send first should use a group."""
        _core.send(self._handle, array, to, tag, stream)

    def recv(
        self,
        array: ArrayLike,
        source: int = ANY_SOURCE,
        *,
        tag: int = 0,
        stream: Stream | None = None,
    ) -> Receipt:
        """Both sides give the same number of elements, and the same type."""
        receipt = Receipt.__new__(Receipt)
        receipt._source = typed_array("i", (ANY_SOURCE,))
        _core.recv(self._handle, array, source, tag, receipt._source, stream)
        return receipt

    # New communicators. The old one stays open.

    def split(
        self, color: int | None, key: int = 0, **options: Unpack[CommOptions]
    ) -> "Communicator | None":
        """A collective: the ranks of each color form a group, in the order of their keys."""
        if color is not None and color < 0:
            raise ArgumentError(f"the color is {color}; give 0 or more, or None to stay out")
        made = _core.split(self._handle, -1 if color is None else color, key, *_options(**options))
        return None if made is None else Communicator._from_handle(made)

    def subset(self, ranks: Sequence[int], **options: Unpack[CommOptions]) -> "Communicator":
        """A group of these ranks, in this order. Only they call it."""
        return Communicator._from_handle(_core.subset(self._handle, ranks, *_options(**options)))

    def shrink(self, **options: Unpack[CommOptions]) -> "Communicator":
        """Revokes this communicator, and forms one of the ranks that are left. They all call it."""
        made, *finished = _core.shrink(self._handle, *_options(**options))
        return Communicator._from_handle(made, ShrinkReport(*finished))

    def shrink_without(self, lost: Sequence[int], **options: Unpack[CommOptions]) -> "Communicator":
        """Drops `lost` on the caller's word, with no vote. Only the others call it."""
        return Communicator._from_handle(
            _core.shrink_without(self._handle, lost, *_options(**options))
        )

    def grow(
        self, size: int, invitation: bytes | None = None, **options: Unpack[CommOptions]
    ) -> "Communicator":
        """Takes in newcomers, who call `plait.join`, as the ranks from the old size up to `size`.

        The invitation comes from `plait.unique_id`; one member passing it is enough. If none does,
        it travels through PLAIT_JOIN_FILE.
        """
        return Communicator._from_handle(
            _core.grow(self._handle, size, invitation, *_options(**options))
        )

    def replace(
        self, invitation: bytes | None = None, **options: Unpack[CommOptions]
    ) -> "Communicator":
        """Like `grow`, but undoes shrinks: newcomers take the ranks that were lost."""
        return Communicator._from_handle(
            _core.replace(self._handle, invitation, *_options(**options))
        )

    # Health. Any thread may call these.

    def check(self) -> None:
        """Raises the error that has stuck to the communicator, if one has."""
        _core.async_error(self._handle)

    @property
    def failed_ranks(self) -> tuple[int, ...]:
        """Those that this rank has found dead, silent or late. Only `shrink` makes ranks agree."""
        return _core.failed_ranks(self._handle)

    def member(self, rank: int) -> Member:
        """Where `rank` is, and what it was."""
        host, original_rank, path = _core.describe_member(self._handle, rank)
        return Member(host, original_rank, Path(path))

    def set_timeout(self, timeout: float) -> None:
        """Changes this rank's deadline, in seconds, for operations that have not begun to wait."""
        _core.set_timeout(self._handle, milliseconds(timeout))

    def revoke(self) -> None:
        """Fails running and later operations on every rank. It can still be shrunk."""
        _core.revoke(self._handle)

    def abort(self) -> None:
        """Fails this rank's running and later operations, and leaves the group."""
        _core.abort(self._handle)

    def use_backup(self, wishes: Mapping[int, bool]) -> None:
        """Moves each listed rank's traffic to the backup path, or back. All ranks call it."""
        _core.use_backup(self._handle, list(wishes), bytes(map(bool, wishes.values())))

    def finalize(self) -> None:
        """Waits for this rank's queued operations, leaves the group, and raises any error."""
        _core.finalize(self._handle)


def unique_id(root: str | None = None) -> bytes:
    """Names one meeting of ranks, and holds its secret: carry it as you would a password.

    This process hosts the meeting. With a `root` of "host:port" rank 0 does, and every process gets
    the same id.
    """
    return _core.unique_id(root)


def init(**options: Unpack[CommOptions]) -> Communicator:
    """Joins the job that plait run, torchrun, mpirun or srun started; alone, a group of one."""
    return Communicator._from_handle(_core.init_env(*_options(**options)))


def init_rank(
    unique_id: bytes, rank: int, size: int, **options: Unpack[CommOptions]
) -> Communicator:
    """Joins the group that `unique_id` names."""
    return Communicator._from_handle(_core.init_rank(unique_id, rank, size, *_options(**options)))


def init_all(size: int, **options: Unpack[CommOptions]) -> list[Communicator]:
    """Makes all ranks of a group here. Drive them from a thread each, or inside `plait.group`."""
    return [
        Communicator._from_handle(handle) for handle in _core.init_all(size, *_options(**options))
    ]


def init_rank_table(
    path: str | os.PathLike[str] | None, rank: int, **options: Unpack[CommOptions]
) -> Communicator:
    """Joins the group of an HCCL rank table; for None, the one that RANK_TABLE_FILE names."""
    name = None if path is None else os.fspath(path)
    return Communicator._from_handle(_core.init_rank_table(name, rank, *_options(**options)))


def join(
    invitation: bytes | None, rank: int, size: int, **options: Unpack[CommOptions]
) -> Communicator:
    """A newcomer's side of `grow` and `replace`. With None it watches PLAIT_JOIN_FILE."""
    return Communicator._from_handle(_core.join(invitation, rank, size, *_options(**options)))
