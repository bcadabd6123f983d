"""A KV cache: its tensors, its keys, and what is copied to and from it."""

import contextlib
import enum
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self, TypedDict, Unpack

from plait import _core
from plait._core import Array
from plait._errors import ArgumentError, UsageError
from plait._handle import NoConstructor, Resource, milliseconds
from plait._types import DType
from plait.kv._events import Transfer
from plait.kv._keys import Key, Part

if TYPE_CHECKING:
    from plait.kv._engine import Engine

WHOLE = Part()


class Placement(enum.IntEnum):
    """Where a cache's memory is."""

    DEVICE = 0  # host memory too, if the engine has no accelerator
    HOST = 1


class MoveOptions(TypedDict, total=False):
    """The options of a pull or a push."""

    nbytes: int  # of each tensor, from a slot; by default all that the local part holds
    tensors_per_layer: int  # 2
    timeout: float | None  # in seconds; by default the engine's
    tag: int  # shown in the events of both ends
    note: bytes  # shown in the peer's event
    keep_key: bool  # a pull consumes nothing
    raw: bool  # types and shapes may differ, as long as the bytes fit
    checksum: bool
    addresses: Sequence[int] | None  # where a push with no key goes, in the peer's caches
    block_bytes: int  # how far apart the blocks at those addresses are


class Claim:
    """Keeps a cache, and its engine's memory. The Cache holds it, and so does each view."""

    __slots__ = ("engine", "id", "registered")

    def __init__(self, engine: _core.Handle, id: int, registered: Sequence[Array] = ()) -> None:
        self.engine, self.id, self.registered = engine, id, registered

    def release(self) -> None:
        id, self.id = self.id, 0
        if id:
            with contextlib.suppress(UsageError):  # in a forked child
                _core.kv_release(self.engine, id, bool(self.registered))

    __del__ = release


