"""Matrix products fused with a collective.

Results are arrays of the same library as `x1`, on its device. With a stream, or inside a group,
they are filled in when the call has run.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypedDict, Unpack

from plait import _core
from plait._communicator import Communicator
from plait._errors import ArgumentError
from plait._handle import Closeable
from plait._operands import BITS, Kind, Matrix, as_array, dense, empty_like, expect, kind_of, matrix
from plait._scales import F32, NONE, TENSOR, as_blocks, as_scale, fields, parts, scalar, scales_of
from plait._streams import Stream
from plait._types import ArrayLike, DType

_ALL_GATHER, _REDUCE_SCATTER, _ALL_REDUCE = range(3)


class MatmulOptions(TypedDict, total=False):
    """What every product takes."""

    is_trans_a: bool  # x1 is stored [k, m]
    is_trans_b: bool  # x2 is stored [n, k]; a block or MX x2_scale swaps its first two axes too
    group_size: int  # K | N << 16 | M << 32: the elements that share a block scale
    x1_dtype: object  # what an array of integers really holds: "int4", "hifloat8", "e2m1", ...
    x2_dtype: object
    y_dtype: object  # -1 or None: x1's type, if that has 16 bits or more
    comm_turn: int  # slices; 0 has them chosen
    comm_mode: str | None  # Ascend's engine
    rank_size: int  # the size of the group, or 0
    world_size: int  # another name for it
    threads: int
    out: ArrayLike  # for y
    stream: Stream | None


class PackedWeights(Closeable):
    """Stands in for `x2`, and remembers its type and whether it was transposed."""

    __slots__ = ("_matrix",)

    def __init__(
        self,
        x2: ArrayLike,
        *,
        is_trans_b: bool = False,
        x1_dtype: object = None,
        x2_dtype: object = None,
    ) -> None:
        """`x1_dtype` matters only for integer weights that will meet floats."""
        given = matrix("x2", as_array(x2), x2_dtype, is_trans_b)
        x1_kind = given.kind if x1_dtype is None else kind_of("x1_dtype", x1_dtype)
        self._handle = _core.pack_weights(
            given.rows, given.columns, x1_kind, given.kind, given.is_transposed, given.data
        )
        self._matrix = given._replace(data=None)

    @property
    def shape(self) -> tuple[int, int]:
        """(k, n)"""
        return self._matrix.rows, self._matrix.columns

    def __repr__(self) -> str:
        return f"<plait.PackedWeights {self.shape} of {self._matrix.kind.name}>"


class _Extras(NamedTuple):
    """What only some of the calls take."""

    residual: Any = None
    quant_scale: Any = None
    block_size: int = 0
    wants_amax: bool = False
    wants_gathered: bool = False
    gather_x2: bool = False


def _turn(group: object, x1: Any) -> AbstractContextManager[Communicator | None]:
    if group is None or group == "":
        return nullcontext()
    if isinstance(group, Communicator):
        return nullcontext(group)
    if not isinstance(group, str) and not hasattr(group, "group_name"):
        raise ArgumentError(
            f"`group` is {group!r}; expected a plait.Communicator, or a torch process group or "
            "its name"
        )
    from plait.torch._fused import turn_in

    return turn_in(group, x1)


def _size_of(comm: Communicator | None, options: MatmulOptions) -> int:
    size = 1 if comm is None else comm.size
    for name, said in (
        ("rank_size", options.get("rank_size")),
        ("world_size", options.get("world_size")),
    ):
        if said and said != size:
            actual = "there is no `group`" if comm is None else f"the group has {size} ranks"
            raise ArgumentError(f"`{name}` is {said}, but {actual}")
    return size


def _as_packed(x2: Matrix, options: MatmulOptions) -> Matrix:
    """A call may repeat what was said of its packed weights, but not contradict it."""
    if bool(options.get("is_trans_b", x2.said_transposed)) != bool(x2.said_transposed):
        raise ArgumentError(
            f"`x2` was packed with is_trans_b={x2.said_transposed}; leave `is_trans_b` out here"
        )
    dtype = options.get("x2_dtype")
    if dtype is not None and kind_of("x2_dtype", dtype) != x2.kind:
        raise ArgumentError(f"`x2` was packed as {x2.kind.name}; leave `x2_dtype` out here")
    return x2


def _y_kind(x1_kind: Kind, y_dtype: object) -> Kind:
    if y_dtype is not None and y_dtype != -1:
        return kind_of("y_dtype", y_dtype)
    if BITS[x1_kind] < 16:
        raise ArgumentError(f"`x1` is {x1_kind.name}, so `y_dtype` must name the result's type")
    return x1_kind


def _y_scale(extras: _Extras, rows: int, columns: int) -> tuple[Any, int, int]:
    tile_rows, tile_columns, along_k = fields("block_size", extras.block_size)
    scale = as_scale(extras.quant_scale)
    if along_k or (extras.block_size and scale is None):
        raise ArgumentError("`block_size` is N << 16 | M << 32, and needs `quant_scale`")
    if not extras.block_size:
        return None if scale is None else scalar("quant_scale", scale), 0, 0
    shape = parts(rows, tile_rows or rows or 1), parts(columns, tile_columns or columns or 1)
    return expect("quant_scale", scale, F32, shape), tile_rows, tile_columns


def _multiply(
    call: int,
    operands: tuple[Any, Any, Any, Any, Any],
    group: object,
    extras: _Extras,
    options: MatmulOptions,
) -> tuple[Any, Any, Any]:
    if unknown := options.keys() - MatmulOptions.__optional_keys__:
        raise TypeError(f"a product takes no argument {min(unknown)!r}")
    x1, x2, bias, x1_scale, x2_scale = operands
    x1 = as_array(x1)
    a = matrix("x1", x1, options.get("x1_dtype"), options.get("is_trans_a", False))
    if isinstance(x2, PackedWeights):
        b, weights = _as_packed(x2._matrix, options), x2._handle
    else:
        b = matrix("x2", as_array(x2), options.get("x2_dtype"), options.get("is_trans_b", False))
        weights = None
    m, k, n = a.rows, a.columns, b.columns
    if b.rows != k:
        raise ArgumentError(f"`x1` is {m} x {k} and `x2` is {b.rows} x {n}; expected {k} x {n}")
    scales = scales_of(a, b, x1_scale, x2_scale, options.get("group_size", 0))
    if bias is not None:
        bias = expect("bias", bias, (a.kind.name,) if scales.scaling == NONE else F32, (n,))
    y_kind = _y_kind(a.kind, options.get("y_dtype"))
    y_type = y_kind.name if y_kind.name in DType.__members__ else "uint8"
    residual = None if extras.residual is None else expect("x3", extras.residual, (y_type,), (m, n))

    with _turn(group, x1) as comm:
        if comm is None and call != _ALL_GATHER and scales.scaling == TENSOR:
            scales = as_blocks(scales)  # where the bias follows the scales, as it must in a sum
        size = _size_of(comm, options)
        if call == _ALL_GATHER:
            shape = (m, size * n) if extras.gather_x2 else (size * m, n)
        else:
            shape = (m // size if call == _REDUCE_SCATTER else m, n)
        y_scale = _y_scale(extras, *shape)
        y = options.get("out")
        if y is None:
            y = empty_like(x1, shape, y_type)
        else:
            expect("out", y, (y_type,), shape)
        amax = empty_like(x1, (1,), "float32") if extras.wants_amax else None
        gathered = None
        if extras.wants_gathered:
            source, rows, columns = (b, k, size * n) if extras.gather_x2 else (a, size * m, k)
            if columns % source.per_item != 0:
                raise ArgumentError(
                    f"`gather_out` cannot hold rows of {columns} in {source.container}"
                )
            gathered = empty_like(x1, (rows, columns // source.per_item), source.container)
        _core.multiply(
            call,
            None if comm is None else comm._handle,
            *(k, n, a.kind, b.kind, b.is_transposed, b.data, weights, m, a.is_transposed, a.data),
            *(*scales, bias, y_kind, y, residual, *y_scale, amax),
            None if gathered is None else dense(gathered),
            extras.gather_x2,
            options.get("comm_turn", 0),
            options.get("threads", 0),
            options.get("comm_mode"),
            options.get("stream"),
        )
    return y, gathered, amax


def all_gather_matmul(
    x1: ArrayLike,
    x2: ArrayLike | PackedWeights,
    bias: ArrayLike = None,
    x1_scale: ArrayLike = None,
    x2_scale: ArrayLike = None,
    quant_scale: ArrayLike = None,
    group: object = "",
    *,
    gather_index: int = 0,
    block_size: int = 0,
    is_gather_out: bool = True,
    is_amax_out: bool = False,
    **options: Unpack[MatmulOptions],
) -> tuple[Any, Any, Any]:
    """Stacks all ranks' `x1` in rank order and multiplies that by this rank's `x2`.

    Returns (y, gather_out, amax), with None for what is not asked for. With `gather_index=1` it is
    `x2`, its scales and the bias that are gathered, side by side. `group` is a plait.Communicator,
    or a torch process group on the plait back end; with none, this rank is alone.
    """
    if gather_index not in (0, 1):
        raise ArgumentError(f"`gather_index` is {gather_index}; expected 0 for x1 or 1 for x2")
    extras = _Extras(None, quant_scale, block_size, is_amax_out, is_gather_out, gather_index == 1)
    return _multiply(_ALL_GATHER, (x1, x2, bias, x1_scale, x2_scale), group, extras, options)


def matmul_reduce_scatter(
    x1: ArrayLike,
    x2: ArrayLike | PackedWeights,
    bias: ArrayLike = None,
    x1_scale: ArrayLike = None,
    x2_scale: ArrayLike = None,
    *,
    group: object = "",
    x3: ArrayLike = None,
    **options: Unpack[MatmulOptions],
) -> Any:
    """Rank r gets row block r of the sum of all ranks' `x1 @ x2 + bias + x3`."""
    operands = x1, x2, bias, x1_scale, x2_scale
    return _multiply(_REDUCE_SCATTER, operands, group, _Extras(x3), options)[0]


def matmul_all_reduce(
    x1: ArrayLike,
    x2: ArrayLike | PackedWeights,
    bias: ArrayLike = None,
    x1_scale: ArrayLike = None,
    x2_scale: ArrayLike = None,
    *,
    group: object = "",
    x3: ArrayLike = None,
    **options: Unpack[MatmulOptions],
) -> Any:
    """Every rank gets the sum of all ranks' `x1 @ x2 + bias + x3`."""
    operands = x1, x2, bias, x1_scale, x2_scale
    return _multiply(_ALL_REDUCE, operands, group, _Extras(x3), options)[0]


def matmul(
    x1: ArrayLike,
    x2: ArrayLike | PackedWeights,
    bias: ArrayLike = None,
    x1_scale: ArrayLike = None,
    x2_scale: ArrayLike = None,
    quant_scale: ArrayLike = None,
    *,
    x3: ArrayLike = None,
    block_size: int = 0,
    **options: Unpack[MatmulOptions],
) -> Any:
    """The same product with no collective."""
    extras = _Extras(x3, quant_scale, block_size)
    return _multiply(_ALL_GATHER, (x1, x2, bias, x1_scale, x2_scale), None, extras, options)[0]
