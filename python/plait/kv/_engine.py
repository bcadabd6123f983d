"""A KV engine holds caches, and links to other engines."""

import enum
import math
import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from plait import _core
from plait._devices import Device
from plait._errors import ArgumentError, UsageError, from_status
from plait._handle import Resource, milliseconds
from plait._pairs import Access, Link
from plait._types import ArrayLike, DType
from plait.kv._cache import Cache, Claim, Placement
from plait.kv._events import Event, EventKind, Transfer
from plait.kv._keys import Key, KeyKind, key_numbers

_EVENT_SLICE_MS = 25


class Role(enum.IntEnum):
    """What an engine may do. Anything else is a UsageError."""

    MIXED = 0  # may do everything
    PREFILL = 1  # listens, binds keys and pushes
    DECODE = 2  # links and pulls


class Pool(NamedTuple):
    """Memory that is set aside for caches. With no bytes, each comes from the system."""

    nbytes: int = 0
    page_bytes: int = 0  # each tensor takes whole pages; by default 64 KiB


NO_POOL = Pool()


@dataclass(frozen=True)
class EngineInfo:
    """What `Engine.info` gives. Transfers count whichever end started them."""

    life: int
    role: Role
    address: str  # where it listens, or ""
    links: int
    caches: int
    keys: int
    used_bytes: tuple[int, int]  # by Placement
    pool_bytes: tuple[int, int]
    transfers_open: int
    transfers_done: int
    transfers_failed: int
    bytes_in: int
    bytes_out: int
    keys_expired: int


@dataclass(frozen=True)
class LinkInfo:
    """What `Engine.link_info` gives."""

    life: int  # of the peer
    kind: Link
    path: str  # of the latest transfer: "tcp", "ring", "mapped", "device-ipc" or "ucx"
    transfers_open: int
    transfers_done: int
    transfers_failed: int
    bytes_in: int
    bytes_out: int
    bytes_by_path: dict[str, int]


def _kv_type(dtype: DType) -> DType:
    if dtype >= DType.bool:
        raise ArgumentError(f"a cache cannot hold {dtype.name}; view it as real numbers")
    return dtype


