"""Collectives on CUDA tensors, which are queued on the current stream."""

import functools
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch.futures import Future

import plait
from plait.torch._call import Blocks, Collective
from plait.torch._group import Group, twin_of
from plait.torch._tensors import is_dense
from plait.torch._work import Finished


@functools.cache
def _device(index: int) -> plait.Device:
    return plait.Device("cuda", index)


@functools.cache  # PyTorch never destroys its streams
def _stream(index: int, handle: int) -> plait.Stream:
    return plait.Stream.wrap(_device(index), handle)


def communicator_for(group: Group, device: torch.device) -> plait.Communicator:
    """Made on first use, since NCCL is slow to start and needs to know each rank's GPU."""
    with group.lock:
        if device.index not in group.on_device:
            twin = twin_of(group.collectives, "CUDA", device=_device(device.index))
            group.on_device[device.index] = twin
        return group.on_device[device.index]


class Queued(Finished):
    """As with NCCL, waiting holds back the current stream and not the caller."""

    def __init__(
        self, result: Sequence[Any], comm: plait.Communicator, device: torch.device
    ) -> None:
        super().__init__(result)
        self._comm, self._device = comm, device
        self._event = torch.cuda.current_stream(device).record_event()

    def wait(self, timeout: timedelta | None = None) -> bool:
        self._comm.check()
        torch.cuda.current_stream(self._device).wait_event(self._event)
        return True

    def is_completed(self) -> bool:
        return bool(self._event.query())

    def exception(self) -> Exception | None:
        try:
            self._comm.check()
        except plait.Error as error:
            return error
        return None

    def _make_future(self) -> Future[Any]:
        self.wait()
        future: Future[Any] = Future(devices=[self._device])
        future.set_result(self._result)
        return future


class CudaCollective(Collective):
    """Its copies are queued on the same stream, so nothing is left to do after the call."""

    def __init__(
        self, group: Group, name: str, result: Sequence[Any], options: Any, device: torch.device
    ) -> None:
        super().__init__(group, name, result, options)
        self.comm, self._device = communicator_for(group, device), device
        self.stream = _stream(device.index, torch.cuda.current_stream(device).cuda_stream)
        self._background = None

    def _finished(self) -> Finished:
        super()._finished()
        return Queued(self.result, self.comm, self._device)

    def _takes(self, tensor: Tensor) -> bool:
        return is_dense(tensor) and tensor.device == self._device

    def _scratch(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self._device)

    def sources(self, tensors: Sequence[Tensor], outputs: Sequence[Tensor]) -> Blocks:
        return self.packed_sources(tensors)

    def targets(self, tensors: Sequence[Tensor]) -> Blocks:
        return self.packed_targets(tensors)
