"""Operations that have started, and the thread that completes their futures."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from queue import SimpleQueue
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import WorkResult
from torch.futures import Future

import plait

Step = Callable[[], object]


class _ThisThread(threading.local):
    completes_futures = False
    unmasked: list["Finished"] | None = None


_this_thread = _ThisThread()


class Finished(dist.Work):
    """An operation that was done when its call returned."""

    def __init__(self, result: Sequence[Any]) -> None:
        super().__init__()
        self._result = result

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def synchronize(self) -> None:
        self.wait()

    def is_completed(self) -> bool:
        return True

    def exception(self) -> Exception | None:
        return None

    def is_success(self) -> bool:
        return self.is_completed() and self.exception() is None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return list(self._result)

    def get_future(self) -> Future[Any]:
        if _this_thread.unmasked is None:
            return self._make_future()
        _this_thread.unmasked.append(self)
        return Future()

    def get_future_result(self) -> Future[int]:
        """Completes with the number of a `WorkResult`, and never with an exception."""
        return self.get_future().then(lambda _: _result_code(self.exception()))

    def _make_future(self) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(self._result)
        return future


def _result_code(error: Exception | None) -> int:
    failure = WorkResult.TIMEOUT if isinstance(error, TimeoutError) else WorkResult.COMM_ERROR
    return int((WorkResult.SUCCESS if error is None else failure).value)


def unmask(work: dist.Work) -> Finished | None:
    """Ours, if `work` is the C++ wrapper of one of ours. The wrapper forwards `get_future`."""
    found = _this_thread.unmasked = []
    try:
        with suppress(RuntimeError):  # another back end's, with no future
            work.get_future()
    finally:
        _this_thread.unmasked = None
    return found[0] if found else None


class Running(Finished):
    """An operation that advances in the background. Whoever first sees it done runs `steps`, which
    bring its results to the user's tensors."""

    def __init__(
        self,
        result: Sequence[Any],
        request: plait.Request,
        steps: list[Step],
        backlog: "Backlog | None",
        timeout_s: float | None = None,
    ) -> None:
        super().__init__(result)
        self._request, self._steps = request, steps
        self._backlog, self._timeout_s = backlog, timeout_s
        self._settling = threading.Lock()
        self._future: Future[Any] | None = None
        self.receipt: plait.Receipt | None = None

    def settle(self, timeout_s: float | None) -> bool:
        """Whether it is done in time. Raises its failure."""
        if not self._request.wait(timeout_s):
            return False
        if self._steps:
            with self._settling:
                for step in self._steps:
                    step()
                self._steps = []
        if self._backlog is not None:
            self._backlog.forget(self)
        return True

    def ends_within(self, timeout_s: float | None) -> bool:
        try:
            return self.settle(timeout_s)
        except plait.Error:
            return True

    def wait(self, timeout: timedelta | None = None) -> bool:
        timeout_s = timeout.total_seconds() if timeout else self._timeout_s
        if not self.settle(timeout_s):
            raise plait.TimeoutError(
                f"the wait timed out after {timeout_s:g} s; the operation goes on, so wait for it "
                "again or abort the group"
            )
        return True

    def is_completed(self) -> bool:
        return self.ends_within(0)

    def exception(self) -> Exception | None:
        try:
            self.settle(0)
        except plait.Error as error:
            return error
        return None

    def source_rank(self) -> int:
        if self.receipt is None:
            raise RuntimeError("only a receive has a source rank")
        self.wait()
        return self.receipt.source

    _source_rank = source_rank

    def _make_future(self) -> Future[Any]:
        if self._future is None:
            outcome: Future[Any] = Future()
            # C++ sees an exception that was set from Python as a value, and DDP crashes on it.
            self._future = outcome.then(Future.value)
            self._arrange(lambda: self._complete(outcome))
        return self._future

    def _arrange(self, completion: Step) -> None:
        if self.is_completed():
            completion()
        elif self._backlog is None:  # messages finish in any order
            threading.Thread(target=completion, name="plait-future", daemon=True).start()
        elif _this_thread.completes_futures:  # in a callback, which may wait for this future
            completion()
        else:
            self._backlog.complete_in_turn(completion)

    def _complete(self, outcome: Future[Any]) -> None:
        try:
            self.wait()
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(self._result)


class Backlog:
    """A group's unfinished collectives, which finish in the order that they started."""

    def __init__(self) -> None:
        self._works: deque[Running] = deque()
        self._completions: SimpleQueue[Step | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()  # guards `_thread`

    def add(self, work: Running) -> None:
        """The caller holds the group's lock."""
        with suppress(IndexError):
            while (oldest := self._works[0]).is_completed():
                self.forget(oldest)
        self._works.append(work)

    def forget(self, work: Running) -> None:
        """Lets go of its tensors. Any thread may call it."""
        with suppress(ValueError):
            self._works.remove(work)

    def drain(self, timeout_s: float | None = None) -> bool:
        """Whether all of them end, with at most `timeout_s` for each."""
        return all(work.ends_within(timeout_s) for work in self.take())

    def take(self) -> list[Running]:
        works, self._works = self._works, deque()
        return list(works)

    def complete_in_turn(self, completion: Step) -> None:
        with self._lock:
            self._completions.put(completion)
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="plait-futures", daemon=True)
                self._thread.start()

    def _run(self) -> None:
        _this_thread.completes_futures = True
        while completion := self._completions.get():
            completion()
            del completion  # or its tensors would live until the next one

    def stop(self) -> None:
        """Waits for the callbacks of the futures that were handed out."""
        if self._thread is not None:
            self._completions.put(None)
            if self._thread is not threading.current_thread():
                self._thread.join()
