"""plait moves tensors between the processes of a job.

>>> with plait.init() as comm:
...     comm.all_reduce(gradients, op=plait.AVG)
"""

from plait import _core, _public, kv, trace, transfer
from plait._arrays import empty, from_address, view
from plait._communicator import (
    ANY_SOURCE,
    CommOptions,
    Communicator,
    Member,
    Receipt,
    ShrinkReport,
    init,
    init_all,
    init_rank,
    init_rank_table,
    join,
    unique_id,
)
from plait._core import Array
from plait._devices import Device, Pages, Property, copy, copy_batch, export_ipc, fill
from plait._errors import (
    AbortedError,
    ArgumentError,
    AuthError,
    DeviceError,
    DroppedError,
    Error,
    ExistsError,
    MismatchError,
    NotFoundError,
    NotLinkedError,
    OutOfMemoryError,
    PeerError,
    RevokedError,
    Status,
    SystemCallError,
    TimeoutError,
    UnsupportedError,
    UsageError,
)
from plait._groups import Request, background, group
from plait._installation import info, prefix
from plait._products import (
    MatmulOptions,
    PackedWeights,
    all_gather_matmul,
    matmul,
    matmul_all_reduce,
    matmul_reduce_scatter,
)
from plait._rank_tables import RankEntry, read_rank_table
from plait._streams import Event, Notify, Stream
from plait._types import DType, Op, Order, Path

__version__ = _core.version()

SUM, PROD, MIN, MAX, AVG = Op.SUM, Op.PROD, Op.MIN, Op.MAX, Op.AVG
BAND, BOR, BXOR = Op.BAND, Op.BOR, Op.BXOR

int8, int16, int32, int64 = DType.int8, DType.int16, DType.int32, DType.int64
uint8, uint16, uint32, uint64 = DType.uint8, DType.uint16, DType.uint32, DType.uint64
float16, bfloat16, float32, float64 = DType.float16, DType.bfloat16, DType.float32, DType.float64
float8_e4m3fn, float8_e5m2 = DType.float8_e4m3fn, DType.float8_e5m2

__all__ = [
    "ANY_SOURCE",
    "AVG",
    "BAND",
    "BOR",
    "BXOR",
    "MAX",
    "MIN",
    "PROD",
    "SUM",
    "AbortedError",
    "ArgumentError",
    "Array",
    "AuthError",
    "CommOptions",
    "Communicator",
    "DType",
    "Device",
    "DeviceError",
    "DroppedError",
    "Error",
    "Event",
    "ExistsError",
    "MatmulOptions",
    "Member",
    "MismatchError",
    "NotFoundError",
    "NotLinkedError",
    "Notify",
    "Op",
    "Order",
    "OutOfMemoryError",
    "PackedWeights",
    "Pages",
    "Path",
    "PeerError",
    "Property",
    "RankEntry",
    "Receipt",
    "Request",
    "RevokedError",
    "ShrinkReport",
    "Status",
    "Stream",
    "SystemCallError",
    "TimeoutError",
    "UnsupportedError",
    "UsageError",
    "all_gather_matmul",
    "background",
    "bfloat16",
    "copy",
    "copy_batch",
    "empty",
    "export_ipc",
    "fill",
    "float8_e4m3fn",
    "float8_e5m2",
    "float16",
    "float32",
    "float64",
    "from_address",
    "group",
    "info",
    "init",
    "init_all",
    "init_rank",
    "init_rank_table",
    "int8",
    "int16",
    "int32",
    "int64",
    "join",
    "kv",
    "matmul",
    "matmul_all_reduce",
    "matmul_reduce_scatter",
    "prefix",
    "read_rank_table",
    "trace",
    "transfer",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unique_id",
    "view",
]
_public.adopt(__name__)
