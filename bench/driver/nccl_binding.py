"""Enough of NCCL for an all-reduce of f32, from the drop-in that BENCH_NCCL names."""

import ctypes
import os
from collections.abc import Callable
from ctypes import byref, c_size_t, c_void_p

FLOAT32, SUM = 7, 0


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_ubyte * 128),)


class Nccl:
    def __init__(self) -> None:
        self.library = ctypes.CDLL(os.environ["BENCH_NCCL"])
        self.library.ncclGetLastError.restype = ctypes.c_char_p

    def check(self, result: int) -> None:
        if result != 0:
            raise RuntimeError(self.library.ncclGetLastError(None).decode())

    def unique_id(self) -> bytes:
        self.check(self.library.ncclGetUniqueId(byref(made := UniqueId())))
        return bytes(made)

    def join(self, meeting: bytes, rank: int, size: int, proxy: bool) -> c_void_p:
        os.environ["PLAIT_PROXY"] = str(int(proxy))
        comm, unique_id = c_void_p(), UniqueId.from_buffer_copy(meeting)
        self.check(self.library.ncclCommInitRank(byref(comm), size, unique_id, rank))
        return comm

    def allocate(self, size: int) -> int:
        self.check(self.library.ncclMemAlloc(byref(memory := c_void_p()), c_size_t(size)))
        return memory.value or 0

    def all_reduce(self, comm: c_void_p, send: int, recv: int, size: int) -> Callable[[], None]:
        """The call, ready to be made."""
        arguments = (c_void_p(send), c_void_p(recv), c_size_t(size // 4), FLOAT32, SUM, comm, None)
        function = self.library.ncclAllReduce
        return lambda: self.check(function(*arguments))
