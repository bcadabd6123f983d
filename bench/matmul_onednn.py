"""oneDNN's int8 products, through its C API."""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, byref, c_char, c_float, c_int, c_int8, c_int32, c_int64, c_void_p
from typing import Any

S32, S8 = 4, 5
CPU, IN_ORDER, ROW_MAJOR = 1, 1, 3
SOURCE, DESTINATION, WEIGHTS = 1, 17, 33


class Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


class OneDnn:
    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.library.dnnl_version.restype = POINTER(c_int * 3)
        self.version = tuple(self.library.dnnl_version().contents)

    def _call(self, name: str, *arguments: Any) -> None:
        status = getattr(self.library, f"dnnl_{name}")(*arguments)
        if status != 0:
            raise RuntimeError(f"dnnl_{name} failed with {status}")

    def _make(self, name: str, *arguments: Any) -> c_void_p:
        made = c_void_p()
        self._call(name, byref(made), *arguments)
        return made

    def _gemm(
        self, name: str, a: int, b: int, c: int, m: int, k: int, n: int
    ) -> Callable[[], None]:
        arguments = (
            *(c_char(b"N"), c_char(b"N"), c_char(b"F"), *map(c_int64, (m, n, k)), c_float(1)),
            *(c_void_p(a), c_int64(k), c_int8(0), c_void_p(b), c_int64(n), c_int8(0)),
            *(c_float(0), c_void_p(c), c_int64(n), byref(c_int32(0))),
        )
        return lambda: self._call(name, *arguments)

    def _primitive(self, a: int, b: int, c: int, m: int, k: int, n: int) -> Callable[[], None]:
        engine = self._make("engine_create", CPU, ctypes.c_size_t(0))
        stream = self._make("stream_create", engine, IN_ORDER)
        layouts = [
            self._make("memory_desc_create_with_tag", 2, (c_int64 * 12)(*shape), kind, ROW_MAJOR)
            for shape, kind in (((m, k), S8), ((k, n), S8), ((m, n), S32))
        ]
        plan = self._make(
            "matmul_primitive_desc_create", engine, *layouts[:2], None, layouts[2], None
        )
        primitive = self._make("primitive_create", plan)
        memories = [
            self._make("memory_create", layout, engine, c_void_p(address))
            for layout, address in zip(layouts, (a, b, c), strict=True)
        ]
        arguments = (Argument * 3)(*map(Argument, (SOURCE, WEIGHTS, DESTINATION), memories))

        def run() -> None:
            self._call("primitive_execute", primitive, stream, 3, arguments)
            self._call("stream_wait", stream)

        return run

    def products(self, a: Any, b: Any, c: Any) -> list[Callable[[], None]]:
        """Each of its ways to c = a @ b for signed tensors, which must outlive them."""
        operands = (a.data_ptr(), b.data_ptr(), c.data_ptr(), *a.shape, b.shape[1])
        ways = [self._gemm("gemm_s8s8s32", *operands)]
        return [*ways, self._primitive(*operands)] if self.version >= (3,) else ways
