"""One call of the back end: where and when it runs, and the copies that its tensors need."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from datetime import timedelta
from functools import partial
from types import TracebackType
from typing import Any, NamedTuple, Self

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd import profiler

import plait
from plait import _core
from plait.torch._group import Group, deadline_of
from plait.torch._tensors import (
    OPERATORS,
    TYPES,
    as_known_type,
    check_reducible,
    check_writable,
    is_dense,
    overwrite,
)
from plait.torch._work import Finished, Running, Step

_NO_TIMEOUT = timedelta(0)  # PyTorch's own mark for it is negative


class Blocks(NamedTuple):
    """A list of tensors as one buffer. With no offsets, the blocks follow each other."""

    array: Any
    counts: list[int]
    offsets: list[int] | None

    @staticmethod
    def of_one(array: Tensor, rank: int | None, size: int) -> "Blocks":
        """All but the block of `rank` are empty."""
        return Blocks(array, [array.numel() * (r == rank) for r in range(size)], [0] * size)


class Call:
    """The body of `with call:` makes plait's calls, and `call.work` is there after it."""

    stream: plait.Stream | None = None
    work: Finished
    _span: ExitStack | None = None  # in the profiler

    def __init__(
        self,
        comm: plait.Communicator,
        name: str,
        result: Sequence[Any],
        in_background: bool,
    ) -> None:
        self.comm, self.name, self.result = comm, name, result
        self.steps: list[Step] = []
        self._operators: list[int] = []
        self._background = plait.background() if in_background else None

    def __enter__(self) -> Self:
        if profiler._is_profiler_enabled:
            self._span = ExitStack()
            self._span.enter_context(profiler.record_function(f"plait:{self.name}"))
        if self._background is not None:
            self._request = self._background.__enter__()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        try:
            if self._background is not None:
                self._background.__exit__(kind, error, trace)
            if kind is None:
                self.work = self._started() if self._background else self._finished()
        finally:
            for made in self._operators:
                self.comm.free_op(made)
            if self._span is not None:
                self._span.close()

    def _started(self) -> Finished:
        return Running(self.result, self._request, self.steps, None)

    def _finished(self) -> Finished:
        for step in self.steps:
            step()
        return Finished(self.result)

    def operator(self, op: dist.ReduceOp, tensor: Tensor) -> int:
        check_reducible(tensor)
        if hash(op) in OPERATORS:
            return OPERATORS[hash(op)]
        if op.op != dist.ReduceOp.PREMUL_SUM:
            raise ValueError(f"plait has no operator {op.op.name}")
        factor = op.__getstate__()[1]  # type: ignore[index]
        made = self.comm.premul_sum(torch.as_tensor(factor, dtype=tensor.dtype, device="cpu"))
        self._operators.append(made)
        return made

    def _takes(self, tensor: Tensor) -> bool:
        """Whether plait can use the tensor's own memory. Here, a GPU's goes through the host."""
        return is_dense(tensor) and tensor.is_cpu

    def _scratch(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, device="cpu")

    def _copy_of(self, tensor: Tensor) -> Tensor:
        return self._scratch(tensor.shape, tensor.dtype).copy_(tensor.detach())

    def source(self, tensor: Tensor) -> Tensor:
        return as_known_type(tensor if self._takes(tensor) else self._copy_of(tensor))

    def target(self, tensor: Tensor, *, also_read: bool = False) -> Tensor:
        if self._takes(tensor):
            return as_known_type(tensor)
        check_writable(tensor)
        stand_in = self._copy_of(tensor) if also_read else self._scratch(tensor.shape, tensor.dtype)
        self.steps.append(partial(overwrite, tensor, stand_in))
        return as_known_type(stand_in)

    def packed_sources(self, tensors: Sequence[Tensor]) -> Blocks:
        parts = [_flat(self.source(tensor)) for tensor in tensors]
        return Blocks(torch.cat(parts), [part.numel() for part in parts], None)

    def packed_targets(self, tensors: Sequence[Tensor], *, also_read: bool = False) -> Blocks:
        first_later_step = len(self.steps)
        parts = [_flat(self.target(tensor, also_read=also_read)) for tensor in tensors]
        starts = [part.data_ptr() for part in parts if part.numel() > 0]
        if len(set(starts)) < len(starts):
            raise ValueError("a tensor is in the list of outputs twice; give each rank its own")
        counts = [part.numel() for part in parts]
        packed = torch.cat(parts) if also_read else self._scratch([sum(counts)], parts[0].dtype)
        self.steps.insert(first_later_step, partial(_unpack, packed, parts, counts))
        return Blocks(packed, counts, None)

    def sources(self, tensors: Sequence[Tensor], outputs: Sequence[Tensor]) -> Blocks:
        written = set(map(_storage_of, outputs))
        if written.isdisjoint(map(_storage_of, tensors)) and _are_aligned(tensors):
            return _where_they_lie([self.source(tensor) for tensor in tensors])
        return self.packed_sources(tensors)

    def targets(self, tensors: Sequence[Tensor]) -> Blocks:
        if _are_aligned(tensors):
            return _where_they_lie([self.target(tensor) for tensor in tensors])
        return self.packed_targets(tensors)

    def move(self, operation: Callable[..., object], source: Any, target: Any, **how: Any) -> None:
        """PyTorch lets an input overlap the output in any way, and plait only in place."""
        try:
            operation(source, target, stream=self.stream, **how)
            return
        except plait.ArgumentError:
            if not isinstance(source, Tensor):
                raise
        operation(source.detach().clone(), target, stream=self.stream, **how)

    def confirm(self) -> None:
        """Ends a call whose ranks are checked only in pairs, or that is several of plait's. A
        mismatch then fails on every rank, and a longer list does not run into the next call."""
        self.comm.barrier(stream=self.stream)


