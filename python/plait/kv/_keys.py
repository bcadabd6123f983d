"""How a transfer names a peer's cache, and the parts of the two caches that it joins."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

from plait._errors import ArgumentError


class KeyKind(enum.IntEnum):
    """What a key names; the methods of `Key` make each kind. NONE skips a slot."""

    NONE = 0
    REQUEST = 1
    PREFIX = 2
    BLOCKS = 3
    BY_ID = 4


class Key(NamedTuple):
    """With a `life`, from `Engine.life`, a key is refused by any other run of that engine."""

    kind: KeyKind = KeyKind.NONE
    id: int = 0
    model: int = 0
    life: int = 0

    @classmethod
    def request(cls, id: int, model: int = 0, *, life: int = 0) -> "Key":
        """Names a slot until that has been pulled. On a paged cache it is a ticket for blocks."""
        return cls(KeyKind.REQUEST, id, model, life)

    @classmethod
    def prefix(cls, id: int, model: int = 0, *, life: int = 0) -> "Key":
        """Names a slot until the key is removed."""
        return cls(KeyKind.PREFIX, id, model, life)

    @classmethod
    def blocks(cls, model: int = 0, *, life: int = 0) -> "Key":
        """Names a whole paged cache."""
        return cls(KeyKind.BLOCKS, 0, model, life)

    @classmethod
    def by_id(cls, cache_id: int, *, life: int = 0) -> "Key":
        """Names any cache, and needs no binding."""
        return cls(KeyKind.BY_ID, cache_id, 0, life)


class Part(NamedTuple):
    """What one end of a transfer takes of its cache. By default, slot 0 of every layer."""

    slot: int = 0
    offset: int = 0  # bytes into the slot
    blocks: Sequence[int] | None = None  # of a paged cache; an int64 array is not copied
    layers: range | None = None
    axis: int = 0  # if not 0, only `indices` of that dimension: some heads, say
    indices: range | None = None

    def _flatten(self) -> tuple[object, ...]:
        """Those of the library's plait_kv_part."""
        if (self.axis == 0) != (self.indices is None):
            raise ArgumentError("give `axis`, from 1 up, together with `indices`, or neither")
        layers, indices = _span(self.layers, "layers"), _span(self.indices, "indices")
        return self.slot, self.offset, self.blocks, *layers, self.axis, *indices


def _span(span: range | None, name: str) -> tuple[int, int]:
    if span is None:
        return 0, 0
    if span.step != 1 or not span:
        raise ArgumentError(f"`{name}` is {span}; give a range that has step 1 and is not empty")
    return span.start, len(span)


def key_numbers(keys: Sequence[Key | None]) -> list[int]:
    return [number for key in keys for number in key or Key()]
