"""Element types."""

import enum

from plait import DType

from llm_datadist._checks import require

__all__ = ["DataType"]


class DataType(enum.IntEnum):
    """Ascend's codes for the types."""

    DT_FLOAT = 0
    DT_FLOAT16 = 1
    DT_INT8 = 2
    DT_INT32 = 3
    DT_UINT8 = 4
    DT_INT16 = 6
    DT_UINT16 = 7
    DT_UINT32 = 8
    DT_INT64 = 9
    DT_UINT64 = 10
    DT_DOUBLE = 11
    DT_BOOL = 12
    DT_STRING = 13
    DT_BF16 = 27


PLAIT_TYPES = {
    DataType.DT_FLOAT: DType.float32,
    DataType.DT_FLOAT16: DType.float16,
    DataType.DT_INT8: DType.int8,
    DataType.DT_INT32: DType.int32,
    DataType.DT_UINT8: DType.uint8,
    DataType.DT_INT16: DType.int16,
    DataType.DT_UINT16: DType.uint16,
    DataType.DT_UINT32: DType.uint32,
    DataType.DT_INT64: DType.int64,
    DataType.DT_UINT64: DType.uint64,
    DataType.DT_DOUBLE: DType.float64,
    DataType.DT_BOOL: DType.bool,
    DataType.DT_BF16: DType.bfloat16,
}


def plait_type(data_type: DataType) -> DType:
    require(data_type in PLAIT_TYPES, f"{data_type.name} has no fixed size; use a type of numbers")
    return PLAIT_TYPES[data_type]


def stored_type(data_type: DataType) -> DType:
    """A cache holds bools as bytes."""
    return DType.uint8 if data_type is DataType.DT_BOOL else plait_type(data_type)
