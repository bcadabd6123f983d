"""What a rank starts with: arguments, environment, stdin, limits, signals and cores."""

import os
import resource
import signal
from pathlib import Path

import pytest
from harness import lines, sh

SHOW_CPUS = ["grep", "Cpus_allowed:", "/proc/self/status"]


def variables(box, ranks, *options, env=None):
    """Each rank's PLAIT_* variables."""
    found = {}
    for line in box.job(ranks, *options, "env", env=env).stdout.splitlines():
        label, _, assignment = line.partition(" ")
        name, _, value = assignment.partition("=")
        if name.startswith("PLAIT_"):
            found.setdefault(int(label.strip("[]")), {})[name.removeprefix("PLAIT_")] = value
    return found


def cpus(result):
    """Each rank's CPUs, from SHOW_CPUS."""
    masks = [int(line.split()[-1].replace(",", ""), 16) for line in lines(result.stdout)]
    return [{cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1} for mask in masks]


def is_one_core(allowed):
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return len({Path(siblings.format(cpu)).read_text() for cpu in allowed}) == 1


def descriptor_limit(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_arguments_after_the_program_are_its_own(box, separator):
    result = box.job(1, *separator, "printf", "%s|", "-n", "--help", "", "a b")
    assert result.stdout == "[0] -n|--help||a b|\n"


def test_a_local_job_is_private(box):
    stale = {"PLAIT_IFNAME": None, "PLAIT_ROOT": "localhost:1", "PLAIT_JOB_ID": "old"}
    first, second = variables(box, 2, env=stale), variables(box, 1, env=stale)
    secrets = {name: first[0][name] for name in ("JOB_ID", "TOKEN")}
    for rank in (0, 1):
        place = {"RANK": str(rank), "LOCAL_RANK": str(rank), "SIZE": "2", "LOCAL_SIZE": "2"}
        assert first[rank] == place | secrets | {"IFNAME": "lo"}
    assert all(len(value) >= 32 and value != second[0][name] for name, value in secrets.items())


def test_the_users_token_and_interfaces_are_kept(box):
    found = variables(box, 1, env={"PLAIT_TOKEN": "mine", "PLAIT_IFNAME": "=lo"})[0]
    assert (found["TOKEN"], found["IFNAME"]) == ("mine", "=lo")


@pytest.mark.parametrize(
    ("option", "inherited"), [(["--root", "[::1]:7"], "localhost:1"), ([], "[::1]:7")]
)
def test_several_nodes_get_only_their_place_and_root(box, option, inherited):
    env = {"PLAIT_IFNAME": None, "PLAIT_ROOT": inherited}
    found = variables(box, 2, "--nnodes", 3, "--node-rank", 2, *option, env=env)
    assert sorted(found) == [4, 5]
    assert found[5] == {
        "RANK": "5",
        "SIZE": "6",
        "LOCAL_RANK": "1",
        "LOCAL_SIZE": "2",
        "ROOT": "[::1]:7",
    }


def test_only_rank_0_reads_stdin(box):
    assert box.job(3, "cat", feed="one\ntwo\n").stdout == "[0] one\n[0] two\n"
    other_node = ["--nnodes", 2, "--node-rank", 1, "--root", "localhost:1"]
    assert box.job(1, *other_node, "cat", feed="one\n").stdout == ""


def test_ranks_get_no_descriptor_of_the_launchers(box):
    show = ["ls", "/proc/self/fd"]
    expected = box.run(*show).stdout.split()
    assert box.job(3, *show).stdout.split()[1::2] == expected * 3


def test_ranks_keep_a_descriptor_limit_too_low_for_the_launcher(box):
    result = box.job(40, *sh("ulimit -n"), preexec_fn=descriptor_limit(32, 256))
    assert lines(result.stdout) == sorted(f"[{rank}] 32" for rank in range(40))


def test_too_low_a_hard_limit_is_explained(box):
    result = box.job(40, "true", preexec_fn=descriptor_limit(32, 32))
    assert result.returncode == 1
    assert "hard limit is 32" in result.stderr
    assert box.job(40, "--no-label", "true", preexec_fn=descriptor_limit(32, 32)).returncode == 0


def test_ranks_inherit_the_callers_signal_settings(box):
    def unusual_signals():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    result = box.job(1, "--no-label", *show, preexec_fn=unusual_signals)
    assert result.returncode == 0
    assert result.stdout == box.run(*show, preexec_fn=unusual_signals).stdout


def test_two_ranks_share_a_core_only_if_they_must(box):
    allowed = os.sched_getaffinity(0)
    first, second = cpus(box.job(2, *SHOW_CPUS))
    assert first | second <= allowed
    assert first.isdisjoint(second) or (first == second == allowed and is_one_core(allowed))


def test_binding_stays_inside_the_launchers_mask(box):
    last = {max(os.sched_getaffinity(0))}
    result = box.job(3, *SHOW_CPUS, preexec_fn=lambda: os.sched_setaffinity(0, last))
    assert cpus(result) == [last] * 3


def test_bind_none(box):
    assert cpus(box.job(2, "--bind", "none", *SHOW_CPUS)) == [os.sched_getaffinity(0)] * 2
