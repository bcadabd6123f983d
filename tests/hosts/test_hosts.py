"""Four hosts of two ranks, under plait run and mpirun."""

import re

import pytest
from cluster import APART, HOSTS, MEMBER, RANKS, ROOT, SECRET, check_all_are_right
from harness import finish, wait_until

from bench.network import INTERFACE

BOTH_VERSIONS = pytest.mark.parametrize("ip_version", [4, 6])


@BOTH_VERSIONS
def test_plait_run_needs_only_the_root_and_the_secret(cluster):
    cluster.set_every_trap()
    results = cluster.plait_run(*APART, MEMBER, PLAIT_LOG="info", **SECRET)
    check_all_are_right(results)
    for i, result in enumerate(results):
        first_offered = re.findall(r"listening on \[?(\S+?)\]?:\d+\n", result.stderr)[0]
        assert first_offered == cluster.address(i)
    assert not any(list(cluster.network.home(host).iterdir()) for host in cluster.hosts)


@pytest.mark.parametrize("ip_version", [6])
def test_the_root_may_be_a_number(cluster):
    check_all_are_right(cluster.plait_run(MEMBER, root=f"[{cluster.address(0)}]:29400", **SECRET))


def test_a_bridge_may_be_the_only_way_out(cluster):
    for i, host in enumerate(cluster.hosts):
        host.shell(
            f"ip address flush dev {INTERFACE}; ip link add uplink up type bridge\n"
            f"ip link set {INTERFACE} master uplink\n"
            f"ip address add {cluster.address(i)}/24 dev uplink\n"
            "ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0"
        )
    check_all_are_right(cluster.plait_run(MEMBER, **SECRET))


def run_mpi(cluster, *command, **variables):
    cluster.set_every_trap()
    launcher = cluster.start(cluster.hosts[0], *command, PLAIT_ROOT=ROOT, **SECRET, **variables)
    check_all_are_right([finish(launcher)])


def slots(cluster):
    return ",".join(f"{host.name}:2" for host in cluster.hosts)


@BOTH_VERSIONS
def test_open_mpi(cluster):
    run_mpi(
        cluster,
        *["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none", "--host", slots(cluster)],
        *["-n", RANKS, "-x", "PLAIT_ROOT", "-x", "PLAIT_TOKEN", *APART, MEMBER],
        OMPI_MCA_plm_rsh_agent=str(cluster.network.remote_shell),
        OMPI_MCA_oob_tcp_if_include=INTERFACE,
    )


def test_mpich(cluster):
    run_mpi(
        cluster,
        *["mpirun.mpich", "-launcher", "ssh", "-launcher-exec", cluster.network.remote_shell],
        *["-iface", INTERFACE, "-hosts", slots(cluster), "-n", RANKS, *APART, MEMBER],
    )


def test_separate_homes_need_the_token_or_a_copy_of_the_key(cluster):
    waiting = cluster.start_node(0, MEMBER)
    refused = finish(cluster.start_node(1, MEMBER))
    assert refused.returncode == 1
    assert f"{cluster.address(0)}:29400" in refused.stderr
    assert "PLAIT_TOKEN" in refused.stderr
    waiting.terminate()
    finish(waiting)

    first, *others = (cluster.network.home(host) / ".plait" / "key" for host in cluster.hosts)
    for key in others:
        key.parent.mkdir(exist_ok=True)
        key.touch(0o600)
        key.write_text(first.read_text())
    check_all_are_right(cluster.plait_run(MEMBER))


@pytest.mark.parametrize("fault", ["refused", "dropped"])
def test_an_absent_root_is_given_by_its_addresses(cluster, fault):
    names = cluster.network.names(cluster.hosts[1])
    names.write_text(names.read_text() + f"{cluster.address(2)} host0\n")
    if fault == "dropped":
        cluster.drop_packets(1, 0)
        cluster.drop_packets(1, 2)
    result = finish(
        cluster.start_node(1, MEMBER, PLAIT_TIMEOUT_MS="300", RESOLV_MULTI="on", **SECRET)
    )
    assert result.returncode == 1
    assert f"{cluster.address(0)}:29400" in result.stderr
    assert f"{cluster.address(2)}:29400" in result.stderr


@pytest.mark.parametrize("fault", ["no route", "dropped"])
def test_a_rank_out_of_reach_is_given_by_its_addresses(cluster, fault):
    """All reach the root, but hosts 1 and 2 do not reach each other."""
    for source, target in ((1, 2), (2, 1)):
        if fault == "dropped":
            cluster.drop_packets(source, target)
        else:
            cluster.hosts[source].shell(f"ip route add unreachable {cluster.address(target)}")
    results = cluster.plait_run(MEMBER, PLAIT_SILENCE_MS="2000", **SECRET)
    assert [result.returncode for result in results] == [1] * HOSTS
    report = "".join(result.stderr for result in results)
    assert re.search(r"on host[12]\).* 192\.0\.2\.[23]:\d+", report), report


def listeners(host):
    return [line.split()[4] for line in host.shell("ss -Hltun").splitlines()]


@pytest.mark.parametrize("transports", ["shm,tcp", "shm"])
def test_a_job_told_to_use_loopback_listens_nowhere_else(cluster, transports):
    cluster.resolve_own_names_to_loopback()
    host = cluster.hosts[0]
    cluster.start_node(0, MEMBER, PLAIT_IFNAME="lo", PLAIT_TRANSPORTS=transports, **SECRET)
    wait_until(lambda: any(place.endswith(":29400") for place in listeners(host)))
    assert all(re.match(r"127\.|\[::1\]", place) for place in listeners(host)), listeners(host)


def test_such_a_job_refuses_a_root_elsewhere(cluster):
    place = {"PLAIT_RANK": "0", "PLAIT_SIZE": "2", "PLAIT_ROOT": ROOT}
    result = finish(cluster.start(cluster.hosts[0], MEMBER, PLAIT_IFNAME="lo", **place, **SECRET))
    assert result.returncode == 1
    assert "PLAIT_IFNAME" in result.stderr
    assert f"{cluster.address(0)}:29400" in result.stderr
