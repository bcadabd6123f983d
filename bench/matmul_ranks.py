"""One of two ranks that time the fused product and its rivals in turn. Rank 0 prints the rows.

Arguments: the path of oneDNN, a file for Gloo to meet in, and the number of turns.
"""

import ctypes
import json
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import plait
import torch
import torch.distributed as dist

from bench.matmul_onednn import OneDnn

Shape = tuple[int, int, int]
Work = Callable[[], object]

LARGE = ((512, 4096, 4096), (2048, 1024, 1024))
BLOCK_128 = 128 | 128 << 16 | 128 << 32
GOALS = {"f32": 1.05, "bf16": 1.05, "f16": 1.05, "fp8": 1.2, "block": 1.2, "mx": 1.2}
PLAIN = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
GLOO = "Gloo + torch.matmul"


class Bench:
    def __init__(self, comm: plait.Communicator, turns: int) -> None:
        self.comm, self.turns = comm, turns

    def time(self, work: Work, calls: int) -> float:
        """Of one call, on the slower rank."""
        self.comm.barrier()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        took = np.array([(time.perf_counter() - start) / calls])
        self.comm.all_reduce(took, op=plait.MAX)
        return float(took[0])

    def fastest(self, ways: Sequence[Work], calls: int = 1) -> Work:
        return min(ways, key=lambda way: min(self.time(way, calls) for _ in range(2)))

    def race(self, ways: dict[str, Work], calls: int = 1, turns: int = 0) -> dict[str, list[float]]:
        times: dict[str, list[float]] = {name: [] for name in ways}
        for _ in range(turns or self.turns):
            for name, work in ways.items():
                times[name].append(self.time(work, calls))
        return times

    def report(
        self, title: str, ours: list[float], rival: str, theirs: list[float], goal: float
    ) -> None:
        ratio = median(b / a for a, b in zip(ours, theirs, strict=True))
        row = {"title": title, "rival": rival, "plait_s": median(ours), "rival_s": median(theirs)}
        if self.comm.rank == 0:
            print(json.dumps({**row, "ratio": ratio, "goal": goal}), flush=True)


