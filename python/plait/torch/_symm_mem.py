"""CPU kernels for the fused operators of torch.ops.symm_mem, which asynchronous tensor parallelism
compiles to. PyTorch 2.16 changed the signatures of the scaled ones; both kinds are served."""

import functools
from typing import Any

import torch
from torch import Tensor

import plait
from plait.torch._fused import turn_in

_TENSOR_WISE, _ROW_WISE = 0, 1

# A list of types arrives as the numbers of c10::ScalarType. PyTorch's own table has fp8 wrong.
_RESULT_TYPES = {
    5: torch.float16,
    6: torch.float32,
    15: torch.bfloat16,
    23: torch.float8_e5m2,
    24: torch.float8_e4m3fn,
}


@functools.cache  # the kernels last as long as the library object
def register() -> torch.library.Library:
    library = torch.library.Library("symm_mem", "IMPL")  # type: ignore[no-untyped-call]
    for kernel in (
        fused_all_gather_matmul,
        fused_all_gather_scaled_matmul,
        fused_matmul_reduce_scatter,
        fused_scaled_matmul_reduce_scatter,
    ):
        library.impl(kernel.__name__, kernel, "CPU")  # type: ignore[no-untyped-call]
    return library


def _rows(tensor: Tensor, dim: int) -> Tensor:
    """A matrix in which the blocks along `dim` are blocks of rows."""
    return tensor.movedim(dim, 0).flatten(0, -2)


def _unrows(rows: Tensor, like: Tensor, dim: int) -> Tensor:
    return torch.unflatten(rows, 0, (-1, *like.movedim(dim, 0).shape[1:-1])).movedim(0, dim)


def _gather(shard: Tensor, group: str) -> Tensor:
    """All ranks' shards, along a new first axis."""
    with turn_in(group, shard) as comm:
        gathered = shard.new_empty(comm.size, *shard.shape)
        comm.all_gather(shard.contiguous(), gathered)
    return gathered


def _place(group: str) -> tuple[int, int]:
    with turn_in(group, None) as comm:
        return comm.rank, comm.size


def fused_all_gather_matmul(
    a: Tensor, bs: list[Tensor], dim: int, group: str, *, return_A: bool = True
) -> tuple[Tensor | None, list[Tensor]]:
    if dim % a.ndim == a.ndim - 1 or not bs:  # no row is whole before the gather ends
        whole = torch.cat(_gather(a, group).unbind(), dim)
        ys = [_unrows(plait.matmul(_rows(whole, 0), b), whole, 0) for b in bs]
        return whole if return_A else None, ys
    first, gathered, _ = plait.all_gather_matmul(
        _rows(a, dim), bs[0], group=group, is_gather_out=return_A or len(bs) > 1
    )
    ys = [first, *(plait.matmul(gathered, b) for b in bs[1:])]
    return _unrows(gathered, a, dim) if return_A else None, [_unrows(y, a, dim) for y in ys]


def _check_recipes(*types_and_swizzles: int) -> None:
    if max(types_and_swizzles[::2]) > _ROW_WISE or any(types_and_swizzles[1::2]):
        raise plait.UnsupportedError(
            "on the CPU, symm_mem takes tensor-wise or row-wise scales that are not swizzled; "
            "plait.all_gather_matmul has the other modes"
        )


def _scaled_arguments(
    a_scale: Tensor, b: Tensor, b_scale: Tensor, bias: Any, result_scale: Any, dtype: torch.dtype
) -> dict[str, Any]:
    """Always by channel, where the bias follows the scales as it does in PyTorch."""
    by_row = a_scale.ndim == 2
    b_scale = b_scale.reshape(1, -1) * (1 if by_row else a_scale)
    arguments = {
        "x1_scale": a_scale if by_row else None,
        "x2_scale": b_scale.expand(1, b.shape[1]),
        "bias": None if bias is None else bias.float().reshape(-1),
        "y_dtype": dtype,
    }
    if result_scale is not None and dtype.itemsize == 1:
        arguments["quant_scale"] = result_scale.reciprocal().reshape(1)
    return arguments


