"""Lets a fused product take its turn among a process group's collectives."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._C._distributed_c10d import _resolve_process_group
from torch.distributed.distributed_c10d import GroupName

import plait
from plait.torch._cuda import communicator_for


@contextmanager
def turn_in(process_group: Any, array: object) -> Iterator[plait.Communicator]:
    """`process_group` may be a name. `array` says which device the call is on."""
    from plait.torch import _group_of  # the package imports this module

    try:
        if isinstance(process_group, str):
            process_group = _resolve_process_group(GroupName(process_group))
        group = _group_of(process_group)
    except (RuntimeError, ValueError) as error:
        raise plait.ArgumentError(f"`group` is not a process group of plait's: {error}") from None
    with group.lock:
        group.collectives_started += 1
        if isinstance(array, torch.Tensor) and array.is_cuda:
            yield communicator_for(group, array.device)
        else:
            yield group.collectives
