"""What PyTorch 2.14 and later see of a group."""

import inspect
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _len_torch_dispatch_stack
from torch._C import _distributed_c10d as c10d
from torch._C._distributed_c10d import Store
from torch.autograd import profiler
from torch.utils import _python_dispatch

from plait.torch._cuda import communicator_for
from plait.torch._group import Group
from plait.torch._operations import DONE, SIGNATURES, Operations, reduced_at_once

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_HAS_JIT_TRACER = hasattr(torch.jit, "trace")


class Backend(Operations, c10d.Backend):
    """Reached through PyTorch's dispatcher, like any other back end."""

    # On 2.14 it crashes to ask for one of these that is not defined here.
    supports_splitting = supports_shrinking = True
    supports_coalescing = supports_reconfigure = supports_window = False
    supports_time_estimate = _supports_time_estimate = supports_abort_hooks = False

    def __init__(self, group: Group) -> None:
        c10d.Backend.__init__(self, group.rank, group.size)
        self.group, group.face = group, self

    @property
    def options(self) -> c10d.Backend.Options:
        return c10d.Backend.Options("plait", timedelta(seconds=self.group.timeout_s))

    def monitored_barrier(self, opts: Any, wait_all_ranks: bool = False) -> None:
        timeout = opts if isinstance(opts, timedelta) else opts.timeout
        self._monitored_barrier(timeout, wait_all_ranks)

    def shrink(self, lost: list[int], flags: int = 0, options: object = None) -> "Backend":
        return Backend(self._without(lost, flags))

    def split(self, store: Store, ranks: Sequence[int], opts: Any) -> "Backend | None":
        if self.group.rank in ranks:
            return Backend(self.group.subgroup(ranks, opts.group_name, opts._timeout))
        if torch.__version__ < "2.16.0a0":  # which would crash on None
            raise RuntimeError("before PyTorch 2.16 this split must cover all ranks; use new_group")
        return None

    def perform_nocolor_split(self, device: torch.device) -> None:
        """Ranks outside a new group have nothing to do."""

    def eager_connect_single_device(self, device: torch.device | None) -> None:
        if device is not None and device.type == "cuda":
            communicator_for(self.group, device)


class ProcessGroup(dist.ProcessGroup):
    """Takes calls straight to the back end: the way through the dispatcher is longer
    than a small all-reduce. Calls that anything could be watching for still go that way."""

    def __init__(self, group: Group, store: Store) -> None:
        super().__init__(store, group.rank, group.size)
        self._backend, self._has_hooks_from_python = Backend(group), False
        self._set_default_backend(self.BackendType.CUSTOM)
        for device in ("cpu", "cuda"):
            self._register_backend(torch.device(device), self.BackendType.CUSTOM, self._backend)

    def rank(self) -> int:
        return self._backend.group.rank

    def size(self) -> int:
        return self._backend.group.size

    def getBackendName(self) -> str:
        return "plait"

    def split_group(self, *args: Any, **kwargs: Any) -> Any:
        return super().split_group(*args, **kwargs) if self.rank() in args[0] else None

    def register_pre_hook(self, *args: Any, **kwargs: Any) -> None:
        self._has_hooks_from_python = True
        super().register_pre_hook(*args, **kwargs)

    def register_post_hook(self, *args: Any, **kwargs: Any) -> None:
        self._has_hooks_from_python = True
        super().register_post_hook(*args, **kwargs)

    def _is_watched(self) -> bool:
        return (
            self._has_hooks_from_python
            or profiler._is_profiler_enabled
            or _python_dispatch._is_in_torch_dispatch_mode  # also those of torch.export
            or _len_torch_dispatch_stack() > 0
            or _are_functorch_transforms_active()
            or (_HAS_JIT_TRACER and torch._C._is_tracing())
        )

    def allreduce(self, *args: Any, **kwargs: Any) -> dist.Work:
        """Written out, since here even the general shortcut would show."""
        if len(args) == 2 and type(args[1]) is c10d.AllreduceOptions and not self._is_watched():
            tensors, opts = args
            if len(tensors) == 1 and type(tensor := tensors[0]) in _PLAIN_TYPES:
                if reduced_at_once(self._backend.group, tensor, opts):
                    return DONE
                if tensor.is_cpu:
                    return self._backend.allreduce(tensors, opts)
        return super().allreduce(*args, **kwargs)


def _add_shortcut(name: str, arguments: int, last: type) -> None:
    """Of the several forms of a call, it takes the one that PyTorch's own functions use."""
    ours, stock = getattr(Backend, name), getattr(dist.ProcessGroup, name)

    def method(self: ProcessGroup, *args: Any, **kwargs: Any) -> Any:
        given = (*args, kwargs["opts"]) if "opts" in kwargs else args
        is_usual = len(given) == arguments and type(given[-1]) is last
        if is_usual and _are_plain(given) and not self._is_watched():
            return ours(self._backend, *given)
        return stock(self, *args, **kwargs)

    # PyTorch's method calls back into an override, unless its caller has the same name.
    method.__code__ = method.__code__.replace(co_name=name)
    setattr(ProcessGroup, name, method)


def _are_plain(items: Sequence[Any]) -> bool:
    for item in items:
        if type(item) is list:
            if not _are_plain(item):
                return False
        elif isinstance(item, Tensor) and not (type(item) in _PLAIN_TYPES and item.is_cpu):
            return False
    return True


for _name, (_arguments, _last) in SIGNATURES.items():
    if hasattr(dist.ProcessGroup, _name) and _name not in vars(ProcessGroup):
        _add_shortcut(_name, _arguments, _last)


CLASSES = (Backend, ProcessGroup)


def create(group: Group, store: Store) -> Backend | ProcessGroup:
    return process_group(group, store) if _may_replace_group() else Backend(group)


def process_group(group: Group, store: Store) -> ProcessGroup:
    return ProcessGroup(group, store)


def _may_replace_group() -> bool:
    """Whether the group being made has no other back end and no checks that would be lost. PyTorch
    does not pass on the first, so it is read from the caller; in doubt the answer is no."""
    if c10d.get_debug_level() == c10d.DebugLevel.DETAIL or os.getenv("TORCH_DIST_NAN_CHECK") == "1":
        return False
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "_new_process_group_helper":
        frame = frame.f_back
    return frame is not None and frame.f_locals.get("backend") == "plait"
