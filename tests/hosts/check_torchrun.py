"""Four hosts of two ranks, under torchrun. Each host imports PyTorch, which takes a while."""

import sys
from pathlib import Path

import pytest
from cluster import HOSTS, SECRET, check_all_are_right
from harness import finish


@pytest.mark.parametrize("ip_version", [4, 6])
def test_torchrun_needs_only_the_secret(cluster):
    cluster.resolve_own_names_to_loopback()
    cluster.add_decoy_bridges()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--start-method=fork", "--run-path"]
    torchrun += [f"--nnodes={HOSTS}", "--nproc-per-node=2", "--master-addr=host0"]
    member = Path(__file__).with_name("torch_member.py")
    nodes = [
        cluster.start(host, *torchrun, f"--node-rank={node}", member, **SECRET)
        for node, host in enumerate(cluster.hosts)
    ]
    check_all_are_right([finish(node) for node in nodes])
