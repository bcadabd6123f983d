"""Moves KV caches between the processes that prefill and those that decode.

>>> with kv.Engine(2) as engine:
...     engine.link(1, "prefill-host:7000")
...     cache = engine.allocate(2 * layers, (slots, tokens, heads, width), plait.bfloat16)
...     cache.pull(1, kv.Key.request(42))
"""

from plait.kv.cache import Cache, Move, Placement
from plait.kv.engine import Engine, EngineInfo, LinkInfo, Pool, Role
from plait.kv.events import Event, EventKind, Transfer
from plait.kv.keys import Key, KeyKind, Part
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
    "Move",
    "Part",
    "Placement",
    "Pool",
    "Role",
    "Transfer",
]
