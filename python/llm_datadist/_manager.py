"""What KvCacheManager and CacheManager share."""

import functools
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Generic, TypedDict, TypeVar

import plait
from plait import kv

from llm_datadist._checks import I64, U32, byte_count, integer, integers, listed, require, typed
from llm_datadist._session import Session
from llm_datadist._task import CacheTask, Destination
from llm_datadist.configs import LLMRole
from llm_datadist.data_type import stored_type
from llm_datadist.status import LLMException, LLMStatusCode
from llm_datadist.v2.llm_types import (
    NONE,
    AnyCache,
    AnyKey,
    BlocksCacheKey,
    CacheDesc,
    CacheKey,
    LayerSynchronizer,
    Placement,
    TransferConfig,
    TransferWithCacheKeyConfig,
    layer_ranges,
)

C = TypeVar("C", bound=AnyCache)

PLACEMENTS = {Placement.HOST: kv.Placement.HOST, Placement.DEVICE: kv.Placement.DEVICE}


class Layers(TypedDict, total=False):
    src_layer_range: range | None
    dst_layer_range: range | None
    tensor_num_per_layer: int


def slot_keys(cache_keys: Sequence[CacheKey]) -> list[kv.Key]:
    return [key._to_plait() for key in listed("cache_keys", cache_keys, CacheKey)]


def blocks_keys(key: BlocksCacheKey | None) -> list[kv.Key]:
    return [] if key is None else [typed("blocks_cache_key", key, BlocksCacheKey)._to_plait()]


def slot(name: str, index: int) -> int:
    return integer(name, index, U32)


def block_parts(
    source: Sequence[int], destination: Sequence[int], source_slot: int = 0
) -> tuple[kv.Part, kv.Part]:
    """With no source blocks, the pieces of a slot fill the destination's."""
    source, destination = integers("src_blocks", source), integers("dst_blocks", destination)
    require(
        destination and len(source) in (0, len(destination)),
        f"{len(source)} blocks cannot fill {len(destination)}; list as many of each, and not none",
    )
    return kv.Part(slot=source_slot, blocks=source or None), kv.Part(blocks=destination)


def views_at(desc: CacheDesc, addresses: Sequence[int]) -> list[plait.Array]:
    return [plait.from_address(at, desc.shape, stored_type(desc.data_type)) for at in addresses]


