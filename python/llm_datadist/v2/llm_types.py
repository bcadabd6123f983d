"""Descriptions of caches, their keys and handles, and the parts of a layer-by-layer transfer."""

import abc
import enum
import math
from collections.abc import Sequence
from typing import Any, Self

from plait import kv

from llm_datadist._checks import I32, I64, U32, integer, integers, layer_range, require, typed
from llm_datadist._task import CacheTask
from llm_datadist.data_type import DataType, plait_type

__all__ = [
    "BlocksCacheKey",
    "Cache",
    "CacheDesc",
    "CacheKey",
    "CacheKeyByIdAndIndex",
    "CacheTask",
    "KvCache",
    "LayerSynchronizer",
    "MemInfo",
    "Memtype",
    "Placement",
    "RegisterMemStatus",
    "TransferConfig",
    "TransferWithCacheKeyConfig",
]

NONE = 2**64 - 1


class Placement(enum.IntEnum):
    """Where a cache's memory is."""

    HOST = 0
    DEVICE = 1


class Memtype(enum.IntEnum):
    """Where a `MemInfo`'s memory is."""

    MEM_TYPE_DEVICE = 0
    MEM_TYPE_HOST = 1


class RegisterMemStatus(enum.IntEnum):
    """How far `LLMDataDist.link` has come."""

    OK = 0
    PREPARING = 1
    FAILED = 2


class _Record:
    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in vars(self).items() if name[0] != "_")
        return f"{type(self).__name__}({', '.join(shown)})"


class MemInfo(_Record):
    """A range of memory, for `remap_registered_memory`."""

    def __init__(self, mem_type: Memtype, addr: int, size: int) -> None:
        self.mem_type = typed("mem_type", mem_type, Memtype)
        self.addr = integer("addr", addr)
        self.size = integer("size", size, I64)


class CacheDesc(_Record):
    """A number of tensors of one shape and type."""

    def __init__(
        self,
        num_tensors: int,
        shape: Sequence[int],
        data_type: DataType,
        placement: Placement = Placement.DEVICE,
        batch_dim_index: int = 0,
        seq_len_dim_index: int = -1,
        kv_tensor_format: str | None = None,
    ) -> None:
        self.num_tensors = integer("num_tensors", num_tensors, U32)
        self.shape = integers("shape", shape, I64)
        self.data_type = typed("data_type", data_type, DataType)
        self.placement = typed("placement", placement, Placement)
        self.batch_dim_index = integer("batch_dim_index", batch_dim_index, I32)
        self.seq_len_dim_index = integer("seq_len_dim_index", seq_len_dim_index, I32)
        self.kv_tensor_format = typed("kv_tensor_format", kv_tensor_format, str, type(None))
        require(
            0 <= batch_dim_index < len(shape) and -1 <= seq_len_dim_index < len(shape),
            f"`batch_dim_index` and `seq_len_dim_index` must be dimensions of the shape {shape}",
        )

    @property
    def batch_dim(self) -> int:
        """The same as `batch_dim_index`."""
        return self.batch_dim_index

    @property
    def batch_size(self) -> int:
        """The length of that dimension."""
        return self.shape[self.batch_dim_index]

    @property
    def size(self) -> int:
        """The bytes of one tensor."""
        return math.prod(self.shape) * plait_type(self.data_type).itemsize


class _PeerKey(_Record):
    batch_index = 0

    def __init__(self, cluster_id: int | None, **aliases: int) -> None:
        cluster_id = aliases.pop("prompt_cluster_id", cluster_id)
        require(not aliases, f"a key has no {', '.join(aliases)}")
        require(cluster_id is not None, "cluster_id is required")
        self.cluster_id = integer("cluster_id", cluster_id)

    @property
    def prompt_cluster_id(self) -> int:
        """The same as `cluster_id`."""
        return self.cluster_id


class CacheKey(_PeerKey):
    """Names a slot in a cluster, by a request or by a prefix."""

    def __init__(
        self,
        cluster_id: int | None = None,
        req_id: int | None = None,
        model_id: int = 0,
        prefix_id: int = NONE,
        **aliases: int,
    ) -> None:
        super().__init__(cluster_id, **aliases)
        require(req_id is not None, "req_id is required")
        self.req_id = integer("req_id", req_id)
        self.model_id = integer("model_id", model_id)
        self.prefix_id = integer("prefix_id", prefix_id)

    def _to_plait(self) -> kv.Key:
        if self.prefix_id != NONE:
            return kv.Key.prefix(self.prefix_id, self.model_id)
        return kv.Key.request(self.req_id, self.model_id) if self.req_id != NONE else kv.Key()