class Cache(NoConstructor, Resource):
    """Tensors of one shape and type, from `Engine.allocate` or `Engine.register`.

    Dimension 0 counts slots, one for each request, or if the cache is paged, blocks.
    """

    __slots__ = {
        "_claim": None,
        "dtype": "Of each tensor.",
        "engine": "The engine that holds it.",
        "id": "For `Key.by_id`. An engine never reuses one.",
        "paged": "Whether dimension 0 counts blocks.",
        "shape": "Of each tensor.",
        "tensor_count": "On each device.",
    }

    _claim: Claim | None
    dtype: DType
    engine: "Engine"
    id: int
    paged: bool
    shape: tuple[int, ...]
    tensor_count: int

    @classmethod
    def _from_claim(
        cls,
        engine: "Engine",
        claim: Claim,
        tensor_count: int,
        shape: Sequence[int],
        dtype: DType,
        paged: bool,
    ) -> Self:
        self = cls.__new__(cls)
        self.engine, self.id, self.paged = engine, claim.id, paged
        self.tensor_count, self.shape, self.dtype = tensor_count, tuple(shape), dtype
        self._claim = claim
        engine._caches.add(self)
        return self

    def __repr__(self) -> str:
        kind = "paged " if self.paged else ""
        layout = f"{self.tensor_count} × {self.shape} of {self.dtype.name}"
        return f"<{kind}plait.kv.Cache {self.id}, {layout}>"

    def close(self) -> None:
        """Deallocates or unregisters it. Allocated memory lasts while any view of it does."""
        claim, self._claim = self._claim, None
        if claim is not None and claim.registered:
            claim.release()

    @property
    def closed(self) -> bool:
        return self._claim is None

    def _open(self) -> Claim:
        if self._claim is None:
            raise UsageError(f"cache {self.id} has been closed; make a new one")
        return self._claim

    def _id_in(self, engine: "Engine") -> int:
        if engine is not self.engine:
            raise ArgumentError("the caches belong to different engines; link them and pull")
        self._open()
        return self.id

    def address(self, index: int, *, device: int = 0) -> int:
        """Where `tensor` starts, for the `addresses` of a peer's push."""
        return _core.kv_tensor(self.engine._open(), self._open().id, device, index)

    def tensor(self, index: int, *, device: int = 0) -> Array:
        """A view, for numpy.asarray or torch.from_dlpack. `device` counts the engine's devices."""
        address, registered = self.address(index, device=device), self._open().registered
        if registered:
            return registered[device * self.tensor_count + index]
        return _core.wrap(address, self.shape, self.dtype, self._claim)

    def tensors(self, *, device: int = 0) -> list[Array]:
        """A view of each tensor on one of the engine's devices."""
        return [self.tensor(index, device=device) for index in range(self.tensor_count)]

    def bind_key(
        self, key: Key, slot: int = 0, *, lease: float | None = None, readers: int = 1
    ) -> None:
        """Binds one more key. It goes after `lease` seconds, or when `readers` have pulled it."""
        lease_ms = milliseconds(lease, "lease")
        _core.kv_bind_key(
            self.engine._open(), self._id_in(self.engine), slot, *key, lease_ms, readers
        )

    # Within the engine. Each copies every tensor.

    def copy_slot(
        self, slot: int, source: "Cache", source_slot: int, *, offset: int = 0, nbytes: int = 0
    ) -> None:
        """Copies `nbytes`, by default the rest of the source's slot, at `offset` in both."""
        here, there = self._id_in(self.engine), source._id_in(self.engine)
        _core.kv_copy_slot(self.engine._open(), here, slot, there, source_slot, offset, nbytes)

    def copy_blocks(
        self, blocks: Sequence[int], source: "Cache", source_blocks: Sequence[int]
    ) -> None:
        """Fills `blocks[i]` from `source_blocks[i]`. None may be written twice, or also be read."""
        here, there = self._id_in(self.engine), source._id_in(self.engine)
        _core.kv_copy_blocks(self.engine._open(), here, blocks, there, source_blocks, False)

    def swap_blocks(
        self, blocks: Sequence[int], source: "Cache", source_blocks: Sequence[int]
    ) -> None:
        """Like `copy_blocks`, from a cache of the other placement."""
        here, there = self._id_in(self.engine), source._id_in(self.engine)
        _core.kv_copy_blocks(self.engine._open(), here, blocks, there, source_blocks, True)

    # Between engines

    def pull(
        self,
        peer: int,
        key: Key,
        local: Part = WHOLE,
        remote: Part = WHOLE,
        **options: Unpack[MoveOptions],
    ) -> None:
        """Fills `local` from `remote` of the peer's cache that `key` names."""
        self.start_pull(peer, key, local, remote, **options)._finish()

    def push(
        self,
        peer: int,
        key: Key | None,
        local: Part = WHOLE,
        remote: Part = WHOLE,
        **options: Unpack[MoveOptions],
    ) -> None:
        """Fills `remote` of the peer's cache from `local`. With no key, give `addresses`."""
        self.start_push(peer, key, local, remote, **options)._finish()

    def start_pull(
        self,
        peer: int,
        key: Key,
        local: Part = WHOLE,
        remote: Part = WHOLE,
        **options: Unpack[MoveOptions],
    ) -> Transfer:
        """Like `pull`, but it returns at once."""
        return self._start(False, peer, key, local, remote, False, **options)

    def start_push(
        self,
        peer: int,
        key: Key | None,
        local: Part = WHOLE,
        remote: Part = WHOLE,
        *,
        layered: bool = False,
        **options: Unpack[MoveOptions],
    ) -> Transfer:
        """A `layered` push sends only what `Transfer.layers_ready` has released."""
        return self._start(True, peer, key or Key(), local, remote, layered, **options)

    def _start(
        self,
        is_push: bool,
        peer: int,
        key: Key,
        local: Part,
        remote: Part,
        layered: bool,
        *,
        nbytes: int = 0,
        tensors_per_layer: int = 2,
        timeout: float | None = None,
        tag: int = 0,
        note: bytes = b"",
        keep_key: bool = False,
        raw: bool = False,
        checksum: bool = False,
        addresses: Sequence[int] | None = None,
        block_bytes: int = 0,
    ) -> Transfer:
        handle = _core.kv_start(
            self.engine._open(),
            is_push,
            *(self._id_in(self.engine), *local._flatten()),
            *(peer, *key, *remote._flatten()),
            *(nbytes, tensors_per_layer, addresses, block_bytes),
            *(milliseconds(timeout), tag, note),
            *(keep_key, raw, checksum, layered),
        )
        return Transfer._from_handle(handle, self)
