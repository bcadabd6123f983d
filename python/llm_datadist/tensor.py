"""Tensors that a program can read and write through NumPy."""

from collections.abc import Sequence
from typing import Any

import plait

from llm_datadist._checks import I64, integers, require, typed
from llm_datadist.data_type import PLAIT_TYPES, DataType, plait_type

__all__ = ["Tensor", "TensorDesc"]

_DATA_TYPES = {ours: theirs for theirs, ours in PLAIT_TYPES.items()}


class TensorDesc:
    """A tensor's type and shape."""

    def __init__(self, dtype: DataType, shape: Sequence[int]) -> None:
        self.dtype = typed("dtype", dtype, DataType)
        self.shape = integers("shape", shape, I64)

    def __repr__(self) -> str:
        return f"TensorDesc({self.dtype.name}, {self.shape})"


class Tensor:
    """A view of `data`: a contiguous array, or another Tensor."""

    def __init__(self, data: object, tensor_desc: TensorDesc | None = None) -> None:
        self.data = data
        view: plait.Array = data._view if isinstance(data, Tensor) else plait.view(data)
        if tensor_desc is None:
            require(view.dtype in _DATA_TYPES, f"no DataType stands for {view.dtype.name}")
            tensor_desc = TensorDesc(_DATA_TYPES[view.dtype], view.shape)
        self.tensor_desc = typed("tensor_desc", tensor_desc, TensorDesc)
        element = plait_type(tensor_desc.dtype)
        require(
            (tuple(tensor_desc.shape), element.itemsize) == (view.shape, view.dtype.itemsize),
            f"the data is {view}, which {tensor_desc} does not describe",
        )
        self._view: plait.Array = plait.view(view, element)

    def __repr__(self) -> str:
        return f"Tensor({self.tensor_desc})"

    def numpy(self, copy: bool = False) -> Any:
        """NumPy has no bfloat16, which comes as bits. An accelerator's memory needs `copy`."""
        import numpy

        view = self._view
        if typed("copy", copy, bool):
            plait.copy(view := plait.empty(view.shape, view.dtype), self._view)
        require(
            plait.Device.of(view).kind == "host",
            "NumPy cannot see an accelerator's memory; pass copy=True",
        )
        return numpy.asarray(view)
