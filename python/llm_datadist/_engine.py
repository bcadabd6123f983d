"""The engine: its life, its role and its links."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import plait

from llm_datadist._checks import I32, integer, listed, require, typed
from llm_datadist._session import Session
from llm_datadist._table_links import TableLinks
from llm_datadist.configs import LLMClusterInfo, LLMRole, address_of, checked_options
from llm_datadist.kv_cache_manager import KvCacheManager
from llm_datadist.status import LLMException, LLMStatusCode, translated
from llm_datadist.v2.cache_manager import CacheManager
from llm_datadist.v2.llm_types import RegisterMemStatus

Outcomes = tuple[LLMStatusCode, list[LLMStatusCode]]

_MOST_V1_PEERS = 16
_MOST_THREADS = 64

log = logging.getLogger("llm_datadist")


def _seconds(timeout: int) -> float:
    require(integer("timeout", timeout, I32) > 0, f"`timeout` is {timeout}; give 1 ms or more")
    return timeout / 1000


def _for_each(
    clusters: Sequence[LLMClusterInfo], action: Callable[[LLMClusterInfo], None]
) -> Outcomes:
    """A code says little, so each failure's text is logged."""

    def attempt(cluster: LLMClusterInfo) -> LLMStatusCode:
        try:
            require(cluster.remote_cluster_id is not None, "it has no remote_cluster_id")
            action(cluster)
        except LLMException as error:
            log.error("cluster %s: %s", cluster.remote_cluster_id, error)
            return error.status_code
        return LLMStatusCode.LLM_SUCCESS

    if not clusters:
        return LLMStatusCode.LLM_PARAM_INVALID, []
    if len(clusters) == 1:  # on this thread, which hears Ctrl-C
        codes = [attempt(clusters[0])]
    else:
        with ThreadPoolExecutor(_MOST_THREADS) as pool:
            codes = list(pool.map(attempt, clusters))
    return next(filter(None, codes), LLMStatusCode.LLM_SUCCESS), codes


class _Running:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.links = TableLinks(session)
        self.kv_cache_manager = KvCacheManager(session)
        self.cache_manager = CacheManager(session, self.links)


class LLMDataDist:
    """An engine, which peers know by `cluster_id`. A process runs one at a time."""

    _one_per_process = threading.Lock()

    def __init__(self, role: LLMRole, cluster_id: int) -> None:
        self.role = typed("role", role, LLMRole)
        self.cluster_id = integer("cluster_id", cluster_id)
        self._running: _Running | None = None

    def init(self, options: dict[str, str]) -> None:
        """Starts it, with what `LLMConfig.generate_options` gives. A repeat does nothing."""
        if self._running is not None:
            return
        checked_options("options", options)
        require(
            self._one_per_process.acquire(blocking=False),
            "this process has an engine already; finalize that first",
            LLMStatusCode.LLM_FAILED,
        )
        try:
            self._running = _Running(Session(self.role, self.cluster_id, options))
        except BaseException:
            self._one_per_process.release()
            raise

    def finalize(self) -> None:
        """Drops its links and caches. A repeat does nothing."""
        running, self._running = self._running, None
        if running is not None:
            running.links.drop_all()
            running.session.engine.close()
            self._one_per_process.release()

    def _get(self, is_v1: bool | None = None) -> _Running:
        if self._running is None:
            raise LLMException("call init first", status_code=LLMStatusCode.LLM_FAILED)
        remedy = "is not for use with" if is_v1 else "needs"
        require(is_v1 in (None, self._running.session.is_v1), f"this {remedy} enable_cache_manager")
        return self._running

    @property
    def kv_cache_manager(self) -> KvCacheManager:
        """The manager of an engine without `enable_cache_manager`."""
        return self._get(is_v1=True).kv_cache_manager

    @property
    def cache_manager(self) -> CacheManager:
        """The manager of an engine with `enable_cache_manager`."""
        return self._get(is_v1=False).cache_manager

    def switch_role(self, role: LLMRole, switch_options: dict[str, str] | None = None) -> None:
        """Needs `enable_switch_role`, and no links."""
        options = checked_options("switch_options", switch_options or {})
        self._get().session.switch_role(typed("role", role, LLMRole), options)
        self.role = role

    def link_clusters(self, clusters: Sequence[LLMClusterInfo], timeout: int = 3000) -> Outcomes:
        """Returns the first failure's code and each peer's. `timeout` is in milliseconds."""
        session, seconds = self._get().session, _seconds(timeout)
        clusters = listed("clusters", clusters, LLMClusterInfo)
        if session.is_v1 and len(clusters) > _MOST_V1_PEERS:
            code = LLMStatusCode.LLM_CLUSTER_NUM_EXCEED_LIMIT
            return code, [code] * len(clusters)
        codes = {
            plait.Status.ARG: LLMStatusCode.LLM_PARAM_INVALID,
            plait.Status.EXISTS: LLMStatusCode.LLM_ALREADY_LINK,
        }

        def link(cluster: LLMClusterInfo) -> None:
            session.require_role(LLMRole.DECODER, "link")
            local, remote = cluster.local_ip_info_list, cluster.remote_ip_info_list
            if session.is_v1:
                require(
                    len(local) == len(remote) == session.device_count,
                    f"give a local and a remote address for each of {session.device_count} devices",
                )
            else:
                require(len(remote) == 1, f"there are {len(remote)} remote addresses; give one")
            with translated(codes, LLMStatusCode.LLM_LINK_FAILED):
                session.engine.link(
                    cluster.remote_cluster_id, address_of(remote[0]), timeout=seconds
                )

        return _for_each(clusters, link)

    def unlink_clusters(
        self, clusters: Sequence[LLMClusterInfo], timeout: int = 3000, force: bool = False
    ) -> Outcomes:
        """Like `link_clusters`. With `force` only this end is closed."""
        session, seconds = self._get().session, _seconds(timeout)
        typed("force", force, bool)
        codes = {plait.Status.NOT_LINKED: LLMStatusCode.LLM_NOT_YET_LINK}

        def unlink(cluster: LLMClusterInfo) -> None:
            with translated(codes, LLMStatusCode.LLM_UNLINK_FAILED):
                try:
                    session.engine.unlink(cluster.remote_cluster_id, timeout=seconds, force=force)
                except plait.NotLinkedError:
                    if session.is_v1:
                        raise

        return _for_each(listed("clusters", clusters, LLMClusterInfo), unlink)

    def check_link_status(self, remote_cluster_id: int) -> None:
        """Raises unless the peer answers."""
        session = self._get(is_v1=True).session
        peer = integer("remote_cluster_id", remote_cluster_id)
        session.require_role(LLMRole.DECODER, "check links")
        with session.use() as engine:
            engine.check_link(peer)

    def link(self, comm_name: str, cluster_rank_info: Mapping[int, int], rank_table: str) -> int:
        """Starts linking the clusters of a rank table, given as text, and returns an id."""
        return self._get(is_v1=False).links.link(comm_name, cluster_rank_info, rank_table)

    def unlink(self, comm_id: int) -> None:
        """Ends what `link` began."""
        self._get(is_v1=False).links.unlink(comm_id)

    def query_register_mem_status(self, comm_id: int) -> RegisterMemStatus:
        """How far a `link` has come."""
        return self._get(is_v1=False).links.status(comm_id)
