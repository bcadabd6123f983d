"""Names the back end to PyTorch 2.13, which unlike later releases cannot look it up on demand.

This runs inside every `import torch`, so it imports nothing of plait's and never raises.
"""

from contextlib import suppress
from typing import Any


def _create(*arguments: Any) -> Any:
    from plait.torch import _create_group

    return _create_group(*arguments)


def register() -> None:
    with suppress(Exception):
        from torch.distributed import Backend

        if not hasattr(Backend, "_ensure_backend_registered"):
            Backend.register_backend("plait", _create, extended_api=True, devices=["cpu", "cuda"])