class Collective(Call):
    """A call that takes its turn among the group's collectives, under PyTorch's options."""

    def __init__(self, group: Group, name: str, result: Sequence[Any], options: Any) -> None:
        super().__init__(group.collectives, name, result, options.asyncOp)
        self.group = group
        timeout = options.timeout
        self.timeout_s = deadline_of(timeout) if timeout > _NO_TIMEOUT else None

    def __enter__(self) -> Self:
        self.group.lock.acquire()
        self.group.collectives_started += 1
        try:
            if self.timeout_s is not None and self._background is None:
                self.comm.set_timeout(self.timeout_s)
            return super().__enter__()
        except BaseException:
            self.group.lock.release()
            raise

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        try:
            super().__exit__(kind, error, trace)
        finally:
            if self.timeout_s is not None and not self.comm.closed:
                self.comm.set_timeout(self.group.timeout_s)
            self.group.lock.release()

    def _started(self) -> Finished:
        work = Running(self.result, self._request, self.steps, self.group.backlog, self.timeout_s)
        self.group.backlog.add(work)
        return work


def _storage_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _flat(dense: Tensor) -> Tensor:
    return dense if dense.dim() == 1 and not dense.requires_grad else dense.data.view(-1)


def _unpack(packed: Tensor, parts: list[Tensor], counts: list[int]) -> None:
    with torch.inference_mode() if any(map(Tensor.is_inference, parts)) else nullcontext():
        torch.split_with_sizes_copy(packed, counts, out=parts)


def _are_aligned(tensors: Sequence[Tensor]) -> bool:
    return not any(tensor.data_ptr() % tensor.itemsize for tensor in tensors)


def _where_they_lie(parts: list[Tensor]) -> Blocks:
    """Blocks may lie anywhere, so separate tensors need no copy."""
    counts = [part.numel() for part in parts]
    extents = [(part.data_ptr(), part.nbytes) for part in parts]
    used = [extent for extent in extents if extent[1] > 0]
    if not used:
        return Blocks(parts[0], counts, None)
    base, end, item_bytes = min(used)[0], max(map(sum, used)), parts[0].itemsize
    offsets = [(start - base) // item_bytes if length > 0 else 0 for start, length in extents]
    whole = _core.wrap(base, (end - base) // item_bytes, TYPES[parts[0].dtype], parts)
    return Blocks(whole, counts, offsets)
