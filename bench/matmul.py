"""Times the fused all-gather matmul beside OpenBLAS, oneDNN, and Gloo followed by torch.matmul."""

import ctypes.util
import json
import os
import secrets
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.machine import cores, describe_machine
from bench.network import INTERFACE, PAYLOAD_SHARE, Network, ipv4_address, make_network
from bench.process import BenchError, run, run_for_records
from bench.report import _table, _verdict, time_text
from bench.settings import PLAIT_ON_LOOPBACK

Row = dict[str, Any]

TURNS, QUICK_TURNS = 7, 2
RECORDS = 21
M, K, N, HIDDEN_GOAL = 512, 4096, 4096, 0.8  # over the slow link
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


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


def measure_on_one_host(build: Path, python: str, quick: bool) -> tuple[str, list[Row]]:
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
        first, *rows = run_for_records(command, variables, RECORDS)
    return first["peers"], rows


def _measure_on(network: Network, plait: Path) -> Row:
    job = {"PLAIT_SIZE": "2", "PLAIT_ROOT": f"{ipv4_address(0)}:29400", "PLAIT_IFNAME": INTERFACE}
    job["PLAIT_TOKEN"] = secrets.token_hex(16)

    def as_rank(rank: int) -> str:
        place = [*network.hosts[rank].enter(), "taskset", "--cpu-list", str(cores()[rank])]
        bench = ["bench", "matmul", "--shape", f"{M}x{K}x{N}", "--iters", "5", "--json"]
        return run([*place, str(plait), *bench], {**job, "PLAIT_RANK": str(rank)})

    with ThreadPoolExecutor(2) as pool:
        times: Row = json.loads("".join(pool.map(as_rank, range(2))))
    return times


def measure_over_a_slow_link(plait: Path) -> Row:
    """The link is slowed until the gather takes as long as the product."""
    print("matmul: over a slow link", file=sys.stderr)
    with make_network(2) as network:
        product_s = _measure_on(network, plait)["product_s"]
        network.limit(int(M // 2 * K * 16 / PAYLOAD_SHARE / product_s), burst="32kb")
        times = _measure_on(network, plait)
    apart_s = times["product_s"] + times["collective_s"]
    return {
        "title": f"{M}×{K}×{N} bf16, slow veth",
        "rival": f"its gather ({time_text(times['collective_s'])}), then its product",
        "plait_s": times["fused_s"],
        "rival_s": apart_s,
        "hidden": (apart_s - times["fused_s"]) / times["collective_s"],
        "goal": HIDDEN_GOAL,
    }


def _line(row: Row) -> list[str]:
    if "hidden" in row:
        got, figures = row["hidden"], [f"{row['hidden']:.0%} hidden", f"{row['goal']:.0%}"]
    else:
        got, figures = row["ratio"], [f"{row['ratio']:.2f}×", f"{row['goal']:.2f}×"]
    times = [time_text(row["plait_s"]), time_text(row["rival_s"])]
    return [row["title"], row["rival"], *times, *figures, _verdict(got >= row["goal"])]


def measure_matmul(python: str, build: Path, quick: bool) -> str:
    """Writes its own results, since their rivals and goals differ row by row. Returns the table."""
    peers, rows = measure_on_one_host(build, python, quick)
    rows.append(measure_over_a_slow_link(build / "bin" / "plait"))
    conditions = f"{describe_machine()}; {peers}; two ranks, one thread each."
    header = ["gathered M×K×N", "rival", "plait", "rival", "speed", "goal", ""]
    text = f"{_table(header, [_line(row) for row in rows], range(2, 6))}\n\n{conditions}\n"
    folder = build / "bench"
    folder.mkdir(exist_ok=True)
    (folder / "matmul.md").write_text(text, encoding="utf-8")
    (folder / "matmul.json").write_text(
        json.dumps({"conditions": conditions, "rows": rows}, indent=1)
    )
    return f"{text}Wrote matmul.md and matmul.json in {folder}"
