"""What plait trace says of jobs that go well or wrong."""

import os

import pytest
from harness import wait_until
from scenes import hanging, play, request_until, trace

SUM = "all_reduce(count 8, f32, sum)"
BOTH_LINKS = pytest.mark.parametrize("transports", ["shm", "tcp"])


def test_a_job_that_is_well(box):
    play(box, "well")
    result = trace(box, "dumps")
    assert (result.returncode, result.stderr) == (0, "")
    assert 'Group "world", of ranks 0-2, is well after 17 collective calls.' in result.stdout
    assert 'Group "naïve "name"?\\ \ufffd", of ranks 0, 2, is well after 6' in result.stdout
    assert result.stdout.endswith("All is well.\n")


@BOTH_LINKS
def test_a_killed_rank_is_missing(box, transports):
    play(box, "killed", status=137, PLAIT_TRANSPORTS=transports)
    result = trace(box, "dumps")
    assert result.returncode == 1
    assert 'Group "world", of ranks 0-2, failed at call 7:' in result.stdout
    assert "  missing: rank 2 left no dump\n" in result.stdout
    assert f" made call 7, {SUM}\n" in result.stdout


@BOTH_LINKS
def test_a_mismatch_in_a_subgroup_names_the_jobs_ranks(box, transports):
    play(box, "mismatched", PLAIT_TRANSPORTS=transports)
    result = trace(box, "dumps")
    assert result.returncode == 1
    assert result.stdout.splitlines()[1:5] == [
        'Group "world", of ranks 0-2, is well after 7 collective calls.',
        'Group "pair", of ranks 1, 2, failed at call 7:',
        "  mismatched: rank 2 made call 7, all_reduce(count 4, f32, sum)",
        f"  mismatched: rank 1 made call 7, {SUM}",
    ]
    assert "(it numbers ranks within the group): rank " in result.stdout


def test_a_replacement_is_not_taken_for_the_rank_it_replaces(box):
    assert len(play(box, "replaced", "--max-restarts", 1)) == 4
    report = trace(box, "dumps").stdout
    assert 'Merged 4 dumps.\nGroup "world", of ranks 0-2, failed at call 7:' in report
    assert "  missing: rank 1 left only a dump from before the failure\n" in report
    assert 'Group "shrunk", of ranks 0, 2, is well' in report
    assert 'Group "whole", of ranks 0-2, is well after 6 collective calls.' in report


def test_a_stuck_job_answers_a_request_and_leaves_nothing(box):
    expected = [
        'Group "world", of ranks 0-2, is held up at call 7:',
        "  late: rank 1 had not made call 7; the last was call 6, barrier(); "
        "held up in recv(count 4, f32) from rank 2 with tag 5",
        "  late: rank 2 had not made call 7; the last was call 6, barrier()",
        f"  waiting: rank 0 made call 7, {SUM}",
        "  late: rank 2 had not made the matching send when "
        "rank 1 made recv(count 4, f32) from rank 2 with tag 5",
    ]
    with hanging(box, "stuck") as pids:
        result = request_until(box, pids, expected)
    assert (result.returncode, result.stdout.splitlines()[1:]) == (1, expected)
    assert not list(box.folder.iterdir())


def test_a_request_saves_dumps_on_both_sides(box):
    line = (
        "mismatched: rank 1 made recv(count 4, f32) from rank 0 with tag 8, "
        "but rank 0 made send(count 4, f32) to rank 1 with tag 7"
    )
    with hanging(box, "wrong_tag", PLAIT_TRACE_PREFIX="theirs/") as pids:
        assert "Merged 3 dumps." in request_until(box, pids, [line], "ours").stdout
        assert len(list((box.folder / "ours").iterdir())) == 3
        assert line in trace(box, "ours").stdout
        # A rank saves its own copy after it has answered.
        wait_until(lambda: "Merged 3 dumps." in trace(box, "theirs").stdout)
        wait_until(lambda: line in trace(box, "theirs").stdout)


def test_a_request_to_a_process_without_plait(box):
    result = trace(box, "--request", os.getpid())
    assert result.returncode == 2
    assert f"no process {os.getpid()} with a communicator" in result.stderr


def test_only_the_latest_job_in_a_folder_counts(box):
    play(box, "killed", status=137)
    play(box, "well")
    result = trace(box, "dumps")
    assert result.returncode == 0
    assert "Merged 3 dumps of the latest job, and set aside " in result.stdout
