"""The torch.distributed back end. `dist.init_process_group("plait")` finds it with no import."""

from typing import Any

import torch
import torch.distributed as dist

import plait
from plait.torch import _dynamo, _patches, _symm_mem
from plait.torch._cuda import Queued
from plait.torch._group import Group
from plait.torch._operations import Operations
from plait.torch._work import Finished, Running

if torch.__version__ < "2.14.0a0":
    from plait.torch import _face_213 as _face
else:
    from plait.torch import _face  # type: ignore[no-redef]

__all__ = ["communicator", "register", "shrink"]

_dynamo.hide(Operations, Finished, Running, Queued, *_face.CLASSES)


def register() -> None:
    """Names the back end to PyTorch. An installed plait needs no such call."""
    dist.Backend.register_backend(
        "plait", _create_group, extended_api=True, devices=["cpu", "cuda"]
    )


def _create_group(options: Any, _backend_options: object = None) -> Any:
    """What PyTorch calls on each member of a new group."""
    _patches.apply(_face.process_group)
    _symm_mem.register()
    return _face.create(Group.form(options), options.store)


def _group_of(process_group: dist.ProcessGroup | None) -> Group:
    process_group = process_group or dist.distributed_c10d._get_default_group()
    if not isinstance(process_group, dist.ProcessGroup):
        raise plait.ArgumentError("this rank is not a member of the group")
    for device in process_group._device_types:
        backend = process_group._get_backend(device)
        backend = getattr(backend, "wrapped_pg", backend)  # under TORCH_DISTRIBUTED_DEBUG=DETAIL
        if isinstance(backend, Operations):
            return backend.group
    raise plait.ArgumentError(
        f'the back end of the group is "{dist.get_backend(process_group)}", not plait'
    )


def communicator(group: dist.ProcessGroup | None = None) -> plait.Communicator:
    """The communicator that runs the collectives of `group`, or of the default group.

    Calls on it take their turn among the group's own. It is closed with the group.
    """
    return _group_of(group).collectives


def shrink(group: dist.ProcessGroup | None = None) -> dist.ProcessGroup:
    """Goes on after any failure: `dist.shrink_group`, with the survivors voting on who is lost.

    All of them call it. The result takes the place of `group`, or of the default group, and is
    the same object if nobody was lost.
    """
    process_group = group or dist.distributed_c10d._get_default_group()
    lost = _group_of(process_group).vote()
    if not lost:
        return process_group
    return dist.shrink_group(lost, process_group, dist.distributed_c10d.SHRINK_ABORT)
