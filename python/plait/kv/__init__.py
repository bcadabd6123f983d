"""Moves KV caches between the processes that prefill and those that decode.

>>> with kv.Engine(2) as engine:
...     engine.link(1, "prefill-host:7000")
...     cache = engine.allocate(2 * layers, (slots, tokens, heads, width), plait.bfloat16)
...     cache.pull(1, kv.Key.request(42))
"""

from plait import _public
from plait.kv._cache import Cache, MoveOptions, Placement
from plait.kv._engine import Engine, EngineInfo, LinkInfo, Pool, Role
from plait.kv._events import Event, EventKind, Transfer
from plait.kv._keys import Key, KeyKind, Part
from plait.transfer import Access, Link

__all__ = [
    "Access",
    "Cache",
    "Engine",
    "EngineInfo",
    "Event",
    "EventKind",
    "Key",
    "KeyKind",
    "Link",
    "LinkInfo",
    "MoveOptions",
    "Part",
    "Placement",
    "Pool",
    "Role",
    "Transfer",
]
_public.adopt(__name__)
