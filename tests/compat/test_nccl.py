"""NCCL programs behave the same with and without the proxy."""

import pytest
from programs import free_port, play


@pytest.fixture(params=["direct", "proxy"])
def flags(request):
    return ["--nccl", *(["--proxy"] if request.param == "proxy" else [])]


@pytest.mark.parametrize(
    ("scene", "ranks"),
    [
        ("every_call", 3),
        ("one_thread_drives_all", 1),
        ("a_thread_for_each_rank", 1),
        ("a_group_advances_in_any_order", 3),
        ("bad_calls_do_no_harm", 2),
        ("counts_that_differ_fail", 2),
        ("non_blocking", 1),
        ("a_watchdog_aborts", 2),
    ],
)
def test_calls(box, flags, scene, ranks):
    play(box, ranks, flags, "nccl_calls", scene)


def test_meeting_at_an_address_and_over_tcp(box, flags):
    variables = {
        "NCCL_COMM_ID": f"127.0.0.1:{free_port()}",
        "PLAIT_TRANSPORTS": "tcp",
        "PLAIT_ORDER": "strict",
    }
    play(box, 3, flags, "nccl_calls", "meeting_at_an_address", env=variables)


@pytest.mark.parametrize(
    ("scene", "ranks"),
    [
        ("splitting", 3),
        ("shrinking_after_a_death", 3),
        ("revoking", 3),
        ("growing", 4),
        ("new_ranks_whoever_dies", 4),
        ("a_member_leaves_in_mid_join", 1),
        ("a_newcomer_leaves_in_mid_join", 1),
        ("a_watchdog_aborts_a_newcomer", 1),
    ],
)
def test_members(box, flags, scene, ranks):
    play(box, ranks, flags, "nccl_members", scene, env={"PLAIT_JOIN_FILE": "invitation.txt"})


def test_a_failed_join_leaves_the_group_usable(box, flags):
    variables = {"PLAIT_JOIN_FILE": "invitation.txt", "PLAIT_TIMEOUT_MS": "2000"}
    play(box, 1, flags, "nccl_members", "one_thread_changes_members", env=variables)


@pytest.mark.parametrize(
    ("scene", "ranks"), [("one_process_with_all_devices", 1), ("calls_follow_their_stream", 2)]
)
def test_host_devices(box, flags, scene, ranks):
    play(box, ranks, [*flags, "--host-devices", 2], "nccl_devices", scene)


@pytest.mark.parametrize(
    "scene", ["devices_and_memory", "streams_keep_order", "failures_on_streams"]
)
def test_the_runtime(box, scene):
    play(box, 1, ["--nccl", "--host-devices", 2], "nccl_devices", scene)


def test_a_kernel_launch_says_why_it_fails(box):
    done = play(box, 1, ["--nccl", "--host-devices", 1], "nccl_devices", "a_kernel_is_refused")
    assert "cannot launch kernels" in done.stderr


def test_errors_are_printed_only_if_asked_for(box):
    for level, is_printed in ((None, False), ("WARN", True)):
        done = play(
            box, 2, ["--nccl"], "nccl_calls", "bad_calls_do_no_harm", env={"NCCL_DEBUG": level}
        )
        assert ("plait: ncclBcast: the root is 2" in done.stderr) == is_printed
        (box.folder / "job").unlink()
