"""The default API, in which a PROMPT owns the keys and a DECODER pulls."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from plait import kv

from llm_datadist._checks import I64, U32, byte_count, integer, require, typed
from llm_datadist._manager import Layers, Manager, block_parts, slot
from llm_datadist.configs import LLMRole
from llm_datadist.tensor import Tensor, TensorDesc
from llm_datadist.v2.llm_types import (
    BlocksCacheKey,
    CacheDesc,
    CacheKey,
    CacheKeyByIdAndIndex,
    KvCache,
    Placement,
)

__all__ = ["KvCacheManager"]


def _offset(name: str, offset: int | None) -> int:
    offset = -1 if offset is None else integer(name, offset, I64)
    require(offset >= -1, f"`{name}` is {offset}; give bytes into the slot, or -1 for none")
    return max(offset, 0)


class KvCacheManager(Manager[KvCache]):
    """What `LLMDataDist.kv_cache_manager` gives."""

    _cache_type = KvCache

    def is_initialized(self) -> bool:
        """False once the engine has been finalized."""
        return not self._session.engine.closed

    def _allocate(self, desc: CacheDesc, keys: list[kv.Key], paged: bool) -> KvCache:
        require(desc.placement is Placement.DEVICE, "only the cache manager allocates on the HOST")
        return super()._allocate(desc, keys, paged)

    def deallocate_cache(self, cache: KvCache) -> None:
        """Lets go of it. The keys of its slots keep the memory until they go."""
        self._inner("cache", cache).close()

    def pull_cache(
        self,
        cache_key: CacheKey | CacheKeyByIdAndIndex,
        kv_cache: KvCache,
        batch_index: int = 0,
        size: int = -1,
        *,
        src_cache_offset: int | None = None,
        dst_cache_offset: int | None = None,
        **layers: Unpack[Layers],
    ) -> None:
        """Fills a slot with `size` bytes of each tensor, or with -1 all, from the key's slot."""
        key = typed("cache_key", cache_key, CacheKey, CacheKeyByIdAndIndex)
        source = kv.Part(key.batch_index, _offset("src_cache_offset", src_cache_offset))
        destination = kv.Part(
            slot("batch_index", batch_index), _offset("dst_cache_offset", dst_cache_offset)
        )
        self._session.require_role(LLMRole.DECODER, "pull")
        with self._seen_as("kv_cache", kv_cache, paged=False) as inner:
            self._move(False, inner, key, (source, destination), byte_count(size), **layers)

    def pull_blocks(
        self,
        prompt_cache_key: BlocksCacheKey,
        decoder_kv_cache: KvCache,
        prompt_blocks: Sequence[int],
        decoder_blocks: Sequence[int],
        **layers: Unpack[Layers],
    ) -> None:
        """Fills `decoder_blocks[i]` from the peer's `prompt_blocks[i]`."""
        key = typed("prompt_cache_key", prompt_cache_key, BlocksCacheKey)
        parts = block_parts(prompt_blocks, decoder_blocks)
        require(prompt_blocks, "`prompt_blocks` is empty; list one for each of `decoder_blocks`")
        self._session.require_role(LLMRole.DECODER, "pull")
        with self._seen_as("decoder_kv_cache", decoder_kv_cache, paged=True) as inner:
            self._move(False, inner, key, parts, **layers)

    def swap_blocks(self, src: KvCache, dst: KvCache, src_to_dst: Mapping[int, int]) -> None:
        """Copies blocks between a cache on the host and one on the device."""
        self._swap(src, dst, src_to_dst)

    def get_cache_tensors(self, cache: KvCache, tensor_index: int = 0) -> list[Tensor]:
        """One for each device."""
        inner, index = self._inner("cache", cache), integer("tensor_index", tensor_index, U32)
        desc = TensorDesc(cache.cache_desc.data_type, cache.cache_desc.shape)
        with self._session.use() as engine:
            return [Tensor(inner.tensor(index, device=d), desc) for d in range(engine.device_count)]
