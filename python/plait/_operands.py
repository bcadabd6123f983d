"""The operands of a product, as their own library holds them and as the C library wants them."""

import enum
import functools
import importlib
import sys
from typing import Any, NamedTuple

from plait import _core
from plait._errors import ArgumentError
from plait._types import DType


class Kind(enum.IntEnum):
    """plait_matmul_type, named as in NumPy and PyTorch."""

    float32 = 1
    float16 = 2
    bfloat16 = 3
    float8_e4m3fn = 4
    float8_e5m2 = 5
    hifloat8 = 6
    float4_e2m1fn_x2 = 7
    int8 = 8
    int4 = 9


BITS = dict(zip(Kind, (32, 16, 16, 8, 8, 8, 4, 8, 4), strict=True))
_SHORT_NAMES = ("f32", "f16", "bf16", "e4m3", "e5m2", "hif8", "e2m1", "i8", "i4")
_ASCEND_CODES = (0, 1, 27, 36, 35, 34, 40, 2, 29)
_KINDS: dict[object, Kind] = {
    name: kind
    for kind, *names in zip(Kind, Kind.__members__, _SHORT_NAMES, _ASCEND_CODES, strict=True)
    for name in names
}
_CONTAINER_BITS = {"uint8": 8, "int8": 8, "int32": 32, "uint16": 16, "int16": 16}
_UNKNOWN_TO_DLPACK = ("float4_e2m1fn_x2", "float8_e8m0fnu")


@functools.lru_cache(maxsize=64, typed=True)
def name_of(dtype: object) -> str:
    name = getattr(dtype, "name", None) or getattr(dtype, "__name__", None) or str(dtype)
    return name.removeprefix("torch.")


def kind_of(argument: str, dtype: object) -> Kind:
    """`dtype` is a type of NumPy, PyTorch or plait, a name, or Ascend's number for one."""
    kind = _KINDS.get(dtype if type(dtype) is int else name_of(dtype))
    if kind is None:
        raise ArgumentError(
            f"`{argument}` is {dtype}; a product takes {', '.join(Kind.__members__)}"
        )
    return kind


def is_tensor(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def as_array(array: Any) -> Any:
    """Something with a shape and a dtype."""
    return array if hasattr(array, "dtype") else _core.view(array)


def _is_dense(array: Any) -> bool:
    if is_tensor(array):
        return bool(array.is_contiguous())
    return bool(getattr(getattr(array, "flags", None), "c_contiguous", True))


def dense(array: Any) -> Any:
    """The array as the extension takes it, copied if it has gaps."""
    if not _is_dense(array):
        array = array.contiguous() if is_tensor(array) else array.copy()
    if name_of(array.dtype) in _UNKNOWN_TO_DLPACK:
        return array.view(sys.modules["torch"].uint8 if is_tensor(array) else "uint8")
    return array


def empty_like(model: Any, shape: tuple[int, ...], dtype: str) -> Any:
    """A new array of the same library as `model`, and on the same device."""
    if is_tensor(model):
        return model.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype))
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(model, numpy.ndarray):
        home = numpy if hasattr(numpy, dtype) else importlib.import_module("ml_dtypes")
        return numpy.empty(shape, getattr(home, dtype))
    return _core.empty(shape, DType[dtype])


def expect(argument: str, array: Any, dtypes: tuple[str, ...], *shapes: tuple[int, ...]) -> Any:
    """Checks an array, and gives it as the extension takes it. Errors name the first choices."""
    array = as_array(array)
    if name_of(array.dtype) not in dtypes or tuple(array.shape) not in shapes:
        raise ArgumentError(
            f"`{argument}` is {name_of(array.dtype)} {list(array.shape)}; "
            f"expected {dtypes[0]} {list(shapes[0])}"
        )
    return dense(array)


class Matrix(NamedTuple):
    data: Any  # dense, or None if it has been packed
    kind: Kind
    rows: int  # these two are of the matrix that is multiplied, however it is stored
    columns: int
    is_transposed: bool  # in memory
    said_transposed: bool  # by the caller; strides may have turned it over again
    container: str  # the array's own type
    per_item: int  # elements in each of its items


def matrix(argument: str, array: Any, dtype: object, transposed: bool) -> Matrix:
    """`dtype`, unless None, is what the items of an array of integers really hold."""
    container = name_of(array.dtype)
    if len(array.shape) != 2:
        raise ArgumentError(f"`{argument}` has the shape {list(array.shape)}; expected a matrix")
    kind = kind_of(argument, container) if dtype is None else kind_of(f"{argument}_dtype", dtype)
    item_bits = max(BITS[kind], 8) if container == kind.name else _CONTAINER_BITS.get(container, 0)
    if container == "int4" or item_bits < BITS[kind]:
        raise ArgumentError(
            f"`{argument}` is {container}, which cannot hold {kind.name}; pack it into uint8, "
            f"and name its type in `{argument}_dtype`"
        )
    is_transposed = transposed
    if not _is_dense(array) and _is_dense(array.T):
        array, is_transposed = array.T, not transposed
    per_item = item_bits // BITS[kind]
    outer, inner = array.shape[0], array.shape[1] * per_item
    rows, columns = (inner, outer) if is_transposed else (outer, inner)
    return Matrix(dense(array), kind, rows, columns, is_transposed, transposed, container, per_item)