def operands(mode: str, a: torch.Tensor, b: torch.Tensor) -> tuple[Any, Any, dict[str, Any]]:
    (m, k), n = a.shape, b.shape[1]
    if mode in PLAIN:
        return a.to(PLAIN[mode]), b.to(PLAIN[mode]), {}
    s1, s2 = {
        "int8": ((m, 1), (1, n)),
        "fp8": ((1,), (1,)),
        "block": ((-(-m // 128), k // 128), (k // 128, n // 128)),
        "mx": ((m, k // 64, 2), (k // 64, n, 2)),
    }[mode]
    one = torch.tensor(127, dtype=torch.uint8) if mode == "mx" else torch.tensor(1.0)
    options = {"x1_scale": one.repeat(s1), "x2_scale": one.repeat(s2), "y_dtype": torch.bfloat16}
    if mode == "int8":
        a, b = ((x * 40).clamp(-128, 127).to(torch.int8) for x in (a, b))
        return a, b, options
    options["group_size"] = BLOCK_128 if mode == "block" else 0
    return a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn), options


def fused(comm: plait.Communicator, mode: str, a: Any, b: Any, packed: bool = False) -> Work:
    """Like its rivals, it writes where it wrote last time. It is checked on a few columns."""
    x1, x2, options = operands(mode, a, b)
    weights = plait.PackedWeights(x2) if packed else x2
    call = partial(plait.all_gather_matmul, x1, weights, group=comm, threads=1, **options)
    y, gathered, _ = call()
    expected = gathered.double() @ x2[:, ::257].double()
    if not (y[:, ::257].double() - expected).abs().max() <= expected.abs().max() / 128:
        raise AssertionError(f"a wrong result in {mode}")
    return partial(call, out=y, is_gather_out=False)


def gloo(bench: Bench, a: torch.Tensor, b: torch.Tensor) -> Work:
    """With the weights in whichever orientation PyTorch multiplies faster, as a few rows show."""
    x1, gathered = a.bfloat16(), torch.zeros(2 * len(a), a.shape[1], dtype=torch.bfloat16)
    few = x1[:1].repeat(min(len(gathered), 16), 1)
    both = b.bfloat16(), b.bfloat16().T.contiguous().T
    x2 = min(
        both,
        key=lambda x2: min(
            bench.time(partial(torch.matmul, few[:, :1024], x2[:1024]), 1) for _ in range(2)
        ),
    )
    y = torch.zeros(len(gathered), b.shape[1], dtype=torch.bfloat16)

    def run() -> None:
        dist.all_gather(list(gathered.chunk(2)), x1)
        torch.matmul(gathered, x2, out=y)

    return run


def inputs(shape: Shape) -> tuple[str, torch.Tensor, torch.Tensor]:
    m, k, n = shape
    generator = np.random.default_rng(dist.get_rank())
    a, b = (generator.standard_normal(size, np.float32) for size in ((m // 2, k), (k, n)))
    return "×".join(map(str, shape)), torch.from_numpy(a), torch.from_numpy(b)


def large(bench: Bench, onednn: OneDnn, shape: Shape) -> None:
    title, a, b = inputs(shape)
    whole, y = a.repeat(2, 1), np.zeros((shape[0], shape[2]), np.float32)
    whole8, b8, _ = operands("int8", whole, b)
    y32 = torch.zeros(y.shape, dtype=torch.int32)
    ways = {mode: fused(bench.comm, mode, a, b) for mode in (*GOALS, "int8")}
    ways["OpenBLAS"] = partial(np.matmul, whole.numpy(), b.numpy(), out=y)
    ways["oneDNN"] = bench.fastest(onednn.products(whole8, b8, y32))
    times = bench.race(ways)
    for mode, slack in GOALS.items():
        bench.report(f"{title} {mode}", times[mode], "OpenBLAS f32", times["OpenBLAS"], 1 / slack)
    bench.report(f"{title} int8", times["int8"], "oneDNN int8", times["oneDNN"], 1)
    times = bench.race({"bf16": ways["bf16"], GLOO: gloo(bench, a, b)}, turns=2)
    bench.report(f"{title} bf16", times["bf16"], GLOO, times[GLOO], 6)


def reader(bench: Bench, size: int) -> Work:
    """The faster of two plain ways to read as many bytes as the weights have."""
    data = np.ones((size // 16384, 4096), np.float32)
    scan = partial(ctypes.CDLL(None).memchr, ctypes.c_void_p(data.ctypes.data), 1, size)
    return partial(_keeping, data, bench.fastest([scan, partial(np.dot, data, data[0])], calls=8))


def _keeping(_alive: object, work: Work) -> None:
    work()


def few_rows(bench: Bench, shape: Shape, mode: str, goal_over_gloo: float | None) -> None:
    title, a, b = inputs(shape)
    ways = {mode: fused(bench.comm, mode, a, b, packed=True)}
    if goal_over_gloo:
        ways[GLOO] = gloo(bench, a, b)
    if shape[0] == 2:
        ways["reading"] = reader(bench, b.numel() * (2 if mode == "bf16" else 1))
    times = bench.race(ways, calls=16 // shape[0] * 2, turns=2 * bench.turns)
    title = f"{title} {mode}, packed"
    if goal_over_gloo:
        bench.report(title, times[mode], GLOO, times[GLOO], goal_over_gloo)
    if "reading" in times:
        bench.report(title, times[mode], "reading the weights", times["reading"], 0.8)


def main() -> None:
    onednn = OneDnn(sys.argv[1])
    torch.set_num_threads(1)
    with plait.init() as comm:
        dist.init_process_group("gloo", f"file://{sys.argv[2]}", rank=comm.rank, world_size=2)
        blas = np.show_config("dicts")["Build Dependencies"]["blas"]
        if "openblas" not in blas["name"]:
            sys.exit(f"this NumPy is built on {blas['name']}; install PyPI's, which has OpenBLAS")
        versions = f"OpenBLAS {blas['version']}, oneDNN {'.'.join(map(str, onednn.version))}"
        if comm.rank == 0:
            print(json.dumps({"peers": f"{versions}, PyTorch {torch.__version__}"}), flush=True)
        bench = Bench(comm, int(sys.argv[3]))
        for shape in LARGE:
            large(bench, onednn, shape)
        few_rows(bench, (16, 4096, 4096), "bf16", 6)
        few_rows(bench, (2, 4096, 4096), "bf16", 2.5)
        few_rows(bench, (2, 4096, 4096), "int8", None)
        comm.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
