"""How PyTorch's tensors and operators become plait's."""

import torch
import torch.distributed as dist
from torch import Tensor

import plait

_Kind = dist.ReduceOp

# By number, which is also the hash of a ReduceOp and the quickest thing to ask one for.
OPERATORS: dict[int, int] = {
    _Kind.SUM.value: plait.SUM,
    _Kind.AVG.value: plait.AVG,
    _Kind.PRODUCT.value: plait.PROD,
    _Kind.MIN.value: plait.MIN,
    _Kind.MAX.value: plait.MAX,
    _Kind.BAND.value: plait.BAND,
    _Kind.BOR.value: plait.BOR,
    _Kind.BXOR.value: plait.BXOR,
}

TYPES = {getattr(torch, dtype.name): dtype for dtype in plait.DType}


def check_reducible(tensor: Tensor) -> None:
    if tensor.dtype not in TYPES:
        raise TypeError(f"plait can move {tensor.dtype} but not reduce it; convert it first")


def is_dense(tensor: Tensor) -> bool:
    """Whether its memory holds its values, in order and nothing else."""
    if tensor.layout is not torch.strided:
        raise TypeError(f"only all_reduce takes sparse tensors, in COO form; got {tensor.layout}")
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def as_known_type(dense: Tensor) -> Tensor:
    """The same memory, as bytes if plait lacks its type."""
    if dense.dtype in TYPES:
        return dense
    start, memory = int(dense.storage_offset()) * dense.itemsize, dense.untyped_storage()
    empty = torch.empty(0, dtype=torch.uint8, device=dense.device)
    return empty.set_(memory, start, (dense.nbytes,), (1,))


def check_writable(tensor: Tensor) -> None:
    if tensor.numel() > 0 and _overlaps_itself(tensor):
        raise ValueError(
            f"elements of the output share memory (shape {tuple(tensor.shape)}, strides "
            f"{tensor.stride()}), as they do in an expanded tensor; clone it first"
        )


def _overlaps_itself(tensor: Tensor) -> bool:
    axes = sorted((s, n) for s, n in zip(tensor.stride(), tensor.shape, strict=True) if n > 1)
    reach, is_nested = 1, True
    for stride, length in axes:
        is_nested &= stride >= reach
        reach += stride * (length - 1)
    if is_nested or reach < tensor.numel():
        return not is_nested
    places = torch.arange(reach).as_strided(tensor.shape, tensor.stride())
    return bool(places.flatten().bincount().max() > 1)


def overwrite(tensor: Tensor, values: Tensor) -> None:
    """Writes as a collective does: from any thread, and unseen by autograd."""
    if tensor.is_inference():
        with torch.inference_mode():
            tensor.copy_(values)
    else:
        tensor.data.copy_(values)
