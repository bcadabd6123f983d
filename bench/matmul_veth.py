"""Times the fused product between two hosts, whose link is slowed until the gather takes as long
as the product."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.machine import cores
from bench.network import INTERFACE, PAYLOAD_SHARE, Network, make_network
from bench.process import run

M, K, N = 512, 4096, 4096
SHARD_BITS = M // 2 * K * 16


def _measure(plait: Path, network: Network) -> dict[str, Any]:
    job = {"PLAIT_SIZE": "2", "PLAIT_ROOT": "host0:29400", "PLAIT_IFNAME": INTERFACE}
    job["PLAIT_TOKEN"] = secrets.token_hex(16)

    def as_rank(rank: int) -> str:
        pin = ["taskset", "--cpu-list", str(cores()[rank])]
        bench = [str(plait), "bench", "matmul", "--shape", f"{M}x{K}x{N}", "--iters", "5", "--json"]
        return run([*network.hosts[rank].enter(), *pin, *bench], {**job, "PLAIT_RANK": str(rank)})

    with ThreadPoolExecutor(2) as pool:
        row: dict[str, Any] = json.loads("".join(pool.map(as_rank, range(2))))
    return row


def measure_over_veth(plait: Path) -> dict[str, Any]:
    with make_network(2) as network:
        rate = int(SHARD_BITS / PAYLOAD_SHARE / _measure(plait, network)["product_s"])
        network.limit(rate, burst="32kb")
        return _measure(plait, network)
