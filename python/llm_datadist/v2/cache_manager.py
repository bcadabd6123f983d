"""The API of `enable_cache_manager`, which ignores roles."""

from collections.abc import Mapping, Sequence
from typing import Unpack

import plait
from plait import kv

from llm_datadist._checks import I64, byte_count, integer, integers, listed, require, typed
from llm_datadist._manager import (
    PLACEMENTS,
    Layers,
    Manager,
    block_parts,
    blocks_keys,
    slot,
    slot_keys,
    views_at,
)
from llm_datadist._session import Session
from llm_datadist._table_links import TableLinks
from llm_datadist.v2.llm_types import (
    AnyKey,
    BlocksCacheKey,
    Cache,
    CacheDesc,
    CacheKey,
    CacheKeyByIdAndIndex,
    MemInfo,
    Memtype,
    Placement,
    require_addresses,
)

__all__ = ["CacheManager"]


class CacheManager(Manager[Cache]):
    """What `LLMDataDist.cache_manager` gives."""

    _cache_type = Cache

    def __init__(self, session: Session, links: TableLinks) -> None:
        super().__init__(session)
        self._links = links
        # Unlike a KvCache, these outlive the program's handle.
        self._allocated: dict[int, kv.Cache] = {}
        self._registered: dict[int, kv.Cache] = {}

    def _of_kind(self, name: str, cache: Cache, paged: bool) -> Cache:
        wanted = "a blocks cache" if paged else "a cache of slots"
        require(typed(name, cache, Cache).is_blocks_cache == paged, f"`{name}` must be {wanted}")
        return cache

    # Memory

    def _allocate(self, desc: CacheDesc, keys: list[kv.Key], paged: bool) -> Cache:
        with self._session.use() as engine:
            option = "mem_pool_cfg" if desc.placement is Placement.DEVICE else "host_mem_pool_cfg"
            pool_bytes = engine.info().pool_bytes[PLACEMENTS[desc.placement]]
        require(pool_bytes, f"there is no pool for {desc.placement.name} memory; set {option}")
        cache = super()._allocate(desc, keys, paged)
        self._allocated[cache.cache_id] = self._inner("cache", cache)
        return cache

    def _deallocate(self, cache: Cache, paged: bool) -> None:
        self._of_kind("cache", cache, paged)
        with self._session.use():
            if cache._inner is not None and self._allocated.get(cache.cache_id) is cache._inner:
                self._allocated.pop(cache.cache_id).close()

    def deallocate_cache(self, cache: Cache) -> None:
        """Lets go of a cache of slots. Its keys keep the memory until they go."""
        self._deallocate(cache, paged=False)

    def deallocate_blocks_cache(self, cache: Cache) -> None:
        """Frees a cache of blocks, with its key."""
        self._deallocate(cache, paged=True)

    def _register(
        self,
        desc: CacheDesc,
        addrs: Sequence[int],
        keys: list[kv.Key],
        paged: bool,
        accessible: bool | None,
    ) -> Cache:
        addresses = integers("addrs", addrs)
        require_addresses(typed("cache_desc", desc, CacheDesc), addresses)
        if typed("remote_accessible", accessible, bool, type(None)) is None:
            accessible = desc.placement is Placement.DEVICE and not self._links
        require(not (accessible and self._links), "register remote_accessible memory before link()")
        is_closed = self._session.is_one_sided and not accessible
        with self._session.use() as engine:
            inner = engine.register(
                views_at(desc, addresses),
                paged=paged,
                placement=PLACEMENTS[desc.placement],
                access=kv.Access.NONE if is_closed else kv.Access.READ_WRITE,
                keys=keys,
            )
        self._registered[inner.id] = inner
        return Cache(desc, [addresses], inner, bool(accessible))

    def register_cache(
        self,
        cache_desc: CacheDesc,
        addrs: Sequence[int],
        cache_keys: Sequence[CacheKey] = (),
        remote_accessible: bool | None = None,
    ) -> Cache:
        """Makes a cache of slots of the caller's memory, with an address for each tensor."""
        return self._register(cache_desc, addrs, slot_keys(cache_keys), False, remote_accessible)

    def register_blocks_cache(
        self,
        cache_desc: CacheDesc,
        addrs: Sequence[int],
        blocks_cache_key: BlocksCacheKey | None = None,
        remote_accessible: bool | None = None,
    ) -> Cache:
        """Like `register_cache`, for a cache of blocks."""
        keys = blocks_keys(blocks_cache_key)
        return self._register(cache_desc, addrs, keys, True, remote_accessible)

    def unregister_cache(self, cache_id: int) -> None:
        """No transfer touches the memory afterwards."""
        with self._session.use():
            inner = self._registered.pop(integer("cache_id", cache_id, I64), None)
            if inner is None:
                raise plait.NotFoundError(f"no cache is registered as {cache_id}")
            inner.close()

    def remap_registered_memory(self, mem_infos: MemInfo | Sequence[MemInfo]) -> None:
        """No network card has mapped the memory, so all that is left is to check the devices."""
        infos = [mem_infos] if isinstance(mem_infos, MemInfo) else mem_infos
        for info in listed("mem_infos", infos, MemInfo):
            require(
                info.mem_type is Memtype.MEM_TYPE_DEVICE and info.addr > 0 and info.size > 0,
                f"{info} must be device memory, with an address and a size",
            )
        with self._session.use():
            for device in filter(None, self._session.devices):
                device.check()

    def copy_blocks(self, cache: Cache, copy_block_info: Mapping[int, Sequence[int]]) -> None:
        """Copies each source block to the blocks that are listed for it."""
        super().copy_blocks(self._of_kind("cache", cache, paged=True), copy_block_info)

    def swap_blocks(
        self, src_cache: Cache, dst_cache: Cache, src_to_dst: Mapping[int, int]
    ) -> None:
        """Copies blocks between a cache on the host and one on the device."""
        self._swap(
            self._of_kind("src_cache", src_cache, paged=True),
            self._of_kind("dst_cache", dst_cache, paged=True),
            src_to_dst,
        )

    # Transfers

    def pull_cache(
        self,
        cache_key: CacheKey | CacheKeyByIdAndIndex,
        cache: Cache,
        batch_index: int = 0,
        size: int = -1,
        **layers: Unpack[Layers],
    ) -> None:
        """Fills a slot with `size` bytes of each tensor, or with -1 all, from the key's slot."""
        key = typed("cache_key", cache_key, CacheKey, CacheKeyByIdAndIndex)
        inner = self._reachable("cache", self._of_kind("cache", cache, paged=False))
        require(
            isinstance(key, CacheKeyByIdAndIndex) or not self._session.is_one_sided,
            "a one-sided pull_cache takes a CacheKeyByIdAndIndex only",
        )
        parts = kv.Part(key.batch_index), kv.Part(slot("batch_index", batch_index))
        self._move(False, inner, key, parts, byte_count(size), **layers)

    def pull_blocks(
        self,
        src_cache_key: AnyKey,
        dst_cache: Cache,
        src_blocks: Sequence[int] = (),
        dst_blocks: Sequence[int] = (),
        **layers: Unpack[Layers],
    ) -> None:
        """Fills `dst_blocks` from the peer's `src_blocks`, or with none from the key's slot."""
        key = typed("src_cache_key", src_cache_key, CacheKey, CacheKeyByIdAndIndex, BlocksCacheKey)
        inner = self._reachable("dst_cache", self._of_kind("dst_cache", dst_cache, paged=True))
        parts = block_parts(src_blocks, dst_blocks, key.batch_index)
        self._move(False, inner, key, parts, **layers)

    def _pushable(self, cache: Cache, paged: bool) -> kv.Cache:
        self._of_kind("src_cache", cache, paged)
        require(self._session.is_one_sided, "pushing needs enable_remote_cache_accessible")
        return self._reachable("src_cache", cache)

    def push_cache(
        self,
        dst_cache_key: CacheKeyByIdAndIndex,
        src_cache: Cache,
        src_batch_index: int = 0,
        src_layer_range: range | None = None,
        dst_layer_range: range | None = None,
        size: int = -1,
        tensor_num_per_layer: int = 2,
    ) -> None:
        """Writes a slot into the peer's. It needs `enable_remote_cache_accessible`."""
        key = typed("dst_cache_key", dst_cache_key, CacheKeyByIdAndIndex)
        require(byte_count(size) == 0, "a push takes whole slots; leave `size` at -1")
        self._move(
            True,
            self._pushable(src_cache, paged=False),
            key,
            (kv.Part(slot("src_batch_index", src_batch_index)), kv.Part(key.batch_index)),
            src_layer_range=src_layer_range,
            dst_layer_range=dst_layer_range,
            tensor_num_per_layer=tensor_num_per_layer,
        )

    def push_blocks(
        self,
        dst_cache_key: BlocksCacheKey,
        src_cache: Cache,
        src_blocks: Sequence[int] = (),
        dst_blocks: Sequence[int] = (),
        src_layer_range: range | None = None,
        dst_layer_range: range | None = None,
        tensor_num_per_layer: int = 2,
    ) -> None:
        """Like `push_cache`, into the peer's blocks: from blocks, or with none from slot 0."""
        key = typed("dst_cache_key", dst_cache_key, BlocksCacheKey)
        parts = block_parts(src_blocks, dst_blocks)
        self._move(
            True,
            self._pushable(src_cache, paged=bool(src_blocks)),
            key,
            parts,
            src_layer_range=src_layer_range,
            dst_layer_range=dst_layer_range,
            tensor_num_per_layer=tensor_num_per_layer,
        )
