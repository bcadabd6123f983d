"""The host's NUMA nodes, NVIDIA GPUs and Ascend NPUs, their memory, and copies between them."""

import enum
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from plait import _core
from plait._arrays import Shape, dimensions
from plait._core import Array
from plait._errors import ArgumentError, UnsupportedError, UsageError
from plait._types import ArrayLike, DType

if TYPE_CHECKING:
    from plait._streams import Stream

_KINDS = ("host", "cuda", "ascend")
_PYTORCH_NAMES = {"cpu": "host", "npu": "ascend"}


class Property(enum.IntEnum):
    """What `Device.query` can tell: the C library's plait_property."""

    MEMORY_BYTES = 0
    FREE_BYTES = 1
    CORES = 2
    VECTOR_CORES = 3
    CHIP = 4
    CAPABILITY = 5
    POD = 6
    POD_DEVICE = 7


class Pages(enum.IntEnum):
    """Whether device memory is in huge pages. CUDA chooses for itself."""

    HUGE_FIRST = 0
    HUGE_ONLY = 1
    NORMAL_ONLY = 2


def _kind_number(kind: str) -> int:
    kind = _PYTORCH_NAMES.get(kind, kind)
    if kind not in _KINDS:
        raise ArgumentError(f"{kind!r} is not a kind of device; there are {', '.join(_KINDS)}")
    return _KINDS.index(kind)


class Device:
    """`Device("cuda", 1)`, `Device("cuda:1")` or `Device(tensor.device)`; with no index, 0."""

    __slots__ = {
        "_handle": None,
        "index": "The vendor's, so it follows CUDA_VISIBLE_DEVICES and the like.",
        "kind": "'host', 'cuda' or 'ascend'.",
        "model": "In the vendor's words.",
        "name": "Such as 'cuda:0'.",
    }

    def __init__(self, kind: object = "host", index: int | None = None) -> None:
        name, colon, number = str(kind).partition(":")
        if colon and (index is not None or not number.isdecimal()):
            raise ArgumentError(f"{kind!r} is not a device; write its index once, as in 'cuda:0'")
        self._describe(_core.device_get(_kind_number(name), int(number or index or 0)))

    def _describe(self, handle: _core.Handle) -> None:
        self._handle = handle
        kind, self.index, self.name, self.model = _core.describe_device(handle)
        self.kind = _KINDS[kind]

    @classmethod
    def _from_handle(cls, handle: _core.Handle | None) -> Self:
        if handle is None:
            return cls()
        device = cls.__new__(cls)
        device._describe(handle)
        return device

    @classmethod
    def of(cls, array: ArrayLike) -> Self:
        """The device whose memory the array is in."""
        return cls._from_handle(_core.device_of(array))

    @classmethod
    def selected(cls, kind: str) -> Self | None:
        """This thread's device of that kind, whichever library selected it."""
        try:
            return cls._from_handle(_core.device_selected(_kind_number(kind)))
        except (UsageError, UnsupportedError):
            return None

    @staticmethod
    def count(kind: str) -> int:
        """0 if the vendor's library is missing; `plait.info` says why."""
        try:
            return _core.device_count(_kind_number(kind))
        except UnsupportedError:
            return 0

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"plait.Device({self.name!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def check(self) -> None:
        """Raises unless the device is healthy."""
        _core.device_check(self)

    def select(self) -> None:
        """Makes it this thread's device, for the vendor's own calls."""
        _core.device_select(self)

    def query(self, what: Property) -> int:
        """Raises UnsupportedError for a property that this kind of device lacks."""
        return _core.device_property(self, what)

    def attribute(self, number: int) -> int:
        """A property by the vendor's own number."""
        return _core.device_attribute(self, number)

    def empty(
        self, shape: Shape, dtype: object = DType.float32, *, pages: Pages = Pages.HUGE_FIRST
    ) -> Array:
        """An uninitialized array in the device's memory."""
        return _core.device_empty(dimensions(shape), DType.of(dtype), self, pages)

    def pinned_empty(self, shape: Shape, dtype: object = DType.float32) -> Array:
        """An array in host memory that the device copies at full speed, without blocking."""
        return _core.pinned_empty(dimensions(shape), DType.of(dtype), self)

    def pin(self, array: ArrayLike) -> Array:
        """Pins existing host memory for as long as the view that this returns lives."""
        return _core.pin(self, _core.view(array))

    def import_ipc(self, exported: bytes) -> Array:
        """The bytes that `export_ipc` named in a process of this host."""
        return _core.ipc_import(self, exported)


def export_ipc(array: ArrayLike) -> bytes:
    """Names CUDA memory to other processes, which can then write it. It must outlive them."""
    return _core.ipc_export(array)


def copy(to: ArrayLike, source: ArrayLike, *, stream: "Stream | None" = None) -> None:
    """Copies between arrays of one type and size, wherever they are."""
    _core.copy(to, source, stream)


def copy_batch(
    pairs: Iterable[tuple[ArrayLike, ArrayLike]], *, stream: "Stream | None" = None
) -> None:
    """Many (to, source) copies that all go from the host to one device, or all the other way."""
    _core.copy_batch(
        tuple(_core.view(side) for to, source in pairs for side in (to, source)), stream
    )


def fill(array: ArrayLike, byte: int = 0, *, stream: "Stream | None" = None) -> None:
    """Sets every byte of an array, wherever it is."""
    _core.fill(array, byte, stream)
