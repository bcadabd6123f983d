"""Element types, operators, and the other named numbers of the C library."""

import enum
from typing import TypeAlias

ArrayLike: TypeAlias = object
"""Any object with the buffer protocol or DLPack. No type can say that before Python 3.12."""


class DType(enum.IntEnum):
    """Named as in NumPy and PyTorch."""

    int8 = 0
    uint8 = 1
    int16 = 2
    uint16 = 3
    int32 = 4
    uint32 = 5
    int64 = 6
    uint64 = 7
    float16 = 8
    bfloat16 = 9
    float32 = 10
    float64 = 11
    float8_e4m3fn = 12
    float8_e5m2 = 13
    bool = 64
    complex32 = 65
    complex64 = 66
    complex128 = 67

    @classmethod
    def of(cls, dtype: object) -> "DType":
        """The type that a name, a NumPy type or a PyTorch type stands for."""
        if isinstance(dtype, cls):
            return dtype
        name = getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
        if name not in cls.__members__:
            raise TypeError(f"plait has no type {dtype!r}; it has {', '.join(cls.__members__)}")
        return cls[name]

    @property
    def itemsize(self) -> int:
        """Bytes in an element."""
        bits = self.name.partition("_")[0].lstrip("abcdefghijklmnopqrstuvwxyz")
        return int(bits or 8) // 8


class Op(enum.IntEnum):
    """How a reduction combines elements. The bitwise operators take integers only."""

    SUM = 0
    PROD = 1
    MIN = 2
    MAX = 3
    AVG = 4
    BAND = 5
    BOR = 6
    BXOR = 7


class Order(enum.IntEnum):
    """The order in which a reduction folds its inputs."""

    DEFAULT = 0
    STABLE = 1
    STRICT = 2
    ANY = 3


class Path(enum.IntEnum):
    """Which of two networks the traffic between two ranks takes."""

    ONLY = 0
    FIRST = 1
    BACKUP = 2
