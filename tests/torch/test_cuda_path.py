"""The code for CUDA tensors, given CPU tensors and host streams. It shows nothing about a GPU."""

import threading

import plait
import pytest
import torch
import torch.distributed as dist
from job import ranks
from operations import LAYOUTS, OPERATIONS, Trial
from plait.torch import _cuda, _operations


class CurrentStream:
    """The part of torch.cuda.Stream that the back end uses."""

    def __init__(self):
        self.stream = plait.Stream()
        self.cuda_stream = self.stream.native

    def record_event(self):
        event = plait.Event()
        event.record(self.stream)
        return type("Event", (), {"query": event.done, "event": event})

    def wait_event(self, recorded):
        self.stream.wait(recorded.event)


def pretend(current):
    """In a rank's own process, so nothing needs undoing."""

    def collective(self, name, tensor, result, options):
        return _cuda.CudaCollective(self.group, name, result, options, tensor.device)

    _operations.Operations._collective = collective
    _cuda._device = lambda index: plait.Device("host")
    torch.cuda.current_stream = lambda device: current


@ranks(2)
def test_every_operation(rank):
    pretend(CurrentStream())
    _cuda._stream = lambda index, handle: None  # as PyTorch's copies on a CPU cannot be queued
    _cuda.Queued._make_future = _cuda.Finished._make_future  # a CPU has no streams for it
    for shape in ((2, 3), (100, 100)):
        for layout in LAYOUTS[:2]:
            for operation in OPERATIONS:
                Trial(shape, layout=layout, later=True).check(operation)


@ranks(2)
def test_calls_are_queued_on_the_current_stream(rank):
    pretend(current := CurrentStream())
    tensor, gate = torch.zeros(3), threading.Event()
    current.stream.call(lambda: gate.wait() and tensor.fill_(rank + 1))
    work = dist.all_reduce(tensor, async_op=True)
    assert work.wait() and not work.is_completed()
    gate.set()
    current.stream.synchronize()
    assert work.is_completed() and tensor.tolist() == [3] * 3

    work = dist.all_reduce(torch.ones(1 + rank), async_op=True)
    with pytest.raises(plait.MismatchError):
        current.stream.synchronize()
    with pytest.raises(plait.MismatchError):
        work.wait()
