"""Two launchers on loopback, standing for two hosts."""

import json
import socket

import pytest
from harness import BIN, PLAIT, finish, lines

LOOPBACKS = {"ipv4": (socket.AF_INET, "127.0.0.1", "{}"), "ipv6": (socket.AF_INET6, "::1", "[{}]")}


def free_address(version):
    family, host, form = LOOPBACKS[version]
    try:
        with socket.create_server((host, 0), family=family) as probe:
            return f"{form.format(host)}:{probe.getsockname()[1]}"
    except OSError:
        if version == "ipv4":
            raise
        return pytest.skip("this machine has no IPv6 loopback")


def start_node(box, node, root, *words, **env):
    return box.start_job(2, "--nnodes", 2, "--node-rank", node, "--root", root, *words, env=env)


@pytest.mark.parametrize("links", [{}, {"PLAIT_TRANSPORTS": "tcp"}], ids=["any", "tcp"])
@pytest.mark.parametrize("version", LOOPBACKS)
def test_two_nodes_form_one_job(box, version, links):
    root = free_address(version)
    nodes = {node: start_node(box, node, root, BIN / "hello", **links) for node in (1, 0)}
    for node, process in nodes.items():
        result = finish(process)
        assert (result.returncode, result.stderr) == (0, "")
        assert lines(result.stdout) == [
            f"[{rank}] rank {rank} of 4: the sum is 10" for rank in (2 * node, 2 * node + 1)
        ]


def test_bench_spans_nodes_with_a_token(box):
    root = free_address("ipv4")
    bench = ["--no-label", PLAIT, "bench", "all", "-b", "64K", "-e", "64K", "--iters", 1, "--json"]
    env = {"PLAIT_TOKEN": "a secret of both nodes", "PLAIT_TRANSPORTS": "tcp"}
    first, second = map(finish, [start_node(box, node, root, *bench, **env) for node in (0, 1)])
    assert (first.returncode, second.returncode, second.stdout) == (0, 0, "")
    report = json.loads(first.stdout)
    assert (report["ranks"], report["wrong"]) == (4, 0)


def test_a_failure_on_one_node_ends_the_other(box):
    root = free_address("ipv4")
    watching = start_node(box, 0, root, BIN / "train", __file__, 10**9)
    failing = start_node(box, 1, root, BIN / "train", __file__, 10**9)
    assert "training" in watching.stdout.readline()
    failing.kill()
    result = finish(watching)
    assert result.returncode == 1
    assert "rank 2" in result.stderr or "rank 3" in result.stderr
