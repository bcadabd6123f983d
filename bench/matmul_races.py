"""The fused product's races on one host, and the goal for each."""

from enum import Enum
from typing import NamedTuple

Shape = tuple[int, int, int]  # M after the gather, K and N


class Rival(Enum):
    OPENBLAS = "OpenBLAS", "OpenBLAS's f32 product alone"
    ONEDNN = "oneDNN", "oneDNN's int8 product alone"
    GLOO = "PyTorch", "Gloo's gather, then torch.matmul"
    READING = "memory", "only reading the weights"

    def __init__(self, label: str, work: str) -> None:
        self.label, self.work = label, work


class Race(NamedTuple):
    shape: Shape
    mode: str
    rival: Rival
    goal: float  # for the rival's time over plait's

    @property
    def has_few_rows(self) -> bool:
        """Then plait's weights are packed."""
        return self.shape[0] <= 16


WITHIN_5_PERCENT, WITHIN_20_PERCENT = 0.953, 0.834


def _large(shape: Shape) -> list[Race]:
    return [
        *(Race(shape, mode, Rival.OPENBLAS, WITHIN_5_PERCENT) for mode in ("f32", "bf16", "f16")),
        *(Race(shape, mode, Rival.OPENBLAS, WITHIN_20_PERCENT) for mode in ("fp8", "block", "mx")),
        Race(shape, "int8", Rival.ONEDNN, 1),
        Race(shape, "bf16", Rival.GLOO, 6),
    ]


RACES = (
    *_large((512, 4096, 4096)),
    *_large((2048, 1024, 1024)),
    Race((16, 4096, 4096), "bf16", Rival.GLOO, 6),
    Race((2, 4096, 4096), "bf16", Rival.GLOO, 2.5),
    Race((2, 4096, 4096), "bf16", Rival.READING, 0.8),
    Race((2, 4096, 4096), "int8", Rival.READING, 0.8),
)
