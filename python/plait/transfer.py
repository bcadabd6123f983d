"""One-way pairs: a sender and a receiver that need no communicator.

Beside messages, a pair reads and writes memory that the other process has registered, with no call
from that process.
"""

from plait import _public
from plait._pairs import Access, Extent, Link, Pair, Role, Segment, root

__all__ = ["Access", "Extent", "Link", "Pair", "Role", "Segment", "root"]
_public.adopt(__name__)
