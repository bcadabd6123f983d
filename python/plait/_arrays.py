"""Arrays that plait allocates, and views of other people's."""

import operator
from collections.abc import Sequence
from typing import SupportsIndex

from plait import _core
from plait._core import Array
from plait._errors import ArgumentError
from plait._types import ArrayLike, DType

Shape = SupportsIndex | Sequence[int]


def dimensions(shape: Shape) -> Sequence[int]:
    return shape if isinstance(shape, Sequence) else (operator.index(shape),)


def empty(shape: Shape, dtype: object = DType.float32) -> Array:
    """An uninitialized array that the ranks on this host read in place, with no staging copy.

    Use it through numpy.asarray or torch.from_dlpack. It is freed with its last view.
    """
    return _core.empty(dimensions(shape), DType.of(dtype))


def from_address(address: int, shape: Shape, dtype: object, *, owner: object = None) -> Array:
    """An array over memory of the host or of a device, on the caller's word. It keeps `owner`."""
    return _core.wrap(address, dimensions(shape), DType.of(dtype), owner)


def view(array: ArrayLike, dtype: object = None, *, shape: Shape | None = None) -> Array:
    """The same memory as a plait.Array. With only a `dtype` of another size, the view is flat."""
    plain = _core.view(array)
    wanted = plain.dtype if dtype is None else DType.of(dtype)
    if shape is None and wanted.itemsize == plain.dtype.itemsize:
        shape = plain.shape
    elif shape is None:
        shape, rest = divmod(plain.nbytes, wanted.itemsize)
        if rest:
            raise ArgumentError(f"{plain.nbytes} bytes are not a whole number of {wanted.name}")
    return _core.view(plain, dimensions(shape), wanted)
