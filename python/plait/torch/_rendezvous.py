"""Forms a communicator through PyTorch's store, which carries the unique id and so its secret."""

import os
import time
from contextlib import suppress

from torch._C._distributed_c10d import Store

import plait

KEY = "plait/unique-id/1"
POLL_S = 0.02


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

    while True:
        unique_id = store.get(KEY)
        try:
            return join(unique_id)
        except plait.PeerError:
            if not _is_replaced(store, unique_id, timeout):
                raise


def _is_replaced(store: Store, unique_id: bytes, timeout: float) -> bool:
    """A store can outlive a job, and hold the id of a rank 0 that was killed while it waited."""
    deadline = time.monotonic() + timeout
    with suppress(RuntimeError):  # the store may have died with rank 0
        while store.check([KEY]) and time.monotonic() < deadline:
            if store.get(KEY) != unique_id:
                return True
            time.sleep(POLL_S)
    return False
