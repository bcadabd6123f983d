"""Forms a communicator through PyTorch's store, which carries the unique id and so its secret."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from torch._C._distributed_c10d import Store

import plait

KEY = "plait/unique-id/1"
SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 0.001, 1.0


def meet(store: Store, rank: int, size: int, name: str, timeout: float) -> plait.Communicator:
    """The caller makes a collective call before it meets again, so that the key is gone by then."""
    if interfaces := os.environ.get("GLOO_SOCKET_IFNAME"):
        os.environ.setdefault("PLAIT_IFNAME", f"={interfaces}")

    def join(unique_id: bytes) -> plait.Communicator:
        host = plait.Device("host")  # whatever GPU is selected; that gets a communicator of its own
        return plait.init_rank(unique_id, rank, size, name=name, timeout=timeout, device=host)

    if rank == 0:
        unique_id = plait.unique_id()
        store.set(KEY, unique_id)  # type: ignore[arg-type]
        try:
            return join(unique_id)
        finally:
            with suppress(RuntimeError):  # not every store can
                store.delete_key(KEY)

    deadline = time.monotonic() + timeout
    if not _poll(lambda: _has_id(store), deadline):
        raise plait.TimeoutError(
            f'in "{name}": rank 0 has not come in {timeout:g} s; every member must make the group, '
            "and all must make their groups in the same order",
            (0,),
        )
    while True:
        unique_id = store.get(KEY)
        try:
            return join(unique_id)
        except plait.PeerError:
            if not _is_replaced(store, unique_id, deadline):
                raise


def _has_id(store: Store) -> bool:
    try:
        return store.check([KEY])
    except RuntimeError:  # `get` will say what is wrong, or wait in a store that cannot check
        return True


def _is_replaced(store: Store, unique_id: bytes, deadline: float) -> bool:
    """A store can outlive a job, and hold the id of a rank 0 that was killed while it waited."""
    with suppress(RuntimeError):  # the store may have died with rank 0
        has_changed = _poll(lambda: not _has_id(store) or store.get(KEY) != unique_id, deadline)
        return has_changed and _has_id(store)
    return False


def _poll(condition: Callable[[], bool], deadline: float) -> bool:
    """A store's own waits hear no Ctrl-C. This asks ever more rarely, as all ranks share it."""
    start = time.monotonic()
    while not condition():
        if (now := time.monotonic()) >= deadline:
            return False
        time.sleep(min(SHORTEST_PAUSE_S + (now - start) / 16, LONGEST_PAUSE_S, deadline - now))
    return True
