"""Changes to torch.distributed, made with the first group. None affects another back end."""

import functools
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, Store
from torch.distributed import distributed_c10d as c10d

from plait.torch._group import Group
from plait.torch._operations import Operations
from plait.torch._work import unmask

MakeProcessGroup = Callable[[Group, Store], dist.ProcessGroup]


@functools.cache
def apply(make_process_group: MakeProcessGroup) -> None:
    # plait has its own flight recorder. PyTorch's would miss the calls that skip the dispatcher.
    if hasattr(c10d, "_FR_SELF_RECORDING_BACKENDS"):
        c10d._FR_SELF_RECORDING_BACKENDS.add("plait")
    if hasattr(c10d, "_create_shrunk_process_group"):
        _build_shrunk_groups(make_process_group)
    if torch.__version__ < "2.14.0a0":
        _allow_monitored_barrier()
    if torch.__version__ < "2.16.0a0":
        for name in ("is_completed", "_source_rank"):
            _forward_to_our_work(name)


def _build_shrunk_groups(make_process_group: MakeProcessGroup) -> None:
    """PyTorch's way connects to the store again, which may have died with rank 0, and gives the
    survivors wrong global ranks."""
    stock = c10d._create_shrunk_process_group

    def create(backend: Any, global_ranks: list[int], metadata: Any, is_default: bool) -> Any:
        if not isinstance(backend, Operations):
            return stock(backend, global_ranks, metadata, is_default)
        group, name = backend.group, metadata["new_group_name"]
        if is_default:
            group.global_ranks = list(range(group.size))
        global_ranks[:] = group.global_ranks  # the caller goes on to register these
        shrunk = make_process_group(group, PrefixStore(f"{name}/", metadata["store"]))
        shrunk._set_group_name(name)
        shrunk._set_group_desc(f"{metadata['original_group_name']}:shrunk")
        if metadata["bound_device_id"] is not None:
            shrunk.bound_device_id = metadata["bound_device_id"]
        return shrunk

    c10d._create_shrunk_process_group = create  # type: ignore[assignment]


def _allow_monitored_barrier() -> None:
    """PyTorch refuses it unless the back end is named gloo."""
    stock = c10d.monitored_barrier

    @functools.wraps(stock)
    def monitored_barrier(
        group: Any = None, timeout: Any = None, wait_all_ranks: bool = False
    ) -> None:
        ours = group or c10d._get_default_group()
        if not isinstance(ours, Operations):
            return stock(group, timeout, wait_all_ranks)
        if not isinstance(timeout, timedelta):
            seconds = ours.group.timeout_s if timeout is None else timeout
            timeout = timedelta(seconds=seconds)
        return ours._monitored_barrier(timeout, wait_all_ranks)

    dist.monitored_barrier = c10d.monitored_barrier = monitored_barrier


def _forward_to_our_work(name: str) -> None:
    """The C++ wrapper of a Python Work forwards only `wait` and `get_future`."""
    stock = getattr(dist.Work, name)

    def method(work: dist.Work) -> Any:
        ours = unmask(work) if type(work) is dist.Work else None
        return stock(work) if ours is None else getattr(ours, name)()

    setattr(dist.Work, name, method)
