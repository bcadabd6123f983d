"""Queues of work that runs in order, and what orders one after another."""

from collections.abc import Callable
from typing import Self

from plait import _core
from plait._devices import Device
from plait._errors import Error
from plait._handle import Closeable
from plait._types import ArrayLike


class Stream(Closeable):
    """An operation that is given a stream returns at once, and runs when the stream comes to it."""

    __slots__ = ()

    def __init__(self, device: Device | None = None) -> None:
        self._handle = _core.stream_create(device)

    @classmethod
    def _from_handle(cls, handle: _core.Handle) -> Self:
        stream = cls.__new__(cls)
        stream._handle = handle
        return stream

    @classmethod
    def wrap(cls, device: Device, native: int = 0) -> Self:
        """The application's stream, such as PyTorch's `cuda_stream`; 0 is the default stream."""
        return cls._from_handle(_core.stream_wrap(device, native))

    @classmethod
    def of(cls, array: ArrayLike) -> Self | None:
        """The stream that calls with this array use when given none; None if they block."""
        native = _core.stream_of(array)
        return None if native is None else cls.wrap(Device.of(array), native)

    @property
    def device(self) -> Device:
        """The device that runs its work."""
        return Device._from_handle(_core.stream_device(self))

    @property
    def native(self) -> int:
        """The vendor's handle."""
        return _core.stream_native(self)

    def synchronize(self, timeout: float | None = None) -> bool:
        """Returns whether all queued work has run, and raises its first failure."""
        return _core.stream_wait(self._handle, timeout)

    def done(self) -> bool:
        """Like `synchronize`, but it does not wait."""
        return self.synchronize(0)

    def call(self, function: Callable[[], object]) -> None:
        """Queues `function`. It runs on another thread, and must not call plait or the device."""
        _core.stream_call(self._handle, function)

    def wait(self, signal: "Event | Notify") -> None:
        """Later work waits for the event's latest record, or until the notify is set."""
        hold_back = _core.event_hold_back if isinstance(signal, Event) else _core.notify_hold_back
        hold_back(signal._handle, self)

    def close(self) -> None:
        """Waits for the queued work first, and raises its first failure."""
        try:
            if not self.closed:
                self.synchronize()
        except Error:
            super().close()
            raise
        super().close()


class Event(Closeable):
    """Complete once the work ahead of its latest record has run."""

    __slots__ = ()

    def __init__(self, device: Device | None = None) -> None:
        self._handle = _core.event_create(device)

    def record(self, stream: Stream) -> None:
        """Marks the work that is queued so far on `stream`, which is of the event's device."""
        _core.event_record(self._handle, stream)

    def synchronize(self, timeout: float | None = None) -> bool:
        """Returns whether it is complete. It cancels nothing."""
        return _core.event_wait(self._handle, timeout)

    def done(self) -> bool:
        """Like `synchronize`, but it does not wait."""
        return self.synchronize(0)


class Notify(Closeable):
    """One bit between streams. Unlike an event, it can be waited for before it is recorded."""

    __slots__ = ()

    def __init__(self, device: Device | None = None) -> None:
        self._handle = _core.notify_create(device)

    def record(self, stream: Stream) -> None:
        """Has `stream` set the bit."""
        _core.notify_record(self._handle, stream)
