"""Links that both peers ask for with a rank table. Of each two, the lower rank listens."""

import contextlib
import ipaddress
import itertools
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import plait

from llm_datadist._checks import U32, integer, require, typed
from llm_datadist._session import Session
from llm_datadist.status import LLMStatusCode, translated
from llm_datadist.v2.llm_types import RegisterMemStatus

FIRST_PORT, PORTS = 28000, 1000
DEFAULT_PATIENCE_S = 120
_TRY_S, _POLL_S = 1.0, 0.005

log = logging.getLogger("llm_datadist")


def _read(rank_table: str) -> list[plait.RankEntry]:
    with os.fdopen(os.memfd_create("rank_table"), "w", encoding="utf-8") as file:
        file.write(rank_table)
        file.flush()
        with translated({}, LLMStatusCode.LLM_PARAM_INVALID):
            return plait.read_rank_table(f"/proc/self/fd/{file.fileno()}")


def _is_ip(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def _resolves(name: str) -> bool:
    try:
        return not name.isdecimal() and bool(socket.getaddrinfo(name, None))
    except (OSError, UnicodeError):
        return False


def _address(table: Sequence[plait.RankEntry], rank: int, cluster_id: int) -> str:
    """It depends on the listener alone, so one listener serves all of an engine's tables."""
    entry = table[rank]
    if entry.host_ip or _is_ip(entry.server_id):
        host = entry.host_ip or entry.server_id
    elif len({other.server for other in table}) == 1:
        host = "127.0.0.1"
    else:
        host = entry.server_id if _resolves(entry.server_id) else entry.device_ip
    require(host, f"the rank table gives no address for rank {rank}; add its server's host_ip")
    port = entry.host_port or FIRST_PORT + cluster_id % PORTS
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@dataclass
class _Comm:
    name: str
    dialled: dict[int, str]
    awaited: list[int]
    listen: str | None
    status: RegisterMemStatus = RegisterMemStatus.PREPARING
    dropped: threading.Event = field(default_factory=threading.Event)
    settled: threading.Event = field(default_factory=threading.Event)

    @property
    def peers(self) -> set[int]:
        return {*self.dialled, *self.awaited}


class TableLinks:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._comms: dict[int, _Comm] = {}
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._listeners: list[str] = []

    def __len__(self) -> int:
        return len(self._comms)

    def link(self, name: str, ranks: Mapping[int, int], rank_table: str) -> int:
        typed("comm_name", name, str)
        typed("rank_table", rank_table, str)
        clusters = [integer("a cluster id", key) for key in typed("cluster_rank_info", ranks, dict)]
        numbers = [integer("a rank", rank, U32) for rank in ranks.values()]
        own = self._session.engine.id
        require(0 < len(name) < 128, f"the name has {len(name)} characters; give 1 to 127")
        require(2 <= len(ranks) <= 4, f"there are {len(ranks)} clusters; a link has 2 to 4")
        require(numbers == sorted(set(numbers)), f"the ranks {numbers} must ascend")
        require(own in clusters, f"cluster_rank_info lacks this cluster, {own}")
        table = _read(rank_table)
        require(numbers[-1] < len(table), f"the rank table has no rank {numbers[-1]}")

        place = clusters.index(own)
        awaited = clusters[place + 1 :]
        dialled = {peer: _address(table, ranks[peer], peer) for peer in clusters[:place]}
        comm = _Comm(name, dialled, awaited, _address(table, ranks[own], own) if awaited else None)
        self._comms[comm_id := next(self._ids)] = comm
        threading.Thread(target=self._prepare, args=(comm,), daemon=True).start()
        return comm_id

    @contextlib.contextmanager
    def _listening(self, address: str | None) -> Iterator[None]:
        """The engine has one listener, which goes back to listen_ip_info afterwards."""
        if address is None:
            yield
            return
        with self._lock:
            if self._listeners[-1:] != [address]:
                self._session.engine.listen(address)
            self._listeners.append(address)
        try:
            yield
        finally:
            with self._lock:
                self._listeners.remove(address)
                if self._listeners[-1:] != [address]:
                    latest = self._listeners[-1] if self._listeners else self._session.listen
                    self._session.engine.listen(latest)

    def _attempt(self, comm: _Comm, peer: int) -> None:
        if peer not in comm.dialled:
            self._session.engine.link_info(peer)
            return
        with contextlib.suppress(plait.ExistsError):
            self._session.engine.link(peer, comm.dialled[peer], timeout=_TRY_S)

    def _reach(self, comm: _Comm, peer: int, deadline: float) -> None:
        while True:
            try:
                return self._attempt(comm, peer)
            except (plait.NotLinkedError, plait.PeerError, plait.TimeoutError):
                if comm.dropped.wait(_POLL_S) or time.monotonic() > deadline:
                    raise

    def _prepare(self, comm: _Comm) -> None:
        deadline = time.monotonic() + (self._session.link_seconds or DEFAULT_PATIENCE_S)
        try:
            with self._listening(comm.listen):
                for peer in (*comm.dialled, *comm.awaited):
                    self._reach(comm, peer, deadline)
            comm.status = RegisterMemStatus.OK
        except plait.Error as error:
            comm.status = RegisterMemStatus.FAILED
            if not comm.dropped.is_set():
                log.error("the link %r failed: %s", comm.name, error)
        finally:
            comm.settled.set()

    def _find(self, comm_id: int) -> _Comm:
        require(integer("comm_id", comm_id) in self._comms, f"there is no link {comm_id}")
        return self._comms[comm_id]

    def status(self, comm_id: int) -> RegisterMemStatus:
        return self._find(comm_id).status

    def unlink(self, comm_id: int) -> None:
        """Closes this end only, since the peer makes the same call."""
        comm = self._find(comm_id)
        del self._comms[comm_id]
        comm.dropped.set()
        comm.settled.wait()
        with self._session.use() as engine:
            for peer in comm.peers.difference(*(other.peers for other in self._comms.values())):
                engine.unlink(peer, force=True)

    def drop_all(self) -> None:
        for comm in self._comms.values():
            comm.dropped.set()
