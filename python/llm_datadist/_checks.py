"""A wrong type is a TypeError, a number too wide a ValueError, and the rest PARAM_INVALID."""

import operator
from collections.abc import Iterable
from typing import Any, TypeVar

from llm_datadist.status import LLMException, LLMStatusCode

T = TypeVar("T")

U16, U32, U64 = range(1 << 16), range(1 << 32), range(1 << 64)
I32, I64 = range(-(1 << 31), 1 << 31), range(-(1 << 63), 1 << 63)


def require(
    condition: object, message: str, code: LLMStatusCode = LLMStatusCode.LLM_PARAM_INVALID
) -> None:
    if not condition:
        raise LLMException(message, status_code=code)


def typed(name: str, value: T, *kinds: type) -> T:
    if not isinstance(value, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"`{name}` is a {type(value).__name__}; give a {wanted}")
    return value


def integer(name: str, value: Any, width: range = U64) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"`{name}` is a {type(value).__name__}; give an int")
    number = operator.index(value)
    if number not in width:
        raise ValueError(f"`{name}` is {number}; give one from {width.start} to {width.stop - 1}")
    return number


def integers(name: str, values: Iterable[int], width: range = U64) -> list[int]:
    numbers = list(typed(name, values, list, tuple, range))
    # Block lists are long, so the usual case is checked in bulk.
    if set(map(type, numbers)) == {int} and min(numbers) in width and max(numbers) in width:
        return numbers
    return [integer(name, number, width) for number in numbers]


def listed(name: str, values: Iterable[T], *kinds: type) -> list[T]:
    return [typed(name, value, *kinds) for value in typed(name, values, list, tuple)]


def layer_range(name: str, layers: range | None) -> range | None:
    if layers is not None:
        typed(name, layers, range)
        require(
            layers.step == 1 and 0 <= layers.start < layers.stop,
            f"`{name}` is {layers}; give a range of layers that has step 1 and is not empty",
        )
    return layers


def byte_count(size: int) -> int:
    """As plait takes it, where 0 and not -1 stands for all."""
    size = integer("size", size, I64)
    require(size == -1 or size > 0, f"`size` is {size}; give a number of bytes, or -1 for all")
    return max(size, 0)
