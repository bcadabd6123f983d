"""Times the fused all-gather matmul beside OpenBLAS, oneDNN, and Gloo followed by torch.matmul."""

import ctypes.util
import json
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from bench.machine import cores
from bench.matmul_races import RACES, Race
from bench.network import INTERFACE, PAYLOAD_SHARE, Network, ipv4_address, make_network
from bench.process import BenchError, run, run_for_records
from bench.results import Duel, Outcome, Point
from bench.rows import Row
from bench.settings import PLAIT_ON_LOOPBACK

TURNS, QUICK_TURNS = 9, 2
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

M, K, N, HIDDEN_GOAL = 512, 4096, 4096, 0.8
# One of the kernel's largest packets. Any less, and the ranks' cores would have to cut each up.
BURST = "72kb"
OVERLAP = Row("matmul_overlap", f"matmul {M}×{K}×{N} bf16, slow link", 1.0, sizes=(0,))
MATMUL_ROW_NAMES = ["matmul", OVERLAP.name]


def find_onednn() -> str:
    """conda-forge's, which is years newer than most systems', where micromamba can fetch it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    prefix = cache / "plait" / "peers" / "onednn"
    library = prefix / "lib" / "libdnnl.so"
    if not library.exists() and shutil.which("micromamba"):
        print(f"Installing onednn from conda-forge into {prefix}", file=sys.stderr)
        channel = ["--override-channels", "--channel", "conda-forge"]
        run(["micromamba", "create", "--yes", "--prefix", str(prefix), *channel, "onednn"])
    found = str(library) if library.exists() else ctypes.util.find_library("dnnl")
    if found is None:
        raise BenchError("oneDNN is missing; install libdnnl-dev, or put micromamba on PATH")
    return found


def _outcome(race: Race, duel: Duel) -> Outcome:
    name = "_".join(["matmul", "x".join(map(str, race.shape)), race.mode, race.rival.name.lower()])
    title = f"matmul {'×'.join(map(str, race.shape))} {race.mode}, {race.rival.label}"
    return Outcome(Row(name, title, race.goal, sizes=(0,)), [Point(0, finals=[duel])])


def _measure_on_one_host(build: Path, python: str, quick: bool) -> tuple[list[Outcome], list[str]]:
    print("matmul: OpenBLAS, oneDNN, Gloo + torch.matmul", file=sys.stderr)
    variables = {**PLAIT_ON_LOOPBACK, **ONE_THREAD, "GLOO_SOCKET_IFNAME": "lo"}
    variables["PYTHONPATH"] = str(build / "python")
    onednn = find_onednn()
    # conda's build needs conda's C++ library, and PyTorch would load the system's older one first.
    if (runtime := Path(onednn).with_name("libstdc++.so.6")).exists():
        variables["LD_PRELOAD"] = str(runtime)
    with tempfile.TemporaryDirectory() as folder:
        arguments = [onednn, f"{folder}/store", str(QUICK_TURNS if quick else TURNS)]
        launcher = [str(build / "bin" / "plait"), "run", "-n", "2"]
        command = [*launcher, python, "-m", "bench.matmul_ranks", *arguments]
        first, *records = run_for_records(command, variables, 1 + len(RACES))
    outcomes = [
        _outcome(race, Duel.of(race.rival.work, record["plait_s"], record["rival_s"]))
        for race, record in zip(RACES, records, strict=True)
    ]
    return outcomes, first["peers"]


def _time_on(network: Network, plait: Path) -> dict[str, Any]:
    job = {"PLAIT_SIZE": "2", "PLAIT_ROOT": f"{ipv4_address(0)}:29400", "PLAIT_IFNAME": INTERFACE}
    job["PLAIT_TOKEN"] = secrets.token_hex(16)

    def as_rank(rank: int) -> str:
        place = [*network.hosts[rank].enter(), "taskset", "--cpu-list", str((cores() * 2)[rank])]
        bench = ["bench", "matmul", "--shape", f"{M}x{K}x{N}", "--iters", "1", "--json"]
        return run([*place, str(plait), *bench], {**job, "PLAIT_RANK": str(rank)})

    with ThreadPoolExecutor(2) as pool:
        times: dict[str, Any] = json.loads("".join(pool.map(as_rank, range(2))))
    return times


def _measure_overlap(plait: Path, quick: bool) -> Outcome:
    """Before each turn, the link is slowed until the gather takes as long as the product."""
    print("matmul: over a slow link", file=sys.stderr)
    with make_network(2) as network:
        turns = [_time_on(network, plait)]
        for _ in range(QUICK_TURNS if quick else TURNS):
            rate = M // 2 * K * 16 / PAYLOAD_SHARE / median(turn["product_s"] for turn in turns)
            network.limit(int(rate), BURST)
            turns.append(_time_on(network, plait))
    fused = [turn["fused_s"] for turn in turns[1:]]
    # The two are never quite equal, and only the shorter can be hidden.
    halves = [sorted((turn["product_s"], turn["collective_s"])) for turn in turns[1:]]
    allowed = [longer + (1 - HIDDEN_GOAL) * shorter for shorter, longer in halves]
    hidden = median((sum(two) - took) / two[0] for two, took in zip(halves, fused, strict=True))
    rival = f"its halves, with {HIDDEN_GOAL:.0%} of one hidden; plait hides {hidden:.0%}"
    return Outcome(OVERLAP, [Point(0, finals=[Duel.of(rival, fused, allowed)])])


def measure_matmul(
    python: str, build: Path, names: Sequence[str], quick: bool
) -> tuple[list[Outcome], list[str]]:
    """Also returns the rivals' releases."""
    outcomes, peers = _measure_on_one_host(build, python, quick) if "matmul" in names else ([], [])
    if OVERLAP.name in names:
        outcomes.append(_measure_overlap(build / "bin" / "plait", quick))
    return outcomes, peers