class Manager(Generic[C]):
    _cache_type: type[C]

    def __init__(self, session: Session) -> None:
        self._session = session

    def _inner(self, name: str, cache: C) -> kv.Cache:
        inner = typed(name, cache, self._cache_type)._inner
        with self._session.use() as engine:
            if inner is not None and not inner.closed and inner.engine is engine:
                return inner
        raise LLMException(
            f"cache {cache.cache_id} is not, or no longer, one of this engine's",
            status_code=LLMStatusCode.LLM_KV_CACHE_NOT_EXIST,
        )

    def _allocate(self, desc: CacheDesc, keys: list[kv.Key], paged: bool) -> C:
        if any(key.kind for key in keys):
            self._session.require_role(LLMRole.PROMPT, "bind keys")
        else:
            keys = []
        require(min(desc.shape) > 0, f"the shape {desc.shape} has a dimension that is not positive")
        with self._session.use() as engine:
            inner = engine.allocate(
                desc.num_tensors,
                desc.shape,
                stored_type(desc.data_type),
                paged=paged,
                placement=PLACEMENTS[desc.placement],
                keys=keys,
            )
            addresses = [
                [inner.address(tensor, device=device) for tensor in range(desc.num_tensors)]
                for device in range(engine.device_count)
            ]
        return self._cache_type(desc, addresses, inner)

    def allocate_cache(self, cache_desc: CacheDesc, cache_keys: Sequence[CacheKey] = ()) -> C:
        """A cache of slots. Key i names slot i."""
        desc = typed("cache_desc", cache_desc, CacheDesc)
        return self._allocate(desc, slot_keys(cache_keys), paged=False)

    def allocate_blocks_cache(
        self, cache_desc: CacheDesc, blocks_cache_key: BlocksCacheKey | None = None
    ) -> C:
        """A cache of blocks. The key names all of it."""
        desc = typed("cache_desc", cache_desc, CacheDesc)
        return self._allocate(desc, blocks_keys(blocks_cache_key), paged=True)

    def remove_cache_key(self, cache_key: CacheKey) -> None:
        """An unknown key is fine."""
        key = typed("cache_key", cache_key, CacheKey)._to_plait()
        self._session.require_role(LLMRole.PROMPT, "remove keys")
        with self._session.use() as engine:
            if key.kind:
                engine.remove_key(key)

    # Within the engine

    def copy_cache(
        self,
        dst: C,
        src: C,
        dst_batch_index: int = 0,
        src_batch_index: int = 0,
        offset: int = 0,
        size: int = -1,
        req_id: int | None = None,
    ) -> None:
        """Copies `size` bytes, or with -1 the rest, at `offset` in a slot of each tensor."""
        integer("req_id", req_id or 0)
        with self._session.use():
            self._inner("dst", dst).copy_slot(
                slot("dst_batch_index", dst_batch_index),
                self._inner("src", src),
                slot("src_batch_index", src_batch_index),
                offset=integer("offset", offset),
                nbytes=byte_count(size),
            )

    def copy_blocks(self, cache: C, copy_block_info: Mapping[int, Sequence[int]]) -> None:
        """Copies each source block to the blocks that are listed for it."""
        inner = self._inner("cache", cache)
        pairs = [
            (integer("copy_block_info", source), copy)
            for source, copies in typed("copy_block_info", copy_block_info, dict).items()
            for copy in integers("copy_block_info", copies)
            if copy != source
        ]
        if pairs:
            sources, copies = zip(*pairs, strict=True)
            with self._session.use():
                inner.copy_blocks(copies, inner, sources)

    def _registered_as(self, cache: C, paged: bool) -> kv.Cache:
        """A passing second name for the cache's memory."""
        desc, addresses = cache.cache_desc, [at for device in cache._addresses for at in device]
        with self._session.use() as engine:
            return engine.register(
                views_at(desc, addresses),
                paged=paged,
                placement=PLACEMENTS[desc.placement],
                access=kv.Access.NONE,
            )

    def _for_swap(self, name: str, cache: C) -> AbstractContextManager[kv.Cache]:
        if typed(name, cache, self._cache_type)._inner is None:
            return self._registered_as(cache, paged=True)
        return nullcontext(self._inner(name, cache))

    def _seen_as(self, name: str, cache: C, paged: bool) -> AbstractContextManager[kv.Cache]:
        """The KvCacheManager takes either kind of cache for slots and for blocks."""
        inner = self._inner(name, cache)
        if self._session.is_v1 and inner.paged != paged:
            return self._registered_as(cache, paged)
        return nullcontext(inner)

    def _swap(self, source: C, destination: C, src_to_dst: Mapping[int, int]) -> None:
        sources = integers("src_to_dst", list(typed("src_to_dst", src_to_dst, dict)))
        destinations = integers("src_to_dst", list(src_to_dst.values()))
        with (
            self._session.use(),
            self._for_swap("src", source) as old,
            self._for_swap("dst", destination) as new,
        ):
            if sources:
                new.swap_blocks(destinations, old, sources)

    # Between engines. Like LLM-DataDist, these compare neither types nor shapes.

    def _reachable(self, name: str, cache: C) -> kv.Cache:
        inner = self._inner(name, cache)
        require(
            cache._is_accessible or not self._session.is_one_sided,
            f"cache {cache.cache_id} is not remote_accessible, which one-sided transfers need",
        )
        return inner

    def _move(
        self,
        is_push: bool,
        inner: kv.Cache,
        key: AnyKey,
        parts: tuple[kv.Part, kv.Part],
        nbytes: int = 0,
        *,
        src_layer_range: range | None = None,
        dst_layer_range: range | None = None,
        tensor_num_per_layer: int = 2,
    ) -> None:
        """`parts` are the source's and the destination's."""
        ranges = layer_ranges(src_layer_range, dst_layer_range)
        require(
            integer("tensor_num_per_layer", tensor_num_per_layer, I64) > 0
            and (not any(ranges) or inner.tensor_count % tensor_num_per_layer == 0),
            f"{inner.tensor_count} tensors do not make layers of {tensor_num_per_layer}",
        )
        require(
            not isinstance(key, CacheKey) or (key.req_id == NONE) != (key.prefix_id == NONE),
            "a key to pull must set one of req_id and prefix_id, and not both",
        )
        source, destination = (p._replace(layers=r) for p, r in zip(parts, ranges, strict=True))
        move = kv.MoveOptions(
            nbytes=nbytes, tensors_per_layer=tensor_num_per_layer if any(ranges) else 1, raw=True
        )
        with self._session.turn(key.cluster_id):
            if is_push:
                inner.push(key.cluster_id, key._to_plait(), source, destination, **move)
            else:
                move["keep_key"] = self._session.is_one_sided
                inner.pull(key.cluster_id, key._to_plait(), destination, source, **move)

    def transfer_cache_async(
        self,
        src_cache: C,
        layer_synchronizer: LayerSynchronizer,
        transfer_configs: Sequence[TransferConfig | TransferWithCacheKeyConfig],
        src_block_indices: Sequence[int] | None = None,
        dst_block_indices: Sequence[int] | None = None,
        dst_block_memory_size: int | None = None,
    ) -> CacheTask:
        """Pushes each layer as soon as `layer_synchronizer` says that it has been computed."""
        inner = self._reachable("src_cache", src_cache)
        typed("layer_synchronizer", layer_synchronizer, LayerSynchronizer)
        configs = listed(
            "transfer_configs", transfer_configs, TransferConfig, TransferWithCacheKeyConfig
        )
        block_bytes = integer("dst_block_memory_size", dst_block_memory_size or 0)
        session = self._session
        session.require_role(LLMRole.PROMPT, "push")
        wanted = TransferWithCacheKeyConfig if session.is_one_sided else TransferConfig
        require(
            configs and all(isinstance(config, wanted) for config in configs),
            f"give one or more of {wanted.__name__}, the only kind that this mode takes",
        )
        require(
            inner.tensor_count % 2 == 0, f"{inner.tensor_count} tensors do not make layers of 2"
        )
        parts = kv.Part(), kv.Part()
        if src_block_indices or dst_block_indices:
            parts = block_parts(src_block_indices or (), dst_block_indices or ())
            require(
                src_block_indices or (not session.is_v1 and block_bytes),
                "a slot goes into blocks only with the cache manager, and a dst_block_memory_size",
            )
        return CacheTask(
            lambda layer: layer_synchronizer.synchronize_layer(layer, None),
            [self._destination(src_cache, config, parts, block_bytes) for config in configs],
            session.codes[plait.Status.TIMEOUT],
        )

    def _destination(
        self,
        cache: C,
        config: TransferConfig | TransferWithCacheKeyConfig,
        parts: tuple[kv.Part, kv.Part],
        block_bytes: int,
    ) -> Destination:
        count = cache.cache_desc.num_tensors // 2
        layers = config.src_layer_range or range(count)
        require(layers.stop <= count, f"the layers {layers} are not all among the cache's {count}")
        require(
            config.src_batch_index < (1 if parts[0].blocks else cache.cache_desc.shape[0]),
            f"the cache has no slot {config.src_batch_index}",
        )
        parts = parts[0]._replace(slot=config.src_batch_index), parts[1]
        if isinstance(config, TransferWithCacheKeyConfig):
            targets = config.dst_layer_range or range(len(layers))
            layer_ranges(layers, targets)
            send = functools.partial(
                self._send_to_key, cache, config.cache_key, parts, targets.start - layers.start
            )
            return Destination(layers, send)
        require(
            len(config.dst_addrs) == 2 * len(layers),
            f"{len(layers)} layers need {2 * len(layers)} dst_addrs, not {len(config.dst_addrs)}",
        )
        return Destination(
            layers, functools.partial(self._send_to_addresses, cache, config, parts, block_bytes)
        )

    def _send_to_key(
        self, cache: C, key: AnyKey, parts: tuple[kv.Part, kv.Part], shift: int, layer: int
    ) -> None:
        self._move(
            True,
            self._inner("src_cache", cache),
            key,
            (parts[0], parts[1]._replace(slot=key.batch_index)),
            src_layer_range=range(layer, layer + 1),
            dst_layer_range=range(layer + shift, layer + shift + 1),
        )

    def _send_to_addresses(
        self,
        cache: C,
        config: TransferConfig,
        parts: tuple[kv.Part, kv.Part],
        block_bytes: int,
        layer: int,
    ) -> None:
        first = 2 * (layer - (config.src_layer_range or range(0)).start)
        source = self._seen_as("src_cache", cache, paged=bool(parts[0].blocks))
        with source as inner, self._session.turn(config.dst_cluster_id):
            inner.push(
                config.dst_cluster_id,
                None,
                parts[0]._replace(layers=range(layer, layer + 1)),
                parts[1],
                addresses=config.dst_addrs[first : first + 2],
                block_bytes=block_bytes if parts[1].blocks else 0,
                raw=True,
            )
