"""What is measured, and the goal for each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bench.settings import Arena

KIB, MIB = 1 << 10, 1 << 20
SIZES = (8, 4 * KIB, 64 * KIB, MIB, 16 * MIB, 128 * MIB)
# Not powers of two, and spread out so that a badly placed threshold shows.
SIZES_BETWEEN = (52, 300, 1500, 13_000, 40_004, 250_012, 3_000_004, 7_000_012, 45_000_004)
OTHER_OPERATIONS = (
    "reduce",
    "broadcast",
    "all_gather",
    "reduce_scatter",
    "all_to_all",
    "all_gather_v",
    "reduce_scatter_v",
    "all_to_all_v",
    "gather",
    "scatter",
)


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    goal: float  # for the geometric mean of the ratios
    floor: float | None = None  # for the ratio at every size
    sizes: Sequence[int] = SIZES
    operation: str = "all_reduce"
    placement: str = "malloc"
    dtype: str = "f32"
    arena: Arena = Arena.SHARED_MEMORY
    ranks: int = 2

    @property
    def against_f32(self) -> bool:
        """Whether the rival is plait's own f32, since MPI lacks the type."""
        return self.dtype != "f32"

    def workload(self, size: int) -> str:
        return f"{self.operation}:{self.placement}:{self.dtype}:{size}"

    def at(self, sizes: Sequence[int]) -> "Row":
        return self if self.operation == "barrier" else replace(self, sizes=sizes)


ROWS = (
    Row("all_reduce", "all-reduce, shared memory", 1.8, floor=1.0),
    Row("in_place", "all-reduce, in place", 1.4, placement="in_place"),
    Row("between", "all-reduce, sizes in between", 1.8, floor=1.0, sizes=SIZES_BETWEEN),
    Row("unaligned", "all-reduce, unaligned buffers", 1.8, floor=1.0, placement="unaligned"),
    Row("mem_alloc", "all-reduce, plait_mem_alloc", 2.2, sizes=SIZES[2:], placement="mem_alloc"),
    Row("tcp", "all-reduce, TCP", 1.25, arena=Arena.TCP),
    *(Row(name, name.replace("_", "-"), 1.2, operation=name) for name in OTHER_OPERATIONS),
    Row("barrier", "barrier", 1.2, sizes=(0,), operation="barrier"),
    Row("send_recv", "send/receive, round trip", 1.2, operation="send_recv"),
    *(
        Row(f"crowded{n}", f"all-reduce, {n} ranks on two cores", 1.3, arena=Arena.CROWDED, ranks=n)
        for n in (4, 8)
    ),
    *(Row(t, f"{t} all-reduce, against plait's f32", 0.8, dtype=t) for t in ("bf16", "f16")),
)
LAUNCH = Row("launch", "launch to first all-reduce", 5.0, sizes=(0,))
RECOVERY_ROWS = tuple(
    Row(
        f"recovery{n}",
        f"recovery from a kill, {n} ranks",
        2.0,
        sizes=(0,),
        arena=Arena.RECOVERY,
        ranks=n,
    )
    for n in (3, 8)
)

HOST_COUNT = 4
ACROSS_HOSTS = Row(
    "hosts",
    f"all-reduce, {HOST_COUNT} hosts of 2 ranks",
    1.0,
    floor=1.0,
    sizes=(8, 4 * KIB, 64 * KIB, 512 * KIB, 4 * MIB, 32 * MIB),
    arena=Arena.HOSTS,
    ranks=2 * HOST_COUNT,
)
LINK_BOUND = Row("link_bound", "the largest of those, against the link's bound", 0.9)

FOOTPRINT_RANKS = 8
IDLE_PERCENT_LIMIT = 1.0
MEMORY_MIB_LIMIT = 16.0