class BlocksCacheKey(_PeerKey):
    """Names a cluster's cache of blocks."""

    def __init__(self, cluster_id: int | None = None, model_id: int = 0, **aliases: int) -> None:
        super().__init__(cluster_id, **aliases)
        self.model_id = integer("model_id", model_id)

    def _to_plait(self) -> kv.Key:
        return kv.Key.blocks(self.model_id)


class CacheKeyByIdAndIndex(_PeerKey):
    """Names a slot in a cluster, by the id of its cache."""

    def __init__(self, cluster_id: int, cache_id: int, batch_index: int = 0) -> None:
        super().__init__(cluster_id)
        self.cache_id = integer("cache_id", cache_id, I64)
        self.batch_index = integer("batch_index", batch_index, U32)

    def _to_plait(self) -> kv.Key:
        return kv.Key.by_id(self.cache_id % 2**64)


AnyKey = CacheKey | BlocksCacheKey | CacheKeyByIdAndIndex


class AnyCache(_Record):
    """`inner` is None for addresses that no engine knows."""

    def __init__(
        self,
        cache_desc: CacheDesc,
        addresses: list[list[int]],
        inner: kv.Cache | None = None,
        is_accessible: bool = True,
    ) -> None:
        self.cache_id = -1 if inner is None else inner.id
        self.cache_desc = cache_desc
        self._addresses, self._inner, self._is_accessible = addresses, inner, is_accessible

    @classmethod
    def create_cpu_cache(cls, cache_desc: CacheDesc, addrs: Sequence[Any]) -> Self:
        """`addrs` has an address for each tensor, or such a list for each device."""
        typed("cache_desc", cache_desc, CacheDesc)
        is_nested = typed("addrs", addrs, list, tuple) and isinstance(addrs[0], list | tuple)
        addresses = [integers("addrs", device) for device in (addrs if is_nested else [addrs])]
        require(cache_desc.placement is Placement.HOST, "a CPU cache's placement must be HOST")
        for device in addresses:
            require_addresses(cache_desc, device)
        return cls(cache_desc, addresses)


def require_addresses(cache_desc: CacheDesc, addresses: list[int]) -> None:
    require(
        len(addresses) == cache_desc.num_tensors and all(addresses),
        f"give an address other than 0 for each of the {cache_desc.num_tensors} tensors",
    )


class Cache(AnyCache):
    """A cache of the `cache_manager`, which lasts until it is deallocated or unregistered."""

    @property
    def tensor_addrs(self) -> list[int]:
        """The address of each tensor."""
        return self._addresses[0]

    @property
    def is_blocks_cache(self) -> bool:
        """Whether it holds blocks, and not slots."""
        return self._inner is None or self._inner.paged


class KvCache(AnyCache):
    """Deallocated when it is collected."""

    @property
    def per_device_tensor_addrs(self) -> list[list[int]]:
        """For each device, the address of each tensor."""
        return self._addresses


class LayerSynchronizer(abc.ABC):
    """Tells `transfer_cache_async` when each layer may be sent."""

    @abc.abstractmethod
    def synchronize_layer(self, layer_index: int, timeout_in_millis: int | None) -> bool:
        """Waits until the layer has been computed. False stops the transfer."""


class TransferConfig(_Record):
    """A destination of `transfer_cache_async`, by addresses in the peer's caches."""

    def __init__(
        self,
        dst_cluster_id: int,
        dst_addrs: Sequence[int],
        src_layer_range: range | None = None,
        src_batch_index: int = 0,
    ) -> None:
        self.dst_cluster_id = integer("dst_cluster_id", dst_cluster_id)
        self.dst_addrs = integers("dst_addrs", dst_addrs)
        self.src_layer_range = layer_range("src_layer_range", src_layer_range)
        self.src_batch_index = integer("src_batch_index", src_batch_index, U32)


class TransferWithCacheKeyConfig(_Record):
    """A destination of `transfer_cache_async`, by a key."""

    def __init__(
        self,
        cache_key: BlocksCacheKey | CacheKeyByIdAndIndex,
        src_layer_range: range | None,
        dst_layer_range: range | None,
        src_batch_index: int = 0,
    ) -> None:
        self.cache_key = typed("cache_key", cache_key, BlocksCacheKey, CacheKeyByIdAndIndex)
        self.src_layer_range, self.dst_layer_range = layer_ranges(src_layer_range, dst_layer_range)
        self.src_batch_index = integer("src_batch_index", src_batch_index, U32)


def layer_ranges(
    source: range | None, destination: range | None
) -> tuple[range | None, range | None]:
    layer_range("src_layer_range", source)
    layer_range("dst_layer_range", destination)
    require(
        source is None or destination is None or len(source) == len(destination),
        f"the layers {source} cannot fill {destination}; give ranges of one length",
    )
    return source, destination
