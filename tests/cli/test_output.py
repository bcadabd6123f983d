"""Labelled output, whatever the ranks write and however it is read."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    PATIENCE_S,
    RECORD_PID,
    REST,
    finish,
    is_alive,
    lines,
    python,
    read_until,
    sh,
    wait_until,
)


def text_of(rank, output):
    label = b"[%d] " % rank
    return [line[len(label) :] for line in output.split(b"\n") if line.startswith(label)]


def test_each_stream_is_labelled(box):
    result = box.job(2, *sh("echo out$PLAIT_RANK; echo; echo err$PLAIT_RANK >&2"))
    assert lines(result.stdout) == ["[0] ", "[0] out0", "[1] ", "[1] out1"]
    assert lines(result.stderr) == ["[0] err0", "[1] err1"]


def test_no_label_changes_no_byte(box):
    assert box.job(1, "--no-label", "printf", r"a\0b\nc", text=False).stdout == b"a\0b\nc"


def test_an_unfinished_last_line_is_ended(box):
    assert lines(box.job(2, "printf", "end").stdout) == ["[0] end", "[1] end"]


def test_lines_cut_by_stdio_buffers_come_out_whole_and_in_order(box):
    result = box.job(4, "seq", 50000, text=False)
    for rank in range(4):
        assert text_of(rank, result.stdout) == [b"%d" % i for i in range(1, 50001)]


def test_a_prompt_shows_and_gives_way_to_another_rank(box):
    script = """
        if [ $PLAIT_RANK = 0 ]; then printf 'name? '; read name; echo "$name"; exit; fi
        until [ -e go ]; do sleep 0.01; done; echo other >&2"""
    job = box.start_job(2, *sh(script), stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert read_until(job.stdout.fileno(), b"name? ") == b"[0] name? "
    (box.folder / "go").touch()
    assert read_until(job.stdout.fileno(), b"other\n") == b"\n[1] other\n"
    assert finish(job, "Ada\n").stdout == "[0] Ada\n"


def test_huge_lines_lose_nothing_and_never_mix(box):
    script = "head -c 5000000 /dev/zero | tr '\\0' $PLAIT_RANK; echo"
    output = box.job(2, *sh(script), text=False).stdout
    for rank in range(2):
        assert b"".join(text_of(rank, output)) == b"%d" % rank * 5000000


def test_a_huge_line_alone_is_not_broken(box):
    output = box.job(1, "head", "-c", 3000000, "/dev/zero", text=False).stdout
    assert output == b"[0] " + bytes(3000000) + b"\n"


def test_binary_bytes_pass(box):
    output = box.job(2, *python("import os; os.write(1, bytes(range(256)))"), text=False).stdout
    for rank in range(2):
        assert b"\n".join(text_of(rank, output)) == bytes(range(256))


def test_a_reader_that_leaves_ends_the_job_as_it_would_one_program(box):
    job = box.start_job(2, "yes")
    job.stdout.readline()
    job.stdout.close()
    assert job.wait(PATIENCE_S) == 128 + signal.SIGPIPE


def test_closed_standard_streams(box):
    script = "cat; echo out; echo err >&2; exit 7"
    assert box.job(2, *sh(script), preexec_fn=lambda: os.closerange(0, 3)).returncode == 7


def test_ranks_that_close_their_streams_are_still_waited_for(box):
    assert box.job(2, *sh("exec >&- 2>&-; sleep 0.1; exit 5")).returncode == 5


def test_a_full_disk_is_reported_once_and_fails_the_job(box):
    with Path("/dev/full").open("w") as full:
        result = box.job(2, "seq", 100000, stdout=full)
    assert result.returncode == 1
    assert result.stderr.count("cannot write to stdout") == 1


@pytest.mark.parametrize("blocking", [True, False])
def test_a_slow_reader_gets_everything(box, blocking):
    script = f"seq 9000; {RECORD_PID}"  # more than one pipe holds, once labelled
    job = box.start_job(2, *sh(script), preexec_fn=lambda: os.set_blocking(1, blocking))
    pids = box.pids(2)
    wait_until(lambda: not any(map(is_alive, pids)))
    result = finish(job)
    assert (result.returncode, len(lines(result.stdout))) == (0, 18000)


def test_a_stuck_reader_hinders_neither_supervision_nor_a_signal(box):
    script = f"""
        if [ $PLAIT_RANK = 0 ]; then seq 18000; {RECORD_PID}; {REST}; fi
        until [ -e *.pid ]; do sleep 0.01; done; exit 3"""
    job = box.start_job(2, "--grace", 0.05, *sh(script))
    (pid,) = box.pids(1)
    wait_until(lambda: not is_alive(pid))
    job.terminate()
    assert job.wait(PATIENCE_S) == 3
