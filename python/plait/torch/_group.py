"""The state behind one process group, from its forming to its end."""

import atexit
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

import plait
from plait.torch._rendezvous import meet
from plait.torch._work import Backlog

SHORTEST_TIMEOUT_S, LONGEST_TIMEOUT_S = 0.001, 365 * 24 * 3600.0
PATIENCE_AT_EXIT_S = 5.0


def deadline_of(timeout: timedelta) -> float:
    return min(max(timeout.total_seconds(), SHORTEST_TIMEOUT_S), LONGEST_TIMEOUT_S)


def _name_for(group_name: str) -> str:
    return f"torch group {group_name:.24}"


def twin_of(comm: plait.Communicator, purpose: str, **options: Any) -> plait.Communicator:
    return comm.subset(range(comm.size), name=f"{comm.name}, {purpose}", **options)


class Group:
    """Messages have a communicator to themselves, so that one thread can start them while another
    is inside a collective."""

    def __init__(
        self,
        collectives: plait.Communicator,
        global_ranks: Sequence[int],
        timeout_s: float,
        messages: plait.Communicator | None = None,
    ) -> None:
        self.collectives = collectives
        self.messages = messages or twin_of(collectives, "messages")
        self.on_device: dict[int, plait.Communicator] = {}  # by the index of the CUDA device
        self.rank, self.size = collectives.rank, collectives.size
        self.global_ranks, self.timeout_s = list(global_ranks), timeout_s
        self.lock = threading.RLock()  # of whoever starts a collective
        self.collectives_started = 0
        self.backlog = Backlog()
        self.face: object = None  # PyTorch does not always keep the Python side of it alive
        self._elected: Group | None = None
        _live.add(self)

    @staticmethod
    def form(options: Any) -> "Group":
        rank, size = options.group_rank, options.group_size
        timeout_s = deadline_of(options.timeout)
        comm = meet(options.store, rank, size, _name_for(options.group_id), timeout_s)
        return Group(comm, options.global_ranks_in_group or range(size), timeout_s)

    def communicators(self) -> list[plait.Communicator]:
        return [self.collectives, self.messages, *self.on_device.values()]

    def set_timeout(self, timeout: timedelta) -> None:
        self.timeout_s = deadline_of(timeout)
        for comm in self.communicators():
            comm.set_timeout(self.timeout_s)

    def subgroup(self, ranks: Sequence[int], name: str, timeout: timedelta) -> "Group":
        timeout_s = deadline_of(timeout)
        with self.lock:
            comm = self.collectives.subset(ranks, name=_name_for(name), timeout=timeout_s)
        return Group(comm, [self.global_ranks[rank] for rank in ranks], timeout_s)

    def without(self, lost: Sequence[int], interrupt: bool) -> "Group":
        if self._elected is not None:
            return self._elected
        if interrupt:
            self._revoke()
        with self.lock:
            comm = self.collectives.shrink_without(lost, name=self.collectives.name)
        return Group(comm, self._global_ranks_without(lost), self.timeout_s)

    def vote(self) -> list[int]:
        """Returns the ranks that the survivors agree to have lost. If there are any, `without`
        gives the survivors' group. If not, this one is usable again."""
        self._revoke()
        with self.lock:
            old = self.collectives
            comm, messages = _survivors_of(old)
            left = {comm.member(rank).original_rank for rank in range(comm.size)}
            lost = [rank for rank in range(old.size) if old.member(rank).original_rank not in left]
            if lost:
                self._elected = Group(
                    comm, self._global_ranks_without(lost), self.timeout_s, messages
                )
            else:
                for failed in self.communicators():
                    failed.close()
                self.collectives, self.messages, self.on_device = comm, messages, {}
        return lost

    def _global_ranks_without(self, lost: Sequence[int]) -> list[int]:
        return [number for rank, number in enumerate(self.global_ranks) if rank not in lost]

    def _revoke(self) -> None:
        for comm in self.communicators():
            comm.revoke()

    def abort(self) -> None:
        """Also ends the wait of a `close` on another thread."""
        for comm in self.communicators():
            with suppress(plait.UsageError):  # it is closed
                comm.abort()
        self.close()

    def close(self, patience_s: float | None = None) -> None:
        """Lets the collectives that have started finish. Messages go on in the background."""
        if self not in _live:
            return
        _live.discard(self)
        if not self.backlog.drain(patience_s):
            self.collectives.abort()
        self.backlog.stop()
        for comm in self.communicators():
            comm.close()
        self.face = None


def _survivors_of(failed: plait.Communicator) -> tuple[plait.Communicator, plait.Communicator]:
    comm = failed.shrink(name=failed.name)
    while True:
        try:
            return comm, twin_of(comm, "messages")
        except (plait.PeerError, plait.RevokedError):  # one more is lost
            with comm:
                comm = comm.shrink(name=failed.name)


_live: set[Group] = set()


@atexit.register
def _close_all() -> None:
    """Python ends its threads abruptly at exit, which is fatal to one that is inside PyTorch."""
    for group in list(_live):
        group.close(PATIENCE_AT_EXIT_S)


def _disown_all() -> None:
    """A forked child gets an error from its parent's groups, not a wait for its threads."""
    for group in _live:
        group.lock = threading.RLock()
    _live.clear()


os.register_at_fork(after_in_child=_disown_all)