def fused_all_gather_scaled_matmul(
    a: Tensor, bs: list[Tensor], a_scale: Tensor, *rest: Any
) -> tuple[Tensor, list[Tensor]]:
    if isinstance(rest[0], int):
        _check_recipes(*rest[:2], *rest[3:5])
        b_scales, (dim, group, biases, dtypes, _) = rest[2], rest[5:]
        result_scales, by_row = [None] * len(bs), rest[0] == _ROW_WISE
    else:
        b_scales, dim, group, biases, result_scales, dtypes, _ = rest
        by_row = a_scale.numel() != 1 or a_scale.shape[:-1] == a.shape[:-1]
    if not bs:
        return torch.cat(_gather(a, group).unbind(), dim), []

    rows = _rows(a, dim)
    own_scale = all_scales = _rows(a_scale, dim) if by_row else a_scale.reshape(())
    if by_row and len(own_scale) != len(rows):
        rank, size = _place(group)
        own_scale = all_scales.chunk(size)[rank]
    elif by_row and len(bs) > 1:
        all_scales = _gather(own_scale, group).flatten(0, 1)
    ys: list[Tensor] = []
    for b, b_scale, bias, result_scale, dtype in zip(
        bs,
        b_scales,
        biases,
        result_scales,
        [_RESULT_TYPES.get(dtype, dtype) for dtype in dtypes],
        strict=True,
    ):
        scale = all_scales if ys else own_scale
        arguments = _scaled_arguments(scale, b, b_scale, bias, result_scale, dtype or a.dtype)
        if ys:
            y = plait.matmul(rows, b, **arguments)
        else:
            y, rows, _ = plait.all_gather_matmul(rows, b, group=group, **arguments)
        ys.append(_unrows(y, a, dim))
    return _unrows(rows, a, dim), ys


def _reduce_scatter(
    a: Tensor, b: Tensor, op: str, dim: int, group: str, **arguments: Any
) -> Tensor:
    """`x1_scale`, if there is one, has the leading axes of `a`."""
    if op not in ("sum", "avg"):
        raise plait.ArgumentError(f"`reduce_op` is {op!r}; expected 'sum' or 'avg'")
    size = _place(group)[1]
    by_columns = dim % a.ndim == a.ndim - 1
    length = b.shape[1] if by_columns else a.shape[dim]
    if length % size != 0:
        raise plait.ArgumentError(
            f"{size} ranks cannot share the {length} along axis {dim} equally"
        )
    leading = 0 if by_columns else dim
    if arguments.get("x1_scale") is not None:
        arguments["x1_scale"] = _rows(arguments["x1_scale"].reshape(*a.shape[:-1], 1), leading)

    if not by_columns and arguments.get("y_dtype", a.dtype).itemsize > 1:
        y = plait.matmul_reduce_scatter(_rows(a, dim), b, group=group, **arguments)
        return _unrows(y.div_(size) if op == "avg" else y, a, dim).contiguous()

    addends = _unrows(plait.matmul(_rows(a, leading), b, **arguments), a, leading).movedim(dim, 0)
    y = addends.new_empty(length // size, *addends.shape[1:])
    with turn_in(group, a) as comm:
        comm.reduce_scatter(addends.contiguous(), y, op=plait.Op[op.upper()])
    return y.movedim(0, dim).contiguous()


def fused_matmul_reduce_scatter(a: Tensor, b: Tensor, op: str, dim: int, group: str) -> Tensor:
    return _reduce_scatter(a, b, op, dim, group)


def fused_scaled_matmul_reduce_scatter(a: Tensor, b: Tensor, a_scale: Tensor, *rest: Any) -> Tensor:
    padded: tuple[Any, ...] = (*rest, None, None, None)  # trailing defaults are not passed
    if isinstance(rest[0], int):
        _check_recipes(*rest[:2], *rest[3:5])
        b_scale, result_scale = rest[2], None
        op, dim, _, group, shape, bias, dtype = padded[5:12]
    else:
        b_scale, op, dim, _, group, shape, bias, result_scale, dtype = padded[:9]
    scale = a_scale.reshape(()) if a_scale.numel() == 1 else a_scale.reshape(-1, 1)
    arguments = _scaled_arguments(scale, b, b_scale, bias, result_scale, dtype or a.dtype)
    whole = a if shape is None else a.reshape(*shape[:-1], a.shape[-1])
    return _reduce_scatter(whole, b, op, dim, group, **arguments)
