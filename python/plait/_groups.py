"""Making several calls advance together, and letting them finish in the background."""

from contextlib import AbstractContextManager
from typing import Self

from plait import _core
from plait._errors import UsageError
from plait._handle import NoConstructor


class Group:
    """See `plait.group`."""

    __slots__ = ()

    def __enter__(self) -> None:
        _core.group_begin()

    def __exit__(self, kind: object, *rest: object) -> None:
        # Calls that have joined cannot be taken back, but an exception need not wait for them.
        _core.group_end(kind is not None and _core.group_depth() == 1)


class Request(NoConstructor):
    """The calls of a `plait.background` block, which finish whether or not anyone waits.

    They keep their arrays alive until then.
    """

    __slots__ = ("_handle",)

    _handle: _core.Handle | None

    def __enter__(self) -> Self:
        if _core.group_depth() > 0:
            raise UsageError("plait.background() cannot be inside another group; use plait.group()")
        _core.group_begin()
        return self

    def __exit__(self, *exception: object) -> None:
        self._handle = _core.group_end(True)

    def wait(self, timeout: float | None = None) -> bool:
        """Returns whether the calls are done, and raises their first failure.

        Neither a time-out nor Ctrl-C cancels them. Any thread may wait, any number of times.
        """
        if self._handle is None:
            raise UsageError("the request has not started; wait for it after its `with` block")
        return _core.request_wait(self._handle, timeout)

    def done(self) -> bool:
        """Like `wait`, but it does not wait."""
        return self.wait(0)


def group() -> AbstractContextManager[None]:
    """The calls in this `with` block start together at its end, which waits for them all."""
    return Group()


def background() -> Request:
    """Like `group`, but the block ends at once: `with plait.background() as request`."""
    request = Request.__new__(Request)
    request._handle = None
    return request
