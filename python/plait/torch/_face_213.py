"""What PyTorch 2.13 sees of a group. A back end cannot be written in Python there, so the process
group is its own, and cannot be shared with another."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

from plait.torch._group import Group
from plait.torch._operations import Operations


def _in_every_form(name: str, options_type: type) -> Callable[..., dist.Work]:
    """PyTorch's own method turns the short forms of a call into the full one, and calls back."""
    operation, stock = getattr(Operations, name), getattr(dist.ProcessGroup, name)

    def method(self: "ProcessGroup", *args: Any, **kwargs: Any) -> Any:
        if args and type(args[-1]) is options_type:
            return operation(self, *args)
        return stock(self, *args, **kwargs)

    return method


def _with_default(name: str, options_type: type) -> Callable[..., dist.Work]:
    """For the calls that PyTorch's own method does not hand back."""
    operation = getattr(Operations, name)

    def method(self: "ProcessGroup", *args: Any, opts: Any = None) -> Any:
        if args and type(args[-1]) is options_type:
            return operation(self, *args)
        return operation(self, *args, opts or options_type())

    return method


class ProcessGroup(Operations, dist.ProcessGroup):  # type: ignore[misc]
    supports_shrinking = True
    supports_splitting = supports_coalescing = False

    def __init__(self, group: Group, store: dist.Store) -> None:
        dist.ProcessGroup.__init__(self, group.rank, group.size)  # type: ignore[call-arg]
        self.group, group.face = group, self
        self._store, self._name, self._description = store, "", ""

    allreduce = _in_every_form("allreduce", c10d.AllreduceOptions)
    broadcast = _in_every_form("broadcast", c10d.BroadcastOptions)
    allgather = _in_every_form("allgather", c10d.AllgatherOptions)
    reduce_scatter = _in_every_form("reduce_scatter", c10d.ReduceScatterOptions)
    barrier = _in_every_form("barrier", c10d.BarrierOptions)
    reduce = _with_default("reduce", c10d.ReduceOptions)
    gather = _with_default("gather", c10d.GatherOptions)
    scatter = _with_default("scatter", c10d.ScatterOptions)
    alltoall = _with_default("alltoall", c10d.AllToAllOptions)
    allreduce_coalesced = _with_default("allreduce_coalesced", c10d.AllreduceCoalescedOptions)
    all_to_all_single = alltoall_base = _with_default("all_to_all_single", c10d.AllToAllOptions)
    all_gather_single = _allgather_base = _with_default("all_gather_single", c10d.AllgatherOptions)
    reduce_scatter_single = _reduce_scatter_base = _with_default(
        "reduce_scatter_single", c10d.ReduceScatterOptions
    )
    allgather_into_tensor_coalesced = Operations.all_gather_single_coalesced
    reduce_scatter_tensor_coalesced = Operations.reduce_scatter_single_coalesced

    def monitored_barrier(self, timeout: timedelta, wait_all_ranks: bool = False) -> None:
        self._monitored_barrier(timeout, wait_all_ranks)

    def shrink(self, lost: list[int], flags: int = 0, options: object = None) -> "ProcessGroup":
        return ProcessGroup(self._without(lost, flags), self._store)

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu"), torch.device("cuda")]

    def _get_backend(self, device: torch.device) -> Any:
        return self

    def get_group_store(self) -> dist.Store:
        return self._store

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description


create = process_group = ProcessGroup
