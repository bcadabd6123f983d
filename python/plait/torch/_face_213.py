"""What PyTorch 2.13 sees of a group. A back end cannot be written in Python there, so the process
group is its own, and cannot be shared with another."""

from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Store
from torch.utils import _python_dispatch

import plait
from plait.torch._group import Group
from plait.torch._operations import SIGNATURES, Operations

# PyTorch's own methods turn the short forms of these into the full ones, and call back.
_CALLED_BACK = ("allreduce", "broadcast", "allgather", "reduce_scatter", "barrier")
_OLDER_NAMES = {
    "all_gather_single": "_allgather_base",
    "all_gather_single_coalesced": "allgather_into_tensor_coalesced",
    "reduce_scatter_single": "_reduce_scatter_base",
    "reduce_scatter_single_coalesced": "reduce_scatter_tensor_coalesced",
    "all_to_all_single": "alltoall_base",
}


class ProcessGroup(Operations, dist.ProcessGroup):  # type: ignore[misc]
    supports_shrinking = True
    supports_splitting = supports_coalescing = False
    _caller_depth = Operations._caller_depth + 1  # for `_add_short_forms`

    def __init__(self, group: Group, store: Store) -> None:
        dist.ProcessGroup.__init__(self, group.rank, group.size)
        self.group, group.face = group, self
        self._store, self._name, self._description = store, "", ""

    def monitored_barrier(self, timeout: timedelta, wait_all_ranks: bool = False) -> None:
        self._monitored_barrier(timeout, wait_all_ranks)

    def shrink(self, lost: list[int], flags: int = 0, options: object = None) -> "ProcessGroup":
        return ProcessGroup(self._without(lost, flags), self._store)

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu"), torch.device("cuda")]

    def _get_backend(self, device: torch.device) -> Any:
        return self

    def get_group_store(self) -> Store:
        return self._store

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description


def _refuse_to_be_traced(name: str) -> None:
    """A tracer sees only the dispatcher, so its graph would lack the call."""
    has_proxies = False
    if _python_dispatch._is_in_torch_dispatch_mode:
        from torch.fx.experimental.proxy_tensor import get_proxy_mode

        has_proxies = get_proxy_mode() is not None
    if has_proxies or torch._C._is_tracing():
        raise plait.UnsupportedError(
            f"on PyTorch 2.13, plait's {name} cannot be traced; use torch.compile, functional "
            "collectives or a later PyTorch"
        )


def _add_short_forms(name: str, arguments: int, options_type: type) -> None:
    operation = getattr(Operations, name)

    def method(self: ProcessGroup, *args: Any, **kwargs: Any) -> Any:
        _refuse_to_be_traced(name)
        if options_type is int:  # a message, which has one form and ends with its tag
            return operation(self, *args, **kwargs)
        given = (*args, kwargs["opts"]) if "opts" in kwargs else args
        if given and type(given[-1]) is options_type:
            return operation(self, *given)
        if name in _CALLED_BACK:
            return getattr(dist.ProcessGroup, name)(self, *args, **kwargs)
        if len(args) == arguments - 1 and not kwargs:
            return operation(self, *args, options_type())
        raise TypeError(
            f"on PyTorch 2.13, plait lacks this form of {name}; use torch.distributed's"
        )

    setattr(ProcessGroup, name, method)
    setattr(ProcessGroup, _OLDER_NAMES.get(name, name), method)


for _name, (_arguments, _last) in SIGNATURES.items():
    _add_short_forms(_name, _arguments, _last)

CLASSES = (ProcessGroup,)
create = process_group = ProcessGroup
