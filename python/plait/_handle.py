"""What the classes that stand for the C library's objects share."""

import abc
import math
from typing import Never, Self

from plait import _core
from plait._errors import ArgumentError


class NoConstructor:
    """What other calls make, and a program never constructs."""

    __slots__ = ()

    def __init__(self, *arguments: Never, **options: Never) -> None:
        name = type(self).__name__
        raise TypeError(f"a {name} cannot be made directly; help({name}) says what gives one")


class Resource(abc.ABC):
    """Closed by `close`, by the end of a `with` block, or when it is collected."""

    __slots__ = ("__weakref__",)

    @abc.abstractmethod
    def close(self) -> None: ...

    @property
    @abc.abstractmethod
    def closed(self) -> bool:
        """Whether it has been closed."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Closeable(Resource):
    """A resource that is one handle. The extension looks for it under the name `_handle`."""

    __slots__ = ("_handle",)

    _handle: _core.Handle

    def close(self) -> None:
        """Calls that other threads have begun finish first. Closing again does nothing."""
        _core.close(self._handle)

    @property
    def closed(self) -> bool:
        return _core.is_closed(self._handle)


def milliseconds(seconds: float | None, name: str = "timeout") -> int:
    """A duration as the library takes it, where 0 stands for the default."""
    if seconds is None:
        return 0
    if not 0 < seconds < math.inf:
        raise ArgumentError(f"`{name}` is {seconds}; give a positive number of seconds, or None")
    return math.ceil(seconds * 1000)
