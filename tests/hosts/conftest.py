from contextlib import closing

import pytest
from cluster import HOSTS, Cluster
from harness import Sandbox

from bench.network import make_network


@pytest.fixture
def ip_version():
    return 4


@pytest.fixture
def cluster(tmp_path, ip_version):
    with make_network(HOSTS, ip_version) as network, closing(Sandbox(tmp_path)) as box:
        yield Cluster(box, network, ip_version)
