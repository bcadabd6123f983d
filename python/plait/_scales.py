"""Works out a product's mode from the shapes of its scales."""

import math
from array import array as typed_array
from typing import Any, NamedTuple

from plait._errors import ArgumentError
from plait._operands import BITS, Kind, Matrix, as_array, expect, is_tensor, name_of

NONE, TENSOR, CHANNEL, BLOCK, MX = range(5)
MX_GROUPS = (1, 1, 32)
WHOLE = 2**31 - 2  # a group that is as long as any side can usefully be
F32, E8M0 = ("float32",), ("float8_e8m0fnu", "uint8")


class Scales(NamedTuple):
    scaling: int = NONE
    x1: Any = None
    x2: Any = None
    group_m: int = 0
    group_n: int = 0
    group_k: int = 0


def parts(length: int, part: int) -> int:
    return -(-length // part)


def fields(argument: str, packed: int) -> tuple[int, int, int]:
    """The (M, N, K) of `K | N << 16 | M << 32`."""
    if not hasattr(packed, "__index__") or not 0 <= packed < 1 << 48:
        raise ArgumentError(f"`{argument}` is {packed}; expected K | N << 16 | M << 32")
    return packed >> 32, packed >> 16 & 0xFFFF, packed & 0xFFFF


def as_scale(scale: Any) -> Any:
    if scale is None:
        return None
    scale = as_array(typed_array("f", (scale,)) if isinstance(scale, int | float) else scale)
    if name_of(scale.dtype) != "int64":
        return scale
    # Ascend's form: the low half of each holds an f32, cut to 19 bits.
    words = scale & 0xFFFFE000
    return (
        words.int().view(scale.float().dtype) if is_tensor(scale) else words.astype("u4").view("f4")
    )


def scalar(argument: str, scale: Any) -> Any:
    return expect(argument, scale, F32, (1,), ())


def _is_scalar(scale: Any) -> bool:
    return scale is None or (len(scale.shape) <= 1 and math.prod(scale.shape) == 1)


def _infer_group(axis: str, length: int, count: int) -> int:
    if length > 0 and (count == 0 or length % count != 0):
        raise ArgumentError(
            f"{count} scales do not divide {axis} = {length}; check the shapes of `x1_scale` and "
            "`x2_scale`, or say in `group_size` how many elements share one"
        )
    return length // count if length > 0 else 1


def _x2_scale(scale: Any, x2: Matrix, dtypes: tuple[str, ...], shape: tuple[int, ...]) -> Any:
    """`shape` is for an x2 of [k, n]. The library wants the axes in the order of x2's memory."""
    swapped = (shape[1], shape[0], *shape[2:])
    given, wanted = (
        (swapped if x2.said_transposed else shape),
        (swapped if x2.is_transposed else shape),
    )
    if x2.is_transposed != x2.said_transposed and tuple(scale.shape) == given:
        return expect("x2_scale", scale.swapaxes(0, 1), dtypes, wanted)
    return expect("x2_scale", scale, dtypes, given)


def _mx(x1: Matrix, x2: Matrix, s1: Any, s2: Any, groups: tuple[int, int, int]) -> Scales:
    if any(given not in (0, fixed) for given, fixed in zip(groups, MX_GROUPS, strict=True)):
        raise ArgumentError(f"`group_size` says {groups}; MX has (M, N, K) = {MX_GROUPS}")
    pairs = parts(x2.rows, 64)
    s1 = None if s1 is None else expect("x1_scale", s1, E8M0, (x1.rows, pairs, 2))
    return Scales(MX, s1, _x2_scale(s2, x2, E8M0, (pairs, x2.columns, 2)))


def _block(x1: Matrix, x2: Matrix, s1: Any, s2: Any, groups: tuple[int, int, int]) -> Scales:
    m, k, n = x1.rows, x2.rows, x2.columns
    along_k, along_n = reversed(s2.shape) if x2.said_transposed else s2.shape
    group_m = groups[0] or (1 if s1 is None else _infer_group("m", m, s1.shape[0]))
    group_n = groups[1] or _infer_group("n", n, along_n)
    group_k = groups[2] or _infer_group("k", k, along_k)
    if s1 is not None:
        s1 = expect("x1_scale", s1, F32, (parts(m, group_m), parts(k, group_k)))
    s2 = _x2_scale(s2, x2, F32, (parts(k, group_k), parts(n, group_n)))
    return Scales(BLOCK, s1, s2, group_m, group_n, group_k)


def _mode(x1: Matrix, x2: Matrix, s1: Any, s2: Any, has_groups: bool) -> int:
    if s2 is None:
        return NONE
    if x1.kind in (Kind.int8, Kind.int4):
        return CHANNEL
    if len(s2.shape) == 3:
        return MX
    if _is_scalar(s2) and _is_scalar(s1):
        return TENSOR
    if len(s2.shape) != 2 or (s1 is not None and len(s1.shape) != 2):
        return CHANNEL
    by_row = s1 is None or tuple(s1.shape) == (x1.rows, 1)
    return CHANNEL if by_row and tuple(s2.shape) == (1, x2.columns) and not has_groups else BLOCK


def scales_of(x1: Matrix, x2: Matrix, x1_scale: Any, x2_scale: Any, group_size: int) -> Scales:
    s1, s2 = as_scale(x1_scale), as_scale(x2_scale)
    for argument, scale, operand in (("x1", s1, x1), ("x2", s2, x2)):
        if scale is not None and BITS[operand.kind] >= 16:
            raise ArgumentError(f"`{argument}_scale` is given, but {operand.kind.name} takes none")
    if s2 is None and BITS[x2.kind] < 16:
        raise ArgumentError(f"`x2` is {x2.kind.name}, so it needs `x2_scale`")
    groups = fields("group_size", group_size)
    mode = _mode(x1, x2, s1, s2, any(groups))
    if s1 is None and BITS[x1.kind] < 16 and mode not in (NONE, CHANNEL):
        raise ArgumentError(f"`x1` is {x1.kind.name}, so with this `x2_scale` it needs `x1_scale`")

    if mode in (BLOCK, MX):
        return (_mx if mode == MX else _block)(x1, x2, s1, s2, groups)
    if any(groups):
        raise ArgumentError(f"`group_size` is {group_size}; it must be 0 except for block and MX")
    if mode == TENSOR:
        return Scales(mode, None if s1 is None else scalar("x1_scale", s1), scalar("x2_scale", s2))
    if mode == CHANNEL:
        m, n = x1.rows, x2.columns
        s1 = None if s1 is None else expect("x1_scale", s1, F32, (m, 1), (m,))
        return Scales(mode, s1, expect("x2_scale", s2, F32, (1, n), (n,)))
    return Scales()


def as_blocks(by_tensor: Scales) -> Scales:
    return by_tensor._replace(scaling=BLOCK, group_m=WHOLE, group_n=WHOLE, group_k=WHOLE)
