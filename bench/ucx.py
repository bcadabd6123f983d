"""Races the UCX link with ucx_perftest, both on the system's UCX and its TCP transport."""

import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from bench.drivers import Drivers
from bench.machine import cores, on_two_cores
from bench.network import Host, make_network
from bench.process import BenchError, run, run_for_records
from bench.results import Duel, Outcome, Point
from bench.rows import MIB, SIZES, Row
from bench.settings import PLAIT_ON_LOOPBACK, Variables

ROWS = tuple(
    Row(f"ucx_{operation}", title, 0.9, floor=0.9, sizes=SIZES[:5], operation=operation)
    for operation, title in (
        ("latency", "message over UCX, one way"),
        ("stream", "stream of messages over UCX"),
    )
)
UCX_ROW_NAMES = [row.name for row in ROWS]
PERFTEST_TESTS = {"latency": "tag_lat", "stream": "tag_bw"}
TURNS, QUICK_TURNS = 5, 2
PORT = 13337

ON_LOOPBACK = {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}
AS_PLAIT_SETS = {
    "UCX_RNDV_THRESH": "inf",
    "UCX_ZCOPY_THRESH": "inf",
    "UCX_TCP_TX_SEG_SIZE": "257k",
    "UCX_TCP_RX_SEG_SIZE": "257k",
}
PERFTEST_SETTINGS = {
    "ucx_perftest": ON_LOOPBACK,
    "ucx_perftest, plait's settings": ON_LOOPBACK | AS_PLAIT_SETS,
}

Case = tuple[str, int]  # an operation, and the size of its messages


def measure_ucx(
    drivers: Drivers, names: Sequence[str], sizes: Sequence[int] | None, quick: bool
) -> tuple[list[Outcome], str]:
    """Also returns the release of UCX."""
    if not shutil.which("ucx_perftest"):
        raise BenchError("ucx_perftest is not on PATH; install ucx-utils")
    print("the UCX link", file=sys.stderr)
    rows = [row.at(sizes or row.sizes) for row in ROWS if row.name in names]
    cases = [(row.operation, size) for row in rows for size in row.sizes]
    ours: list[list[float]] = []
    theirs: dict[str, list[list[float]]] = {name: [] for name in PERFTEST_SETTINGS}
    # ucx_perftest listens on every interface, so it gets a host that has no other.
    with make_network(0) as network:
        # On loopback BBR's pacing timers slow both sides, and by chance.
        network.switch.shell("echo reno >/proc/sys/net/ipv4/tcp_congestion_control")
        for _ in range(QUICK_TURNS if quick else TURNS):
            ours.append(_time_plait(drivers, network.switch, cases))
            for name, variables in PERFTEST_SETTINGS.items():
                theirs[name].append(
                    _time_perftest(network.switch, network.folder, variables, cases)
                )

    def point(case: Case) -> Point:
        i = cases.index(case)
        duels = [
            Duel.of(name, [turn[i] for turn in ours], [turn[i] for turn in turns])
            for name, turns in theirs.items()
        ]
        return Point(case[1], finals=duels)

    outcomes = [Outcome(row, [point((row.operation, size)) for size in row.sizes]) for row in rows]
    release = next(word for word in run(["ucx_info", "-v"]).split() if word[0].isdigit())
    return outcomes, f"UCX {release}"


def _messages(size: int) -> int:
    return max(8, min(3000, 96 * MIB // size))


def _time_plait(drivers: Drivers, host: Host, cases: Sequence[Case]) -> list[float]:
    command = [str(drivers.plait), "run", "-n", "2", str(drivers.messages())]
    command += [f"{operation}:{size}:{_messages(size)}" for operation, size in cases]
    variables = PLAIT_ON_LOOPBACK | {"PLAIT_TRANSPORTS": "ucx"}
    records = run_for_records([*host.enter(), *on_two_cores(command)], variables, len(cases))
    return [record["seconds"] for record in records]


def _time_perftest(
    host: Host, folder: Path, variables: Variables, cases: Sequence[Case]
) -> list[float]:
    batch = folder / "batch"
    batch.write_text(
        "".join(
            f"case -t {PERFTEST_TESTS[operation]} -s {size} "
            f"-n {_messages(size)} -w {1 + _messages(size) // 10}\n"
            for operation, size in cases
        )
    )
    command = [*host.enter(), "env", *(f"{name}={value}" for name, value in variables.items())]
    command += ["ucx_perftest", "-b", str(batch), "-p", str(PORT)]
    first, second = map(str, (cores() * 2)[:2])
    with subprocess.Popen([*command, "-c", first], stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not _is_listening(host):
                time.sleep(0.01)
            table = run([*command, "-c", second, "-v", "-f", "127.0.0.1"])
        finally:
            server.kill()
    lines = [line.split(",") for line in table.splitlines() if line.count(",") > 4]
    if len(lines) != 1 + len(cases) or "overall_lat" not in lines[0]:
        raise BenchError(f"ucx_perftest printed no time for each test:\n{table}")
    return [1e-6 * float(line[lines[0].index("overall_lat")]) for line in lines[1:]]


def _is_listening(host: Host) -> bool:
    return f":{PORT:04X} 00000000:0000 0A" in Path(f"/proc/{host.pid}/net/tcp").read_text()