class Engine(Resource):
    """A process may have any number of them, and any thread may use one.

    Linked engines know it by `id`. `listen` is "host:port", where port 0 picks a free one. Each
    cache has all of its tensors on each of `devices`. With `events`, call `next_event` regularly.
    """

    __slots__ = {
        "_caches": None,
        "_handle": None,
        "device_count": "The length of `devices`.",
        "id": "By which linked engines know it.",
        "life": "Random, so never that of an earlier engine; see `Key`.",
    }

    def __init__(
        self,
        id: int,
        role: Role = Role.MIXED,
        *,
        listen: str | None = None,
        link: Link = Link.AUTO,
        timeout: float | None = None,
        devices: Sequence[Device | None] = (None,),
        pool: Pool = NO_POOL,
        host_pool: Pool = NO_POOL,
        events: bool = False,
    ) -> None:
        self._handle: _core.Handle | None = _core.kv_create(
            id, role, link, listen, milliseconds(timeout), *pool, *host_pool, events, *devices
        )
        self.id, self.device_count, self.life = id, len(devices), self.info().life
        self._caches: weakref.WeakSet[Cache] = weakref.WeakSet()

    def _open(self) -> _core.Handle:
        if self._handle is None:
            raise UsageError("the KV engine has been closed; make a new one")
        return self._handle

    @property
    def closed(self) -> bool:
        return self._handle is None

    def close(self) -> None:
        """Cancels transfers, drops links and frees caches, without waiting for any peer.

        Memory that a view of a tensor still shows is freed with the last such view.
        """
        handle, self._handle = self._handle, None
        if handle is not None:
            _core.kv_stop(handle)
            for cache in list(self._caches):
                cache.close()

    def info(self) -> EngineInfo:
        """Its state and counters."""
        life, role, *rest = _core.kv_info(self._open())
        return EngineInfo(life, Role(role), *rest)

    @property
    def address(self) -> str:
        """Where it listens, as "host:port", or ""."""
        return self.info().address

    def listen(self, address: str | None) -> None:
        """Starts or moves the listener, or with None stops it. Links stay."""
        _core.kv_listen(self._open(), address)

    def switch_role(self, role: Role, *, listen: str | None = None) -> None:
        """Allowed only while there are no links."""
        _core.kv_switch_role(self._open(), role, listen)

    # Links. Either end of one may start transfers.

    def link(self, peer: int, address: str, *, timeout: float | None = None) -> None:
        """Keeps trying while nobody listens there. It replaces a link to the peer's earlier run."""
        _core.kv_link(self._open(), peer, address, milliseconds(timeout))

    def check_link(self, peer: int, *, timeout: float | None = None) -> None:
        """Waits for a word from the peer."""
        _core.kv_check_link(self._open(), peer, milliseconds(timeout))

    def unlink(self, peer: int, *, timeout: float | None = None, force: bool = False) -> None:
        """Closes both ends, or with `force` only this one, at once."""
        _core.kv_unlink(self._open(), peer, milliseconds(timeout), force)

    def link_info(self, peer: int) -> LinkInfo:
        """The link's state and counters. It asks nothing of the peer."""
        life, kind, *rest = _core.kv_link_info(self._open(), peer)
        return LinkInfo(life, Link(kind), *rest)

    def notify(self, peer: int, note: bytes) -> Transfer:
        """Sends a note, which becomes an event of the peer's."""
        return Transfer._from_handle(_core.kv_notify(self._open(), peer, note))

    def next_event(self, timeout: float | None = None) -> Event | None:
        """Takes the oldest event; None if there was none for `timeout` seconds."""
        if timeout is not None and not timeout >= 0:
            raise ArgumentError(f"the time-out is {timeout}; give seconds, or None for no limit")
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while True:
            left_ms = max(0.0, deadline - time.monotonic()) * 1000
            found = _core.kv_next_event(self._open(), math.ceil(min(left_ms, _EVENT_SLICE_MS)))
            if found is not None:
                kind, status, text, (key_kind, *key), *rest = found
                error = from_status(status, text) if status else None
                return Event(EventKind(kind), error, Key(KeyKind(key_kind), *key), *rest)
            if left_ms <= _EVENT_SLICE_MS:
                return None

    # Caches

    def allocate(
        self,
        tensor_count: int,
        shape: Sequence[int],
        dtype: object,
        *,
        paged: bool = False,
        placement: Placement = Placement.DEVICE,
        access: Access = Access.READ_WRITE,
        keys: Sequence[Key | None] = (),
        lease: float | None = None,
        readers: int = 1,
    ) -> Cache:
        """An uninitialized cache, which peers on this host read in place. Key i names slot i.

        A key keeps a cache that is not paged alive, even after its `close`.
        """
        element = _kv_type(DType.of(dtype))
        id = _core.kv_allocate(
            self._open(),
            *(tensor_count, element, shape, placement, paged, access),
            *(key_numbers(keys), milliseconds(lease, "lease"), readers),
        )
        return Cache._from_claim(self, Claim(self._open(), id), tensor_count, shape, element, paged)

    def register(
        self,
        arrays: Sequence[ArrayLike],
        *,
        paged: bool = False,
        placement: Placement = Placement.DEVICE,
        access: Access = Access.READ_WRITE,
        keys: Sequence[Key | None] = (),
    ) -> Cache:
        """Makes a cache of the caller's arrays: all of the first device's, then the next's."""
        views = [_core.view(array) for array in arrays]
        if not views:
            raise ArgumentError("there are no arrays; give one for each tensor")
        shape, element = views[0].shape, _kv_type(views[0].dtype)
        for index, view in enumerate(views):
            if (view.shape, view.dtype) != (shape, element):
                raise ArgumentError(
                    f"array {index} is {view} and array 0 is {views[0]}; all must match"
                )
            if view.readonly:
                raise ArgumentError(f"array {index} is read-only; pass arrays that may be written")
        tensor_count = math.ceil(len(views) / self.device_count)
        id = _core.kv_register(
            self._open(),
            *(tensor_count, element, shape, placement, paged, access),
            *([view.address for view in views], key_numbers(keys)),
        )
        claim = Claim(self._open(), id, views)
        return Cache._from_claim(self, claim, tensor_count, shape, element, paged)

    def renew_key(self, key: Key, lease: float | None) -> None:
        """Has the key go `lease` seconds from now, or with None never."""
        _core.kv_renew_key(self._open(), *key, milliseconds(lease, "lease"))

    def remove_key(self, key: Key) -> None:
        """An unknown key is fine."""
        _core.kv_remove_key(self._open(), *key)
