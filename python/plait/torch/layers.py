"""Tensor-parallel linear layers on plait's fused products, forward and backward.

A column-parallel layer followed by a row-parallel one needs no collective between them. With
`sequence_parallel`, what enters the first and leaves the second is split among the ranks along its
first axis; otherwise every rank has all of it.
"""

from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

import plait

__all__ = ["ColumnParallelLinear", "RowParallelLinear"]

_Group = dist.ProcessGroup | plait.Communicator


def _rank_and_size(group: _Group) -> tuple[int, int]:
    if isinstance(group, plait.Communicator):
        return group.rank, group.size
    return group.rank(), group.size()


def _rows(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-1])


def _like(rows: Tensor, x: Tensor, first: int | None = None) -> Tensor:
    """`rows` with the leading axes of `x`, of which the first may have grown or shrunk."""
    leading = x.shape[:-1] if first is None else (first, *x.shape[1:-1])
    return rows.view(*leading, rows.shape[-1])


def _spread(
    layer: "_ParallelLinear", x: Tensor, weights: Any, bias: Tensor | None, keep: bool
) -> tuple[Tensor, Tensor]:
    """Whole rows times some of the columns. With `keep`, the second result is those whole rows."""
    if not layer.sequence_parallel:
        return _like(plait.matmul(_rows(x), weights, bias), x), _rows(x)
    y, whole, _ = plait.all_gather_matmul(
        _rows(x), weights, bias, group=layer.group, is_gather_out=keep
    )
    return _like(y, x, len(x) * layer._size), whole


def _combine(layer: "_ParallelLinear", x: Tensor, weights: Any, bias: Tensor | None) -> Tensor:
    """The sum of the ranks' partial products."""
    bias = bias if layer._rank == 0 else None
    if not layer.sequence_parallel:
        return _like(plait.matmul_all_reduce(_rows(x), weights, bias, group=layer.group), x)
    if len(x) % layer._size != 0:
        raise plait.ArgumentError(
            f"{layer._size} ranks cannot share a first axis of {len(x)} equally"
        )
    y = plait.matmul_reduce_scatter(_rows(x), weights, bias, group=layer.group)
    return _like(y, x, len(x) // layer._size)


def _parameter_gradients(ctx: Any, x: Tensor, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
    _, for_weight, for_bias, _ = ctx.needs_input_grad
    if not for_weight:
        dw = None
    elif len(dy) == 0:  # a product needs a k
        dw = dy.new_zeros(dy.shape[1], x.shape[1])
    else:
        dw = plait.matmul(dy.T, x)
    return dw, dy.sum(0) if for_bias else None


class _Column(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, layer: Any) -> Tensor:
        y, whole = _spread(layer, x, weight.T, bias, keep=ctx.needs_input_grad[1])
        ctx.save_for_backward(whole, weight)
        ctx.layer = layer
        return y.detach()  # a view could not be changed in place

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        whole, weight = ctx.saved_tensors
        dx = _combine(ctx.layer, dy, weight, None) if ctx.needs_input_grad[0] else None
        return dx, *_parameter_gradients(ctx, whole, _rows(dy)), None


class _Row(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, layer: Any) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.layer = layer
        return _combine(layer, x, weight.T, bias).detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        dx, whole_dy = _spread(ctx.layer, dy, weight, None, keep=True)
        return dx, *_parameter_gradients(ctx, _rows(x), whole_dy), None


class _ParallelLinear(nn.Module):
    _split_axis: int  # of the [out, in] weight
    in_features: int
    out_features: int
    sequence_parallel: bool
    weight: nn.Parameter
    bias: nn.Parameter | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        group: _Group | None = None,
        sequence_parallel: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        """The sizes are the whole layer's. Ranks that are seeded alike start as its shards."""
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self._group, self.sequence_parallel = group, sequence_parallel
        self._rank, self._size = _rank_and_size(self.group)
        self._packed: tuple[tuple[int, int], plait.PackedWeights] | None = None
        split = (out_features, in_features)[self._split_axis]
        if split % self._size != 0:
            raise plait.ArgumentError(f"{self._size} ranks cannot share {split} features equally")
        self._take_shard(nn.Linear(in_features, out_features, bias, device, dtype))

    @classmethod
    def from_linear(
        cls, linear: nn.Linear, *, group: _Group | None = None, sequence_parallel: bool = False
    ) -> Self:
        """This rank's shard of a whole layer, which all ranks have."""
        sizes = linear.in_features, linear.out_features
        layer = cls(*sizes, group=group, sequence_parallel=sequence_parallel, device="meta")
        layer._take_shard(linear)
        return layer

    def _take_shard(self, linear: nn.Linear) -> None:
        def shard(whole: Tensor, axis: int) -> nn.Parameter:
            part = whole.chunk(self._size, axis)[self._rank] if axis < whole.ndim else whole
            copy = part.detach().clone(memory_format=torch.contiguous_format)
            return nn.Parameter(copy, whole.requires_grad)

        self.weight = shard(linear.weight, self._split_axis)
        self.bias = None if linear.bias is None else shard(linear.bias, self._split_axis)

    @property
    def group(self) -> _Group:
        """The one that was given, or the default group of the moment."""
        return self._group or dist.distributed_c10d._get_default_group()

    def pack(self) -> Self:
        """Keeps a packed copy of the weight, for calls that need no gradient. It is dropped once
        the weight changes, except through `.data`, which PyTorch does not track."""
        self._packed = self._weight_state(), plait.PackedWeights(self.weight.T)
        return self

    def _weight_state(self) -> tuple[int, int]:
        weight = self.weight
        return weight.data_ptr(), 0 if weight.is_inference() else weight._version

    def _operands(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """The input, weight and bias, in the type that torch.autocast asks for, if it does."""
        if not torch.is_autocast_enabled(x.device.type):
            return x, self.weight, self.bias
        dtype = torch.get_autocast_dtype(x.device.type)
        bias = None if self.bias is None else self.bias.to(dtype)
        return x.to(dtype), self.weight.to(dtype), bias

    def _fastest(self, weight: Tensor) -> Any:
        if self._packed is not None and self._packed[0] != self._weight_state():
            self._packed = None
        return weight.T if self._packed is None or weight is not self.weight else self._packed[1]

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_packed": None}  # type: ignore[no-untyped-call]

    def extra_repr(self) -> str:
        """What PyTorch prints between the brackets."""
        return (
            f"{self.in_features}, {self.out_features}, bias={self.bias is not None}, "
            f"sequence_parallel={self.sequence_parallel}, rank {self._rank} of {self._size}"
        )


class ColumnParallelLinear(_ParallelLinear):
    """Each rank has some of the output features, and gives only those."""

    _split_axis = 0

    def forward(self, x: Tensor) -> Tensor:
        """Maps [..., in_features] to this rank's share of the output features."""
        x, weight, bias = self._operands(x)
        if not torch.is_grad_enabled():
            return _spread(self, x, self._fastest(weight), bias, keep=False)[0]
        y: Tensor = _Column.apply(x, weight, bias, self)
        return y


class RowParallelLinear(_ParallelLinear):
    """Each rank has some of the input features, and takes only those. All have the whole bias, and
    get the same gradient for it."""

    _split_axis = 1

    def forward(self, x: Tensor) -> Tensor:
        """Maps this rank's share of the input features to [..., out_features]."""
        x, weight, bias = self._operands(x)
        if not torch.is_grad_enabled():
            return _combine(self, x, self._fastest(weight), bias)
        y: Tensor = _Row.apply(x, weight, bias, self)
        return y
