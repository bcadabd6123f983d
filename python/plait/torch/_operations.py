"""PyTorch's operations in terms of plait's. The names and signatures are PyTorch's."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from inspect import unwrap
from sys import _getframe
from typing import Any, TypeVar

import torch.distributed as dist
from torch import Tensor
from torch._C import _distributed_c10d as c10d
from torch.autograd import profiler

import plait
from plait import _core
from plait.torch._call import Blocks, Call, Collective
from plait.torch._cuda import CudaCollective
from plait.torch._group import Group, deadline_of
from plait.torch._sparse import all_reduce_sparse
from plait.torch._tensors import OPERATORS
from plait.torch._work import Finished, Running

# Tensors of a list up to this size are packed into one buffer, which has more algorithms to choose
# from. Larger ones are not worth copying.
PACKED_BYTES = 16 << 10

# Each operation's number of arguments, and the type of the last.
SIGNATURES: dict[str, tuple[int, type]] = {
    "allreduce": (2, c10d.AllreduceOptions),
    "allreduce_coalesced": (2, c10d.AllreduceCoalescedOptions),
    "reduce": (2, c10d.ReduceOptions),
    "reduce_scatter": (3, c10d.ReduceScatterOptions),
    "reduce_scatter_single": (3, c10d.ReduceScatterOptions),
    "reduce_scatter_single_coalesced": (3, c10d.ReduceScatterOptions),
    "broadcast": (2, c10d.BroadcastOptions),
    "allgather": (3, c10d.AllgatherOptions),
    "allgather_coalesced": (3, c10d.AllgatherOptions),
    "all_gather_single": (3, c10d.AllgatherOptions),
    "all_gather_single_coalesced": (3, c10d.AllgatherOptions),
    "gather": (3, c10d.GatherOptions),
    "gather_single": (3, c10d.GatherOptions),
    "scatter": (3, c10d.ScatterOptions),
    "alltoall": (3, c10d.AllToAllOptions),
    "all_to_all_single": (5, c10d.AllToAllOptions),
    "barrier": (1, c10d.BarrierOptions),
    "send": (3, int),
    "recv": (3, int),
    "recv_anysource": (2, int),
}

DONE = Finished([])
_STOCK_ALL_REDUCE = getattr(unwrap(dist.distributed_c10d.all_reduce), "__code__", None)
_MS = timedelta(milliseconds=1)
_Item = TypeVar("_Item")


def reduced_at_once(group: Group, tensor: Tensor, opts: Any, caller_depth: int = 2) -> bool:
    """The usual all-reduce spends most of its time in Python, so this skips all that it can.

    The back end's caller must be `dist.all_reduce`, which sets no timeout and only waits for the
    work, so that `DONE` will do.
    """
    try:
        if _getframe(caller_depth).f_code is not _STOCK_ALL_REDUCE or opts.asyncOp:
            return False
        op = OPERATORS[hash(opts.reduceOp)]
    except (ValueError, KeyError):  # a thread of C++, or an operator with a factor
        return False
    if not (tensor.is_cpu and tensor.is_contiguous()):
        return False
    group.lock.acquire()  # in half the time of `with`
    try:
        _core.all_reduce(group.collectives._handle, tensor, None, op, None)
        group.collectives_started += 1
    except (TypeError, plait.ArgumentError):
        return False  # nothing has started, and the long way converts it or says why not
    finally:
        group.lock.release()
    return True


class Operations:
    group: Group
    _caller_depth = 2  # in frames, from a function that one of these methods calls

    def _collective(self, name: str, tensor: Tensor, result: Sequence[Any], opts: Any) -> Call:
        if tensor.is_cpu:
            return Collective(self.group, name, result, opts)
        if tensor.is_cuda:
            return CudaCollective(self.group, name, result, opts, tensor.device)
        raise TypeError(f"plait takes CPU and CUDA tensors, and this one is on {tensor.device}")

    # ---- Reductions ----

    def allreduce(self, tensors: list[Tensor], opts: Any) -> dist.Work:
        tensor, group = _only(tensors), self.group
        is_timed = profiler._is_profiler_enabled
        if not is_timed and reduced_at_once(group, tensor, opts, self._caller_depth):
            return DONE
        if tensor.is_sparse:
            return all_reduce_sparse(group, tensor, opts.reduceOp)
        with self._collective("all_reduce", tensor, tensors, opts) as call:
            op = call.operator(opts.reduceOp, tensor)
            call.comm.all_reduce(call.target(tensor, also_read=True), op=op, stream=call.stream)
        return call.work

    def allreduce_sparse(self, tensors: list[Tensor], opts: Any) -> dist.Work:
        return Operations.allreduce(self, tensors, opts)

    def allreduce_coalesced(self, tensors: list[Tensor], opts: Any) -> dist.Work:
        first = _first(tensors)
        with self._collective("all_reduce_coalesced", first, tensors, opts) as call:
            total_bytes = sum(tensor.numel() for tensor in tensors) * first.itemsize
            if total_bytes <= PACKED_BYTES * len(tensors) and _are_alike(tensors):
                ops = [call.operator(opts.reduceOp, first)]
                arrays = [call.packed_targets(tensors, also_read=True).array]
            else:
                ops = [call.operator(opts.reduceOp, tensor) for tensor in tensors]
                arrays = [call.target(tensor, also_read=True) for tensor in tensors]
            for array, op in zip(arrays, ops, strict=True):
                call.comm.all_reduce(array, op=op, stream=call.stream)
            call.confirm()
        return call.work

    def reduce(self, tensors: list[Tensor], opts: Any) -> dist.Work:
        tensor, root = _only(tensors), opts.rootRank
        with self._collective("reduce", tensor, tensors, opts) as call:
            op = call.operator(opts.reduceOp, tensor)
            is_root = root == self.group.rank
            array = call.target(tensor, also_read=True) if is_root else call.source(tensor)
            call.comm.reduce(array, root=root, op=op, stream=call.stream)
        return call.work

    def reduce_scatter(
        self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any
    ) -> dist.Work:
        output, parts = _only(outputs), _only(inputs)
        self._check_list("input_list", parts, output, own=output)
        with self._collective("reduce_scatter", output, outputs, opts) as call:
            op, target = call.operator(opts.reduceOp, output), call.target(output)
            if _are_even(parts) and _is_packed(output):
                call.move(call.comm.reduce_scatter, call.packed_sources(parts).array, target, op=op)
            else:
                array, counts, offsets = call.sources(parts, outputs)
                how = {"op": op, "counts": counts, "offsets": offsets}
                call.move(call.comm.reduce_scatter, array, target, **how)
                call.confirm()
        return call.work

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any) -> dist.Work:
        with self._collective("reduce_scatter", output, [output], opts) as call:
            op = call.operator(opts.reduceOp, input)
            call.move(call.comm.reduce_scatter, *_pair(call, input, output), op=op)
        return call.work

    def reduce_scatter_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], opts: Any
    ) -> dist.Work:
        with self._collective("reduce_scatter_coalesced", _first(outputs), outputs, opts) as call:
            ops = [call.operator(opts.reduceOp, input) for input in inputs]
            for part, whole in zip(outputs, inputs, strict=True):
                self._check_share("input", whole, part)
            pairs = [_pair(call, *pair) for pair in zip(inputs, outputs, strict=True)]
            for pair, op in zip(pairs, ops, strict=True):
                call.move(call.comm.reduce_scatter, *pair, op=op)
            call.confirm()
        return call.work

    # ---- Collectives that only move data ----

    def broadcast(self, tensors: list[Tensor], opts: Any) -> dist.Work:
        tensor, root = _only(tensors), opts.rootRank
        with self._collective("broadcast", tensor, tensors, opts) as call:
            array = call.source(tensor) if root == self.group.rank else call.target(tensor)
            call.comm.broadcast(array, root=root, stream=call.stream)
        return call.work

    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any) -> dist.Work:
        parts, input = _only(outputs), _only(inputs)
        self._check_list("tensor_list", parts, input, own=input)
        with self._collective("all_gather", input, parts, opts) as call:
            _all_gather(call, parts, input)
        return call.work

    def allgather_coalesced(
        self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any
    ) -> dist.Work:
        """`outputs[r][i]` gets `inputs[i]` of rank r."""
        if any(len(of_rank) != len(inputs) for of_rank in outputs):
            raise ValueError(
                f"each list of outputs needs {len(inputs)} tensors, one for each input"
            )
        columns = [[of_rank[i] for of_rank in outputs] for i in range(len(inputs))]
        for parts, input in zip(columns, inputs, strict=True):
            self._check_list("output_tensor_lists", parts, input, own=input)
        result = [part for of_rank in outputs for part in of_rank]
        with self._collective("all_gather_coalesced", _first(inputs), result, opts) as call:
            for parts, input in zip(columns, inputs, strict=True):
                _all_gather(call, parts, input)
            call.confirm()
        return call.work

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any) -> dist.Work:
        with self._collective("all_gather", output, [output], opts) as call:
            call.move(call.comm.all_gather, *_pair(call, input, output))
        return call.work

    def all_gather_single_coalesced(
        self, outputs: list[Tensor], inputs: list[Tensor], opts: Any
    ) -> dist.Work:
        with self._collective("all_gather_coalesced", _first(outputs), outputs, opts) as call:
            for whole, part in zip(outputs, inputs, strict=True):
                self._check_share("output", whole, part)
            for pair in [_pair(call, *pair) for pair in zip(inputs, outputs, strict=True)]:
                call.move(call.comm.all_gather, *pair)
            call.confirm()
        return call.work

    def gather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any) -> dist.Work:
        input, root = _only(inputs), opts.rootRank
        parts = self._list_of_root("gather_list", outputs, input, root)
        with self._collective("gather", input, parts, opts) as call:
            if _is_packed(input):
                target = call.packed_targets(parts).array if parts else None
                call.move(call.comm.gather, call.source(input), target, root=root)
            else:
                source, size = call.source(input), self.group.size
                targets = call.targets(parts) if parts else Blocks.of_one(source, None, size)
                _all_to_all(call, Blocks.of_one(source, root, size), targets)
        return call.work

    def gather_single(self, output: Tensor, input: Tensor, opts: Any) -> dist.Work:
        root = opts.rootRank
        with self._collective("gather", input, [output], opts) as call:
            pair = (
                _pair(call, input, output)
                if root == self.group.rank
                else (call.source(input), None)
            )
            call.move(call.comm.gather, *pair, root=root)
        return call.work

    def scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any) -> dist.Work:
        output, root = _only(outputs), opts.rootRank
        parts = self._list_of_root("scatter_list", inputs, output, root)
        with self._collective("scatter", output, outputs, opts) as call:
            if _is_packed(output):
                source = call.packed_sources(parts).array if parts else None
                call.move(call.comm.scatter, source, call.target(output), root=root)
            else:
                target, size = call.target(output), self.group.size
                sources = (
                    call.sources(parts, outputs) if parts else Blocks.of_one(target, None, size)
                )
                _all_to_all(call, sources, Blocks.of_one(target, root, size))
        return call.work

    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any) -> dist.Work:
        first = _first(inputs)
        self._check_list("input_tensor_list", inputs, first)
        self._check_list("output_tensor_list", outputs, first)
        with self._collective("all_to_all", first, outputs, opts) as call:
            _all_to_all(call, call.sources(inputs, outputs), call.targets(outputs))
        return call.work

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_splits: list[int],
        input_splits: list[int],
        opts: Any,
    ) -> dist.Work:
        with self._collective("all_to_all", output, [output], opts) as call:
            source, target = _pair(call, input, output)
            sent = self._split("input", input, source, input_splits)
            received = self._split("output", output, target, output_splits)
            if input_splits or output_splits:
                _all_to_all(call, sent, received)
            else:
                call.move(call.comm.all_to_all, source, target)
        return call.work

    # ---- Barriers ----

    def barrier(self, opts: Any) -> dist.Work:
        with Collective(self.group, "barrier", [], opts) as call:
            call.comm.barrier()
            # As with Gloo, the results of earlier collectives are there after it.
            call.steps += [partial(work.ends_within, None) for work in self.group.backlog.take()]
        return call.work

    def _monitored_barrier(self, timeout: timedelta, wait_all_ranks: bool) -> None:
        """As with Gloo, only rank 0 keeps the time, and errors open with Gloo's words."""
        rank, opts = self.group.rank, c10d.BarrierOptions()
        opts.asyncOp = False
        if rank == 0:
            opts.timeout = timedelta(seconds=deadline_of(timeout))
        try:
            Operations.barrier(self, opts)
        except (plait.TimeoutError, plait.PeerError) as error:
            late = list(error.failed_ranks)
            if rank != 0:
                what = f"Rank {rank} successfully reached monitoredBarrier, but received errors "
                what += "while waiting for send/recv from rank 0"
            elif not late or not timeout:
                what = "Rank 0 timed out in monitoredBarrier"
            else:
                who = f"Ranks {', '.join(map(str, late))}" if wait_all_ranks else f"Rank {late[0]}"
                what = f"{who} failed to pass monitoredBarrier in {timeout // _MS} ms"
            error.args = (f"{what}: {error}",)
            raise

    # ---- Messages ----

    def send(self, tensors: list[Tensor], to: int, tag: int) -> dist.Work:
        with Call(self.group.messages, "send", tensors, in_background=True) as call:
            call.comm.send(call.source(_only(tensors)), to, tag=tag)
        return call.work

    def recv(self, tensors: list[Tensor], source: int, tag: int) -> dist.Work:
        with Call(self.group.messages, "recv", tensors, in_background=True) as call:
            receipt = call.comm.recv(call.target(_only(tensors)), source=source, tag=tag)
        assert isinstance(call.work, Running)
        call.work.receipt = receipt
        return call.work

    def recv_anysource(self, tensors: list[Tensor], tag: int) -> dist.Work:
        return Operations.recv(self, tensors, plait.ANY_SOURCE, tag)

    # ---- The group ----

    def getBackendName(self) -> str:
        return "plait"

    def set_timeout(self, timeout: timedelta) -> None:
        self.group.set_timeout(timeout)

    def _get_sequence_number_for_group(self) -> int:
        return self.group.collectives_started

    def _set_sequence_number_for_group(self) -> None:
        """It starts from zero on every rank."""

    def abort(self) -> None:
        self.group.abort()

    def shutdown(self) -> None:
        self.group.close()

    def _without(self, lost: list[int], flags: int) -> Group:
        return self.group.without(lost, interrupt=bool(flags & dist.distributed_c10d.SHRINK_ABORT))

    # ---- Arguments ----

    def _check_list(
        self, name: str, parts: Sequence[Tensor], like: Tensor, own: Tensor | None = None
    ) -> None:
        if len(parts) != self.group.size:
            raise ValueError(f"{name} has {len(parts)} tensors; give {self.group.size}, one a rank")
        if not _are_alike([like, *parts]):
            raise ValueError(f"every tensor of {name} must be {like.dtype}, on {like.device}")
        if own is not None and (found := parts[self.group.rank].numel()) != own.numel():
            raise ValueError(
                f"this rank's tensor in {name} has {found} elements, and needs {own.numel()}"
            )

    def _check_share(self, name: str, whole: Tensor, part: Tensor) -> None:
        """For calls in several parts, of which none must start unless all can."""
        if whole.numel() != part.numel() * self.group.size:
            raise ValueError(
                f"an {name} has {whole.numel()} elements, and needs {part.numel()} for each of "
                f"{self.group.size} ranks"
            )

    def _list_of_root(
        self, name: str, lists: list[list[Tensor]], like: Tensor, root: int
    ) -> list[Tensor]:
        if not 0 <= root < self.group.size:
            raise ValueError(f"the root is {root}; give a rank from 0 to {self.group.size - 1}")
        if root != self.group.rank:
            return []
        parts = _only(lists)
        self._check_list(name, parts, like)
        if not _are_even([like, *parts]):
            raise ValueError(f"every tensor of {name} must have {like.numel()} elements")
        return parts

    def _split(self, name: str, tensor: Tensor, array: Tensor, splits: list[int]) -> Blocks:
        """Splits count the rows of `tensor`, and plait the elements of `array`."""
        size, rows = self.group.size, (tensor.shape or (1,))[0]
        rows_each = splits or [rows // size] * size
        if len(rows_each) != size or sum(rows_each) != rows or min(rows_each) < 0:
            how = f"as {splits}" if splits else "evenly"
            raise ValueError(f"the {name}'s {rows} rows do not split {how} among {size} ranks")
        row = array.numel() // max(rows, 1)
        return Blocks(array, [count * row for count in rows_each], None)


def _only(items: Sequence[_Item]) -> _Item:
    if len(items) != 1:
        raise ValueError(f"plait takes one tensor or list from each rank, and got {len(items)}")
    return items[0]


def _first(tensors: Sequence[Tensor]) -> Tensor:
    if not tensors:
        raise ValueError("the list of tensors is empty")
    return tensors[0]


def _are_alike(tensors: Sequence[Tensor]) -> bool:
    return len({(tensor.dtype, tensor.device) for tensor in tensors}) == 1


def _are_even(tensors: Sequence[Tensor]) -> bool:
    return len({tensor.numel() for tensor in tensors}) == 1


def _is_packed(block: Tensor) -> bool:
    return block.numel() * block.itemsize <= PACKED_BYTES or not block.is_cpu


def _pair(call: Call, input: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
    if input.dtype != output.dtype or input.device != output.device:
        raise ValueError(
            f"the input is {input.dtype} on {input.device}, but the output is {output.dtype} on "
            f"{output.device}"
        )
    return call.source(input), call.target(output)


def _all_gather(call: Call, parts: Sequence[Tensor], input: Tensor) -> None:
    source = call.source(input)
    if _are_even(parts) and _is_packed(input):
        call.move(call.comm.all_gather, source, call.packed_targets(parts).array)
    else:
        array, counts, offsets = call.targets(parts)
        call.move(call.comm.all_gather, source, array, counts=counts, offsets=offsets)
        call.confirm()


def _all_to_all(call: Call, sources: Blocks, targets: Blocks) -> None:
    call.move(
        call.comm.all_to_all,
        sources.array,
        targets.array,
        send_counts=sources.counts,
        send_offsets=sources.offsets,
        recv_counts=targets.counts,
        recv_offsets=targets.offsets,
    )
    call.confirm()
