"""Times the fused product between two network namespaces, whose link is slowed until the gather
takes as long as the product. Run it in a network namespace of its own, with the path of plait."""

import json
import os
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bench.machine import cores
from bench.process import run

M, K, N = 512, 4096, 4096
SHARD_BITS = M // 2 * K * 16
FRAME_OVERHEAD = 1514 / 1448


def _measure(plait: str, sides: list[list[str]]) -> dict[str, Any]:
    job = {"PLAIT_SIZE": "2", "PLAIT_ROOT": "10.0.0.1:29400", "PLAIT_IFNAME": "link"}
    job["PLAIT_TOKEN"] = secrets.token_hex(16)

    def as_rank(rank: int) -> str:
        pin = ["taskset", "--cpu-list", str(cores()[rank])]
        bench = [plait, "bench", "matmul", "--shape", f"{M}x{K}x{N}", "--iters", "5", "--json"]
        return run([*sides[rank], *pin, *bench], {**job, "PLAIT_RANK": str(rank)})

    with ThreadPoolExecutor(2) as pool:
        row: dict[str, Any] = json.loads("".join(pool.map(as_rank, range(2))))
    return row


def main() -> None:
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    # The second namespace lasts until this process closes the holder's input.
    holder = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as far:
        assert far.stdout is not None and far.stdout.readline()
        sides = [[], ["nsenter", "--net", "--target", str(far.pid)]]
        run(f"ip link add link0 type veth peer name link1 netns {far.pid}".split())
        for i, side in enumerate(sides):
            run([*side, *f"ip address add 10.0.0.{i + 1}/24 dev link{i}".split()])
            for name in ("lo", f"link{i}"):
                run([*side, "ip", "link", "set", name, "up"])

        rate = int(SHARD_BITS * FRAME_OVERHEAD / _measure(sys.argv[1], sides)["product_s"])
        for i, side in enumerate(sides):
            limit = f"tc qdisc add dev link{i} root tbf rate {rate}bit burst 32kb latency 50ms"
            run([*side, *limit.split()])
        print(json.dumps(_measure(sys.argv[1], sides)))


if __name__ == "__main__":
    main()
