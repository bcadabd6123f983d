"""Measures all-reduce among four hosts of two ranks, on links that are the bottleneck."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from bench.drivers import SOURCES, Drivers
from bench.machine import on_two_cores
from bench.network import INTERFACE, PAYLOAD_SHARE, Network, make_network
from bench.process import run_for_records
from bench.results import Duel, Outcome, Point
from bench.rows import ACROSS_HOSTS, HOST_COUNT, LINK_BOUND
from bench.settings import MALLOC, Arena, Setting
from bench.speed import measure_speed

# Slow enough that two cores can fill all four links.
LINK_MBIT = 1000


def measure_hosts(
    drivers: Drivers,
    settings: Sequence[Setting],
    python: str | None,
    sizes: Sequence[int] | None,
    link_mbit: int,
    quick: bool,
) -> list[Outcome]:
    """Gloo takes part if there is a `python`."""
    title = f"{ACROSS_HOSTS.title}, {link_mbit / 1000:g} Gbit/s"
    row = replace(ACROSS_HOSTS.at(sizes or ACROSS_HOSTS.sizes), title=title)
    with make_network(HOST_COUNT) as network:
        network.limit(link_mbit * 10**6)
        rivals = [replace(s, network=network) for s in settings if s.arena is Arena.HOSTS]
        (outcome,) = measure_speed(drivers, [row], rivals, quick)
        if python is not None:
            _race_gloo(drivers, python, network, outcome)
    return [outcome, _against_bound(max(outcome.points, key=lambda p: p.size), link_mbit)]


def _race_gloo(drivers: Drivers, python: str, network: Network, outcome: Outcome) -> None:
    print(f"final, hosts, {len(outcome.points)} cases: gloo", file=sys.stderr)
    ranks_per_host = outcome.row.ranks // HOST_COUNT
    holders = ",".join(str(host.pid) for host in network.hosts for _ in range(ranks_per_host))
    command = [*network.switch.enter(), python, str(SOURCES / "versus_gloo_hosts.py"), holders]
    command += [str(point.size) for point in outcome.points]
    variables = MALLOC | {"GLOO_SOCKET_IFNAME": INTERFACE, "PLAIT_IFNAME": INTERFACE}
    variables["PYTHONPATH"] = str(drivers.build / "python")
    records = run_for_records(on_two_cores(command), variables, len(outcome.points))
    for point, record in zip(outcome.points, records, strict=True):
        point.finals.append(Duel.of("gloo+batch", record["plait"], record["gloo"]))


def _against_bound(largest: Point, link_mbit: int) -> Outcome:
    """Each of h hosts must send, and receive, at least 2 (h - 1) / h of the message."""
    link_bytes = 2 * (HOST_COUNT - 1) / HOST_COUNT * largest.size
    bound_s = link_bytes / (link_mbit * 1e6 / 8 * PAYLOAD_SHARE)
    plait_s = median(duel.plait_s for duel in largest.finals)
    duel = Duel.of("the link's bound", [plait_s], [bound_s])
    return Outcome(LINK_BOUND, [Point(largest.size, finals=[duel])])
