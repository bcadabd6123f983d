"""One of two ranks that time the fused product and its rivals in turn. Rank 0 prints the times.

Arguments: the path of oneDNN, a file for Gloo to meet in, and the number of turns.
"""

import ctypes
import json
import sys
import time
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import plait
import torch
import torch.distributed as dist

from bench.matmul_onednn import OneDnn
from bench.matmul_races import RACES, Race, Rival, Shape

Work = Callable[[], object]

BLOCK_128 = 128 | 128 << 16 | 128 << 32
PLAIN = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}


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

    def alternate(self, ours: Work, theirs: Work, calls: int, turns: int) -> dict[str, list[float]]:
        pairs = [(self.time(ours, calls), self.time(theirs, calls)) for _ in range(turns)]
        return {"plait_s": [pair[0] for pair in pairs], "rival_s": [pair[1] for pair in pairs]}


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


def fused(comm: plait.Communicator, mode: str, a: Any, b: Any, packed: bool) -> Work:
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


@lru_cache(maxsize=1)
def inputs(shape: Shape) -> tuple[torch.Tensor, torch.Tensor]:
    m, k, n = shape
    generator = np.random.default_rng(dist.get_rank())
    a, b = (generator.standard_normal(size, np.float32) for size in ((m // 2, k), (k, n)))
    return torch.from_numpy(a), torch.from_numpy(b)


def openblas(a: torch.Tensor, b: torch.Tensor) -> Work:
    y = np.ones((2 * len(a), b.shape[1]), np.float32)
    return partial(np.matmul, a.repeat(2, 1).numpy(), b.numpy(), out=y)


def onednn_int8(bench: Bench, onednn: OneDnn, a: torch.Tensor, b: torch.Tensor) -> Work:
    x1, x2, _ = operands("int8", a.repeat(2, 1), b)
    tensors = x1, x2, torch.ones(len(x1), b.shape[1], dtype=torch.int32)
    return partial(_keeping, tensors, bench.fastest(onednn.products(*tensors)))


def reader(bench: Bench, size: int) -> Work:
    """The faster of two plain ways to read as many bytes as the weights have."""
    data = np.ones((size // 16384, 4096), np.float32)
    scan = partial(ctypes.CDLL(None).memchr, ctypes.c_void_p(data.ctypes.data), 1, size)
    return partial(_keeping, data, bench.fastest([scan, partial(np.dot, data, data[0])], calls=8))


def _keeping(_alive: object, work: Work) -> None:
    work()


def run_race(bench: Bench, onednn: OneDnn, race: Race) -> dict[str, list[float]]:
    a, b = inputs(race.shape)
    rivals: dict[Rival, Callable[[], Work]] = {
        Rival.OPENBLAS: lambda: openblas(a, b),
        Rival.ONEDNN: lambda: onednn_int8(bench, onednn, a, b),
        Rival.GLOO: lambda: gloo(bench, a, b),
        Rival.READING: lambda: reader(bench, b.numel() * (2 if race.mode == "bf16" else 1)),
    }
    ours, theirs = fused(bench.comm, race.mode, a, b, race.has_few_rows), rivals[race.rival]()
    if race.has_few_rows:
        return bench.alternate(ours, theirs, 32 // race.shape[0], 2 * bench.turns)
    turns = min(bench.turns, 3) if race.rival is Rival.GLOO else bench.turns  # it takes so long
    return bench.alternate(ours, theirs, 1, turns)


def main() -> None:
    onednn = OneDnn(sys.argv[1])
    torch.set_num_threads(1)
    with plait.init() as comm:
        dist.init_process_group("gloo", f"file://{sys.argv[2]}", rank=comm.rank, world_size=2)
        blas = np.show_config("dicts")["Build Dependencies"]["blas"]
        if "openblas" not in blas["name"]:
            sys.exit(f"this NumPy is built on {blas['name']}; install PyPI's, which has OpenBLAS")
        peers = [f"OpenBLAS {blas['version']}", f"oneDNN {'.'.join(map(str, onednn.version))}"]
        bench = Bench(comm, int(sys.argv[3]))
        records = [run_race(bench, onednn, race) for race in RACES]
        if comm.rank == 0:
            print(json.dumps({"peers": [*peers, f"PyTorch {torch.__version__}"]}))
            print("\n".join(map(json.dumps, records)), flush=True)
        comm.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
